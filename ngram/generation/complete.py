"""Finishing what is in a text box with sentences that read well and begin differently.

In: a text, and conditions. Out: the k best sentences. `complete` is the entry.
Order: the last word is finished in its likeliest ways. Each way gets real `endings` or, where there
are too few, those of a beam search. One ranking, `_Search._score`, then puts them all in order.
A model of a query log offers its own popular sentences before any of those.
With `raw` or `smoothed`, the `exact` search is used instead.
"""

import heapq
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain, islice, takewhile
from typing import NamedTuple

import numpy as np

from ngram.corpus.text import MAX_COUNT, Text
from ngram.errors import NgramError, option, whole_number
from ngram.generation.conditions import (
    MAX_TOKENS,
    Conditions,
    Phrase,
    added_lengths,
    cannot_complete,
)
from ngram.generation.endings import END, MARK, PIECE, STOP
from ngram.generation.exact import exact_completions
from ngram.generation.likeliest import (
    begins_with,
    columns_starting,
    rest_of,
    with_typed_capitals,
    word_key,
)
from ngram.generation.predictor import Predictor
from ngram.generation.prompt import Completion, Prompt, from_opening_quote, respelled
from ngram.generation.suggest import split_elision, word_finder
from ngram.store.tables import CUT_OFF
from ngram.tokens.vocabulary import EOS, MARKERS, UNK, UNSEEN

_MAX_RESULTS = _MAX_ADDED = 500

# The real endings that the model scores, for each result. More seldom change the best one.
_ENDINGS_A_RESULT = 15
# The steps that are taken in looking for the popular sentences that a large log did not keep.
_PATHS_A_RESULT = 60
# In nats, the penalty for repeating a pair of words, which n-gram models often do.
_REPEAT_COST = 10.0
# In nats. A half-typed word, or a sentence, is not finished in a way this much worse than the best.
_UNLIKELY = 2.5
# The likeness given to an ending from the beam: that of a real ending which reads about as well.
_BEAM_LIKENESS = 7.5
# The paths kept for each first word. A wider beam only finds more stock phrases.
_WIDTH = 3
# In words. A path that has not ended by then is in a loop, and is made to end.
_LONGEST = 16

# A known word is taken for unfinished if one that it begins is this many times as likely.
_FAR_LIKELIER = 30
# Of the words that begin so: how many are ways to finish, and how many are summed for their total.
_WORDS, _SUMMED = 12, 300
# The unknown words assumed to have a prefix, for each known word that has it. A short prefix is
# given some even if no known word has it.
_UNSEEN_A_WORD = 2.0
# However small a vocabulary is, one unknown word is no likelier than one among this many.
_FEWEST_WORDS = 2_000
# A subword model's words are costly to list, so a few stand for all.
_SUBWORD_WORDS, _UNLISTED = 4, 1.3
# An unknown word with a capital and this many letters is more often a name than half a word.
_NAME_LENGTH = 4


class _Start(NamedTuple):
    """The prompt, with its last word finished in one way."""

    prompt: Prompt
    logprob: float
    """Of the finished word, relative to the likeliest way to finish it."""
    context: list[str]
    """Its tokens, with known words in the place of unknown ones."""
    state: int


class _Candidate(NamedTuple):
    start: _Start
    ending: Phrase
    logprob: float
    """Of the ending, with its </s> if it is finished, less what its repeats cost."""
    likeness: float

    @property
    def tokens(self) -> list[str]:
        return [*self.start.prompt.tokens, *self.ending]


def complete(
    predictor: Predictor,
    text: Text,
    k: int,
    conditions: Conditions,
    partial: bool | None,
    raw: bool,
    smoothed: bool,
    bos: bool,
) -> list[Completion]:
    k, exact = whole_number("k", k, 1), option("smoothed" if smoothed and not raw else "raw", True)
    if raw or smoothed:
        if partial:
            raise NgramError(
                f"{exact} takes the last word as whole; drop it or {option('partial', True)}"
            )
        model, ensemble = predictor.words, predictor.trained.reranker if smoothed else None
        return exact_completions(model, ensemble, Prompt(model, text, bos), k, conditions, smoothed)

    predictor = predictor.backing_off
    given = Prompt(predictor.words, text, bos, raw=False)
    if min(k, len(predictor.words.vocabulary)) > _MAX_RESULTS:
        raise NgramError(f"{option('k')} is over {_MAX_RESULTS}; lower it, or use {exact}")
    if added_lengths(conditions, given.tokens)[0] > _MAX_ADDED:
        raise NgramError(
            f"{option('min_words')} adds over {_MAX_ADDED} tokens; lower it, or use {exact}"
        )
    if partial is None and not isinstance(text, str):
        partial = False
    if found := _Search(predictor, given, min(k, _MAX_RESULTS), conditions, partial).run():
        return found
    raise cannot_complete(conditions, exact)


