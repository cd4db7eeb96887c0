"""Turning joins and walks into text, and choosing which of them become samples.

In: streams of candidates, as token ids. Out: `Sample`s.
A candidate that breaks a condition is always dropped. The others are graded, and only the best
grade is taken, until many tries show that the model has nothing so good.
A whole sentence must look as most of the corpus's do (`CorpusStyle`). So prose needs a capital and
a full stop, and chat, verse and names do not. A *near-copy* shares a run of more than 70% of its
words, or more than 15, with one training sentence (`CopyFinder`).
"""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, pairwise, repeat
from statistics import median
from typing import NamedTuple

import numpy as np

from ngram.corpus.sentences import ENDS
from ngram.errors import NgramError, option
from ngram.generation.conditions import NO_RULES, Decoding
from ngram.generation.endings import HABITUAL
from ngram.generation.joins import LONGEST_RUN, MOST_COPIED, SHARE_COPIED, run_hashes
from ngram.generation.predictor import BackoffPredictor, Predictor
from ngram.generation.walkers import ForwardWalker
from ngram.generation.walks import Request, is_slow_to_guide
from ngram.runtime.arrays import Flags, Int32s, Int64s
from ngram.scoring.score import score_stream
from ngram.store.access import ABSENT, find, states_after, unigram_of
from ngram.store.contents import Contents
from ngram.tokens.ids import IdStream
from ngram.tokens.kept import MAX_TOKENS
from ngram.tokens.vocabulary import BOS, EOS, MARKERS
from ngram.tokens.writing.writer import COMPLETE, Written

# Tries in a row before a source of candidates is left for the next. A tiny model soon has shown
# all that it can write, so it gets a try for each of its n-grams, within these bounds.
_FEWEST_TRIES, _MOST_TRIES = 200, 600
# Tries in all before giving up.
_MAX_TRIES = 10_000
# A long candidate counts as several tries, and so does one that the call already gave.
_TOKENS_A_TRY, _TRIES_A_REPEAT = 200, 10
# A candidate is skipped if its first or last _ECHO tokens are those of one of the _LATEST samples,
# but no more than _MOST_ECHOES in a row are.
_MOST_ECHOES, _LATEST, _ECHO = 3, 40, 5
_QUOTES = frozenset("\"'“”‘’«»„")

_REMEDIES = {
    "max_chars": f"raise it, or set {option('max_words')} too",
    "max_words": "the quotes that a sentence lacks count towards it, so raise it",
    "contains": "that quote or bracket never had its partner, so ask for a word",
    "avoid": "nearly every sentence has one of its words, so list fewer",
    "blocklist": "nearly every sentence has a word that is blocked or avoided, so list fewer",
    "novel": f"train on more text, lower the {option('order')}, or use {option('smoothed', True)}",
    "unique": f"the model has too few such sentences, so lower {option('n')} or {option('order')}",
}
_IF_GREEDY = (
    f"the best step is always the same, so raise the {option('temperature')} or {option('top_k')}"
)

_EXAMPLES, _LONGEST_WALK = 100, 400
# The least share of its uses in which a word must end a sentence, for a sample to end with it.
_ENDING = 0.03
# A longer sentence is seldom coherent. These also keep a sample within a post of 280 characters.
_POSTABLE_WORDS, _WORD_LENGTH = 28, 10
# Room above a length, for punctuation and for chance.
_LEEWAY = 1.3
# Words that may follow a prompt, however long it is.
_AFTER_A_PROMPT = 15
_OPENERS = "\"'“‘„‚«‹»「『（(`_*¿¡—–- \xa0\u202f"
_CLOSERS = "\"'”’“‘»›«」』）)]_* \xa0\u202f"
_ENDS = tuple(ENDS)
_HEADING = re.compile(r"\W*(?:[A-Z]{4,}\b|(?i:chapter|book|part|volume|section) [0-9IVXLC]+\b)")
_PRINTERS_MARK = re.compile(r"[\[{](?:(?i:pg|page|p)\W*)?\d+[\]}]|\[(?:Illustration|\w+note)")

