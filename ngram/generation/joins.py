"""New sentences, each the start of one real sentence and the end of another.

In: the kept sentences and a `JoinRequest`. Out: token ids of new sentences.
A random walk can switch between training sentences at every word. A *join* switches once, where
two sentences have the same last tokens. The start is its *head*, and the ending is its *tail*.
`Cuts` describes each place to switch, `_Pairing` draws and scores many joins for each sample, and
`Joiner` yields the best. `SourceFinder` goes the other way, from a text to its real sentences.

A score is in log-odds that the sentence reads well. Its weights come from a logistic regression on
labelled joins, which docs/internals/writing.md describes.
"""

from collections.abc import Iterator, Mapping
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ngram.errors import NgramError, option
from ngram.generation.conditions import NO_RULES, Rules, are_met
from ngram.generation.endings import (
    MARK,
    MOST_SHARED,
    PIECE,
    WORD,
    Runs,
    SentenceIndex,
    Sentences,
    overlap,
)
from ngram.runtime.arrays import Bytes, Flags, Float32s, Float64s, Int32s, Int64s
from ngram.store.contents import Contents
from ngram.tokens.vocabulary import BOS, EOS, UNK
from ngram.tokens.writing.quotes import MARKS

# The longest run that a sample may have in common with a training sentence: as a share of its
# words, and in words.
SHARE_COPIED, MOST_COPIED = 0.7, 15
LONGEST_RUN = 1 << 12
_MULTIPLIERS = np.random.PCG64(0).random_raw(LONGEST_RUN).view(np.int64) | 1
# Any sample may use sentences of up to this many tokens, and this many tokens of them in all.
_LONGEST_SOURCE, _MOST_TOKENS = 48, 600_000
# The further sentences that are used for having a wanted word, or for going on from a prompt.
_CHOSEN_SENTENCES = 150
# The starts up to a wanted word that are given real endings, and how many each is given.
FEW_STARTS, _FEW_ENDINGS = 6, 8
# The target length in words is the corpus's mean, but at most this, as longer ones read worse.
_USUAL_WORDS = 13
# Joins drawn for each sample. A small corpus gets fewer, or its few best would come every time.
_FEWEST_DRAWS, _MOST_DRAWS, _CUTS_A_DRAW = 80, 320, 1_100
# Joins drawn for each sample where words are asked for, which most draws lack.
_DRAWS_FOR_WORDS = 600
# The best joins run out after about one sample for so many tokens, so later ones get fewer draws.
_TOKENS_A_SAMPLE = 30
# The most samples in one batch, and the failed draws in a row after which the search stops.
_LARGEST_BATCH, _MOST_FAILED_DRAWS = 32, 3_000
# How strongly draws favour the heads and tails that score well by themselves.
_GREED = 0.7
# Past this many tails to choose from, a head is not drawn more often for having them.
_MANY_TAILS = 400
# A real ending is sampled if its likeness is within this of the best one's.
_NEARLY_AS_ALIKE = 1.0
# Gumbel noise, added to scores where few joins meet a request, or the best would always win.
_NOISE = np.random.default_rng(0).gumbel(0, 0.3, 4_093)
# A run of this many tokens is too long to be said twice.
_PHRASE = 5
_LENGTH_BITS = 8
# For the overlaps of `Cuts.sets`.
_SET_WEIGHTS = np.array([0.35, 0.6, 0.5, 0.7], np.float32)
# A sample's joins all come from one stratum, or the most repetitive kind of text would always win.
_STRATA_OPENINGS, _STRATA_TOPICS = 12, 2
_STRATA = 2 * _STRATA_OPENINGS << _STRATA_TOPICS

Weights = Mapping[int, float]
"""For the columns of some wanted words, what having one adds to a score."""


class Match(IntEnum):
    """What the two sentences of a join must share before it. The value is the number of tokens."""

    PAIR = 2
    """They also have the same quotes and closing mark."""
    TOKEN = 1
    CLASS = 0
    """Only the word class of the last token."""


class JoinRequest(NamedTuple):
    rules: Rules
    rng: np.random.Generator
    temperature: float
    copied_share: float
    """The most of a sentence's words that may be from one real sentence."""
    room: float
    """About how many words fit within the length limits."""
    has_asked_words: bool
    """Whether the user chose the wanted words, which then matter more than variety."""


