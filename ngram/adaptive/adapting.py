"""Any model, mixed with counts of the text that it has been shown.

A word outside the model's vocabulary is <unk> until it has been seen. From then on it has a column
of its own, and gets nothing from P_model, so the mass of <unk> is never counted twice.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ngram.adaptive import blending
from ngram.adaptive.blending import NOTHING, SHIFT, Blend, RecentCounts
from ngram.corpus.text import Text
from ngram.ensemble.mixture import in_classes
from ngram.generation.likeliest import Alphabet, largest, typed_prefix
from ngram.generation.predictor import BackoffPredictor, Predictor, Ranking
from ngram.runtime.arrays import Float64s, Int32s, frozen
from ngram.scoring.score import score_stream
from ngram.scoring.scores import Scored
from ngram.store.access import follow, next_words
from ngram.tokens.ids import IdStream, encode
from ngram.tokens.vocabulary import BOS, EOS, MARKERS, UNK, UNSEEN, Vocabulary
from ngram.tokens.words import is_punctuation

# Over an ensemble, words are counted within the classes of the member with about this many.
_CLASSES = 64
# Tokens in one call of a kernel, which is few enough to let Ctrl-C through.
_BLOCK = 4096
# A state is three digits in this base: the model's state, and the last two ids, shifted.
_RADIX = 1 << 30
_NO_CLASSES = frozen(np.empty(0, np.int32)), frozen(np.empty(0, np.float32))


@dataclass
class ViewMemory:
    """All that has been learned."""

    recent: RecentCounts = field(default_factory=RecentCounts)
    biases: Float64s = field(default_factory=blending.BIASES.copy)
    words: list[str] = field(default_factory=list)
    """The learned words that the model lacks, in column order."""
    columns: dict[str, int] = field(default_factory=dict)
    alphabet: Alphabet = field(default_factory=Alphabet)
    sighted: set[int] = field(default_factory=set)
    """Digests of the secrets seen once. They are never saved, as a PIN's is easily reversed."""

    def add_words(self, words: list[str], width: int) -> None:
        """`width` is how many words the model has."""
        first = width + len(self.words)
        self.columns.update((word, column) for column, word in enumerate(words, first))
        self.alphabet.add(words, len(self.words))
        self.words += words

    def has_sound_biases(self) -> bool:
        return bool((np.abs(self.biases - blending.BIASES) <= blending.LEEWAY + 1e-9).all())


class _Columns(dict[str, int]):
    """The model's columns and the learned ones.

    Given an `unseen` list, any other word is added to it and takes the next free column.
    """

    def __init__(
        self, vocabulary: Vocabulary, memory: ViewMemory, unseen: list[str] | None
    ) -> None:
        self._known, self._learned, self._unseen = vocabulary.columns, memory.columns, unseen
        self._free = len(vocabulary) + len(memory.words)

    def __missing__(self, word: str) -> int:
        column = self._learned.get(word) or self._known[word]
        if column == UNSEEN and self._unseen is not None:
            column = self[word] = self._free + len(self._unseen)
            self._unseen.append(word)
        return column