NEW, PROBABLY_NEW, NEAR_COPY, COPY = range(4)
# With characters or subwords, a shorter sample, such as a name, is new unless it copies exactly.
_FEWEST_WORDS = 3
# A longer run is looked up by its parts, which saves a table for each length.
_LONGEST_LOOKED_UP = 8
# A run counts as new, or probably new, if a walk had at least this many possible paths within it.
_MANY_WAYS, _SOME_WAYS = 400, 8


def _is_closed(text: str) -> bool:
    return text.rstrip(_CLOSERS).endswith(_ENDS)


def _opens_with_word(text: str) -> bool:
    return text.lstrip(_OPENERS)[:1].isalnum()


def _opens_with_capital(text: str) -> bool:
    first = text.lstrip(_OPENERS)[:1]
    return first.isalpha() and not first.islower()


def _is_running_text(text: str) -> bool:
    if text.isupper() or text.istitle() or _HEADING.match(text):
        return False
    return any(map(str.isalpha, text)) and not _PRINTERS_MARK.search(text)


def _is_more_than_a_phrase(text: str) -> bool:
    return len(text.split(maxsplit=3)) > 3


# These tests are skipped after a prompt, since the opening is then the user's.
_OF_OPENINGS = _opens_with_word, _opens_with_capital, _is_running_text


class CorpusStyle:
    """What a whole sentence looks like, judging by some of the corpus's own."""

    def __init__(self, model: BackoffPredictor) -> None:
        self._contents, tokenizer = model.contents, model.contents.tokenizer
        examples = list(map(model.vocabulary.spell, _examples(model)))
        written = (tokenizer.kind.write(tokens, 0, None, COMPLETE).text for tokens in examples)
        texts = list(filter(str.strip, written))
        tests = (_is_closed, _is_more_than_a_phrase, *_OF_OPENINGS) if texts else ()
        self._tests = [test for test in tests if sum(map(test, texts)) >= HABITUAL * len(texts)]
        self.closes_sentences = _is_closed in self._tests
        self._most_words, self._tokens_a_word = _LONGEST_WALK, 1.0
        self._characters: range | None = None
        """In a corpus of single words, such as names, their usual lengths."""
        if sizes := [len(text.split()) for text in texts]:
            self._most_words = max(_POSTABLE_WORDS, round(1.5 * median(sizes)))  # as in stanzas
        if sizes and not tokenizer.has_word_tokens:
            self._tokens_a_word = sum(map(len, examples)) / sum(sizes)
            if median(sizes) == 1:
                usual = np.quantile(list(map(len, texts)), [0.2, 0.85]).round().astype(int)
                self._characters = range(usual[0], usual[1] + 1)
        self._may_wrap = bool(texts) and tokenizer.has_word_tokens and not self.closes_sentences
        self._seldom_ends = cache(self._is_seldom_last)
        self.copies = CopyFinder(model.contents, self._tokens_a_word)

    def judge(self, request: Request) -> Callable[[str, Int32s], tuple[bool, bool]]:
        """Given a sentence and its added tokens, it tells whether that is whole, and whether it is
        debris: a heading or no word at all, where the corpus is running text."""
        prompt, min_words = request.prompt, request.conditions.min_words
        opening = prompt.write(prompt.tokens)[len(prompt.before) :] if prompt.tokens else ""
        is_own_opening = prompt.bos and not opening
        tests = [test for test in self._tests if is_own_opening or test not in _OF_OPENINGS]
        asked = round(_LEEWAY * min_words / self._tokens_a_word)
        words = max(self._most_words, asked, len(opening.split()) + _AFTER_A_PROMPT)
        lengths = range(1, words * _WORD_LENGTH + 1)
        if self._characters and not min_words:
            lengths = range(self._characters.start, max(self._characters.stop, len(opening) + 4))

        def verdicts(sentence: str, added: Int32s) -> tuple[bool, bool]:
            is_whole = (
                0 < len(added) <= round(_LEEWAY * words * self._tokens_a_word)
                and len(sentence) in lengths
                and all(test(sentence) for test in tests)
                and not (self._may_wrap and self._seldom_ends(added.item(-1)))
                and len(sentence.split()) <= words
            )
            is_debris = not any(map(str.isalpha, sentence)) or bool(_HEADING.match(sentence))
            return is_whole, is_debris and _is_running_text in tests

        return verdicts

    def _is_seldom_last(self, word: int) -> bool:
        """For text without full stops. A line that ends in "the" was only wrapped there."""
        trie, counts = self._contents.tables.trie, self._contents.counts
        if counts is None or trie.order == 1:
            return False
        ending = find(trie, unigram_of(word), EOS)
        return ending == ABSENT or bool(counts[ending] < _ENDING * counts[unigram_of(word)])