class _Side(NamedTuple):
    """The heads, or the tails, of some cuts."""

    starts: Int64s
    stops: Int64s
    """Where its tokens are, without any marker or prompt."""
    words: Float32s
    surprisal: Float32s
    score: Float32s
    """The part of a join's score that does not depend on the other side."""
    wanted: Float32s
    chance: Float64s


class Cuts:
    """The places at which some sentences can be cut, and what is known of each by itself."""

    def __init__(
        self, sentences: Sentences, counts: Int64s | Float64s, wanted: Weights, given: int = 0
    ) -> None:
        """Each sentence begins with `given` tokens of a prompt."""
        self.sentences, self.has_wanted = sentences, bool(wanted)
        ids, roles = sentences.ids, sentences.lexicon.roles.take(sentences.rows)
        places = np.flatnonzero((ids > EOS) & (roles != PIECE))
        numbers = sentences.numbers(places)
        starts, stops = sentences.offsets[numbers] + 1 + given, sentences.offsets[numbers + 1] - 1

        def on_each_side(values: Flags | Float32s) -> list[Float32s]:
            running = np.append(0, values.cumsum())
            sums = running[places] - running[starts], running[stops] - running[places]
            return [each.astype(np.float32) for each in sums]

        words, unknown = on_each_side(roles == WORD), on_each_side(ids == UNK)
        # The last word or two of a prompt are in the sentence that it goes on with, too.
        words[0] += min(given, 2)
        usable = [(words[side] <= MOST_COPIED) & (unknown[side] == 0) for side in (0, 1)]
        is_cut = (usable[0] | usable[1]) & (places >= starts + (not given)) & (words[1] > 0)
        places, numbers, starts, stops = (each[is_cut] for each in (places, numbers, starts, stops))
        self.places, self.numbers, self.copied = places, numbers, words[0][is_cut]

        head, clause, tail = sentences.describe(places)
        self.marks = head.marks, tail.marks
        self.topic = head.topic + tail.topic
        sets = head.common_words, head.classes, clause.common_words, tail.classes
        self.sets = np.column_stack(sets)
        self.tokens, self.counts = ids[places], counts
        # The last four tokens in 16 bits each, so that one comparison counts those that are shared.
        before = sentences.before(places)
        self.context = ids.astype("<u2").take(before).view("<u8").ravel()
        self.context_words = np.zeros((len(places), MOST_SHARED + 1), np.int8)
        """How many words there are in the last n tokens, for each n from 0."""
        (roles == WORD).take(before).cumsum(axis=1, out=self.context_words[:, 1:])

        weights = np.zeros(len(ids), np.float32)
        for column, weight in wanted.items():
            weights[ids == column] = weight
        bonuses = [np.minimum(each, weights.max(initial=0)) for each in on_each_side(weights)]
        scores = _own_scores(head, tail, follows_pause=roles[places - 1] > MARK)

        def side(which: int, runs: Runs, first: Int64s, last: Int64s) -> _Side:
            score, bonus = scores[which], bonuses[which]
            chance = counts[numbers] * np.exp(_GREED * score + bonus) * usable[which][is_cut]
            return _Side(first, last, runs.words, runs.surprisal, score, bonus, chance)

        self.heads, self.tails = side(0, head, starts, places), side(1, tail, places, stops)
        self._sorted_tails: dict[int, tuple[Int64s, Int64s]] = {}

    @cached_property
    def strata(self) -> NDArray[np.int16]:
        """By the sentence's first token and main topics. The upper half are those with quotes."""
        topics = self.topic[:, -_STRATA_TOPICS:]
        is_high = topics > (np.median(topics, axis=0) if len(topics) else 0)
        strata = self.sentences.openings[self.numbers] % _STRATA_OPENINGS
        strata += _STRATA_OPENINGS * (self.marks[0] + self.marks[1] > 0)
        for flags in is_high.T:
            strata = 2 * strata + flags
        return np.asarray(strata, np.int16)

    def keys(self, level: Match) -> Int64s:
        """Cuts with the same key can be joined. Its lowest bits are left for a length."""
        sentences, last = self.sentences, self.places - 1
        if level == Match.PAIR:
            closings = sentences.closings[self.numbers]
            parts = [sentences.ids[last], sentences.ids[last - 1], *self.marks, closings]
        elif level == Match.TOKEN:
            parts = [sentences.ids[last], self.marks[0] % 2]
        else:
            parts = [sentences.lexicon.classes[sentences.rows[last]]]
        keys = np.zeros(len(last), np.int64)
        for part in parts:
            keys = (keys + part.astype(np.int64)) * 0x2545F4914F6CDD1D
        return (keys >> (_LENGTH_BITS + 1)) << _LENGTH_BITS

    def sorted_tails(self, level: Match) -> tuple[Int64s, Int64s]:
        """Cuts to draw tails from, and their keys plus their lengths, sorted by those."""
        if level not in self._sorted_tails:
            cuts = _resampled(self.tails.chance)
            keys = (self.keys(level) + self.tails.words.astype(np.int64))[cuts]
            order = keys.argsort(kind="stable")
            self._sorted_tails[level] = cuts[order], keys[order]
        return self._sorted_tails[level]


