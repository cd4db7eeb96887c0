"""Training an ensemble: a corpus as ids goes in, and the contents of a model come out.

1. Without enough `dev` text, some sentences are held out.
2. The word model and the class models are counted, and their discounts and the gate are tuned.
3. If sentences were held out, the models are counted again from all the text, with that tuning.
4. The pairs of words that share a sentence are counted, for `fill`.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import compress, pairwise

import numpy as np
import regex
from scipy.sparse import csr_array

from ngram.corpus.text import Text
from ngram.counting.count import IndexedCorpus, count_ngrams
from ngram.ensemble.clustering import Bigrams, Clustering, read_bigrams
from ngram.ensemble.gate import GateInputs, fit_gate, gate_shape
from ngram.ensemble.mixture import in_classes, stream_inputs
from ngram.errors import NgramError, option
from ngram.runtime.arrays import Float32s, Int32s, Int64s, frozen
from ngram.runtime.workspace import Workspace, parallel_map
from ngram.smoothing.methods import smooth
from ngram.smoothing.tuning import MAX_TOKENS, fit, held_out, screened
from ngram.store.class_models import NO_TERM, ClassModel, Cooccurrences, Ensemble
from ngram.store.contents import Contents
from ngram.store.tables import Smoothing, Tables
from ngram.store.trie import Counts, index_type
from ngram.tokens.ids import IdStream, streams
from ngram.tokens.kept import sentence_fingerprints, token_hashes
from ngram.tokens.vocabulary import BOS, MARKERS, Vocabulary, choose_vocabulary

# How many classes a member has, and its highest order: with many classes, long contexts are too
# sparse to be worth their memory. The largest sizes that the vocabulary can fill are used.
_ORDERS = {1024: 3, 512: 3, 256: 4, 128: 4, 64: 5, 32: 5, 16: 5, 8: 5}
_MEMBERS, _WORDS_A_CLASS = 6, 3
_PASSES, _MORE_PASSES = 6, 2
_HELD_OUT_SHARE = 0.1
# With fewer held-out tokens, tuning is as likely to hurt as to help.
_LEAST_HELD_OUT = 300
# Text is repetitive if this share of it is in sentences with many times the usual number of copies.
_REPETITIVE, _TIMES_USUAL = 0.2, 3
# Adding multiples of the golden ratio spreads digests evenly over their range.
_GOLDEN = 0x61C8864680B583EB

# A sentence with more terms than this counts for proportionally less than 1.
FULL_WEIGHT_TERMS = 20
# A longer sentence is cut into equal parts, since its pairs grow as the square of its length.
LONGEST_SENTENCE = 80
# Multiplications in one block of `count_pairs`, whose result has at most as many items.
PRODUCTS_AT_ONCE = 1 << 22
_NOT_OF_WORDS = regex.compile(r"[^\p{L}\p{M}\p{N}]+")

Progress = Callable[[str, float], object]


def train_ensemble(
    text: IndexedCorpus,
    order: int,
    dev: Iterable[Text] | None,
    threads: int,
    progress: Progress,
) -> Contents:
    contents = _train_mixture(_Trainer(text, order, threads, progress), dev)
    ensemble = contents.ensemble
    assert ensemble is not None
    # Which letters share a sentence says little about which words do.
    if not ensemble.members or text.tokenizer.kind.is_characters:
        return contents
    progress("Counting words that share sentences", 0.95)
    cooccurrences = count_pairs(text.ids[:], text.vocabulary, threads)
    return replace(contents, ensemble=ensemble._replace(cooccurrences=cooccurrences))


def _train_mixture(trainer: "_Trainer", dev: Iterable[Text] | None) -> Contents:
    text, order, threads = trainer.text, trainer.order, trainer.threads
    ids = text.ids[:]
    given = []
    if dev is not None:
        held = held_out(streams(dev, text.tokenizer, text.vocabulary.columns))
        held = screened(count_ngrams(ids.copy(), len(text.vocabulary), order, threads), held)
        if len(held.ids) >= _LEAST_HELD_OUT:
            return trainer.train(ids, held, (0.1, 0.95))
        given = [held]
    rest, held = _split(ids, text.vocabulary)
    held = held_out([held, *given]) if given else held
    if len(held.ids) < _LEAST_HELD_OUT:
        return trainer.train(ids, None, (0.1, 0.95))
    # Tuned discounts depend on a word's rank by count, so rank without the held-out text.
    words, counts = list(text.vocabulary), np.bincount(rest, minlength=len(text.vocabulary))
    ranks = choose_vocabulary(words, counts, counts >= 0)[1]
    trainer.train(ranks.take(rest, out=rest), in_classes(ranks, held), (0.1, 0.65))
    del rest
    for clustering in trainer.clusterings:
        clustering.renumber(ranks)
    return trainer.train(ids, None, (0.65, 0.95))


def check_options(order: int, request: Smoothing) -> None:
    """Refuse what cannot be an ensemble, before any text is read."""
    if request.name != "kneser-ney":
        raise NgramError(
            f"an ensemble is built on kneser-ney, not {request.name}; "
            f"drop {option('ensemble')} or {option('smoothing')}"
        )
    if order < 2:
        raise NgramError(
            f"word classes add nothing at order 1; raise {option('order')}, "
            f"or drop {option('ensemble')}"
        )


def _split(ids: Int32s, vocabulary: Vocabulary) -> tuple[Int32s, IdStream]:
    """Hold out sentences by their digests, so that order is irrelevant and copies go together."""
    offsets = np.append(np.flatnonzero(ids == BOS), len(ids))
    lengths = np.diff(offsets)
    digests = _spread_copies(sentence_fingerprints(ids, token_hashes(vocabulary)), lengths)
    share = min(_HELD_OUT_SHARE, MAX_TOKENS / len(ids))
    is_held = digests.view(np.uint64) > int((1 - share) * 2**64)
    # Hold out nothing if one long or much-copied sentence would take too much of the text.
    if lengths[is_held].sum() > 2 * share * len(ids):
        is_held[:] = False
    chosen = np.flatnonzero(is_held)
    chosen = chosen[np.argsort(digests[chosen], kind="stable")]
    held = np.concatenate([ids[:0], *(ids[offsets[i] : offsets[i + 1]] for i in chosen)])
    return ids[~is_held.repeat(lengths)], IdStream(held, np.cumsum([0, *lengths[chosen]]))


def _spread_copies(digests: Int64s, lengths: Int64s) -> Int64s:
    """In text that repeats by nature, such as logs, give each few copies a digest of their own.

    Otherwise every held-out sentence would be new, and tuning would learn that nothing repeats.
    Text that was only included several times over stays together.
    """
    _, groups, copies = np.unique(digests, return_inverse=True, return_counts=True)
    group_size = _TIMES_USUAL * int(np.median(copies))
    if lengths[copies[groups] > group_size].sum() < _REPETITIVE * lengths.sum():
        return digests
    places = np.empty_like(digests)
    places[np.argsort(groups, kind="stable")] = np.arange(len(digests))
    spread: Int64s = digests + (places - (copies.cumsum() - copies)[groups]) // group_size * _GOLDEN
    return spread


class _Trainer:
    """Remembers the classes, and what it has tuned, from one round of training to the next."""

    def __init__(self, text: IndexedCorpus, order: int, threads: int, progress: Progress) -> None:
        self.text, self.order, self.threads, self._progress = text, order, threads, progress
        self.clusterings: list[Clustering] = []
        self._tuned: dict[int | None, Smoothing] = {}
        self._gate = frozen(np.zeros(gate_shape(1), np.float32))

    def train(self, ids: Int32s, held: IdStream | None, span: tuple[float, float]) -> Contents:
        """Count `ids`, and tune on `held` if there is any. `span` is this round's progress."""

        def report(stage: str, share: float) -> None:
            self._progress(stage, span[0] + share * (span[1] - span[0]))

        tokenizer, vocabulary, _, fingerprints, sentences, _ = self.text
        report("Counting words" if held is None else "Counting words, and tuning discounts", 0)
        counts = count_ngrams(ids.copy(), len(vocabulary), self.order, self.threads)
        tables, smoothing = self._smooth(counts, None, held)
        bigrams, members = read_bigrams(counts), []
        if held is not None:
            sizes = [size for size in _ORDERS if size * _WORDS_A_CLASS <= len(bigrams.movable)]
            self.clusterings = [Clustering(size, len(vocabulary)) for size in sizes[:_MEMBERS]]
        passes = _MORE_PASSES if held is None else _PASSES
        for done in range(passes):
            report("Learning word classes", 0.1 + 0.5 * done / passes)
            self._cluster(bigrams)
        for done, clustering in enumerate(self.clusterings):
            report(f"Counting {clustering.size:,} classes", 0.6 + 0.3 * done / _MEMBERS)
            members.append(self._member(ids, clustering, bigrams, held))
        if held is not None and members:
            report("Weighing the models", 0.9)
            columns = map(np.concatenate, zip(*stream_inputs(tables, members, held), strict=True))
            self._gate = fit_gate(GateInputs(*(column[held.ids != BOS] for column in columns)))
        ensemble = Ensemble(tuple(members), self._gate)
        parts = tokenizer, vocabulary, smoothing, tables, counts.values, fingerprints, sentences
        return Contents(*parts, ensemble)

    def _smooth(
        self, counts: Counts, classes: int | None, held: IdStream | None
    ) -> tuple[Tables, Smoothing]:
        """Smooth the model of that many classes, or of words, as it was last tuned."""
        space, request = Workspace(self.threads), Smoothing("kneser-ney")
        if held is not None:
            self._tuned[classes] = fit(counts, request, held, space)
        return smooth(counts, self._tuned.get(classes, request), space)

    def _cluster(self, bigrams: Bigrams) -> None:
        """One pass for each clustering, side by side, a few words at a time."""
        running = [clustering.improve(bigrams) for clustering in self.clusterings]
        while running:
            unfinished = parallel_map(lambda steps: next(steps, False), running, self.threads)
            running = list(compress(running, list(unfinished)))

    def _member(
        self, ids: Int32s, clustering: Clustering, bigrams: Bigrams, held: IdStream | None
    ) -> ClassModel:
        classes, size = clustering.classes(bigrams), clustering.size
        width, order = int(classes.max()) + 1, min(self.order, _ORDERS[size])
        counts = count_ngrams(classes[ids], width, order, self.threads)
        tables, _ = self._smooth(counts, size, None if held is None else in_classes(classes, held))
        # A word never seen, as <unk> may be, gets as much of its class as one seen once.
        totals = np.maximum(bigrams.totals, 1)
        shares = totals / np.bincount(classes, totals)[classes]
        return ClassModel(classes, frozen(shares.astype(np.float32)), tables)