def _examples(model: BackoffPredictor) -> list[Int32s]:
    if (kept := model.contents.sentences) and len(kept.ids):
        return [kept.ids[a + 1 : b - 1] for a, b in pairwise(kept.offsets[: _EXAMPLES + 1])]
    rules = NO_RULES._replace(most=_LONGEST_WALK)
    return ForwardWalker(model, Decoding(), rules, model.start(""), 0).walks(_EXAMPLES).split()


class CopyFinder:
    """Kept sentences tell a near-copy exactly. A model that lacks them can only estimate it."""

    def __init__(self, contents: Contents, tokens_a_word: float) -> None:
        self._contents, self._tokens_a_word = contents, tokens_a_word
        kept, self._runs = contents.sentences, dict[int, Int64s]()
        self._has_words = contents.tokenizer.has_word_tokens
        self._has_all = kept is not None and 0 < len(kept.ids) < MAX_TOKENS
        if kept is not None and contents.counts is not None and (size := contents.corpus_size()):
            self._has_all = kept.counts.sum() >= size[0]  # the very longest are never kept
        self._is_counted = np.append(~(contents.vocabulary.is_punctuation & self._has_words), True)
        """By column, and last for UNSEEN. Lengths count only words, where tokens are words."""
        self._is_counted[: len(MARKERS)] = True
        self._kept_words = None if kept is None else kept.ids[self._is_counted.take(kept.ids)]

    def verdict(self, ids: Int32s, is_walk: bool) -> int:
        """NEW, PROBABLY_NEW or NEAR_COPY, for a sentence without its markers."""
        is_counted = self._is_counted.take(ids)
        size = int(np.count_nonzero(is_counted))
        if not size or (not self._has_words and size < _FEWEST_WORDS * self._tokens_a_word):
            return NEW
        run = min(int(min(SHARE_COPIED * size, MOST_COPIED * self._tokens_a_word)) + 1, size)
        if self._has_run(ids[is_counted], run):
            return NEAR_COPY
        # A join copies only kept sentences, but a walk may copy any.
        if self._has_all or not is_walk:
            return NEW
        ways = self._fewest_ways(ids, is_counted, run)
        return NEW if ways >= _MANY_WAYS else PROBABLY_NEW if ways >= _SOME_WAYS else NEAR_COPY

    def _has_run(self, words: Int32s, run: int) -> bool:
        if self._kept_words is None:
            return False
        length = run if run <= _LONGEST_LOOKED_UP else min(1 << run.bit_length() - 1, LONGEST_RUN)
        if (known := self._runs.get(length)) is None:
            known = self._runs[length] = np.sort(np.append(run_hashes(self._kept_words, length), 0))
        hashes = run_hashes(words, length)
        is_known = known.take(known.searchsorted(hashes), mode="clip") == hashes
        return b"\1" * (run - length + 1) in is_known.tobytes()

    def _fewest_ways(self, ids: Int32s, is_counted: Flags, run: int) -> float:
        """How many ways the chain could have gone, in the run where it had least choice."""
        tables, framed = self._contents.tables, np.append(np.int32(BOS), ids)
        trie = tables.trie
        entries = score_stream(tables, IdStream(framed, np.array([0, len(framed)])), 0.0)[1]
        ways = np.maximum(trie.row_sizes(states_after(trie, entries[:-1])), 1).astype(float)
        # A row for each run, and a column for each token in it.
        counted = np.flatnonzero(is_counted)
        firsts, lasts = counted[: len(counted) - run + 1, None], counted[run - 1 :, None]
        before = np.arange((lasts - firsts).max() + 1)
        places, is_in_run = np.minimum(firsts + before, lasts), firsts + before <= lasts
        lengths = trie.lengths(entries[1:])[places]
        is_unlisted = is_in_run & (lengths < np.minimum(before + 1, trie.order))
        # With counts, the corpus never had such an n-gram. Without, it may have been pruned.
        choices = np.where(is_unlisted, ways[places] ** 2, ways[places])
        # The first n-gram may have come any number of times, so only later steps count.
        totals = np.log(choices).sum(axis=1, where=is_in_run & (lengths <= before))
        if self._contents.counts is not None:
            totals[is_unlisted.any(axis=1)] = np.inf
        return float(np.exp(min(totals.min(), np.log(2 * _MANY_WAYS))).round())