def _own_scores(head: Runs, tail: Runs, follows_pause: Flags) -> tuple[Float32s, Float32s]:
    # A sentence is best cut where its halves depend little on each other, and in its last clause.
    either = -0.75 * np.einsum("ij,ij->i", head.topic, tail.topic) + 0.35 * (tail.pauses <= 1)
    as_head = either + 0.55 * np.log(head.focus) - 0.07 * head.words - 0.03 * head.rarity
    # Anything may follow a whole quotation, but a comma says little about what comes next.
    as_head += 1.0 * (head.marks == 2) - 0.8 * follows_pause
    as_tail = either - 0.03 * tail.words - 0.03 * tail.rarity
    return as_head.astype(np.float32), as_tail.astype(np.float32)


def _likeness(heads: Cuts, i: Int64s, tails: Cuts, j: Int64s, shared: Bytes) -> Float32s:
    """How alike the two sentences of each join are."""
    sets = overlap(heads.sets.take(i, 0), tails.sets.take(j, 0)) @ _SET_WEIGHTS
    topic = np.einsum("ij,ij->i", heads.topic.take(i, 0), tails.topic.take(j, 0))
    likeness: Float32s = sets + 0.5 * topic + np.float32(0.33) * shared
    return likeness


def _resampled(chances: Float64s) -> Int64s:
    """Indices, each repeated in proportion to its chance, so that a draw is one look-up."""
    running = chances.cumsum()
    if not running[-1:].any():
        return np.empty(0, np.int64)
    size = max(len(running), 4_000)
    copies = np.diff(np.rint(running * size / running[-1]), prepend=0)
    return np.arange(len(running)).repeat(copies.astype(np.int64))


