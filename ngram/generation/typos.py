"""Correcting typos by the noisy channel: a word's probability, times that of the slips made in it.

In: typed text. Out: `Correction`s. A *slip* is one edit of the Damerau-Levenshtein distance.
`NearWords` finds the words that someone may have meant, and what their slips cost. `suggest` ranks
those after the words so far, and `Corrector` ranks them between the words on both sides.
"""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
import regex

from ngram.corpus.sentences import split_document
from ngram.errors import NgramError
from ngram.generation.conditions import Blocklist
from ngram.generation.endings import SentenceIndex
from ngram.generation.likeliest import loose
from ngram.generation.predictor import BackoffPredictor, Predictor
from ngram.runtime.arrays import Bytes, Flags, Float64s, Int32s, frozen
from ngram.runtime.jit import inlined, lean_kernel, wide
from ngram.store.contents import once_per_model
from ngram.tokens.ids import NO_CONTEXT, IdStream
from ngram.tokens.vocabulary import BOS, EOS, UNK
from ngram.tokens.words import UNSPACED

# What each slip costs, in nats. A letter can be left out, doubled or swapped with the next in only
# one way, but there are some 25 letters to add or to type instead.
_SIMPLE_SLIP, _ALIKE_LETTER, _ANY_LETTER = 4.5, 6.5, 7.5
# The same for other accents or apostrophes, and for a capital that was not typed.
_OTHER_MARKS, _OTHER_CASE = 3.5, 2.0
# An unknown word of this many letters may have two slips, which then cost this much more.
_LONG_WORD, _SECOND_SLIP = 6, 3.0
# Only so many of the commonest words, of up to so many letters, are ever proposed.
_MOST_WORDS, _MOST_LETTERS = 200_000, 24
# The same for the newest words of a view. They change, so they are sorted for each search.
_MOST_LEARNED = 1_000
# How many near words are scored in the place of a known word, and of an unknown one.
_FOR_KNOWN, _FOR_UNKNOWN = 10, 40
# In nats: the odds that an unknown word that opens a sentence with a capital is a name.
_MAY_BE_A_NAME = 8.0
# The bonus for leaving an unknown word as it is, times the logarithm of its count in the text.
_REPEATED = 4.0
# The most typed words whose candidates are cached.
_MOST_REMEMBERED = 100_000
_SENTENCES_AT_ONCE = 500
# The weight of the word classes' log-probability, and the count that smooths their trigrams.
_CLASS_WEIGHT, _PRIOR = 0.35, 20
# Stands for a log-probability of minus infinity, so that candidates can still be compared.
_IMPOSSIBLE = -100.0

_LETTER = rf"[\p{{L}}--{UNSPACED}]\p{{M}}*"
_WORD = regex.compile(rf"(?:{_LETTER})+(?:['’](?:{_LETTER})+)*", regex.VERSION1)
# Matches a short unit after a number, as in "3 mm", or a letter that is an abbreviation.
_ABBREVIATED = regex.compile(r"(?<=\d\s)\w{1,3}\b|\w\.").match
# Matches just outside a word that is part of a compound, an address, a path or a code.
_JOINED_BEFORE = regex.compile(r"(?<=[\w@#/\\=&]|\w['’.:-])").match
_JOINED_AFTER = regex.compile(r"[\w@/\\=]|['’.:-]\w|-\r?\n").match


def _alike_letters() -> Flags:
    """Which ASCII letters are often typed for each other: vowels, and neighbouring QWERTY keys."""
    alike = np.zeros((128, 128), np.bool_)
    rows = "qwertyuiop", "asdfghjkl", "zxcvbnm"
    keys = [(key, x + y / 2, y) for y, row in enumerate(rows) for x, key in enumerate(row)]
    for key, x, y in keys:
        for other, other_x, other_y in keys:
            are_neighbours = abs(x - other_x) <= 1 and abs(y - other_y) <= 1
            alike[ord(key), ord(other)] = are_neighbours or {key, other} <= set("aeiouy")
    return frozen(alike)


_ALIKE = _alike_letters()


