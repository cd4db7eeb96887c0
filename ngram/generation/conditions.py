"""What a generated sentence must satisfy, and the small automaton that checks it word by word."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from ngram.corpus.text import Text
from ngram.errors import NgramError, option, whole_number
from ngram.generation.blocklist import Blocklist, Blocklists, avoided_texts
from ngram.runtime.arrays import Flags, Int32s, Int64s
from ngram.runtime.jit import inlined, wide
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import EOS, Vocabulary
from ngram.tokens.words import is_punctuation

MAX_CONTAINS = 4
MAX_TOKENS = 1_000_000
_MAX_MOVES = 1_000_000
FAILED = -1

Phrase = tuple[str, ...]
_Split = Callable[[Text], list[str]]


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

    def given(self) -> list[str]:
        names = [field.name for field in fields(self) if getattr(self, field.name) != field.default]
        is_stored = self.blocklist is not None and self.blocklist.is_stored
        return [name for name in names if name != "blocklist" or is_stored]

    def without(self, name: str) -> "Conditions":
        rest = replace(self, **{name: getattr(NO_CONDITIONS, name)})
        return rest if {"avoid", "blocklist"} & {*rest.given()} else replace(rest, blocklist=None)


class ConditionAutomaton(NamedTuple):
    """Conditions as an automaton that starts in state 0, with the prompt already read."""

    kinds: Int32s
    """For each word, its column in `moves`. Empty if only lengths matter."""
    moves: Int32s
    accepts: Flags
    least: int
    most: int
    """The fewest and the most tokens that may be added."""


@inlined
def progress_after(rules: ConditionAutomaton, progress: int, word: int) -> int:
    """The state of the rules after one more word, or FAILED."""
    return wide(rules.moves[progress, rules.kinds[word]]) if len(rules.kinds) else progress


def are_met(rules: ConditionAutomaton, parts: Sequence[tuple[Int32s, Int64s, Int64s]]) -> Flags:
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


NO_CONDITIONS = Conditions()
_ANY_WORDS = np.empty(0, np.int32), np.empty((1, 0), np.int32), np.ones(1, np.bool_)
NO_RULES = ConditionAutomaton(*_ANY_WORDS, 0, MAX_TOKENS)


def choose_conditions(
    tokenizer: Tokenizer,
    blocklists: Blocklists,
    *,
    contains: Text | None = None,
    ends_with: Text | None = None,
    avoid: Text | None = None,
    min_words: int | None = None,
    max_words: int | None = None,
) -> Conditions:
    if contains is ends_with is avoid is None and min_words is max_words is None:  # none given
        blocklist = blocklists.avoiding()
        return NO_CONDITIONS if blocklist is None else Conditions(blocklist=blocklist)

    def phrase(name: str, text: Text, split: _Split = tokenizer.tokens_inside) -> Phrase:
        if tokens := tuple(split(text)):
            return tokens
        raise NgramError(f"{option(name)} has no words in {text!r}; give a word, or leave it out")

    def listed(texts: Text | None) -> Iterable[Text]:
        if texts is None:
            return []
        return texts if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]

    required = tuple(dict.fromkeys(phrase("contains", text) for text in listed(contains)))
    if len(required) > MAX_CONTAINS:
        raise NgramError(
            f"{option('contains')} takes at most {MAX_CONTAINS} words, not {len(required)}"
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
    phrases = (phrase("avoid", text, split) for text in listed(avoid) for split in splits)
    avoided = frozenset(chain.from_iterable(map(tokenizer.spellings, phrases)))
    # Punctuation is avoided only as a token, or "." would rule out "Mr." too.
    words = [text for text in avoided_texts(listed(avoid)) if not is_punctuation(text)]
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


class _Matcher:
    def __init__(self, conditions: Conditions) -> None:
        self.conditions = conditions
        self.start = _Progress(frozenset(conditions.contains), (), not conditions.ends_with)
        # Avoided single words all act alike, so any number of them share one kind.
        watched = [*conditions.contains, conditions.ends_with]
        watched += [phrase for phrase in conditions.avoid if len(phrase) > 1]
        self.words = sorted({word for phrase in watched for word in phrase})
        self._starts = {phrase[:i] for phrase in watched for i in range(len(phrase))} | {()}

    def after(self, progress: _Progress, token: str) -> _Progress | None:
        seen = (*progress.tail, token)
        endings = [seen[i:] for i in range(len(seen) + 1)]
        if not self.conditions.avoid.isdisjoint(endings):
            return None
        return _Progress(
            progress.missing.difference(endings),
            next(ending for ending in endings if ending in self._starts),
            self.conditions.ends_with in endings or (progress.may_end and is_punctuation(token)),
        )


def compile_rules(
    conditions: Conditions, vocabulary: Vocabulary, prompt: Sequence[str]
) -> ConditionAutomaton:
    if conditions is NO_CONDITIONS:
        return NO_RULES
    if not (
        conditions.contains or conditions.ends_with or conditions.avoid or conditions.blocklist
    ):
        return ConditionAutomaton(*_ANY_WORDS, *added_lengths(conditions, prompt))
    matcher = _Matcher(conditions)
    progress = matcher.start
    for token in prompt:
        if (following := matcher.after(progress, token)) is None:
            raise NgramError(
                f"{option('avoid')} rules out the prompt itself, at {token!r}; change one of them"
            )
        progress = following
    _check_known(conditions, vocabulary, prompt)

    # Words that act alike share a kind: 0 if avoided, 1 for any other word, 2 for punctuation,
    # and one each for the watched words. Tokens that no text has stand for kinds 1 and 2.
    examples = ["\0", "\N{REVERSED PILCROW SIGN}" * 9, *matcher.words]
    kinds = np.ones(len(vocabulary), np.int32)
    if conditions.ends_with:
        kinds += vocabulary.is_punctuation
    special = [(phrase[0], 0) for phrase in conditions.avoid if len(phrase) == 1]
    for word, kind in [*special, *((word, 3 + i) for i, word in enumerate(matcher.words))]:
        if vocabulary.columns[word] > EOS:
            kinds[vocabulary.columns[word]] = kind
    if conditions.blocklist:
        kinds[conditions.blocklist.banned] = 0

    states, numbers, moves = [progress], {progress: 0}, []
    for state in states:  # grows as new states turn up
        row = [matcher.after(state, token) for token in examples]
        for reached in filter(None, row):
            if numbers.setdefault(reached, len(states)) == len(states):
                states.append(reached)
        moves.append([FAILED, *(numbers[reached] if reached else FAILED for reached in row)])
        if len(states) * len(examples) > _MAX_MOVES:
            raise NgramError(
                f"{option('avoid')} has too many phrases of several tokens; list fewer of them"
            )
    accepts = np.array([state.may_end and not state.missing for state in states])
    return ConditionAutomaton(
        kinds, np.array(moves, np.int32), accepts, *added_lengths(conditions, prompt)
    )


def _check_known(conditions: Conditions, vocabulary: Vocabulary, prompt: Sequence[str]) -> None:
    for name, phrases in ("contains", conditions.contains), ("ends_with", [conditions.ends_with]):
        for word in (word for phrase in phrases for word in phrase):
            if word not in prompt and vocabulary.columns[word] <= EOS:
                similar = [known for known in vocabulary if known.casefold() == word.casefold()]
                remedy = f"try {similar[0]!r}" if set(similar) - {word} else "choose another"
                raise NgramError(
                    f"{option(name)} asks for {word!r}, which the model cannot write; {remedy}"
                )
