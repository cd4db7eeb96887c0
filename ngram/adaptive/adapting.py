"""Any model, mixed with counts of the text that it has been shown.

    P(w | h) = (P_model(w | h) + Σ g count(c, w)) / (1 + Σ g count(c))

The sums are over the last 0, 1 and 2 words as the context c, and over recent and total counts.
Over an ensemble there is one more term, P(class of w | h) P_cache(w | its class), which offers a
recent word just where its kind of word fits. Each g falls as count(c) grows, and is nudged after
every token towards what would have predicted it.

A word outside the model's vocabulary is <unk> until it has been seen. From then on it has a column
of its own, and gets nothing from P_model, so the mass of <unk> is never counted twice.
"""

import math
from bisect import bisect_left, insort
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ngram.adaptive.recent_counts import Cache, context_keys
from ngram.corpus.text import Text
from ngram.ensemble.mixture import Mixture, in_classes
from ngram.generation.predict.alphabet import begins_with, loose, typed_prefix
from ngram.generation.predict.likeliest import largest
from ngram.generation.predictor import Predictor, Ranking
from ngram.runtime.arrays import Float64s, Int64s
from ngram.runtime.jit import lean_kernel
from ngram.scoring.scores import Scored
from ngram.scoring.stream import score_stream
from ngram.store.automaton import next_words
from ngram.tokens.ids import NO_CONTEXT, Stream, encode
from ngram.tokens.vocabulary import BOS, EOS, MARKERS, UNK, UNSEEN, Vocabulary
from ngram.tokens.words import is_punctuation

# g = exp(bias) / (1 + count(c)) ** power. A row for each context, the class last, and a column for
# recent and for total counts. Fitted on the Brown corpus's dev text.
_BIASES = np.array([[-4.0, -4.5], [-2.2, -2.7], [-1.5, -2.7], [-1.7, -4.0]])
_POWERS = np.array([[0.65, 1.0], [0.8, 1.25], [0.9, 1.4], [0.0, 0.0]])
# How far one token moves a bias, and how far it may go in all.
_RATE, _LEEWAY = 0.1, 4.0
_CLASSES = 64
_CLASS = 3
_BLOCK = 4096
# Ids are shifted by this to make context keys and states, which are not negative.
_SHIFT, _RADIX = -NO_CONTEXT, 1 << 30


@dataclass
class Memory:
    """All that has been learned."""

    cache: Cache = field(default_factory=Cache)
    biases: Float64s = field(default_factory=_BIASES.copy)
    words: list[str] = field(default_factory=list)
    """Those that the model lacks, in column order."""
    columns: dict[str, int] = field(default_factory=dict)
    alphabet: list[tuple[str, int]] = field(default_factory=list)

    def add_words(self, words: list[str], width: int) -> None:
        """`width` is how many words the model has."""
        folded = [(loose(word), place) for place, word in enumerate(words, len(self.words))]
        self.columns.update(
            (word, width + place) for word, (_, place) in zip(words, folded, strict=True)
        )
        for pair in sorted(folded):  # in order, so that few have to be moved
            insort(self.alphabet, pair)
        self.words += words

    def has_sound_biases(self) -> bool:
        return bool((np.abs(self.biases - _BIASES) <= _LEEWAY + 1e-9).all())


class _Columns(dict[str, int]):
    """The model's columns and the learned ones; with `unseen`, the next free one for any other."""

    def __init__(self, vocabulary: Vocabulary, memory: Memory, unseen: list[str] | None) -> None:
        self._known, self._learned, self._unseen = vocabulary.columns, memory.columns, unseen
        self._free = len(vocabulary) + len(memory.words)

    def __missing__(self, word: str) -> int:
        column = self._learned.get(word) or self._known[word]
        if column == UNSEEN and self._unseen is not None:
            column = self[word] = self._free + len(self._unseen)
            self._unseen.append(word)
        return column


class _Tokens(NamedTuple):
    """Some tokens, with what the model itself makes of them."""

    far: Int64s
    near: Int64s
    """The two ids before each, shifted."""
    ids: Int64s
    probs: Float64s
    class_probs: Float64s