class NearWords:
    """Some words' `loose` spellings in sorted order, which are searched as a trie of letters."""

    def __init__(self, words: Sequence[str], first_column: int = 0) -> None:
        places = [i for i, word in enumerate(words) if word.isalpha() or _WORD.fullmatch(word)]
        spellings = np.array([loose(words[i]) for i in places], f"U{_MOST_LETTERS + 1}")
        order = np.argsort(spellings, kind="stable")
        order = order[np.char.str_len(spellings)[order] <= _MOST_LETTERS]
        self._columns = np.array(places, np.int32)[order] + first_column
        self._letters = spellings[order].view(np.int32).reshape(len(order), _MOST_LETTERS + 1)
        self._initials = self._letters[:, 0].astype(np.int64)
        differs = np.diff(self._letters, axis=0, prepend=np.int32(0)) != 0
        self._shared = (differs | (self._letters == 0)).argmax(axis=1).astype(np.uint8)
        """How many first letters each word shares with the one before it."""

    def of(self, typed: str, slips: int, is_unfinished: bool) -> tuple[Int32s, Float64s]:
        """The columns of the words within so many slips, or that begin so, and their costs.

        With more than one slip the first letter must be right, which makes the search far quicker.
        """
        letters = np.array(list(map(ord, loose(typed)[: _MOST_LETTERS + 3])), np.int32)
        span = slice(None)
        if slips > 1:
            span = slice(*self._initials.searchsorted([letters[0], letters[0] + 1]))
        words, shared = self._letters[span], self._shared[span]
        table, budget = np.empty((_MOST_LETTERS + 1, len(letters) + 2)), slips * _ANY_LETTER
        places, costs = np.empty(len(words), np.int32), np.empty(len(words))
        found = _search(words, shared, _ALIKE, letters, budget, is_unfinished, table, places, costs)
        return self._columns[span][places[:found]], costs[:found].copy()

    def likeliest(
        self, typed: str, slips: int, is_unfinished: bool, most: int
    ) -> list[tuple[int, float]]:
        """The best `most` of those. By Zipf's law, a word's rank is a guide to its probability."""
        columns, costs = self.of(typed, slips, is_unfinished)
        if len(columns) > most:
            best = np.argpartition(costs + np.log(columns), most)[:most]
            columns, costs = columns[best], costs[best]
        return list(zip(columns.tolist(), costs.tolist(), strict=True))


@lean_kernel
def _search(
    words: Int32s,
    shared: Bytes,
    alike: Flags,
    typed: Int32s,
    budget: float,
    is_unfinished: bool,
    table: Float64s,
    places: Int32s,
    costs: Float64s,
) -> int:
    """Weighted Damerau-Levenshtein distance. A word reuses the rows of the letters that it shares.

    table[i, j] is the cost of typing j letters for the word's first i. One more column has the
    least cost of all the typed letters for any of the word's beginnings so far.
    """
    size, band = len(typed), wide(budget / _SIMPLE_SLIP)
    table[0, 0] = 0.0
    for j in range(size):
        table[0, j + 1] = table[0, j] + _extra_cost(typed, j)
    table[0, size + 1] = table[0, size]
    found, hopeless, cost = 0, words.shape[1], np.inf
    for place in range(len(words)):
        depth = wide(shared[place])
        # Words that share a prefix which is already over budget all have the same cost.
        if depth < hopeless:
            hopeless = words.shape[1]
            while words[place, depth] and depth < hopeless:
                least = _fill_row(words[place], depth, band, alike, typed, table)
                depth += 1
                if least > budget:
                    hopeless = depth
            cost = table[depth, size + 1] if is_unfinished else table[depth, size]
        if cost <= budget:
            places[found], costs[found] = place, cost
            found += 1
    return found


@inlined
def _fill_row(
    word: Int32s, i: int, band: int, alike: Flags, typed: Int32s, table: Float64s
) -> float:
    """Fill the row after the word's letter i, and return its least cost."""
    size, letter = len(typed), word[i]
    least = table[i, 0] + _SIMPLE_SLIP
    table[i + 1, 0] = least
    for j in range(size):
        if abs(i - j) > band:  # so many letters cannot be added or left out within the budget
            table[i + 1, j + 1] = np.inf
            continue
        is_alike = max(letter, typed[j]) < len(alike) and alike[letter, typed[j]]
        replaced = 0.0 if letter == typed[j] else _ALIKE_LETTER if is_alike else _ANY_LETTER
        cost = min(table[i, j] + replaced, table[i, j + 1] + _SIMPLE_SLIP)
        cost = min(cost, table[i + 1, j] + _extra_cost(typed, j))
        if i > 0 and j > 0 and letter == typed[j - 1] and word[i - 1] == typed[j]:
            cost = min(cost, table[i - 1, j - 1] + _SIMPLE_SLIP)
        table[i + 1, j + 1] = cost
        least = min(least, cost)
    table[i + 1, size + 1] = min(table[i, size + 1], table[i + 1, size])
    return float(least)


