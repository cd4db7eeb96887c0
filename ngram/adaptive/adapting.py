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
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ngram.adaptive.recent_counts import Cache, context_keys
from ngram.corpus.text import Text
from ngram.ensemble.mixture import Mixture, in_classes
from ngram.ensemble.rescoring import Rescorer
from ngram.generation.conditions import Conditions
from ngram.generation.predict.likeliest import likeliest, typed_prefix
from ngram.generation.predictor import Predictor, Ranking
from ngram.generation.prompt import Prompt
from ngram.generation.sample.sampling import WalkSource
from ngram.generation.search.completion import Completion
from ngram.generation.steps import Style
from ngram.runtime.arrays import Float64s, Int64s
from ngram.runtime.jit import lean_kernel
from ngram.scoring.scores import Scored
from ngram.scoring.stream import walk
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


class Adapting(Rescorer):
    """If it `learns`, it counts each token that it scores, as soon as it has scored it."""

    def __init__(self, inner: Predictor, memory: Memory, learns: bool = False) -> None:
        super().__init__(inner.derived)
        self.inner, self.memory, self._learns = inner, memory, learns
        self._width, self._vocabulary = len(inner.vocabulary), inner.vocabulary
        members = inner.members if isinstance(inner, Mixture) else ()
        self._member = min(members, key=lambda m: abs(m.size - _CLASSES), default=None)
        self._place = [member is self._member for member in members].index(True) if members else 0

    @classmethod
    def over(cls, predictor: Predictor, learns: bool = False) -> "Adapting":
        """A new one, which starts from what `predictor` has learned and leaves it as it is."""
        if isinstance(predictor, Adapting):
            return cls(predictor.inner, deepcopy(predictor.memory), learns)
        return cls(predictor, Memory(), learns)

    @property
    def vocabulary(self) -> Vocabulary:
        known, words = self.model.vocabulary, self.memory.words
        if len(self._vocabulary) < self._width + len(words):
            self._vocabulary = Vocabulary([*known, *words], known.folded)
        return self._vocabulary

    @property
    def columns(self) -> Mapping[str, int]:
        return _Columns(self.model.vocabulary, self.memory, None)

    @property
    def state_count(self) -> int:
        return self.inner.state_count * _RADIX**2

    def score_batch(self, sentences: Sequence[Text], **options: bool) -> Scored:
        unseen: list[str] = []
        columns = _Columns(self.model.vocabulary, self.memory, unseen if self._learns else None)
        ids, offsets = encode(sentences, self.model.tokenizer, columns, **options)
        known = Stream(np.where(ids < self._width, np.maximum(ids, UNK), UNK), offsets)
        known.ids[offsets[:-1]] = ids[offsets[:-1]]
        scored = self.inner.rescored(Scored(known, *walk(self.model.tables, known, 0.0)))
        class_logprobs = scored.logprobs
        if self._member:
            class_logprobs = walk(
                self._member.tables, in_classes(self._member.classes, known), 0.0
            )[0]

        learned, asked = ids.astype(np.int64), ids.copy()
        if unseen:  # each is unknown where it first appears
            fresh = np.flatnonzero(ids >= self._width + len(self.memory.words))
            asked[fresh[np.unique(ids[fresh], return_index=True)[1]]] = UNSEEN
            self._add_words(unseen)
        is_opening, logprobs = np.zeros(len(ids), np.bool_), np.zeros(len(ids))
        is_opening[offsets[:-1]] = True
        places = np.flatnonzero(~is_opening)
        for start in range(0, len(places), _BLOCK):
            at = places[start : start + _BLOCK]
            far, near = learned[at - 2 + is_opening[at - 1]] + _SHIFT, learned[at - 1] + _SHIFT
            probs = np.exp(scored.logprobs[at]), np.exp(class_logprobs[at])
            tokens = _Tokens(far, near, asked[at].astype(np.int64), *probs)
            logprobs[at] = self._mix(tokens, learned[at] if self._learns else None)
        return Scored(Stream(asked, offsets), logprobs, scored.entries)

    def score_batches(
        self, batches: Iterable[list[Text]], threads: int, **options: bool
    ) -> Iterator[Scored]:
        return (self.score_batch(batch, **options) for batch in batches)

    def start(self, context: Text, bos: bool = True) -> int:
        tokens = self.model.tokenizer.tokens(context)
        ids = encode([tokens], self.model.tokenizer, self.columns, bos=bos, eos=False).ids.tolist()
        far, near = [ids[0], *ids][-2:]
        return _pack(self.inner.start(tokens, bos), far + _SHIFT, near + _SHIFT)

    def states(self, tokens: list[str]) -> Iterator[int]:
        state = self.start(())
        for word in tokens:
            yield state
            state = self.read(state, word)
        yield state
        self.advance(state, EOS)

    def read(self, state: int, word: str) -> int:
        """The state after a token from inside a sentence, where a marker is an unknown word."""
        return self.advance(state, UNSEEN if word in MARKERS[BOS:] else self.columns[word], word)[1]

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
        probs, memory, model = self.probs(state), self.memory, self.model

        def rank(k: int, prefix: str, words_only: bool) -> list[tuple[str, float]]:
            known = probs[: self._width]
            best = likeliest(model.tokenizer, model.vocabulary, known, k, prefix, words_only)
            if prefix:
                folded = typed_prefix(model.tokenizer, prefix).casefold()
                ends = (
                    bisect_left(memory.alphabet, (folded + end, 0)) for end in ("", "\U0010ffff")
                )
                places = sorted(place for _, place in memory.alphabet[slice(*ends)])
            else:
                least = best[-1][1] if len(best) == k else 0
                places = np.flatnonzero(probs[self._width :] > least).tolist()
            new = ((memory.words[place], probs.item(self._width + place)) for place in places)
            best += (pair for pair in new if not (words_only and is_punctuation(pair[0])))
            return sorted(best, key=lambda pair: -pair[1])[:k]

        return rank

    def complete(
        self, prompt: Prompt, k: int, lengths: Conditions, smoothed: bool
    ) -> list[Completion]:
        return self.inner.complete(prompt, k, lengths, smoothed)

    def walks(
        self, prompt: Prompt, style: Style, conditions: Conditions, rng: np.random.Generator
    ) -> WalkSource:
        return self.inner.walks(prompt, style, conditions, rng)

    def advance(self, state: int, column: int, spelling: str = MARKERS[UNK]) -> tuple[float, int]:
        inner, far, near = _unpack(state)
        known = column if UNK <= column < self._width else UNK
        logprob, following = self.inner.advance(inner, known)
        class_prob = self._class_probs(inner)[self._member.classes[known]] if self._member else 0.0
        tokens = _Tokens(
            *map(np.array, ([far], [near], [column], [math.exp(logprob)], [class_prob]))
        )
        if self._learns and column == UNSEEN and spelling not in MARKERS:
            column = self._width + len(self.memory.words)
            self._add_words([spelling])
        logprob = self._mix(tokens, np.array([column]) if self._learns else None).item()
        return logprob, _pack(following, near, column + _SHIFT)

    def _class_probs(self, inner: int) -> Float64s:
        assert self._member and isinstance(self.inner, Mixture)
        state = self.inner.unpack(inner)[1 + self._place]
        probs: Float64s = np.exp(next_words(self._member.tables, state)[0])
        return probs

    def _add_words(self, words: list[str]) -> None:
        memory = self.memory
        for place, word in enumerate(words, len(memory.words)):
            memory.columns[word] = self._width + place
            insort(memory.alphabet, (word.casefold(), place))
        memory.words += words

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
        logprobs[tokens.ids == UNSEEN] += self.model.vocabulary.unseen_share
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
        for kind, age in np.ndindex((counts.shape[1] if rate and prob > 0 else 0, 2)):
            slope = counts[i, kind, 0, age] / prob - counts[i, kind, 1, age] / mass
            moved = biases[kind, age] + rate * weights[kind, age] * slope - defaults[kind, age]
            biases[kind, age] = defaults[kind, age] + min(max(moved, -_LEEWAY), _LEEWAY)