class _Search:
    def __init__(
        self,
        predictor: Predictor,
        given: Prompt,
        k: int,
        conditions: Conditions,
        partial: bool | None,
    ) -> None:
        self._model = model = predictor.words
        self._predictor, self._given, self._k = predictor, given, k
        self._partial, self._roles = partial, model.roles
        self._advance = cache(predictor.advance)  # many endings take the same steps
        self._first_roles = given.next_roles(self._roles, partial)
        self._avoid = given.without_other_quotes(model, conditions).avoid
        self._blocklist = conditions.blocklist
        self._avoided_lengths = set(map(len, self._avoid))
        self._least, self._most = conditions.min_words, conditions.max_words or MAX_TOKENS
        self._unfinished = given.write_balanced([*given.tokens, "x"])
        """Shows which of the prompt's marks are still open."""
        tokenizer = model.contents.tokenizer
        self._pair = round(2 * self._roles.tokens_a_word)
        self._said = self._pairs((*tokenizer.tokens(given.recent), *given.tokens))

    def run(self) -> list[Completion]:
        found: dict[str, Completion] = {}
        for each in chain(self._from_log(), self._generated()):
            if not self._blocklist or self._blocklist.allows(each.added, self._given.text):
                found.setdefault(each.text.casefold(), each)
            if len(found) == self._k:
                break
        return list(found.values())

    def _from_log(self) -> Iterator[Completion]:
        given, tokenizer = self._given, self._model.contents.tokenizer
        is_after_word = given.text[-1:].isalnum()
        for added in self._popular_rests():
            if is_after_word and self._partial not in (None, added[:1].isalnum()):
                continue
            tokens = tokenizer.tokens(given.text.removeprefix(given.before) + added)
            if len(tokens) >= self._least and self._is_allowed(tuple(tokens), self._kept(tokens)):
                yield self._completion(tokens, added)

    def _popular_rests(self) -> Iterator[str]:
        """The rest of each sentence of a log that begins with the text, the commonest first.

        The phrases of a list may begin at any word, so shorter ends of the text are tried next.
        """
        contents, index = self._model.contents, self._model.index
        is_list = contents.smoothing.name == CUT_OFF
        if index is None or not (is_list or (self._given.bos and index.is_log)):
            return
        words = re.split(r"\s+", self._given.text.lstrip())
        for first in range(len(words))[-contents.tables.trie.order :] if is_list else [0]:
            typed = " ".join(words[first:])
            kept = index.beginning_with(typed)
            for _, tokens in heapq.merge(kept, self._popular_paths(), key=lambda each: -each[0]):
                text = contents.tokenizer.join(tokens)
                if MARKERS[UNK] not in tokens and begins_with(text, typed, loosely=True):
                    word, space, later = text.split(" ", typed.count(" "))[-1].partition(" ")
                    yield rest_of(with_typed_capitals(word, words[-1]), words[-1]) + space + later

    def _popular_paths(self) -> list[tuple[int, list[str]]]:
        """A large log keeps only some of its sentences, so the likeliest paths are tried too.

        A path that was a training sentence is returned with an upper bound on its count: that of
        its rarest n-gram.
        """
        model, contents = self._model, self._model.contents
        kept, counts, trie = contents.sentences, contents.counts, contents.tables.trie
        if not (kept and kept.is_sample and contents.fingerprints) or counts is None:
            return []
        tokens, typed = self._given.tokens, ""
        if contents.tokenizer.has_word_tokens:
            tokens, typed = contents.tokenizer.split_typing(self._given.text)
        tokens, found = respelled(model, tokens, True), list[tuple[int, list[str]]]()
        paths = [(-1.0, tokens, MAX_COUNT, model.start(tokens))]
        for _ in range(_PATHS_A_RESULT * self._k):
            if not paths or len(found) == _ENDINGS_A_RESULT * self._k:
                break
            chance, path, least, state = heapq.heappop(paths)
            if path[-1:] == [MARKERS[EOS]]:
                found += [(least, path[:-1])] * contents.is_copy(path[:-1])
                continue
            row = trie.entries(slice(state, state + 1))
            columns, seen = trie.words_of(row), counts[row]
            shares = seen / max(seen.sum(), 1)
            if typed and path is tokens:
                shares *= np.isin(columns, columns_starting(contents, typed, True))
            for i in filter(shares.item, np.argsort(-shares)[: _ENDINGS_A_RESULT * self._k]):
                column = columns.item(i)
                longer, after = [*path, model.word(column)], model.advance(state, column)[1]
                heapq.heappush(paths, (chance * shares[i], longer, min(least, seen.item(i)), after))
        return sorted(found, reverse=True)

    def _generated(self) -> Iterator[Completion]:
        starts = self._starts()
        candidates = [each for start in starts for each in self._real_endings(start)]
        chosen = self._varied(candidates)
        # What a view has observed is in no kept sentence, so only a beam can find it.
        has_observed = self._predictor.trained is not self._predictor
        if has_observed or len(set(map(self._opening, chosen))) < self._k:
            candidates += [each for start in starts for each in self._beam(start)]
            chosen = self._varied(candidates)
        for each in chosen:
            text = each.start.prompt.write_balanced(each.tokens).text
            yield self._completion(each.tokens, self._given.added_in(text))

    def _score(self, candidate: _Candidate) -> float:
        """The one ranking. Log-probabilities, in nats, and likeness are simply added."""
        # Normalised by length, or the shortest ending would nearly always win.
        fluency = candidate.logprob / (len(candidate.ending) + 1)
        return candidate.start.logprob + candidate.likeness + fluency

    def _starts(self) -> list[_Start]:
        """The likeliest ways to finish the last word that the conditions allow, or else none."""
        model, given, starts = self._model, self._given, list[_Start]()
        word = None if self._partial is False else last_word(self._predictor, given.text, given.bos)
        ways = word.longer if word and (self._partial or word.is_unfinished) else []
        for rest, prob in ways:
            logprob = math.log(prob / ways[0][1])
            if len(starts) == self._k or (starts and logprob < starts[0].logprob - _UNLIKELY):
                break
            prompt = Prompt(model, given.text + rest, given.bos, raw=False)
            if self._is_allowed(tuple(prompt.tokens), self._kept(prompt.tokens)):
                starts.append(self._start(prompt, logprob))
        return starts or [self._start(given, 0.0)]

    def _start(self, prompt: Prompt, logprob: float) -> _Start:
        context = prompt.known_context(self._predictor)
        return _Start(prompt, logprob, context, self._predictor.start(context, prompt.bos))

    def _real_endings(self, start: _Start) -> list[_Candidate]:
        index = self._model.index
        if index is None or not (start.context or start.prompt.bos):
            return []
        known = start.prompt.known_context(self._model)
        if known[-1:] != start.context[-1:]:
            return []  # only a view has seen the last word, so it knows best what follows
        found = index.endings_for(index.context(known))
        own, likenesses = tuple(start.prompt.tokens), dict[Phrase, float]()
        for place, stop, likeness in zip(*(column.tolist() for column in found[:3]), strict=True):
            ending = tuple(self._model.vocabulary.spell(index.ids[place:stop]))
            is_possible = self._roles[ending[0]] in self._first_roles and MARKERS[UNK] not in ending
            is_long_enough = len(own) + len(ending) >= self._least
            if is_possible and is_long_enough and self._is_allowed(own + ending, len(own)):
                likenesses.setdefault(ending, likeness)
            if len(likenesses) == _ENDINGS_A_RESULT * max(self._k, 3):
                break
        candidates = []
        for ending, likeness in likenesses.items():
            repeats = len(self._said & self._pairs(own[1 - self._pair :] + ending))
            logprob = self._logprob(start.state, ending) - _REPEAT_COST * repeats
            candidates.append(_Candidate(start, ending, logprob, likeness))
        return candidates

    def _beam(self, start: _Start) -> Iterator[_Candidate]:
        """Paths grow a token at a time. Each first word has its own few, so none is crowded out."""
        predictor, size = self._predictor, len(start.prompt.tokens)
        longest = round(_LONGEST * self._roles.tokens_a_word)
        most = min(self._most, max(self._least, size) + longest)
        most -= self._unfinished.added if most == self._most else 0
        live = [(_Candidate(start, (), 0.0, _BEAM_LIKENESS), start.state)]
        finished = Counter[Phrase]()
        while live:
            longer: dict[Phrase, list[tuple[_Candidate, int, int]]] = {}
            steps = [
                (*step, state) for path, state in live for step in self._steps(path, state, most)
            ]
            for path, column, state in sorted(steps, key=lambda step: -step[0].logprob):
                if column == EOS:
                    finished[self._opening(path)] += 1
                    yield path
                elif finished[opening := self._opening(path)] < _WIDTH:
                    group = longer.setdefault(opening, [])
                    # Paths that have their full stop are all but done, so they get extra room.
                    has_stopped = self._roles[path.ending[-1]] == STOP
                    if len(group) < (2 * _WIDTH if has_stopped else _WIDTH):
                        group.append((path, column, state))
            kept = chain.from_iterable(islice(longer.values(), self._k + 2))
            live = [(path, predictor.advance(state, column)[1]) for path, column, state in kept]

    def _steps(self, path: _Candidate, state: int, most: int) -> Iterator[tuple[_Candidate, int]]:
        """The path after each of the likeliest tokens that may come next, and their columns."""
        predictor, tokens, roles = self._predictor, tuple(path.tokens), self._roles
        if len(tokens) >= most:
            if len(tokens) >= self._least and (end := predictor.advance(state, EOS)[0]) > -math.inf:
                yield path._replace(logprob=path.logprob + end), EOS
            return
        wanted = _WIDTH * (2 if path.ending else self._k + 2) + len(self._avoid)
        wanted *= 2 if self._blocklist else 1
        said = self._said | self._pairs(tokens[-len(path.ending) - self._pair :])
        has_open_mark = [roles[token] for token in path.ending].count(MARK) < self._unfinished.added
        has_stopped = bool(path.ending) and roles[tokens[-1]] == STOP and len(tokens) >= self._least
        for column, prob in predictor.ranking(state)(wanted, "", False):
            if not prob:  # an imported one may be too small for a float
                break
            role, logprob = roles[token := predictor.word(column)], path.logprob + math.log(prob)
            if (role == MARK and not has_open_mark) or (has_stopped and role <= PIECE):
                continue
            if not path.ending and role not in self._first_roles:
                continue
            # Only the first step depends on the whole context, so it serves as the likeness.
            likeness = path.likeness + (0 if path.ending else logprob / 2)
            if role == END:
                if len(tokens) >= self._least and path.ending[-1:] != (",",):
                    yield path._replace(logprob=logprob, likeness=likeness), EOS
            elif self._is_allowed((*tokens, token), len(tokens)):
                logprob -= _REPEAT_COST * ((*tokens[1 - self._pair :], token) in said)
                yield _Candidate(path.start, (*path.ending, token), logprob, likeness), column

    def _varied(self, candidates: list[_Candidate]) -> list[_Candidate]:
        """The best k. Two begin alike only once no other beginning is left."""
        ranked = sorted(candidates, key=self._score, reverse=True)
        # Endings without a word are dropped, unless all the others are far worse.
        with_words = [each for each in ranked if any(self._opening(each))]
        if with_words and self._score(with_words[0]) > self._score(ranked[0]) - _UNLIKELY:
            ranked = with_words
        chosen: list[_Candidate] = []
        beginnings: list[Callable[[_Candidate], object]] = [
            lambda each: next(filter(None, self._opening(each)), ""),
            self._opening,
            lambda each: tuple(each.tokens),
        ]
        for beginning in beginnings:
            taken = set(map(beginning, chosen))
            for each in ranked:
                is_new = len(chosen) < self._k and beginning(each) not in taken
                if is_new and self._is_balanced(each):
                    chosen.append(each)
                    taken.add(beginning(each))
        return chosen

    def _opening(self, candidate: _Candidate) -> Phrase:
        """How the prompt's last word was finished, and the first word after it."""
        roles, word = self._roles, ""
        for token in candidate.ending:
            if word and roles[token] != PIECE:
                break
            word += token if roles[token] <= PIECE else ""
        return candidate.start.prompt.text[len(self._given.text) :], word.casefold()

    def _is_balanced(self, candidate: _Candidate) -> bool:
        """Whether it pairs its own quotes and brackets, and has room to close the prompt's."""
        _, added, guessed = candidate.start.prompt.write_balanced(candidate.tokens)
        has_room = len(candidate.tokens) + added <= self._most
        return has_room and added <= self._unfinished.added and guessed <= self._unfinished.guessed

    def _is_allowed(self, tokens: Phrase, given: int) -> bool:
        """The first `given` are not checked for what is to be avoided."""
        stops = range(given + 1, len(tokens) + 1)
        phrases = (tokens[max(stop - n, 0) : stop] for n in self._avoided_lengths for stop in stops)
        if len(tokens) > self._most or not self._avoid.isdisjoint(phrases):
            return False
        if self._blocklist is None:
            return True
        tokenizer = self._model.contents.tokenizer
        join = " ".join if tokenizer.has_word_tokens else tokenizer.join
        before = join(tokens[:given])
        return self._blocklist.allows(join(tokens).removeprefix(before), before)

    def _pairs(self, tokens: Phrase) -> set[Phrase]:
        """The runs of tokens that make about two words."""
        return {tokens[i : i + self._pair] for i in range(len(tokens) - self._pair + 1)}

    def _logprob(self, state: int, tokens: Sequence[str]) -> float:
        """Of the tokens, and of </s> after them."""
        total, columns = 0.0, self._predictor.columns
        for token in *tokens, MARKERS[EOS]:
            logprob, state = self._advance(state, columns[token])
            total += logprob
        return total

    def _completion(self, tokens: list[str], added: str) -> Completion:
        given, size = self._given, self._kept(tokens)
        logprob = self._logprob(self._predictor.start(tokens[:size], given.bos), tokens[size:])
        return Completion(given.text + added, tokens, logprob, added)

    def _kept(self, tokens: list[str]) -> int:
        """How many of the prompt's tokens these begin with. Finishing a word changes its token."""
        return len(list(takewhile(bool, map(str.__eq__, self._given.tokens, tokens))))