class Adapting(Predictor):
    """Only `learn`, `learning_states`, `read` and `finish` change its memory."""

    def __init__(self, inner: Predictor, memory: ViewMemory) -> None:
        self.inner, self.memory, self.contents = inner, memory, inner.contents
        self.state_count = inner.state_count * _RADIX**2
        self._width, self._vocabulary = len(inner.vocabulary), inner.vocabulary
        sizes = [abs(member.size - _CLASSES) for member in inner.members]
        self._member_number = sizes.index(min(sizes)) if sizes else 0
        self._member = inner.members[self._member_number] if sizes else None

    @property
    def words(self) -> BackoffPredictor:
        return self.inner.words

    @property
    def trained(self) -> Predictor:
        return self.inner

    @property
    def learned_words(self) -> Sequence[str]:
        return self.memory.words

    def over_words(self, words: Predictor) -> Predictor:
        return Adapting(words, self.memory)

    def moved_to(self, inner: Predictor) -> "Adapting":
        """A new one over another model, whose words may differ, with all that this has learned."""
        new, memory = inner.vocabulary, ViewMemory(biases=self.memory.biases.copy())
        columns = new.columns.of_many(words := list(self.vocabulary))
        lacking = np.flatnonzero(columns == UNSEEN)
        columns[lacking] = len(new) + np.arange(len(lacking))
        memory.add_words([words[column] for column in lacking.tolist()], len(new))
        memory.recent = blending.renumbered(self.memory.recent, columns)
        return Adapting(inner, memory)

    def last_words(self, state: int) -> list[str]:
        """The last two tokens of a state's context."""
        return [self.word(max(shifted - SHIFT, UNK)) for shifted in _unpack(state)[1:]]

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
        return 0 <= state < self.state_count and max(_unpack(state)[1:]) - SHIFT < columns

    def score_stream(self, stream: IdStream) -> Scored:
        return self._score(stream, stream.ids[:0])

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
        return self._score(IdStream(asked, stream.offsets), stream.ids)

    def _score(self, stream: IdStream, learned: Int32s) -> Scored:
        """`learned` is the id to count in place of each of the stream's, or empty."""
        ids, recent = stream.ids, self.memory.recent
        known = IdStream(np.where((ids == UNSEEN) | (ids >= self._width), UNK, ids), stream.offsets)
        _, logprobs, entries = self.inner.score_stream(known)
        by_class = logprobs  # not read without a member
        if member := self._member:
            by_class = score_stream(member.tables, in_classes(member.classes, known))[0]
        terms = blending.blank_terms()
        for start in range(0, len(ids), _BLOCK):
            stop = min(start + _BLOCK, len(ids))
            if len(learned):
                recent.reserve(blending.KINDS * (stop - start))
            blend = self._blend()
            blending.blend_range(blend, ids, learned, start, stop, logprobs, by_class, terms)
        return Scored(stream, logprobs, entries)

    def start(self, context: Text, bos: bool = True) -> int:
        tokenizer = self.contents.tokenizer
        tokens = tokenizer.prompt_tokens(context)
        ids = encode([tokens], tokenizer, self.columns, bos=bos, eos=False).ids
        far, near = ids.item(max(len(ids) - 2, 0)), ids.item(-1)
        return _pack(self.inner.start(tokens, bos), far + SHIFT, near + SHIFT)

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
        return self._advance(state, column, NOTHING)

    def probs(self, state: int) -> Float64s:
        inner, far, near = _unpack(state)
        probs = self.inner.probs(inner)
        if self.memory.words:
            probs = np.concatenate([probs, np.zeros(len(self.memory.words))])
        by_class = np.empty(0)
        if member := self._member:
            state = self.inner.member_states(inner)[self._member_number]
            by_class = np.exp(next_words(member.tables, state))
        blending.blend_distribution(self._blend(), far, near, by_class, probs)
        return probs

    def ranking(self, state: int) -> Ranking:
        probs, memory, contents = self.probs(state), self.memory, self.contents

        def rank(k: int, prefix: str, suggesting: bool) -> list[tuple[int, float]]:
            best = largest(contents, probs[: self._width], k, prefix, suggesting)
            if prefix:
                typed = typed_prefix(contents, prefix)
                places = memory.alphabet.starting_with(typed, suggesting).tolist()
            else:
                least = best[-1][1] if len(best) == k else 0
                places = np.flatnonzero(probs[self._width :] > least).tolist()
            for place in places:
                if not (suggesting and is_punctuation(memory.words[place])):
                    best.append((self._width + place, probs.item(self._width + place)))
            return sorted(best, key=lambda pair: -pair[1])[:k]

        return rank

    def _advance(self, state: int, column: int, learned: int) -> tuple[float, int]:
        inner, far, near = _unpack(state)
        known = column if UNK <= column < self._width else UNK
        logprob, following = self.inner.advance(inner, known)
        by_class = 0.0
        if member := self._member:
            state = self.inner.member_states(inner)[self._member_number]
            by_class, _ = follow(member.tables, state, member.classes.item(known))
        if learned != NOTHING:
            self.memory.recent.reserve(blending.KINDS)
        logprob = blending.blend_token(
            self._blend(), far, near, column, learned, logprob, by_class, blending.blank_terms()
        )
        return logprob, _pack(following, near, (column if learned == NOTHING else learned) + SHIFT)

    def _blend(self) -> Blend:
        """Made anew for each call, since the table of counts is replaced as it grows."""
        recent, member = self.memory.recent, self._member
        classes, shares = (member.classes, member.shares) if member else _NO_CLASSES
        model = self._width, self.contents.vocabulary.unseen_share, classes, shares
        return Blend(recent.table, recent.progress, self.memory.biases, blending.RATE, *model)


def _pack(inner: int, far: int, near: int) -> int:
    return (inner * _RADIX + far) * _RADIX + near


def _unpack(state: int) -> tuple[int, int, int]:
    return state // _RADIX**2, state // _RADIX % _RADIX, state % _RADIX
