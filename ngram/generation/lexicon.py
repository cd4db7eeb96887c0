"""What part each token plays in a sentence, whatever its tokenizer or language.

Its *role* tells a word from the kinds of punctuation. The rest is learned from the kept sentences.
Words that have the same neighbours share a *class*, which is roughly a part of speech. Words that
come in the same sentences have similar *topic* vectors, which also tell person and tense.
"""

from collections import Counter

import numpy as np
import regex
from numpy.typing import NDArray

from ngram.corpus.sentences import ENDS
from ngram.runtime.arrays import Flags, Float32s, Float64s, Int32s, Int64s
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import EOS, MARKERS, UNK, Vocabulary
from ngram.tokens.words import EMPHASES, UNSPACED, bare, is_punctuation
from ngram.tokens.writing.quotes import MARKS

# A WORD always begins a word. A PIECE, which is a letter or a subword, goes on with any before it.
# A MARK comes in pairs, a STOP ends a sentence, and a PAUSE is any other punctuation.
WORD, PIECE, SPACE, MARK, STOP, PAUSE, END = range(7)
ANY_ROLE = frozenset(range(END + 1))
_is_unspaced = regex.compile(UNSPACED, regex.VERSION1).match
# A view can add any token, so the cache of roles is emptied at this size.
_MOST_ROLES = 200_000

Bits = NDArray[np.uint64]

# A rarer word has too few neighbours to learn from, so it is pooled with others of its shape.
_LEAST_COUNT, _MOST_WORDS, _MOST_SHAPES = 5, 3_000, 600
# More tokens than this would only take longer to learn from.
_ENOUGH_TOKENS = 600_000
# With one class for each kind of punctuation, a set of classes fits in 64 bits.
_CLASSES, _ROUNDS, _FIRST_CENTRES = 48, 4, 500
# Topics are the main axes of how words come together with the commonest ones.
_TOPICS, _TOPIC_WORDS = 12, 300
# Added to a pair's observed and expected counts, to smooth the ratios of rare pairs.
_PRIOR_PAIRS = 3
# In nats. A word that is less surprising than this is not rare at all.
_ORDINARY = 8.0
# Figures that are added up are whole numbers of this unit, so that running sums are exact.
UNIT = 1 / 256


class Roles(dict[str, int]):
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self.has_word_tokens = tokenizer, tokenizer.has_word_tokens
        self.tokens_a_word = 1 if self.has_word_tokens else 1.5 if tokenizer.is_subword else 4
        """Roughly, and spaces aside."""

    def __missing__(self, token: str) -> int:
        if len(self) > _MOST_ROLES:
            self.clear()
        self[token] = role = self._role_of(token)
        return role

    def _role_of(self, token: str) -> int:
        tokenizer = self._tokenizer
        if token == MARKERS[EOS]:
            return END
        is_coded = tokenizer.is_subword and not token.isspace()
        surface = tokenizer.subwords.surface(token) if is_coded else token
        text = bare(surface.strip())
        if surface.isspace():
            return SPACE
        if not is_punctuation(text):
            is_whole = tokenizer.has_word_tokens or surface[:1] == " " or _is_unspaced(text)
            return WORD if is_whole else PIECE
        if text in "'’-" and surface == text and not tokenizer.has_word_tokens:
            return PIECE  # as in "don't" and "well-fed"
        if text in EMPHASES or text in MARKS or MARKS.issuperset(text):
            return MARK
        return PAUSE if set(text).isdisjoint(ENDS) else STOP


