"""The index of the kept sentences, which finds those that go on from a context.

In: the kept sentences, and a context. Out: `Endings`, the most similar first.
Order: a token's *role* tells a word from the kinds of punctuation, in any language. The `Lexicon`
learns the rest. Words that have the same neighbours share a *class*, roughly a part of speech.
Words that come in the same sentences have similar *topic* vectors, which also tell person and
tense. `Sentences` describes runs of tokens by those, and `SentenceIndex` compares them.

A *place* is the position of a token among some sentences. Its *start* is its sentence up to there,
and its *ending* is the rest.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from ngram.corpus.sentences import ENDS
from ngram.generation.likeliest import loose
from ngram.runtime.arrays import Flags, Float32s, Float64s, Int32s, Int64s, spans
from ngram.store.contents import Contents
from ngram.tokens.kept import KeptSentences
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import BOS, EOS, MARKERS, UNK, UNSEEN, Vocabulary, offsets_of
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

# In tokens. A longer ending has little to do with the prompt.
_LONGEST_ENDING = 20
# Only so many of a prompt's last tokens are compared with anything.
_LONGEST_CONTEXT = 24
# The neighbours in the index that are scored roughly, on each side, and those scored in full.
_NEIGHBOURS, _DESCRIBED = 6_000, 400
# Past this many tokens, sharing more of the context makes no difference.
MOST_SHARED = 4
# A feature that this share of a corpus's sentences have is required of new sentences.
HABITUAL = 2 / 3
# A log's sentences come at least this often on average, and some more than twice.
_REPEATED = 1.2
# Books that were merged with weights repeat too, but have few different counts. In a log, the
# different counts add up to at least this share of them all.
_VARIED = 0.1
# A place's sort key is the three tokens before it, and then its own number.
_KEY_TOKENS, _ROW_BITS, _PLACE_BITS = 3, 12, 27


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


class Runs(NamedTuple):
    """A description of each of some runs of tokens."""

    words: Float32s
    marks: Float32s
    """Quotes and brackets."""
    pauses: Float32s
    """All other punctuation."""
    surprisal: Float32s
    """Of its words, each taken alone."""
    rarity: Float32s
    """The part of that above a common word's. A word in capitals counts as rare."""
    topic: Float32s
    """The direction of the mean of its words' topic vectors."""
    focus: Float32s
    """The length of that mean, which is great where the words go together."""
    classes: Bits
    common_words: Bits
    """Bit sets of its word classes, and of the commonest words that it has."""


def overlap(first: Bits, second: Bits) -> Float32s:
    """The Jaccard index of two sets. Two empty ones overlap wholly."""
    shared, either = np.bitwise_count(first & second), np.bitwise_count(first | second)
    half = np.float32(0.5)
    ratios: Float32s = (shared + half) / (either + half)
    return ratios


class Sentences:
    """Sentences end to end, each between <s> and </s>, and the means to describe their parts."""

    def __init__(self, lexicon: Lexicon, ids: Int32s, rows: Int32s | None = None) -> None:
        self.lexicon, self.ids, self.offsets = lexicon, ids, offsets_of(ids)
        self.rows = lexicon.rows_of(ids) if rows is None else rows

    def numbers(self, places: Int64s) -> Int64s:
        """The sentence that each place is in."""
        return self.offsets.searchsorted(places, side="right") - 1

    def only(self, numbers: Int64s) -> "Sentences":
        places = spans(self.offsets[numbers], self.offsets[numbers + 1] - self.offsets[numbers])
        return Sentences(self.lexicon, self.ids[places], self.rows[places])

    def describe(self, places: Int64s) -> tuple[Runs, Runs, Runs]:
        """The start of each place, the same from its last punctuation on, and its ending.

        The places must be in order. It takes a pass over all the sentences.
        """
        lexicon, numbers = self.lexicon, self.numbers(places)
        running = lexicon.figures.take(np.append(0, self.rows), axis=0)
        running.cumsum(axis=0, out=running)
        breaks = np.flatnonzero((lexicon.roles > PIECE).take(self.rows))

        def runs(starts: Int64s, stops: Int64s) -> Runs:
            sums = running.take(stops, axis=0) - running.take(starts, axis=0)
            figures = np.multiply(sums, UNIT, dtype=np.float32)
            words, marks, pauses, surprisal, rarity = figures[:, :5].T.copy()
            topic = figures[:, 5:]
            norms = np.sqrt(np.einsum("ij,ij->i", topic, topic)) + np.float32(UNIT)
            topic, focus = topic / norms[:, None], norms / np.maximum(words, 1)
            sets = (
                self.sets(bits, starts, stops) for bits in (lexicon.class_bits, lexicon.word_bits)
            )
            return Runs(words, marks, pauses, surprisal, rarity, topic, focus, *sets)

        return (
            runs(self.offsets[numbers], places),
            runs(breaks[breaks.searchsorted(places) - 1], places),
            runs(places, self.offsets[numbers + 1] - 1),
        )

    def sets(self, bits: Bits, starts: Int64s, stops: Int64s) -> Bits:
        """The union of the rows' bits in each run."""
        bounds = np.column_stack([starts, stops]).ravel()
        return np.bitwise_or.reduceat(bits.take(self.rows), bounds)[::2].copy()

    def before(self, places: Int64s) -> Int64s:
        """For each place, the places of the tokens before it, the nearest first."""
        earlier: Int64s = np.maximum(places[:, None] - np.arange(1, MOST_SHARED + 1), 0)
        return earlier

    @cached_property
    def openings(self) -> Int32s:
        """The row of each sentence's first token, quotes and brackets aside."""
        return self._past_marks(self.offsets[:-1] + 1, 1)

    @cached_property
    def closings(self) -> Int32s:
        """The same for the punctuation that closes it, or 0 if a word does."""
        rows = self._past_marks(self.offsets[1:] - 2, -1)
        closings: Int32s = rows * (self.lexicon.roles[rows] > PIECE)
        return closings

    def _past_marks(self, places: Int64s, step: int) -> Int32s:
        while (is_mark := self.lexicon.roles[self.rows[places]] == MARK).any():
            places = places + step * is_mark
        return self.rows[places]