class _Grade(NamedTuple):
    """What is wrong with a text, from what matters most. The least grade is the best."""

    is_debris: bool = False
    is_copy: bool = False
    is_fragment: bool = False
    copying: int = NEW
    is_repeat: bool = False


class Sample(NamedTuple):
    text: str
    ids: Int32s
    is_walk: bool
    fault: str = ""
    grade: _Grade = _Grade()

    @property
    def is_copied(self) -> bool:
        return self.grade.copying >= NEAR_COPY


class Chooser:
    def __init__(self, model: Predictor, request: Request, style: CorpusStyle | None) -> None:
        """Without a `style`, samples are raw: they are checked only against the conditions."""
        self._model, self._request, self._prompt = model, request, request.prompt
        self._style, self._verdicts = style, style.judge(request) if style else None
        contents, required = model.contents, request.conditions.contains
        # Writing may drop a required quote or bracket, so the text is checked for those.
        self._marks = contents.tokenizer.kind.droppable.intersection(each[0] for each in required)
        self._given = np.array([model.columns[token] for token in request.prompt.tokens], np.int32)
        self._good_enough, self._edges = _Grade(), deque[bytes](maxlen=2 * _LATEST)
        self._is_greedy = request.decoding.top_k == 1
        tries = min(max(contents.tables.trie.size, _FEWEST_TRIES), _MOST_TRIES)
        self._patience, self._most_tries = (1, 1) if self._is_greedy else (tries, _MAX_TRIES)

    def samples(
        self, joins: Callable[[], Iterable[Iterator[Int32s]]], walks: list[Iterator[Int32s]]
    ) -> Iterator[Sample]:
        """As many as are asked for, each from the first source that still has good candidates.

        A candidate is the columns that follow the prompt. When no source has any that are good
        enough, the best one seen is taken, and its grade is good enough from then on.
        """
        faults = Counter[str]()
        while True:
            best, error, has_taken, faults_before = None, None, False, faults.total()
            sources = chain(zip(joins(), repeat(False)), zip(walks, repeat(True)))
            for candidates, are_walks in sources:
                # Where a join will do, it could take minutes to find a better walk.
                if are_walks and best and not best.is_walk and is_slow_to_guide(self._model):
                    break
                try:
                    for sample in self._judged(candidates, are_walks):
                        if sample.fault:
                            faults[sample.fault] += 1
                        elif sample.grade <= self._good_enough:
                            best, has_taken = None, True
                            yield self._taken(sample)
                        elif best is None or sample.grade < best.grade:
                            best = sample
                except NgramError as raised:  # another source may still have something
                    error = raised
                # A repeat is better than a walk from the later sources, which have lower orders.
                if are_walks and best and best.grade._replace(is_repeat=False) <= self._good_enough:
                    break
            if best is not None:
                self._good_enough = best.grade
                yield self._taken(best)
            if best is not None or has_taken:
                faults.clear()
            elif error is not None and not faults:
                raise error
            elif not faults_before < faults.total() < self._most_tries:
                raise self._not_met(faults.most_common(1)[0][0])

    def _judged(self, candidates: Iterator[Int32s], are_walks: bool) -> Iterator[Sample]:
        """The candidates, until too many in a row have not been good enough."""
        refused: dict[bytes, Sample] = {}
        failures = echoes = 0
        for ids in candidates:
            if echoes < _MOST_ECHOES and any(map(self._edges.__contains__, _edges(ids))):
                echoes += 1
                continue
            sample = refused.get(ids.tobytes()) or self._judge(ids, are_walks)
            if sample.fault or sample.grade > self._good_enough:
                refused[ids.tobytes()] = sample
                failures += _TRIES_A_REPEAT if sample.grade.is_repeat else 1
                failures += len(ids) // _TOKENS_A_TRY
            else:
                refused, failures, echoes = {}, 0, 0
            yield sample
            if failures >= self._patience:
                return

    def _taken(self, sample: Sample) -> Sample:
        if self._style:
            self._edges += _edges(sample.ids)
        self._request.seen.add(sample.text[len(self._prompt.before) :])
        return sample

    def _judge(self, ids: Int32s, is_walk: bool) -> Sample:
        request, prompt, style = self._request, self._prompt, self._style
        tokens = prompt.tokens + self._model.vocabulary.spell(ids)
        written = prompt.write_balanced(tokens) if style else Written(prompt.write(tokens))
        text, added, guessed = written
        sentence = text[len(prompt.before) :]
        is_repeat = sentence in request.seen
        if fault := self._fault(text, len(tokens) + added, is_repeat):
            return Sample(text, ids, is_walk, fault)
        copying = NEW if request.novel is False else self._copying(tokens, ids, is_walk)
        if copying >= NEAR_COPY and request.novel:
            return Sample(text, ids, is_walk, "novel")
        if self._verdicts is None:
            return Sample(text, ids, is_walk)
        is_whole, is_debris = self._verdicts(sentence, ids)
        if is_whole and added and not prompt.tokens and {sentence[0], sentence[-1]} <= _QUOTES:
            is_whole = sentence[0] in tokens[0]  # or else narration was quoted to match a closer
        grade = _Grade(is_debris, copying == COPY, guessed > 0 or not is_whole, copying, is_repeat)
        return Sample(text, ids, is_walk, grade=grade)

    def _fault(self, text: str, tokens: int, is_repeat: bool) -> str:
        """The name of an option that the text breaks, if there is one."""
        request, conditions = self._request, self._request.conditions
        if request.max_chars is not None and len(text) > request.max_chars:
            return "max_chars"
        if conditions.max_words is not None and tokens > conditions.max_words:
            return "max_words"
        if not all(mark in text for mark in self._marks):
            return "contains"
        if blocklist := conditions.blocklist:
            start = self._prompt.text.rstrip()
            if not blocklist.allows(text.removeprefix(start), start):
                return "blocklist" if blocklist.is_stored else "avoid"
        return "unique" if request.unique and is_repeat else ""

    def _copying(self, tokens: list[str], ids: Int32s, is_walk: bool) -> int:
        contents = self._model.contents
        if (self._request.novel or contents.fingerprints is not None) and contents.is_copy(tokens):
            return COPY
        if self._style is None:
            return NEW
        return self._style.copies.verdict(np.concatenate([self._given, ids]), is_walk)

    def _not_met(self, fault: str) -> NgramError:
        limit = f" of {self._request.max_chars}" if fault == "max_chars" else ""
        if self._is_greedy:
            return NgramError(f"{option(fault)}{limit} was not met; {_IF_GREEDY}")
        tries = f"in {_MAX_TRIES:,} tries"
        return NgramError(f"{option(fault)}{limit} was not met {tries}; {_REMEDIES[fault]}")


def _edges(ids: Int32s) -> tuple[bytes, bytes]:
    return ids[:_ECHO].tobytes(), ids[-_ECHO:].tobytes()