class Adapting:
    """A `Predictor`. Only `learn`, `learning_states`, `read` and `finish` change its memory."""

    def __init__(self, inner: Predictor, memory: Memory) -> None:
        self.inner, self.memory, self.contents = inner, memory, inner.contents
        self.state_count = inner.state_count * _RADIX**2
        self._width, self._vocabulary = len(inner.vocabulary), inner.vocabulary
        members = inner.members if isinstance(inner, Mixture) else ()
        sizes = [abs(member.size - _CLASSES) for member in members]
        self._place = sizes.index(min(sizes)) if members else 0
        self._member = members[self._place] if members else None

    @classmethod
    def over(cls, predictor: Predictor) -> "Adapting":
        """A new one, which starts from what `predictor` has learned and leaves it as it is."""
        if isinstance(predictor, Adapting):
            return cls(predictor.inner, deepcopy(predictor.memory))
        return cls(predictor, Memory())

    @property
    def vocabulary(self) -> Vocabulary:
        known, words = self.contents.vocabulary, self.memory.words
        if len(self._vocabulary) < self._width + len(words):
            self._vocabulary = Vocabulary([*known, *words], known.folded)
        return self._vocabulary

    @property
    def columns(self) -> Mapping[str, int]:
        return _Columns(self.contents.vocabulary, self.memory, None)

    def word(self, column: int) -> str:
        if column < self._width:
            return self.inner.word(column)
        return self.memory.words[column - self._width]

    def is_state(self, state: int) -> bool:
        columns = self._width + len(self.memory.words)
        return 0 <= state < self.state_count and max(_unpack(state)[1:]) - _SHIFT < columns

    def score_stream(self, stream: Stream) -> Scored:
        return self._score(stream, None)

    def learn(self, sentences: Sequence[Text]) -> Scored:
        """Score the sentences that have tokens, counting each token as soon as it is scored."""
        unseen: list[str] = []
        columns = _Columns(self.contents.vocabulary, self.memory, unseen)
        stream = encode(sentences, self.contents.tokenizer, columns, keep_empty=False)
        asked = stream.ids.copy()
        if unseen:  # each is unknown where it first appears
            fresh = np.flatnonzero(asked >= self._width + len(self.memory.words))
            asked[fresh[np.unique(asked[fresh], return_index=True)[1]]] = UNSEEN
            self.memory.add_words(unseen, self._width)
        return self._score(Stream(asked, stream.offsets), stream.ids.astype(np.int64))

    def _score(self, stream: Stream, learned: Int64s | None) -> Scored:
        ids, openings = stream.ids.astype(np.int64), stream.offsets[:-1]
        known = stream._replace(ids=np.where(ids < self._width, np.maximum(stream.ids, UNK), UNK))
        known.ids[openings] = ids[openings]
        scored = self.inner.score_stream(known)
        class_logprobs = scored.logprobs
        if member := self._member:
            class_logprobs = score_stream(member.tables, in_classes(member.classes, known))[0]
        history = (ids if learned is None else learned) + _SHIFT
        is_opening, logprobs = np.zeros(len(ids), np.bool_), np.zeros(len(ids))
        is_opening[openings] = True
        places = np.flatnonzero(~is_opening)
        for start in range(0, len(places), _BLOCK):
            at = places[start : start + _BLOCK]
            far, near = history[at - 2 + is_opening[at - 1]], history[at - 1]
            probs = np.exp(scored.logprobs[at]), np.exp(class_logprobs[at])
            tokens = _Tokens(far, near, ids[at], *probs)
            logprobs[at] = self._mix(tokens, None if learned is None else learned[at])
        return Scored(stream, logprobs, scored.entries)

    def start(self, context: Text, bos: bool = True) -> int:
        tokens = self.contents.tokenizer.prompt_tokens(context)
        ids = encode(
            [tokens], self.contents.tokenizer, self.columns, bos=bos, eos=False
        ).ids.tolist()
        far, near = [ids[0], *ids][-2:]
        return _pack(self.inner.start(tokens, bos), far + _SHIFT, near + _SHIFT)

    def learning_states(self, tokens: list[str]) -> Iterator[int]:
        """The state before each token of a sentence, which is then learned, and after the last."""
        state = self.start(())
        for word in tokens:
            yield state
            state = self.read(state, word)
        yield state
        self.finish(state)

    def read(self, state: int, word: str) -> int:
        """Learn a token from inside a sentence, where a marker is an unknown word."""
        asked = learned = UNSEEN if word in MARKERS[BOS:] else self.columns[word]
        if asked == UNSEEN and word not in MARKERS:
            learned = self._width + len(self.memory.words)
            self.memory.add_words([word], self._width)
        return self._advance(state, asked, learned)[1]

    def finish(self, state: int) -> None:
        """Learn that a sentence ended."""
        self._advance(state, EOS, EOS)

    def advance(self, state: int, column: int) -> tuple[float, int]:
        return self._advance(state, column, None)

    def probs(self, state: int) -> Float64s:
        inner, far, near = _unpack(state)
        cache, probs = self.memory.cache, np.zeros(self._width + len(self.memory.words))
        probs[: self._width] = self.inner.probs(inner)
        contexts = context_keys((0, 0), (0, near), (far, near))
        totals = cache.counts(contexts, np.zeros(1, np.int64))[0, :, 1]
        weights = np.exp(self.memory.biases[:_CLASS]) / (1 + totals) ** _POWERS[:_CLASS]
        cache.spread(contexts[0], weights, probs)
        mass = 1 + float((weights * totals).sum())
        if self._member and cache.time:
            classes = np.arange(self._member.size)
            contexts = context_keys(*[(0, 0)] * _CLASS, (0, classes))[:, _CLASS:].copy()
            totals = cache.counts(contexts, classes)[:, 0, 1]
            weights = np.exp(self.memory.biases[_CLASS])
            mass += float(weights.sum())
            weights = weights * self._class_probs(inner)[:, None] / (1 + totals)
            cache.spread(contexts[:, 0], weights, probs)
            probs[: self._width] += weights.sum(axis=1)[self._member.classes] * self._member.shares
        return probs / mass

    def ranking(self, state: int) -> Ranking:
        probs, memory, contents = self.probs(state), self.memory, self.contents

        def rank(k: int, prefix: str, suggesting: bool) -> list[tuple[int, float]]:
            best = largest(contents, probs[: self._width], k, prefix, suggesting)
            if prefix:
                typed = typed_prefix(contents, prefix)
                start = bisect_left(memory.alphabet, (loose(typed), 0))
                stop = bisect_left(memory.alphabet, (loose(typed) + "\U0010ffff", 0))
                places = sorted(place for _, place in memory.alphabet[start:stop])
                places = [i for i in places if begins_with(memory.words[i], typed, suggesting)]
            else:
                least = best[-1][1] if len(best) == k else 0
                places = np.flatnonzero(probs[self._width :] > least).tolist()
            for place in places:
                if not (suggesting and is_punctuation(memory.words[place])):
                    best.append((self._width + place, probs.item(self._width + place)))
            return sorted(best, key=lambda pair: -pair[1])[:k]

        return rank

    def _advance(self, state: int, column: int, learned: int | None) -> tuple[float, int]:
        inner, far, near = _unpack(state)
        known = column if UNK <= column < self._width else UNK
        logprob, following = self.inner.advance(inner, known)
        class_prob = self._class_probs(inner)[self._member.classes[known]] if self._member else 0.0
        tokens = _Tokens(
            *map(np.array, ([far], [near], [column], [math.exp(logprob)], [class_prob]))
        )
        logprob = self._mix(tokens, None if learned is None else np.array([learned])).item()
        return logprob, _pack(following, near, (column if learned is None else learned) + _SHIFT)

    def _class_probs(self, inner: int) -> Float64s:
        assert self._member and isinstance(self.inner, Mixture)
        state = self.inner.unpack(inner)[1 + self._place]
        probs: Float64s = np.exp(next_words(self._member.tables, state))
        return probs

    def _mix(self, tokens: _Tokens, learned: Int64s | None) -> Float64s:
        """The log-probabilities of the tokens. Any `learned` ids are counted in their place."""
        cache, words = self.memory.cache, np.maximum(tokens.ids, UNK)
        is_known = words < self._width
        known = np.where(is_known, words, UNK)
        kinds: list[tuple[Int64s | int, Int64s | int]] = [
            (0, 0),
            (0, tokens.near),
            (tokens.far, tokens.near),
        ]
        if self._member:
            kinds.append((0, self._member.classes[known].astype(np.int64)))
        is_blank = cache.time == 0
        if learned is None:
            counts = cache.counts(context_keys(*kinds), words)
        else:
            counts = cache.learn(context_keys(*kinds), words, np.maximum(learned, UNK))
        if self._member:
            own, totals = counts[:, _CLASS, 0], counts[:, _CLASS, 1]
            own += (self._member.shares[known] * is_known)[:, None]
            own *= tokens.class_probs[:, None] / (1 + totals)
            totals[:] = 1
            if is_blank:  # until it has seen something, the view is the model
                counts[: None if learned is None else 1, _CLASS] = 0
        logprobs, rate = np.empty(len(words)), 0.0 if learned is None else _RATE
        constants = _BIASES, _POWERS, rate, np.empty_like(_BIASES)
        _weigh(tokens.probs * is_known, counts, self.memory.biases, *constants, logprobs)
        logprobs[tokens.ids == UNSEEN] += self.contents.vocabulary.unseen_share
        return logprobs