@inlined
def _extra_cost(typed: Int32s, j: int) -> float:
    return _SIMPLE_SLIP if j > 0 and typed[j] == typed[j - 1] else _ANY_LETTER


_commonest_words = once_per_model(lambda contents: NearWords(contents.vocabulary[:_MOST_WORDS]))


def near_words(
    predictor: Predictor, typed: str, most: int, *, is_known: bool, is_unfinished: bool
) -> list[tuple[int, float]]:
    """The columns of the words most likely meant, whatever the context, and their slips' costs."""
    contents = predictor.contents
    lists = [_commonest_words(contents)]
    if learned := predictor.learned_words[-_MOST_LEARNED:]:
        first = len(contents.vocabulary) + len(predictor.learned_words) - len(learned)
        lists.append(NearWords(learned, first))
    for slips in (1,) if is_known or len(typed) < _LONG_WORD else (1, 2):
        found = [
            pair for each in lists for pair in each.likeliest(typed, slips, is_unfinished, most)
        ]
        if found:
            return [(column, cost + _SECOND_SLIP * (slips - 1)) for column, cost in found]
    return []


def is_plain_word(text: str) -> bool:
    """Whether it has only letters and inner apostrophes, and no capital after the first letter."""
    return bool(_WORD.fullmatch(text)) and text[1:] == text[1:].lower()


class Correction(NamedTuple):
    """`text[start:end]`, which is `typed`, should be `word`."""

    start: int
    end: int
    typed: str
    word: str


def corrected(text: str, corrections: list[Correction]) -> str:
    parts, done = list[str](), 0
    for start, end, _, word in corrections:
        parts += text[done:start], word
        done = end
    return "".join(parts) + text[done:]


class _Candidates(NamedTuple):
    """What a typed word may stand for. The first is the word itself."""

    token: str
    columns: list[int]
    costs: list[float]
    words: list[str]
    """As they would be written in its place."""


class _Suspect(NamedTuple):
    """A word of the text that may be a typo."""

    place: int
    first: int
    stop: int
    """Where it is among the ids, and where its sentence's <s> and end are."""
    match: regex.Match[str]
    candidates: _Candidates
    repeats: int
    """How often the text has it, if it is unknown. A typo seldom comes again."""


class _ClassTrigrams:
    """A model of word classes. It knows where a verb fits, even one that never stood there."""

    def __init__(self, index: SentenceIndex, width: int) -> None:
        lexicon, counts = index.lexicon, np.bincount(index.ids, minlength=width)
        size = lexicon.classes.max() + 2
        # Words that came once stand for the unknown ones, in a class of their own.
        self._classes = np.where(counts > 1, lexicon.classes[lexicon.rows], size - 1)
        text = self._classes[index.ids]
        trigrams = (text[:-2] * size + text[1:-1]) * size + text[2:]
        seen = np.bincount(trigrams, minlength=size**3).reshape(size, size, size)
        totals = seen.sum(axis=(0, 1)) + 0.5
        probs = totals / totals.sum()
        for level in seen.sum(axis=0), seen:
            probs = (level + _PRIOR * probs) / (level.sum(axis=-1, keepdims=True) + _PRIOR)
        self._logprobs = np.log(probs)
        self._shares = np.log(np.maximum(counts, 0.5) / totals[self._classes])
        self._shares[UNK] = -math.log(width)  # as Kneser-Ney shares out what it leaves

    def logprobs(self, ids: Int32s) -> Float64s:
        """Of each row's words from the third on."""
        ids = np.where((ids < UNK) | (ids >= len(self._classes)), UNK, ids)
        classes = self._classes[ids]
        in_context = self._logprobs[classes[:, :-2], classes[:, 1:-1], classes[:, 2:]]
        logprobs: Float64s = in_context + self._shares[ids[:, 2:]]
        return logprobs