def count_pairs(ids: Int32s, vocabulary: Vocabulary, threads: int) -> Cooccurrences:
    """Count the pairs of terms that share a sentence. A term is a word without case or punctuation.

    With a row of S for each sentence, a column for each term, and the sentences' weights in the
    diagonal W, the counts are the matrix SᵀWS. It is multiplied out a few rows at a time. Only
    counts over 1 are kept, which no single sentence can give.
    """
    terms = _terms(vocabulary[len(MARKERS) :])
    sentences = _distinct(_sentence_matrix(ids, terms), vocabulary)
    sizes = np.diff(sentences.indptr)
    weights = np.minimum(FULL_WEIGHT_TERMS / np.maximum(sizes, 1), 1)
    by_term = sentences.T.tocsr()
    by_term.data = weights[by_term.indices]

    def count_block(rows: tuple[int, int]) -> tuple[Int64s, Int32s, Float32s]:
        start, stop = rows
        block = by_term[start:stop] @ sentences
        own_terms = np.arange(start, stop, dtype=np.int32).repeat(np.diff(block.indptr))
        block.data[(block.indices >= own_terms) | (block.data <= 1)] = 0
        block.eliminate_zeros()
        block.sort_indices()
        return np.diff(block.indptr), block.indices.astype(np.int32), block.data.astype(np.float32)

    work = (by_term @ (sizes / weights)).cumsum()
    cuts = {
        0,
        len(terms),
        *work.searchsorted(np.arange(PRODUCTS_AT_ONCE, work[-1], PRODUCTS_AT_ONCE)).tolist(),
    }
    blocks = parallel_map(count_block, pairwise(sorted(cuts)), threads)
    row_sizes, partners, counts = map(np.concatenate, zip(*blocks, strict=True))

    pairs_of_term = by_term @ (sizes - 1.0)
    total = pairs_of_term.sum()
    # Drop the terms that are in no pair: their shares would reveal a sentence's length.
    is_paired = row_sizes > 0
    is_paired[partners] = True
    return Cooccurrences(
        terms=np.where(is_paired[terms], terms, NO_TERM),
        shares=(pairs_of_term * is_paired / max(total, 1)).astype(np.float32),
        total=np.array([total], np.float32),
        starts=np.append(0, row_sizes.cumsum(dtype=np.int64)),
        partners=partners,
        counts=counts,
    )