def _pack(inner: int, far: int, near: int) -> int:
    return (inner * _RADIX + far) * _RADIX + near


def _unpack(state: int) -> tuple[int, int, int]:
    return state // _RADIX**2, state // _RADIX % _RADIX, state % _RADIX


@lean_kernel
def _weigh(
    probs: Float64s,
    counts: Float64s,
    biases: Float64s,
    defaults: Float64s,
    powers: Float64s,
    rate: float,
    weights: Float64s,
    logprobs: Float64s,
) -> None:
    """Mix each token's counts in, then move the biases up the slope of its log-probability."""
    for i in range(len(probs)):
        prob, mass = probs[i], 1.0
        for kind, age in np.ndindex((counts.shape[1], 2)):
            total = counts[i, kind, 1, age]
            weights[kind, age] = math.exp(biases[kind, age] - powers[kind, age] * math.log1p(total))
            prob += weights[kind, age] * counts[i, kind, 0, age]
            mass += weights[kind, age] * total
        logprobs[i] = math.log(prob / mass)
        if not rate or not prob > 0:
            continue
        for kind, age in np.ndindex((counts.shape[1], 2)):
            slope = counts[i, kind, 0, age] / prob - counts[i, kind, 1, age] / mass
            moved = biases[kind, age] + rate * weights[kind, age] * slope - defaults[kind, age]
            biases[kind, age] = defaults[kind, age] + min(max(moved, -_LEEWAY), _LEEWAY)