class Corrector:
    """Weighs each word of a text against the words near it. It remembers those between texts."""

    def __init__(self, model: BackoffPredictor) -> None:
        self._model, self._tokenizer = model, model.contents.tokenizer
        if not self._tokenizer.has_word_tokens:
            raise NgramError(
                "correct needs a model of words, and this one's tokens are characters or "
                "subwords; train one with the default tokenizer"
            )
        self._reach = max(model.order, 3)
        """How many tokens on each side are scored with a word. The classes need two."""
        self._classes = model.index and _ClassTrigrams(model.index, len(model.vocabulary))
        self._candidates_of = lru_cache(_MOST_REMEMBERED)(self._candidates)

    def corrections(
        self, predictor: Predictor, text: str, blocklist: Blocklist | None
    ) -> list[Correction]:
        """`predictor` is the word model, or an ensemble or a view that is built on it."""
        if not isinstance(text, str):
            raise NgramError(f"give the text to correct as one string, not {text!r:.60}")
        matches, columns = _WORD.finditer(text), predictor.columns
        sentences = [
            (self._tokenizer.tokens(sentence), list(islice(matches, len(_WORD.findall(sentence)))))
            for sentence in split_document(text, "auto")
        ]
        # A word that has a capital inside any sentence is a name wherever it stands.
        names = {match[0] for _, words in sentences for match in words[1:] if match[0].istitle()}
        counts = Counter(match[0] for _, words in sentences for match in words)
        found: list[Correction] = []
        for start in range(0, len(sentences), _SENTENCES_AT_ONCE):
            ids: list[int] = []
            suspects: list[_Suspect] = []
            for tokens, words in sentences[start : start + _SENTENCES_AT_ONCE]:
                suspects += self._suspects(tokens, words, names, counts, len(ids))
                ids += BOS, *(c if c > EOS else UNK for c in map(columns.__getitem__, tokens))
            # A word that only a view knows is one that its user taught it.
            suspects = [each for each in suspects if ids[each.place] == each.candidates.columns[0]]
            found += self._corrected(predictor, np.array(ids, np.int32), suspects)
        # A slip in a blocked word is left as it is, and not made into some other word.
        return [
            c
            for c in sorted(found)
            if not blocklist or blocklist.allows_in(text, c.start, c.end, c.word)
        ]

    def _suspects(
        self,
        tokens: list[str],
        words: list[regex.Match[str]],
        names: set[str],
        counts: Counter[str],
        first: int,
    ) -> Iterator[_Suspect]:
        """The words that are tokens of their own, with their places."""
        place = 0
        for match in words:
            candidates = self._candidates_of(typed := match[0])
            text, (start, end) = match.string, match.span()
            is_joined = _JOINED_BEFORE(text, start) or _JOINED_AFTER(text, end)
            if is_joined or candidates.token not in tokens[place:]:
                continue
            place = tokens.index(candidates.token, place) + 1
            may_be_wrong = typed.islower() or (match is words[0] and typed not in names)
            if may_be_wrong and len(candidates.columns) > 1 and not _ABBREVIATED(text, start):
                repeats = counts[typed] if candidates.columns[0] == UNK else 1
                yield _Suspect(
                    first + place, first, first + 1 + len(tokens), match, candidates, repeats
                )

    def _candidates(self, typed: str) -> _Candidates:
        model, token, has_capital = self._model, self._tokenizer.normalise(typed), typed.istitle()
        column = max(model.columns[token], UNK)
        own = 0.0
        if column == UNK:  # it is one of all the new words that <unk> stands for
            speller = model.speller
            own = -math.log(speller.unk_scale) - speller.logprobs([typed.lower()]).item()
        candidates = _Candidates(token, [column], [own], [typed])
        if not is_plain_word(typed):
            return candidates
        is_known = column != UNK or token.lower() in model.vocabulary
        most = _FOR_KNOWN if is_known else _FOR_UNKNOWN
        near = near_words(model, typed, most, is_known=is_known, is_unfinished=False)
        if not is_known:  # "dont" and "cafe" are far more often short cuts than slips
            near = [each for each in near if not each[1]] or near
        if "'" in _marks(typed):  # one other letter makes "won't" into "don't"
            near = [each for each in near if each[1] <= _SIMPLE_SLIP]
        for other, cost in near:
            word = model.word(other)
            written = word.capitalize() if has_capital else word.lower()
            written = written.replace("'", "’") if "’" in typed else written
            is_name = not (word.islower() or word.lower() in model.vocabulary)
            # A model lacks the plural, contraction or accented form of many words that it has.
            is_inflected = not is_known and _is_form_of(typed.lower(), word.lower())
            if other == column or ((is_name or is_inflected) and written != typed):
                continue
            if written != typed:
                cost += _OTHER_MARKS * (not cost or _marks(word) != _marks(typed))
                cost += _MAY_BE_A_NAME * has_capital
            candidates.columns.append(other)
            candidates.costs.append(cost + _OTHER_CASE * (word[0].isupper() != has_capital))
            candidates.words.append(written)
        return candidates

    def _corrected(
        self, predictor: Predictor, ids: Int32s, suspects: list[_Suspect]
    ) -> Iterator[Correction]:
        """Of words that are in each other's context, the one that gains most is corrected first."""
        while suspects:
            is_changed, waiting = np.zeros(len(ids), np.bool_), []
            for suspect, choice in self._better_candidates(predictor, ids, suspects):
                place, first, stop, match, candidates, _ = suspect
                context = slice(max(place - self._reach + 1, first), min(place + self._reach, stop))
                if is_changed[context].any():
                    waiting.append(suspect)
                    continue
                ids[place], is_changed[place] = candidates.columns[choice], True
                if candidates.words[choice] != match[0]:
                    yield Correction(*match.span(), match[0], candidates.words[choice])
            suspects = waiting

    def _better_candidates(
        self, predictor: Predictor, ids: Int32s, suspects: list[_Suspect]
    ) -> list[tuple[_Suspect, int]]:
        """The suspects that have a better candidate, with its index, by falling gain."""
        scores = self._scores(predictor, ids, suspects)
        starts = np.cumsum([0, *(len(suspect.candidates.columns) for suspect in suspects)])
        scores[starts[:-1]] += _REPEATED * np.log([suspect.repeats for suspect in suspects])
        gains = np.maximum.reduceat(scores, starts[:-1]) - scores[starts[:-1]]
        best = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)].tolist()
        return [(suspects[i], int(scores[starts[i] : starts[i + 1]].argmax())) for i in best]

    def _scores(self, predictor: Predictor, ids: Int32s, suspects: list[_Suspect]) -> Float64s:
        """The log-probability of each candidate and of the words that depend on it."""
        reach, bounds = self._reach, np.array([suspect[:3] for suspect in suspects])
        sizes = [len(suspect.candidates.columns) for suspect in suspects]
        places = bounds[:, :1] + np.arange(-reach, reach)
        is_inside = ((places >= bounds[:, 1:2]) & (places < bounds[:, 2:])).repeat(sizes, axis=0)
        windows = ids.take(places, mode="clip")
        windows[windows[:, 0] != BOS, 0] = NO_CONTEXT
        windows = windows.repeat(sizes, axis=0)
        windows[:, reach] = [
            column for suspect in suspects for column in suspect.candidates.columns
        ]

        stream = IdStream(windows[is_inside], np.append(0, is_inside.sum(axis=1).cumsum()))
        logprobs = np.zeros(windows.shape)
        logprobs[is_inside] = np.maximum(predictor.score_stream(stream).logprobs, _IMPOSSIBLE)
        scores: Float64s = logprobs[:, reach:].sum(axis=1)
        if self._classes:
            by_class = self._classes.logprobs(windows[:, reach - 2 : reach + 3])
            scores *= 1 - _CLASS_WEIGHT
            scores += _CLASS_WEIGHT * (by_class * is_inside[:, reach : reach + 3]).sum(axis=1)
        return scores - [cost for suspect in suspects for cost in suspect.candidates.costs]


def _is_form_of(typed: str, word: str) -> bool:
    return typed == f"{word}s" or len(_marks(typed)) > len(_marks(word))


def _marks(word: str) -> list[str]:
    """The accents and apostrophes, which a `loose` spelling lacks."""
    if word.isascii():
        return ["'"] * word.count("'")
    decomposed = unicodedata.normalize("NFD", word.replace("’", "'"))
    return [character for character in decomposed if not character.isalpha()]