class Lexicon:
    """Its tables have a row for each common token, and one for each shape of the rare ones."""

    def __init__(self, ids: Int32s, vocabulary: Vocabulary, tokenizer: Tokenizer) -> None:
        """`ids` are whole sentences, between their markers."""
        self._vocabulary, self._role_of = vocabulary, Roles(tokenizer)
        counts = np.bincount(ids, minlength=len(vocabulary))
        tokens = self._assign_rows(counts)
        self.roles: Int64s = np.array([self._role_of[token] for token in tokens])
        self.roles[: len(MARKERS)] = END
        self.roles[UNK] = PIECE
        text, is_word = self.rows[ids[:_ENOUGH_TOKENS]], self.roles <= PIECE
        classes, self._neighbours = _word_classes(text, len(tokens))
        self.classes: Int64s = np.where(is_word, classes, _CLASSES + self.roles)

        # A pooled word is taken to have come about twice.
        own = counts[self._own]
        seen = np.append(own, np.full(len(tokens) - len(own), 2))
        surprisals = -np.log((seen + 1) / (len(ids) + 1)) * is_word
        is_capitals = np.array([token[1:].isupper() for token in tokens]) & is_word
        summed = [
            self.roles == WORD,
            self.roles == MARK,
            (self.roles == PAUSE) | (self.roles == STOP),
            surprisals,
            np.maximum(surprisals - _ORDINARY, 0) + _ORDINARY * is_capitals,
            _topics(text, is_word),
        ]
        self.figures: Int32s = np.rint(np.column_stack(summed) / UNIT).astype(np.int32)
        """What each row adds to the first five fields of a `Runs`, and then its topic vector."""
        self.class_bits: Bits = ((1 << self.classes) * (self.roles != END)).astype(np.uint64)
        self.word_bits: Bits = np.zeros(len(tokens), np.uint64)
        """A bit for each of the 64 commonest words, in either case."""
        ranks: dict[str, int] = {}
        for row in np.flatnonzero(self.roles[: len(own)] == WORD).tolist():
            if (rank := ranks.setdefault(tokens[row].lower(), len(ranks))) < 64:
                self.word_bits[row] = 1 << rank

    def _assign_rows(self, counts: Int64s) -> list[str]:
        """Fill `rows`, by column. Return a token for each row."""
        is_own = counts >= _LEAST_COUNT
        is_own[: len(MARKERS)] = True
        self._own = np.flatnonzero(is_own)[:_MOST_WORDS].astype(np.int32)
        self.rows: Int32s = np.full(len(counts), -1, np.int32)
        self.rows[self._own] = np.arange(len(self._own))
        rare = np.flatnonzero((self.rows < 0) & (counts > 0)).astype(np.int32)
        words = self._vocabulary.spell(rare)
        shapes = list(map(self._shape, words))
        usual = dict(Counter(shapes).most_common(_MOST_SHAPES))
        shapes = [shape if shape in usual else (*shape[:2], "") for shape in shapes]
        examples = dict(zip(shapes, words, strict=True))
        self._shapes = {shape: row for row, shape in enumerate(examples, len(self._own))}
        self.rows[rare] = list(map(self._shapes.__getitem__, shapes))
        return [*self._vocabulary.spell(self._own), *examples.values()]

    def _shape(self, token: str) -> tuple[int, bool, str]:
        is_plain = token.isalpha() and self._role_of.has_word_tokens
        return WORD if is_plain else self._role_of[token], token[:1].isupper(), token[-2:]

    def resemblance(self, rows: Int32s) -> Float32s:
        """For each of some rows, how like it every row is in its neighbours, up to 1."""
        return self._neighbours[rows] @ self._neighbours.T

    def is_pooled(self, column: int) -> bool:
        return bool(self.rows[column] >= len(self._own))

    def rows_of(self, ids: Int32s, spellings: list[str] | None = None) -> Int32s:
        """The row of each token. One that the sentences lack goes by its shape."""
        rows = np.where(ids < 0, -1, self.rows[ids])
        for i in np.flatnonzero(rows < 0).tolist():
            shape = self._shape(spellings[i] if spellings else self._vocabulary[int(ids[i])])
            rows[i] = self._shapes.get(shape) or self._shapes.get((*shape[:2], ""), UNK)
        return rows


def _word_classes(text: Int32s, size: int) -> tuple[Int64s, Float32s]:
    """Spherical k-means, on the neighbours at each side of each word.

    A neighbour is one of the commonest tokens, or else its class from the round before. Also
    return each word's vector of neighbours.
    """
    pairs, counts = np.unique(text[:-1].astype(np.int64) * size + text[1:], return_counts=True)
    left, right = np.divmod(pairs, size)
    rows, width = np.arange(size), 2 * _CLASSES
    weights = np.sqrt(np.bincount(text, minlength=size))
    classes = np.zeros(size, np.int64)
    for done in range(_ROUNDS):
        neighbour = np.where(rows < _CLASSES, rows, _CLASSES + classes)
        sides = [
            np.bincount(word * width + neighbour[other], counts, size * width).reshape(size, width)
            for word, other in ((left, right), (right, left))
        ]
        vectors = _unit(np.sqrt(np.hstack(sides)))
        if done:
            centres = _unit((np.eye(_CLASSES)[classes].T * weights) @ vectors)
        else:
            centres = _far_apart(vectors[len(MARKERS) - 1 : _FIRST_CENTRES])
        # Rounded, so that the last bits of a sum, which differ between machines, break no tie.
        classes = (vectors @ centres.T).round(9).argmax(axis=1)
    return classes, _unit(vectors - vectors.mean(axis=0)).astype(np.float32)


def _far_apart(vectors: Float64s) -> Float64s:
    """Centres to start from: each is the vector that is least like those before it."""
    chosen, nearest = [0], np.zeros(len(vectors))
    while len(chosen) < _CLASSES:
        nearest = np.maximum(nearest, (vectors @ vectors[chosen[-1]]).round(9))
        chosen.append(int(nearest.argmin()))
    return vectors[chosen]


def _unit(vectors: Float64s) -> Float64s:
    scaled: Float64s = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)
    return scaled


def _topics(text: Int32s, is_word: Flags) -> Float64s:
    """Vectors whose dot product is about the pointwise mutual information of two words."""
    from scipy.sparse import csr_array

    sentences, words = (text == EOS).cumsum()[is_word[text]], text[is_word[text]]
    shape = sentences.max(initial=0) + 1, len(is_word)
    has = csr_array((np.ones(len(words)), (sentences, words)), shape).sign()
    common = np.flatnonzero(is_word)[:_TOPIC_WORDS]
    pairs = (has.T @ has[:, common]).toarray()
    pairs[common, np.arange(len(common))] = 0
    by_chance = np.outer(pairs.sum(axis=1), pairs.sum(axis=0)) / max(pairs.sum(), 1)
    information = np.log((pairs + _PRIOR_PAIRS) / (by_chance + _PRIOR_PAIRS))
    information[common, np.arange(len(common))] = 0
    values, axes = np.linalg.eigh((information[common] + information[common].T) / 2)
    main = np.flatnonzero(values > 1e-6)[-_TOPICS:]
    topics = np.zeros((len(is_word), _TOPICS))
    topics[:, : len(main)] = information @ axes[:, main] / np.sqrt(values[main])
    return topics