class _Pairing:
    """Draws heads from one set of cuts, and for each a tail from another."""

    def __init__(self, heads: Cuts, tails: Cuts, level: Match, words: range, share: float) -> None:
        self._heads, self._tails = heads, tails
        self._tail_cuts, keys = tails.sorted_tails(level)
        cuts, head_keys = np.flatnonzero(heads.heads.chance), heads.keys(level)
        cuts = cuts[head_keys[cuts].argsort(kind="stable")]
        # The lengths of tail with which neither part would make the sentence a near-copy.
        own = heads.heads.words[cuts]
        shortest = np.maximum(np.ceil(heads.copied[cuts] / share), words.start) - own
        shared = heads.context_words[cuts, int(level)]
        longest = np.minimum((share * own - shared) / (1 - share), words[-1] - own)
        low, high = (
            keys.searchsorted(head_keys[cuts] + length.clip(0, MOST_COPIED).astype(int))
            for length in (shortest, longest + 1)
        )
        sizes = np.maximum(high - low, 0)
        drawn = _resampled(heads.heads.chance[cuts] * np.minimum(sizes, _MANY_TAILS))
        drawn = drawn[heads.strata[cuts[drawn]].argsort(kind="stable")]
        self._choices = np.column_stack([cuts, low, sizes]).astype(np.int32).take(drawn, axis=0)
        """A head, and the first and the number of its tails, in the order of their strata."""
        self._bounds = heads.strata[cuts[drawn]].searchsorted(np.arange(_STRATA + 1))

    def best(
        self, request: JoinRequest, draws: int, lengths: Float64s, strata: Int64s, width: int
    ) -> list[tuple[float, Int32s]]:
        """For each of some samples, the best of many joins and its score, which may be -inf.

        Each sample has a length to reach, and a stratum. Its joins come from the group of `width`
        strata that has that one.
        """
        if not len(self._choices):
            return [(-np.inf, np.empty(0, np.int32))] * len(lengths)
        lowest = strata // width * width
        bounds = self._bounds[[lowest, lowest + width]]
        first, stop = np.where(bounds[1] > bounds[0], bounds, [[0], [len(self._choices)]])
        chances = request.rng.random((2, len(lengths), draws))
        picks = first[:, None] + (chances[0] * (stop - first)[:, None]).astype(int)
        i, low, sizes = self._choices.take(picks.ravel(), axis=0).T.astype(np.int64)
        j = self._tail_cuts.take(low + (chances[1].ravel() * sizes).astype(int))
        scores = self._scores(request, i, j, lengths.repeat(draws))
        # A context that many sentences share tells less about any of them.
        scores = (scores - 0.1 * np.log(sizes, dtype=np.float32)).reshape(-1, draws)
        if width > 1:  # a join that is drawn twice gets the same noise
            salts = request.rng.integers(len(_NOISE), size=(len(lengths), 1))
            scores += _NOISE[((i * 7_919 + j).reshape(-1, draws) + salts) % len(_NOISE)]
        best = scores.argmax(axis=1) + np.arange(len(lengths)) * draws
        found = zip(scores.take(best).tolist(), i[best].tolist(), j[best].tolist(), strict=True)
        return [(score, self._joined(head, tail)) for score, head, tail in found]

    def _scores(self, request: JoinRequest, i: Int64s, j: Int64s, lengths: Float64s) -> Float32s:
        heads, tails, (rules, _, temperature, share, *_) = self._heads, self._tails, request
        head, tail = heads.heads, tails.tails
        tail_words = tail.words.take(j)
        words = head.words.take(i) + tail_words
        differing = heads.context.take(i) ^ tails.context.take(j)
        shared = np.bitwise_count((differing - 1) & ~differing) // 16  # by its trailing zeros
        scores = head.score.take(i) + tail.score.take(j) + _likeness(heads, i, tails, j, shared)
        scores -= 0.3 * np.maximum(lengths - words, 0)
        if heads.has_wanted or tails.has_wanted:
            scores += np.maximum(head.wanted.take(i), tail.wanted.take(j))
        if temperature != 1:
            surprisal = head.surprisal.take(i) + tail.surprisal.take(j)
            scores -= (1 / temperature - 1) * surprisal / words
        # Sentences that go on alike are joined further on, or are one and the same.
        is_new = heads.tokens.take(i) != tails.tokens.take(j)
        copied = tail_words + heads.context_words.take(i * (MOST_SHARED + 1) + shared)
        is_new &= copied <= np.minimum(share * words, MOST_COPIED)
        if heads is tails:
            is_new &= heads.numbers.take(i) != tails.numbers.take(j)
        if rules is not NO_RULES:
            i, j = i[is_new], j[is_new]
            parts = [
                (heads.sentences.ids, head.starts[i], head.stops[i]),
                (tails.sentences.ids, tail.starts[j], tail.stops[j]),
            ]
            is_new[is_new] = are_met(rules, parts)
        scores[~is_new] = -np.inf
        return scores

    def _joined(self, i: int, j: int) -> Int32s:
        head, tail = self._heads.heads, self._tails.tails
        first = self._heads.sentences.ids[head.starts[i] : head.stops[i]]
        return np.concatenate([first, self._tails.sentences.ids[tail.starts[j] : tail.stops[j]]])


def run_hashes(ids: Int32s, length: int) -> Int64s:
    """A hash of each run of this many ids."""
    if len(ids) < length:
        return np.empty(0, np.int64)
    return np.correlate(ids.astype(np.int64), _MULTIPLIERS[:length])


def _repeats_itself(ids: Int32s) -> bool:
    """Whether three tokens in a row come twice, as when both sentences had the same phrase."""
    tokens = ids.tolist()
    return len(set(zip(tokens, tokens[1:], tokens[2:], strict=False))) < len(tokens) - 2


