"""What a call asks of the text: what it must have, what it must not, and how it is drawn.

In: a model's blocklist, and a call's `contains`, `ends_with`, `avoid` and lengths.
A `Blocklist` checks finished text, so it holds whatever the tokenizer. Searches also skip its
`banned` tokens, so that few of their results have to be dropped.
`choose_decoding` and `choose_conditions` validate a call's options, and `compile_rules` turns the
conditions into a finite automaton that checks a sentence token by token.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
import regex

from ngram.corpus.text import Text
from ngram.errors import NgramError, option, real_number, whole_number
from ngram.runtime.arrays import Flags, Int32s, Int64s
from ngram.runtime.jit import inlined, wide
from ngram.store.contents import Contents
from ngram.tokens.vocabulary import EOS, MARKERS, Vocabulary
from ngram.tokens.words import LETTER, is_punctuation

# A run of letters and digits, or one other sign. So "darn's", "_darn_" and "darn-fool" all have
# "darn", while "don't" does not have "don".
_WORDS = regex.compile(
    rf"[{LETTER}][{LETTER}\p{{M}}]*(?:'t\b)?|[^\s\p{{Pd}}\p{{Cf}}\p{{M}}]", regex.VERSION1
).findall
_SEPARATORS = regex.compile(r"[\r\n\t;]|,(?!\d)")
# Characters on each side of a result that a phrase may reach into.
_CONTEXT = 200
# A search is asked for more results, up to this many, until enough are allowed.
_MOST_TRIED = 4_096

_Result = TypeVar("_Result")

_MAX_CONTAINS = 4
MAX_TOKENS = 1_000_000
_MAX_MOVES = 1_000_000
FAILED = -1
# Below this a temperature counts as 0.
_LEAST_TEMPERATURE = 1e-6

Phrase = tuple[str, ...]
_Split = Callable[[Text], list[str]]


def _words_of(text: str) -> tuple[str, ...]:
    return tuple(_WORDS(unicodedata.normalize("NFKC", text).casefold().replace("’", "'")))


def _listed(texts: Text | None) -> Iterable[Text]:
    """An option is one word or phrase, or a list of them. A phrase may be a list of tokens."""
    if texts is None:
        return []
    return texts if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]


def entries_of(words: object) -> list[str]:
    """The entries of a list as people keep one: with blank lines, commas or quotes."""
    entries: list[str] = []
    for item in words if isinstance(words, Iterable) and not isinstance(words, str) else [words]:
        if not isinstance(item, str):
            raise NgramError(
                f"a blocklist is a list of strings, not {item!r:.60}; "
                "for a file, give Path(name).read_text().splitlines()"
            )
        entries += (part.strip(" \"'“”[]\ufeff") for part in _SEPARATORS.split(item))
    for entry in filter(None, entries):
        if entry.startswith("*") or not _words_of(entry):
            raise NgramError(
                f"cannot block {entry!r:.60}: an entry is a word or a phrase, "
                "and a * can stand only for the end of one, as in darn*"
            )
    return list(filter(None, entries))


class Blocklist:
    """An entry matches whole words in any letter case. A last * stands for any further letters."""

    def __init__(self, entries: Iterable[str], lists: "Blocklists") -> None:
        self._lists, self.is_stored = lists, bool(lists.stored)
        self._whole, self._open = set[tuple[str, ...]](), set[tuple[str, ...]]()
        for words in filter(None, map(_words_of, entries)):
            if len(words) > 1 and words[-1] == "*" and words[-2].isalnum():
                self._open.add(words[:-1])
            else:
                self._whole.add(words[:-2] if words[1:][-2:] == ("'", "s") else words)
        self._sizes = sorted(set(map(len, self._whole | self._open)))
        self._stems = tuple({phrase[-1] for phrase in self._open})
        self._last_words = {phrase[-1] for phrase in self._whole}

    def allows(self, added: str, before: str = "", after: str = "") -> bool:
        """Whether no entry overlaps `added`. One that lies wholly in the user's text is allowed."""
        before = before[-_CONTEXT:]
        given, words = _words_of(before), _words_of(before + added)
        first = len(given) if words[: len(given)] == given else len(given) - 1
        last = len(words)
        if after:
            words = _words_of(before + added + after[:_CONTEXT])
        return not any(
            self._has(words[stop - size : stop])
            for stop in range(first + 1, len(words) + 1)
            if self._may_end_entry(words[stop - 1])
            for size in self._sizes
            if 0 <= stop - size < last
        )

    def allows_in(self, text: str, start: int, end: int, word: str | None = None) -> bool:
        """The same for text[start:end], or for a `word` in its place."""
        before, after = text[max(start - _CONTEXT, 0) : start], text[end : end + _CONTEXT]
        return self.allows(text[start:end] if word is None else word, before, after)

    def _may_end_entry(self, word: str) -> bool:
        return word in self._last_words or word.startswith(self._stems)

    def _has(self, phrase: tuple[str, ...]) -> bool:
        *others, last = phrase
        stems = ((*others, last[:size]) for size in range(1, len(last) + 1))
        return phrase in self._whole or not self._open.isdisjoint(stems)

    @cached_property
    def banned(self) -> Int32s:
        """The columns, in order, of the tokens that have an entry in them."""
        columns = self._lists.columns_by_word
        words = self._last_words & columns.keys()
        if self._stems:
            words.update(word for word in columns if word.startswith(self._stems))
        suspects = sorted({column for word in words for column in columns[word]})
        return np.array([c for c in suspects if not self.allows(self._lists.tokens[c])], np.int32)