def _terms(words: Iterable[str]) -> Int32s:
    """The term of each column. Markers and punctuation have none."""
    terms, columns = [NO_TERM] * len(MARKERS), {"": NO_TERM}
    for word in words:
        terms.append(columns.setdefault(_NOT_OF_WORDS.sub("", word.casefold()), len(terms)))
    return np.array(terms, np.int32)


def _sentence_matrix(ids: Int32s, terms: Int32s) -> csr_array:
    """A row for each sentence, or part of a long one, with a 1 for each of its terms."""
    columns = terms[ids]
    has_term = columns != NO_TERM
    lengths = np.add.reduceat(has_term, np.flatnonzero(ids == BOS), dtype=np.int32)
    parts = (lengths + LONGEST_SENTENCE - 1) // LONGEST_SENTENCE
    part_numbers = np.arange(parts.sum()) - (parts.cumsum() - parts).repeat(parts)
    # The first few parts of a sentence take what is left over, one word each.
    least, left_over = np.divmod(lengths.repeat(parts), parts.repeat(parts))
    starts = np.append(0, (least + (part_numbers < left_over)).cumsum())
    columns = columns[has_term]
    arrays = np.ones(len(columns), np.bool_), columns, starts.astype(index_type(len(columns)))
    matrix = csr_array(arrays, shape=(len(starts) - 1, len(terms)))
    matrix.sum_duplicates()
    return matrix


def _distinct(sentences: csr_array, vocabulary: Vocabulary) -> csr_array:
    """Each set of terms once, so that repeated text counts as one sentence.

    They come out in the order of their digests, so the sums are rounded alike in whatever order
    the text was.
    """
    digests = sentences @ token_hashes(vocabulary)
    firsts = np.unique(digests, return_index=True)[1]
    distinct: csr_array = sentences[firsts].astype(np.float64)
    return distinct
