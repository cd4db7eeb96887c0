"""Turning joins and walks into text, and choosing which of them become samples.

In: streams of candidates, as token ids. Out: `Sample`s.
A candidate that breaks a condition is always dropped. The others are graded, and only the best
grade is taken, until many tries show that the model has nothing so good.
A whole sentence must look as most of the corpus's do (`CorpusStyle`). So prose needs a capital and
a full stop, and chat, verse and names do not.
"""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, repeat
from statistics import median
from typing import NamedTuple

import numpy as np

from ngram.corpus.sentences import ENDS
from ngram.errors import NgramError, option
from ngram.generation.conditions import Conditions, compile_rules
from ngram.generation.copies import COPY, NEAR_COPY, NEW, CopyFinder
from ngram.generation.endings import HABITUAL
from ngram.generation.predictor import BackoffPredictor
from ngram.generation.prompt import Prompt
from ngram.generation.steps import Decoding
from ngram.generation.walkers import ForwardWalker
from ngram.generation.walks import SampleRequest, is_slow_to_guide
from ngram.runtime.arrays import Int32s, Int64s
from ngram.store.access import ABSENT, find, unigram_of
from ngram.store.contents import Contents
from ngram.tokens.detokenizer import may_drop
from ngram.tokens.vocabulary import BOS, EOS
from ngram.tokens.writing.writer import Written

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

_Test = Callable[[str], bool]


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


class CorpusStyle(NamedTuple):
    """What a whole sentence looks like, and the means to tell whether one is new."""

    copies: CopyFinder
    tests: tuple[_Test, ...] = ()
    """Those that most of the corpus's sentences pass."""
    most_words: int = _LONGEST_WALK
    characters: range | None = None
    """In a corpus of single words, such as names, their usual lengths."""
    tokens_a_word: float = 1.0
    """1 where tokens are words, whatever their punctuation."""
    may_end_with: Callable[[int], bool] | None = None

    @property
    def closes_sentences(self) -> bool:
        return _is_closed in self.tests

    def for_request(self, prompt: Prompt, min_words: int) -> "CorpusStyle":
        """The same, with room for the prompt and for `min_words` tokens."""
        opening = prompt.write(prompt.tokens)[len(prompt.before) :] if prompt.tokens else ""
        is_own_opening = prompt.bos and not opening
        tests = tuple(test for test in self.tests if is_own_opening or test not in _OF_OPENINGS)
        asked = round(_LEEWAY * min_words / self.tokens_a_word)
        words = max(self.most_words, asked, len(opening.split()) + _AFTER_A_PROMPT)
        characters = None
        if self.characters and not min_words:
            characters = range(self.characters.start, max(self.characters.stop, len(opening) + 4))
        return self._replace(tests=tests, most_words=words, characters=characters)

    def fits(self, sentence: str, added: Int32s) -> bool:
        return (
            0 < len(added) <= round(_LEEWAY * self.most_words * self.tokens_a_word)
            and len(sentence) in (self.characters or range(1, self.most_words * _WORD_LENGTH + 1))
            and all(test(sentence) for test in self.tests)
            and (self.may_end_with is None or self.may_end_with(added.item(-1)))
            and len(sentence.split()) <= self.most_words
        )

    def is_debris(self, sentence: str) -> bool:
        """Whether it is a heading or has no word, where the corpus is running text."""
        is_wordless = not any(map(str.isalpha, sentence))
        return _is_running_text in self.tests and (is_wordless or bool(_HEADING.match(sentence)))


def style_of(model: BackoffPredictor) -> CorpusStyle:
    contents, (words, offsets) = model.contents, _examples(model)
    texts = list(filter(str.strip, model.typesetter.texts(words, offsets, balance=True)))
    if not texts:
        return CorpusStyle(CopyFinder(contents, 1.0))
    candidates = _is_closed, _is_more_than_a_phrase, *_OF_OPENINGS
    tests = tuple(test for test in candidates if sum(map(test, texts)) >= HABITUAL * len(texts))
    sizes = [len(text.split()) for text in texts]
    most_words = max(_POSTABLE_WORDS, round(1.5 * median(sizes)))  # as in stanzas
    if contents.tokenizer.has_word_tokens:
        ending = None if _is_closed in tests else _ending_test(contents)
        return CorpusStyle(CopyFinder(contents, 1.0), tests, most_words, may_end_with=ending)
    characters, ratio = None, len(words) / sum(sizes)
    if median(sizes) == 1:
        shortest, longest = np.quantile(list(map(len, texts)), [0.2, 0.85]).round().astype(int)
        characters = range(shortest, longest + 1)
    return CorpusStyle(CopyFinder(contents, ratio), tests, most_words, characters, ratio)


def _examples(model: BackoffPredictor) -> tuple[Int32s, Int64s]:
    """Sentence i is words[offsets[i]:offsets[i + 1]]."""
    kept = model.contents.sentences
    if kept is None or not len(kept.ids):
        rules = compile_rules(Conditions(max_words=_LONGEST_WALK), model.vocabulary, [])
        return ForwardWalker(model, Decoding(), rules, model.start(""), 0).walks(_EXAMPLES)[:2]
    offsets = kept.offsets[: _EXAMPLES + 1]
    ids = kept.ids[: offsets[-1]]
    return ids[(ids != BOS) & (ids != EOS)], offsets - 2 * np.arange(len(offsets))