class Blocklists:
    """A model's own list, with whatever a call asks to avoid."""

    def __init__(self, contents: Contents) -> None:
        self.stored, self.tokenizer = contents.blocklist, contents.tokenizer
        # A character or a subword is not a word, so it is never banned.
        self.tokens = contents.vocabulary if contents.tokenizer.has_word_tokens else ()
        self._with = lru_cache(32)(lambda avoided: Blocklist([*self.stored, *avoided], self))

    def avoiding(self, avoid: Text | None = None) -> Blocklist | None:
        """None if there is nothing to block."""
        avoided = () if avoid is None else tuple(_avoided_texts(avoid))
        return self._with(avoided) if avoided or self.stored else None

    @cached_property
    def columns_by_word(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for column, token in enumerate(self.tokens[len(MARKERS) :], len(MARKERS)):
            is_simple = token.isalnum() and token.isascii()
            for word in (token.lower(),) if is_simple else _words_of(token):
                columns[word].append(column)
        return dict(columns)


def _avoided_texts(avoid: Text | None) -> list[str]:
    try:
        return [each if isinstance(each, str) else " ".join(each) for each in _listed(avoid)]
    except TypeError:
        raise NgramError(
            f"{option('avoid')} is a word or a list of words, not {avoid!r:.60}"
        ) from None


def best_allowed(
    blocklist: Blocklist | None,
    best: Callable[[int], Sequence[_Result]],
    k: int,
    written: Callable[[_Result], str],
    before: str = "",
) -> list[_Result]:
    """The first k results that may be written after `before`. `best(n)` gives the first n."""
    if blocklist is None:
        return list(best(k))
    asked = k
    while True:
        found = best(asked)
        allowed = [each for each in found if blocklist.allows(written(each), before)]
        if len(allowed) >= k or len(found) < asked or asked >= k + _MOST_TRIED:
            return allowed[:k]
        asked = 2 * asked + 2


class Decoding(NamedTuple):
    """How each step is drawn: temperature first, then top-k, then top-p of what is left."""

    smoothed: bool = False
    temperature: float = 1.0
    """At 0, top_k is 1."""
    top_k: int | None = None
    top_p: float = 1.0

    @property
    def cuts(self) -> bool:
        return self.top_k is not None or self.top_p < 1

    @property
    def power(self) -> float:
        """What the probabilities are raised to."""
        return 1 / self.temperature if self.temperature else 1.0


def choose_decoding(
    smoothed: bool, temperature: float, top_k: int | None, top_p: float | None
) -> Decoding:
    temperature = real_number("temperature", temperature, 0)
    top_k = None if top_k is None else whole_number("top_k", top_k, 1)
    top_p = 1.0 if top_p is None else real_number("top_p", top_p, 0, 1)
    if temperature < _LEAST_TEMPERATURE:
        return Decoding(bool(smoothed), 0.0, top_k=1)
    return Decoding(bool(smoothed), temperature, top_k, top_p)


@dataclass(frozen=True)
class Conditions:
    """Lengths count tokens, the prompt's included."""

    contains: tuple[Phrase, ...] = ()
    ends_with: Phrase = ()
    avoid: frozenset[Phrase] = frozenset()
    min_words: int = 0
    max_words: int | None = None
    blocklist: Blocklist | None = None
    """The model's own, with the words of `avoid` in their other forms."""

    @cached_property
    def given(self) -> list[str]:
        """The names of the options that ask for something."""
        names = [field.name for field in fields(self) if getattr(self, field.name) != field.default]
        is_stored = self.blocklist is not None and self.blocklist.is_stored
        return [name for name in names if name != "blocklist" or is_stored]

    def without(self, name: str) -> "Conditions":
        rest = replace(self, **{name: getattr(_NO_CONDITIONS, name)})
        return rest if {"avoid", "blocklist"} & {*rest.given} else replace(rest, blocklist=None)


def cannot_complete(conditions: Conditions, remedy: str) -> NgramError:
    names = " and ".join(map(option, conditions.given))
    within = f" within {names}; loosen that, or" if names else ";"
    return NgramError(f"this prompt cannot be completed{within} try {remedy}")


class Rules(NamedTuple):
    """Conditions as an automaton that starts in state 0, with the prompt already read."""

    kinds: Int32s
    """For each word, its column in `moves`. Empty if only lengths matter."""
    moves: Int32s
    accepts: Flags
    least: int
    most: int
    """The fewest and the most tokens that may be added."""


@inlined
def progress_after(rules: Rules, progress: int, word: int) -> int:
    """The state of the rules after one more word, or FAILED."""
    return wide(rules.moves[progress, rules.kinds[word]]) if len(rules.kinds) else progress


def are_met(rules: Rules, parts: Sequence[tuple[Int32s, Int64s, Int64s]]) -> Flags:
    """Whether each of many texts meets the rules. A text is ids[start:stop] of each part."""
    lengths = np.sum([stops - starts for _, starts, stops in parts], axis=0)
    is_met: Flags = (lengths >= rules.least) & (lengths <= rules.most)
    progress = np.zeros(len(is_met), np.int32)
    for ids, starts, stops in parts if len(rules.kinds) else ():
        for step in range((stops - starts).max(initial=0)):
            going = np.flatnonzero(is_met & (starts + step < stops))
            progress[going] = rules.moves[progress[going], rules.kinds[ids[starts[going] + step]]]
            is_met &= progress != FAILED
    is_met &= rules.accepts[progress]
    return is_met


_NO_CONDITIONS = Conditions()
_ANY_WORDS = np.empty(0, np.int32), np.empty((1, 0), np.int32), np.ones(1, np.bool_)
NO_RULES = Rules(*_ANY_WORDS, 0, MAX_TOKENS)


def choose_conditions(
    blocklists: Blocklists,
    contains: Text | None = None,
    ends_with: Text | None = None,
    avoid: Text | None = None,
    min_words: int | None = None,
    max_words: int | None = None,
) -> Conditions:
    if contains is ends_with is avoid is None and min_words is max_words is None:  # none given
        blocklist = blocklists.avoiding()
        return _NO_CONDITIONS if blocklist is None else Conditions(blocklist=blocklist)
    tokenizer = blocklists.tokenizer

    def phrase(name: str, text: Text, split: _Split = tokenizer.tokens_inside) -> Phrase:
        if tokens := tuple(split(text)):
            return tokens
        raise NgramError(f"{option(name)} has no words in {text!r}; give a word, or leave it out")

    required = tuple(dict.fromkeys(phrase("contains", text) for text in _listed(contains)))
    if len(required) > _MAX_CONTAINS:
        raise NgramError(
            f"{option('contains')} takes at most {_MAX_CONTAINS} words, not {len(required)}"
        )
    ending = () if ends_with is None else phrase("ends_with", ends_with)
    while not all(map(is_punctuation, ending)) and is_punctuation(ending[-1]):
        ending = ending[:-1]
    least = 0 if min_words is None else whole_number("min_words", min_words, 0, MAX_TOKENS)
    most = None if max_words is None else whole_number("max_words", max_words, 1)
    if most is not None and least > most:
        raise NgramError(
            f"{option('min_words')} is {least}, above {option('max_words')} of {most}; "
            "change one of them"
        )
    # A subword model spells a word one way at the start of a sentence, and another inside it.
    splits = tokenizer.tokens, tokenizer.tokens_inside
    phrases = (phrase("avoid", text, split) for text in _listed(avoid) for split in splits)
    avoided = frozenset(chain.from_iterable(map(tokenizer.spellings, phrases)))
    # Punctuation is avoided only as a token, or "." would rule out "Mr." too.
    words = [text for text in _avoided_texts(avoid) if not is_punctuation(text)]
    blocklist, stored = blocklists.avoiding(words), blocklists.avoiding()
    for name, wanted in *(("contains", each) for each in required), ("ends_with", ending):
        text = tokenizer.join(wanted)
        if stored and not stored.allows(text):
            raise NgramError(f"{option(name)} asks for {text!r}, which is blocked; choose another")
        if wanted in avoided or (blocklist and not blocklist.allows(text)):
            raise NgramError(
                f"{' '.join(wanted)!r} is in both {option(name)} and {option('avoid')}; "
                "take it out of one"
            )
    return Conditions(required, ending, avoided, least, most, blocklist)


def added_lengths(conditions: Conditions, prompt: Sequence[str]) -> tuple[int, int]:
    """The fewest and the most tokens that may follow the prompt."""
    most = MAX_TOKENS if conditions.max_words is None else conditions.max_words - len(prompt)
    if most < 0:
        raise NgramError(
            f"{option('max_words')} is {conditions.max_words}, but the prompt has {len(prompt)} "
            "tokens and counts towards it; raise it"
        )
    return max(conditions.min_words - len(prompt), 0), min(most, MAX_TOKENS)


class _Progress(NamedTuple):
    missing: frozenset[Phrase]
    tail: Phrase
    """The longest ending of the text that could grow into one of the phrases."""
    may_end: bool


def compile_rules(conditions: Conditions, vocabulary: Vocabulary, prompt: Sequence[str]) -> Rules:
    if conditions is _NO_CONDITIONS:
        return NO_RULES
    contains, ending, avoid = conditions.contains, conditions.ends_with, conditions.avoid
    if not (contains or ending or avoid or conditions.blocklist):
        return Rules(*_ANY_WORDS, *added_lengths(conditions, prompt))
    # Avoided single words all act alike, so any number of them share one kind.
    watched = [*contains, ending, *(phrase for phrase in avoid if len(phrase) > 1)]
    words = sorted(set(chain(*watched)))
    starts = {phrase[:i] for phrase in watched for i in range(len(phrase))} | {()}

    def after(progress: _Progress, token: str) -> _Progress | None:
        seen = (*progress.tail, token)
        tails = [seen[i:] for i in range(len(seen) + 1)]
        if not avoid.isdisjoint(tails):
            return None
        may_end = ending in tails or (progress.may_end and is_punctuation(token))
        tail = next(filter(starts.__contains__, tails))
        return _Progress(progress.missing.difference(tails), tail, may_end)

    progress = _Progress(frozenset(contains), (), not ending)
    for token in prompt:
        if (following := after(progress, token)) is None:
            raise NgramError(
                f"{option('avoid')} rules out the prompt itself, at {token!r}; change one of them"
            )
        progress = following
    _check_known(conditions, vocabulary, prompt)

    # Words that act alike share a kind: 0 if avoided, 1 for any other word, 2 for punctuation,
    # and one each for the watched words. Kinds 1 and 2 are tried with made-up tokens.
    examples = ["\0", "\N{REVERSED PILCROW SIGN}" * 9, *words]
    kinds = np.ones(len(vocabulary), np.int32)
    if ending:
        kinds += vocabulary.is_punctuation
    special = [(phrase[0], 0) for phrase in avoid if len(phrase) == 1]
    for word, kind in [*special, *((word, 3 + i) for i, word in enumerate(words))]:
        if vocabulary.columns[word] > EOS:
            kinds[vocabulary.columns[word]] = kind
    if conditions.blocklist:
        kinds[conditions.blocklist.banned] = 0

    states, numbers, moves = [progress], {progress: 0}, []
    for state in states:  # grows as new states turn up
        row = [after(state, token) for token in examples]
        for reached in filter(None, row):
            if numbers.setdefault(reached, len(states)) == len(states):
                states.append(reached)
        moves.append([FAILED, *(numbers[reached] if reached else FAILED for reached in row)])
        if len(states) * len(examples) > _MAX_MOVES:
            raise NgramError(
                f"{option('avoid')} has too many phrases of several tokens; list fewer of them"
            )
    accepts = np.array([state.may_end and not state.missing for state in states])
    return Rules(kinds, np.array(moves, np.int32), accepts, *added_lengths(conditions, prompt))


def _check_known(conditions: Conditions, vocabulary: Vocabulary, prompt: Sequence[str]) -> None:
    for name, phrases in ("contains", conditions.contains), ("ends_with", [conditions.ends_with]):
        for word in (word for phrase in phrases for word in phrase):
            if word not in prompt and vocabulary.columns[word] <= EOS:
                similar = [known for known in vocabulary if known.casefold() == word.casefold()]
                remedy = f"try {similar[0]!r}" if set(similar) - {word} else "choose another"
                raise NgramError(
                    f"{option(name)} asks for {word!r}, which the model cannot write; {remedy}"
                )