class LastWord(NamedTuple):
    whole: float
    """Its probability as it stands; 0 if it is unknown."""
    longer: list[tuple[str, float]]
    """What is left to type of each longer word, and that word's probability. Likeliest first."""
    total: float
    """The probability of all words that begin so, unknown ones included."""

    @property
    def is_unfinished(self) -> bool:
        return bool(self.longer) and self.longer[0][1] > _FAR_LIKELIER * self.whole


def last_word(predictor: Predictor, text: str, bos: bool = True) -> LastWord:
    tokenizer = predictor.contents.tokenizer
    tokens, typed = tokenizer.split_typing(text)
    if not any(map(str.isalnum, typed)):
        return LastWord(1.0, [], 1.0)
    if tokenizer.is_subword:
        finder = word_finder(predictor.contents)
        found = finder.words(predictor, text, tokens, typed, _SUBWORD_WORDS)
        return _by_rest(typed, list(found.items()), 0.0, sum(found.values()) * _UNLISTED)
    context = from_opening_quote(predictor, tokens, text.removesuffix(typed))
    state = predictor.start(respelled(predictor, context, bos), bos)
    ranking = predictor.ranking(state)
    elided, ranked = "", ranking(_SUMMED, typed, True)
    if not ranked and (parts := split_elision(typed)):
        elided, ranked = parts[0], ranking(_SUMMED, parts[1], True)
    words = [(elided + predictor.word(column), prob) for column, prob in ranked[:_WORDS]]
    even_share = 1 / max(len(predictor.contents.vocabulary), _FEWEST_WORDS)
    unknown = min(math.exp(predictor.advance(state, UNSEEN)[0]), even_share)
    unknown_words = len(ranked) + 1 / len(typed) ** 2
    total = sum(prob for _, prob in ranked) + unknown * _UNSEEN_A_WORD * unknown_words
    column = predictor.columns[respelled(predictor, [tokenizer.normalise(typed)], False)[0]]
    whole = math.exp(predictor.advance(state, column)[0]) if column > EOS else 0.0
    if tokens and len(typed) >= _NAME_LENGTH and typed.istitle() and not tokenizer.lowercase:
        words = [(word, prob) for word, prob in words if not word.islower()]
    return _by_rest(typed, words, whole, total)


def _by_rest(typed: str, words: list[tuple[str, float]], whole: float, total: float) -> LastWord:
    """Group words by what is left to type. Those that match the typed letters are preferred."""
    key, probs = word_key(typed), dict[str, float]()
    exact = [(word, prob) for word, prob in words if word_key(word).startswith(key)]
    for word, prob in exact if exact or whole else words:
        rest = rest_of(with_typed_capitals(word, typed), typed)
        rest = next((known for known in probs if word_key(known) == word_key(rest)), rest)
        probs[rest] = probs.get(rest, 0.0) + prob
    whole = max(whole, probs.pop("", 0.0))
    longer = sorted(probs.items(), key=lambda each: -each[1])
    return LastWord(whole, longer, max(total, whole) or 1.0)