class Endings(NamedTuple):
    """Real endings for one context, the most alike first."""

    places: Int64s
    stops: Int64s
    """Where each one's </s> is."""
    likeness: Float64s
    shared: Int64s
    """How many of the context's last tokens come just before the place."""
    words: Int64s


class SentenceIndex(Sentences):
    """A model's kept sentences. Threads that race build the same part of it twice."""

    def __init__(self, contents: Contents, kept: KeptSentences) -> None:
        lexicon = Lexicon(kept.ids, contents.vocabulary, contents.tokenizer)
        super().__init__(lexicon, kept.ids, lexicon.rows.take(kept.ids))
        self.counts, self._columns = kept.counts, contents.vocabulary.columns
        self._least_count, self._contents = kept.counts.min(), contents
        # The rows of one class are numbered side by side.
        self._codes = lexicon.classes.argsort(kind="stable").argsort()

    @cached_property
    def is_log(self) -> bool:
        """Whether the counts tell what is popular, as those of search queries do."""
        total = self.counts.sum(dtype=float)
        is_prose = (self.lexicon.roles[self.closings] == STOP).mean() > HABITUAL
        is_varied = np.unique(self.counts)[1:].sum(dtype=float) >= _VARIED * total
        is_repeated = total >= _REPEATED * len(self.counts) and self.counts.max() > 2
        return bool(is_repeated and (is_varied or not is_prose))

    def beginning_with(self, text: str) -> Iterator[tuple[int, list[str]]]:
        """The count and the tokens of each sentence that `loose`ly begins so, commonest first."""
        (texts, numbers), key = self._alphabetical, loose(text)
        numbers = numbers[bisect_left(texts, key) : bisect_left(texts, key + "\U0010ffff")]
        # In a chat most sentences came once, and of those the short ones are likeliest to recur.
        lengths = self.offsets[numbers + 1] - self.offsets[numbers]
        for number in numbers[np.lexsort((lengths, -self.counts[numbers]))]:
            ids = self.ids[self.offsets[number] + 1 : self.offsets[number + 1] - 1]
            yield int(self.counts[number]), self._contents.vocabulary.spell(ids)

    @cached_property
    def _alphabetical(self) -> tuple[list[str], Int64s]:
        words = self._contents.vocabulary.spell(self.ids[(self.ids != BOS) & (self.ids != EOS)])
        offsets = self.offsets - 2 * np.arange(len(self.offsets))
        texts = list(map(loose, self._contents.tokenizer.kind.write_many(words, offsets)))
        numbers = sorted(range(len(texts)), key=texts.__getitem__)
        return [texts[number] for number in numbers], np.array(numbers)

    def context(self, tokens: list[str]) -> Sentences:
        """An unfinished sentence, in which a word that the model lacks is <unk>."""
        tokens = tokens[-_LONGEST_CONTEXT:]
        ids = np.array([BOS, *map(self._columns.__getitem__, tokens), EOS], np.int32)
        ids[1:-1][ids[1:-1] <= EOS] = UNSEEN
        return Sentences(self.lexicon, ids.clip(UNK), self.lexicon.rows_of(ids, ["", *tokens]))

    def continued(self, context: Sentences, places: Int64s, stops: Int64s) -> Sentences:
        """The sentences that a context makes with the endings at these places."""
        ids, rows = [self.ids[:0]], [self.rows[:0]]
        for ending in map(slice, places, stops + 1):
            ids += context.ids[:-1], self.ids[ending]
            rows += context.rows[:-1], self.rows[ending]
        return Sentences(self.lexicon, np.concatenate(ids), np.concatenate(rows))

    def endings_for(self, context: Sentences) -> Endings:
        """Likeness is a plain sum of similarities, each up to 1. Fitted weights read no better."""
        end = np.array([len(context.ids) - 1])
        places, start_classes = self._near(context, end)
        prompt, prompt_clause, _ = context.describe(end)
        own, others = context.before(end)[0, : end[0]], self.before(places)[:, : end[0]]
        is_same = (self.ids.take(others) == context.ids[own]) & (context.ids[own] != UNK)
        shared = is_same.cumprod(axis=1).sum(axis=1)
        likeness = shared / MOST_SHARED + overlap(start_classes, prompt.classes)
        for back, resemblance in enumerate(self.lexicon.resemblance(context.rows[own[:2]])):
            likeness += resemblance.take(self.rows.take(others[:, back]))

        best = np.argsort(-likeness.round(4), kind="stable")[:_DESCRIBED]
        places, shared, likeness = places[best], shared[best], likeness[best]
        numbers = self.numbers(places)
        chosen = self.only(numbers)
        start, clause, ending = chosen.describe(
            places - self.offsets[numbers] + chosen.offsets[:-1]
        )
        clause_lengths = clause.words + 1, prompt_clause.words + 1
        likeness += (
            overlap(start.common_words, prompt.common_words)
            + overlap(clause.common_words, prompt_clause.common_words)
            + np.minimum(*clause_lengths) / np.maximum(*clause_lengths)
            + start.topic @ prompt.topic[0]
            + (start.marks == prompt.marks)
            + (1 - ending.words / _LONGEST_ENDING)
            + self._closing_chances(context.openings[0])[self.closings[numbers]]
            + (1 - self._least_count / self.counts[numbers])
        )
        # An ending may close what the context opened, but not what it did not.
        fits = (ending.marks == 0) | ((prompt.marks + ending.marks) % 2 == 0)
        order = np.flatnonzero(fits)[np.argsort(-likeness[fits].round(4), kind="stable")]
        stops, words = self.offsets[numbers + 1] - 1, ending.words.astype(np.int64)
        return Endings(places[order], stops[order], likeness[order], shared[order], words[order])

    def _closing_chances(self, opening: int) -> Float64s:
        """For each row, the chance that it closes a sentence which opens so.

        A question must go on as a question, which its first word often tells.
        """
        size, alike = len(self.lexicon.roles), self.closings[self.openings == opening]
        usual = np.bincount(self.closings, minlength=size) / len(self.closings)
        return (np.bincount(alike, minlength=size) + usual) / (len(alike) + 1)

    def _near(self, context: Sentences, end: Int64s) -> tuple[Int64s, Bits]:
        """Places whose last tokens are the context's or of the same classes, and the classes of
        their starts."""
        keys, start_classes = self._sorted_places
        middle = keys.searchsorted(self._keys(context.rows, end)[0])
        places = keys[max(middle - _NEIGHBOURS, 0) : middle + _NEIGHBOURS] & (1 << _PLACE_BITS) - 1
        last = context.ids[end[0] - 1]
        if self.lexicon.is_pooled(last):  # its places are scattered among those of its shape
            after = np.flatnonzero(self.ids == last) + 1
            places = np.append(
                places[self.ids[places - 1] != last], after[start_classes[after] > 0]
            )
        return places, start_classes.take(places)

    @cached_property
    def _sorted_places(self) -> tuple[Int64s, Bits]:
        """The places near the ends of sentences, with their keys and sorted by those. Also the
        classes in the start of each such place, and 0 for any other."""
        lengths = np.minimum(np.diff(self.offsets) - 2, _LONGEST_ENDING)
        is_closed = self.lexicon.roles[self.closings] == STOP
        if is_closed.mean() > HABITUAL:  # then the others are headings and scraps
            lengths *= is_closed
        places = spans(self.offsets[1:] - 1 - lengths, lengths)
        classes = np.zeros(len(self.ids), np.uint64)
        classes[places] = self.sets(
            self.lexicon.class_bits, self.offsets[:-1].repeat(lengths), places
        )
        return np.sort(self._keys(self.rows, places) | places), classes

    def _keys(self, rows: Int32s, places: Int64s) -> Int64s:
        keys = np.zeros(len(places), np.int64)
        for back in range(1, _KEY_TOKENS + 1):
            keys = keys << _ROW_BITS | self._codes.take(rows.take(places - back, mode="clip"))
        return keys << _PLACE_BITS