def _ending_test(contents: Contents) -> Callable[[int], bool] | None:
    """For text without full stops. A line that ends in "the" or "and" was only wrapped there."""
    trie, counts = contents.tables.trie, contents.counts
    if counts is None or trie.order == 1:
        return None

    @cache
    def may_end_with(word: int) -> bool:
        ending = find(trie, unigram_of(word), EOS)
        return ending != ABSENT and bool(counts[ending] >= _ENDING * counts[unigram_of(word)])

    return may_end_with


class TextConditions(NamedTuple):
    """The conditions that are checked on the text."""

    max_chars: int | None
    novel: bool | None
    unique: bool
    seen: set[str]
    """The sentences so far."""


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
    def __init__(
        self,
        model: BackoffPredictor,
        request: SampleRequest,
        text_conditions: TextConditions,
        style: CorpusStyle | None,
    ) -> None:
        """Without a `style`, samples are raw: they are checked only against the conditions."""
        self._model, self._prompt = model, request.prompt
        self._max_words, self._good_enough = request.conditions.max_words, _Grade()
        self._conditions, self._blocklist = text_conditions, request.conditions.blocklist
        self._style = style and style.for_request(request.prompt, request.conditions.min_words)
        contents, required = model.contents, request.conditions.contains
        # Writing may drop a required quote or bracket, so the text is checked for those.
        self._marks = [phrase[0] for phrase in required if may_drop(contents.tokenizer, phrase[0])]
        self._given = np.array([model.columns[token] for token in request.prompt.tokens], np.int32)
        self._knows_copies = text_conditions.novel or (
            text_conditions.novel is None and contents.fingerprints is not None
        )
        self._edges = deque[bytes](maxlen=2 * _LATEST)
        self._is_large = is_slow_to_guide(model)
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
                if are_walks and self._is_large and (best and not best.is_walk):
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

    def _is_repeat(self, sample: Sample) -> bool:
        return sample.text[len(self._prompt.before) :] in self._conditions.seen

    def _taken(self, sample: Sample) -> Sample:
        if self._style:
            self._edges += _edges(sample.ids)
        self._conditions.seen.add(sample.text[len(self._prompt.before) :])
        return sample

    def _judge(self, ids: Int32s, is_walk: bool) -> Sample:
        written = self._write(ids)
        sample = Sample(written.text, ids, is_walk)
        if fault := self._fault(sample, written.added):
            return sample._replace(fault=fault)
        copying = self._copying(ids, is_walk)
        if copying >= NEAR_COPY and self._conditions.novel:
            return sample._replace(fault="novel")
        if self._style is None:
            return sample
        style, sentence = self._style, written.text[len(self._prompt.before) :]
        is_whole = not written.guessed and style.fits(sentence, ids)
        is_whole &= not (written.added and self._quotes_narration(sentence, ids))
        is_debris, is_repeat = style.is_debris(sentence), self._is_repeat(sample)
        grade = _Grade(is_debris, copying == COPY, not is_whole, copying, is_repeat)
        return Sample(written.text, ids, is_walk, grade=grade)

    def _fault(self, sample: Sample, added_marks: int) -> str:
        max_chars, most = self._conditions.max_chars, self._max_words
        if max_chars is not None and len(sample.text) > max_chars:
            return "max_chars"
        if most is not None and len(self._given) + len(sample.ids) + added_marks > most:
            return "max_words"
        if not all(mark in sample.text for mark in self._marks):
            return "contains"
        if blocklist := self._blocklist:
            prompt = self._prompt
            if not blocklist.allows(sample.text.removeprefix(start := prompt.text.rstrip()), start):
                return "blocklist" if blocklist.is_stored else "avoid"
        return "unique" if self._conditions.unique and self._is_repeat(sample) else ""

    def _copying(self, ids: Int32s, is_walk: bool) -> int:
        if self._conditions.novel is False:
            return NEW
        if self._knows_copies and self._model.contents.is_copy(self._tokens(ids)):
            return COPY
        if self._style is None:
            return NEW
        return self._style.copies.verdict(np.concatenate([self._given, ids]), is_walk)

    def _write(self, ids: Int32s) -> Written:
        prompt = self._prompt
        if self._style is None:
            return Written(prompt.write(self._tokens(ids)), 0, 0)
        if prompt.tokens or prompt.before:
            return prompt.write_balanced(self._tokens(ids))
        texts, added, guessed = self._model.typesetter.balanced(ids, np.array([0, len(ids)]))
        return Written(texts[0], added.item(), guessed.item())

    def _quotes_narration(self, sentence: str, ids: Int32s) -> bool:
        """Whether the whole sentence was put in quotes only to match a closing quote."""
        if self._prompt.tokens or not len(ids) or not {sentence[0], sentence[-1]} <= _QUOTES:
            return False
        return sentence[0] not in self._model.word(ids.item(0))

    def _tokens(self, ids: Int32s) -> list[str]:
        return self._prompt.tokens + self._model.vocabulary.spell(ids)

    def _not_met(self, fault: str) -> NgramError:
        limit = f" of {self._conditions.max_chars}" if fault == "max_chars" else ""
        if self._is_greedy:
            return NgramError(f"{option(fault)}{limit} was not met; {_IF_GREEDY}")
        tries = f"in {_MAX_TRIES:,} tries"
        return NgramError(f"{option(fault)}{limit} was not met {tries}; {_REMEDIES[fault]}")


def _edges(ids: Int32s) -> tuple[bytes, bytes]:
    return ids[:_ECHO].tobytes(), ids[-_ECHO:].tobytes()