class Joiner:
    """Threads may share one. Those that race build the same part of it twice."""

    def __init__(self, index: SentenceIndex) -> None:
        self._index = index
        # Pairing the common cuts with each other is slow, so the last few results are kept.
        self._common_pairing = lru_cache(4)(_Pairing)
        roles = index.lexicon.roles.take(index.rows)
        words, marks = (np.add.reduceat(roles == role, index.offsets[:-1]) for role in (WORD, MARK))
        self._usual_words = min(float(np.average(words, weights=index.counts)), _USUAL_WORDS)
        self._quoted_share = np.average(marks > 0, weights=index.counts)

    @cached_property
    def _common(self) -> Cuts:
        """The cuts that any sample may use."""
        lengths = np.diff(self._index.offsets)
        numbers = np.flatnonzero(lengths <= _LONGEST_SOURCE)
        numbers = numbers[: lengths[numbers].cumsum().searchsorted(_MOST_TOKENS) + 1]
        return Cuts(self._index.only(numbers), self._index.counts[numbers], {})

    @cached_property
    def _strata(self) -> Float64s:
        """The running sum of the chances of the strata, but for the last."""
        cuts = self._common
        weights = cuts.counts[cuts.numbers] / np.bincount(cuts.numbers)[cuts.numbers]
        sizes = np.bincount(cuts.strata, weights, _STRATA).reshape(2, -1) + 1e-9
        # Speech joins best, so it gets twice the odds that it has in the corpus.
        odds = [[1 - self._quoted_share], [2 * self._quoted_share]]
        chances = sizes / sizes.sum(axis=1, keepdims=True) * odds
        running: Float64s = chances.cumsum() / chances.sum()
        return running[:-1]

    def having(self, wanted: Weights, said: Int32s) -> Cuts:
        """The cuts of the sentences that have most of the wanted words.

        Those that have a phrase of what was `said` are left out, so that it is not said again.
        """
        index = self._index
        weights = np.zeros(len(index.counts))
        for column, weight in wanted.items():
            weights[index.numbers(np.flatnonzero(index.ids == column))] += weight
        numbers = np.flatnonzero(weights)
        numbers = numbers[np.argsort(-weights[numbers], kind="stable")[:_CHOSEN_SENTENCES]]
        chosen = index.only(numbers)
        is_said = np.isin(run_hashes(chosen.ids, _PHRASE), run_hashes(said, _PHRASE))
        numbers = np.delete(numbers, chosen.numbers(np.flatnonzero(is_said)))
        return Cuts(index.only(numbers), index.counts[numbers], wanted)

    def starts_to(self, column: int) -> list[Int32s]:
        """A few kept sentences that have a word, each up to that word and without its <s>."""
        index = self._index
        places = np.flatnonzero(index.ids == column)[:FEW_STARTS]
        firsts = index.offsets[index.numbers(places)] + 1
        return [index.ids[first : last + 1] for first, last in zip(firsts, places, strict=True)]

    def finishing(self, starts: list[Int32s], wanted: Weights) -> Cuts:
        """The cuts of the sentences that these starts make with a few real endings each."""
        index, parts = self._index, [self._index.ids[:0]]
        for start in starts:
            ids = np.concatenate([[BOS], start, [EOS]], dtype=np.int32)
            context = Sentences(index.lexicon, ids)
            places, stops = index.endings_for(context)[:2]
            parts.append(index.continued(context, places[:_FEW_ENDINGS], stops[:_FEW_ENDINGS]).ids)
        sentences = Sentences(index.lexicon, np.concatenate(parts))
        return Cuts(sentences, np.ones(len(sentences.offsets) - 1), wanted)

    def after(
        self, prompt: list[str], wanted: Weights, request: JoinRequest
    ) -> tuple[Iterator[Int32s], Cuts]:
        """Whole real endings for a prompt, and cuts to use as heads once those run out.

        The cuts are in the sentences that the prompt makes with its best real endings.
        """
        index, context = self._index, self._index.context(prompt)
        places, stops, likeness, shared, words = index.endings_for(context)
        total = words + np.count_nonzero(index.lexicon.roles[context.rows] == WORD)
        is_good = words + shared <= request.copied_share * total
        is_good &= total >= self._usual_words / 2
        is_good &= (likeness > likeness.max(initial=0) - _NEARLY_AS_ALIKE) & (words > 1)
        good = np.flatnonzero(is_good & are_met(request.rules, [(index.ids, places, stops)]))
        noise = min(request.temperature, 100) * request.rng.choice(_NOISE, len(good))
        ranked = good[np.argsort(-(likeness[good] + noise))]
        endings = (index.ids[places[each] : stops[each]] for each in ranked)

        best = slice(_CHOSEN_SENTENCES)
        sentences = index.continued(context, places[best], stops[best])
        cuts = Cuts(sentences, np.exp(likeness[best]), wanted, given=len(context.ids) - 2)
        cuts.heads.score[:] += likeness[cuts.numbers]
        return (ids for ids in endings if UNK not in ids), cuts

    def joins(
        self, request: JoinRequest, level: Match, prompted: Cuts | None, chosen: Cuts | None
    ) -> Iterator[Int32s]:
        """The tokens of one join after another, less the prompt's, until none are being found.

        The heads are from `prompted` if that is given. Otherwise they are from where the tails are,
        which is the `chosen` cuts and the common ones.
        """
        rules, rng, usual = request.rules, request.rng, min(self._usual_words, request.room)
        words = range(1_000)
        if prompted is None:  # the rules count tokens, of which a good many may be no words
            most = min(rules.most, 2 * MOST_COPIED)
            words = range(min(int(max(usual, rules.least) / 2), most), most + 1)
        tails = [self._common] if chosen is None else [chosen, self._common]
        heads = tails if prompted is None else [prompted]
        pairings = [
            (self._common_pairing if head is tail is self._common else _Pairing)(
                head, tail, level, words, request.copied_share
            )
            for head in heads
            for tail in tails
        ]
        draws = min(max(len(self._common.places) // _CUTS_A_DRAW, _FEWEST_DRAWS), _MOST_DRAWS)
        most_draws = draws if chosen is None else _DRAWS_FOR_WORDS
        size, made, failed = 1, 0, 0
        width = 1 if chosen is None else _STRATA // 2  # there are few joins with wanted words
        if prompted or request.has_asked_words:
            width = _STRATA
        while failed < _MOST_FAILED_DRAWS:
            draws = max(most_draws // (1 + made * _TOKENS_A_SAMPLE // len(self._index.ids)), 8)
            lengths = usual * rng.uniform(0.6, 1.2, size)
            strata = self._strata.searchsorted(rng.random(size))
            found = [each.best(request, draws, lengths, strata, width) for each in pairings]
            for candidates in zip(*found, strict=True):
                score, ids = max(candidates, key=lambda each: each[0])
                failed = failed + draws if score == -np.inf or _repeats_itself(ids) else 0
                if not failed:
                    yield ids
            size, made = min(4 * size, _LARGEST_BATCH), made + size


class SourceFinder:
    """Finds the kept sentences that a text is made of. Quotes and brackets are left aside."""

    def __init__(self, contents: Contents) -> None:
        if contents.sentences is None:
            raise NgramError(
                "sources needs the training sentences, which an imported, pruned or older model "
                f"does not keep; train on the text, without {option('keep_sentences', False)}"
            )
        self._contents, self._offsets = contents, contents.sentences.offsets
        tokenizer, self._columns = contents.tokenizer, contents.vocabulary.columns
        self._ids = ids = contents.sentences.ids
        marks = [self._columns[each] for mark in MARKS for each in tokenizer.kind.spellings(mark)]
        self._marks = np.array([mark for mark in marks if mark > EOS])
        self._plain = ids[~np.isin(ids, self._marks)]
        self._ends = np.flatnonzero(self._plain == EOS)
        self._is_punctuation = contents.vocabulary.is_punctuation

    def numbers(self, tokens: list[str]) -> Iterator[int]:
        """The source sentences, found greedily: each has the longest match of the next tokens."""
        ids = np.array([BOS, *map(self._columns.__getitem__, tokens), EOS], np.int32)
        ids, done = ids[~np.isin(ids, self._marks)], 0
        while done < len(ids) - 1:
            places = np.flatnonzero(self._plain == ids[done])
            places, stop = self._followed(places, ids, done, 1)
            places, start = self._followed(places, ids, done, -1)
            run = ids[start + 1 : stop]
            # One word in common is chance, unless it is all that there is.
            is_enough = np.count_nonzero((run > EOS) & ~self._is_punctuation[run]) > 1
            if len(places) and (is_enough or len(run) == len(ids)):
                yield int(self._ends.searchsorted(places[0]))
                done = stop
            else:
                done += 1

    def text(self, number: int) -> str:
        ids = self._ids[self._offsets[number] + 1 : self._offsets[number + 1] - 1]
        return self._contents.tokenizer.join(self._contents.vocabulary.spell(ids))

    def _followed(self, places: Int64s, ids: Int32s, at: int, step: int) -> tuple[Int64s, int]:
        """The places that match longest from ids[at] in one direction, and where that ends."""
        reach = at + step
        while 0 <= reach < len(ids):
            matching = places[self._plain.take(places + reach - at, mode="clip") == ids[reach]]
            if not len(matching):
                break
            places, reach = matching, reach + step
        return places, reach
