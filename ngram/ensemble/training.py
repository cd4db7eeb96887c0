"""Training an ensemble.

Without enough `dev`, everything is first fitted to most of the text and tuned on the rest. The
discounts and the gate are kept, and the models are then counted again from all of it.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import compress

import numpy as np

from ngram.corpus.text import Text
from ngram.counting.count import count_ngrams
from ngram.ensemble.clustering import Bigrams, Clustering, read_bigrams
from ngram.ensemble.gate import Readings, fit_gate, gate_shape
from ngram.ensemble.mixture import in_classes, read_stream
from ngram.ensemble.pairing import count_pairs
from ngram.errors import NgramError, option
from ngram.runtime.arrays import Int32s, Int64s, frozen
from ngram.runtime.parallel import parallel_map
from ngram.runtime.workspace import Workspace
from ngram.smoothing.methods import smooth
from ngram.smoothing.request import SmoothingRequest
from ngram.smoothing.tuning.fitting import MAX_TOKENS, fit, held_out
from ngram.smoothing.tuning.screening import screened
from ngram.store.class_models import ClassModel, Ensemble
from ngram.store.contents import Contents
from ngram.store.counts import Counts
from ngram.store.tables import Smoothing, Tables
from ngram.tokens.fingerprints import sentence_fingerprints, token_hashes
from ngram.tokens.ids import IdStream, streams
from ngram.tokens.indexing import IndexedCorpus
from ngram.tokens.vocabulary import BOS, Vocabulary, choose_vocabulary

# How many classes a member has, and its highest order: with many classes, long contexts are too
# sparse to be worth their memory. An ensemble takes the finest few that its vocabulary can fill.
_ORDERS = {1024: 3, 512: 3, 256: 4, 128: 4, 64: 5, 32: 5, 16: 5, 8: 5}
_MEMBERS, _WORDS_A_CLASS = 6, 3
_PASSES, _MORE_PASSES = 6, 2
_HELD_OUT_SHARE = 0.1
# With fewer held-out tokens, tuning is as likely to hurt as to help.
_LEAST_HELD_OUT = 300
# Text is repetitive if this share of it is in sentences with over _BUNDLE times the usual copies.
_REPETITIVE, _BUNDLE = 0.2, 3
# Steps of the golden ratio spread a sentence's bundles evenly over the digests.
_GOLDEN = 0x61C8864680B583EB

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
    # Tuned discounts read a word's rank, which must not show what was held out.
    words, counts = list(text.vocabulary), np.bincount(rest, minlength=len(text.vocabulary))
    ranks = choose_vocabulary(words, counts, counts >= 0)[1]
    trainer.train(ranks.take(rest, out=rest), in_classes(ranks, held), (0.1, 0.65))
    del rest
    for clustering in trainer.clusterings:
        clustering.renumber(ranks)
    return trainer.train(ids, None, (0.65, 0.95))


def check_options(order: int, request: SmoothingRequest) -> None:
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
    digests = _bundled(sentence_fingerprints(ids, token_hashes(vocabulary)), lengths)
    share = min(_HELD_OUT_SHARE, MAX_TOKENS / len(ids))
    is_held = digests.view(np.uint64) > int((1 - share) * 2**64)
    # Hold out nothing if one long or much-copied sentence would take too much of the text.
    if lengths[is_held].sum() > 2 * share * len(ids):
        is_held[:] = False
    chosen = np.flatnonzero(is_held)
    chosen = chosen[np.argsort(digests[chosen], kind="stable")]
    held = np.concatenate([ids[:0], *(ids[offsets[i] : offsets[i + 1]] for i in chosen)])
    return ids[~is_held.repeat(lengths)], IdStream(held, np.cumsum([0, *lengths[chosen]]))


def _bundled(digests: Int64s, lengths: Int64s) -> Int64s:
    """In text that repeats by nature, such as logs, give each few copies a digest of their own.

    Otherwise every held-out sentence would be new, and tuning would learn that nothing repeats.
    Text that was only included several times over stays together.
    """
    _, groups, copies = np.unique(digests, return_inverse=True, return_counts=True)
    bundle = _BUNDLE * int(np.median(copies))
    if lengths[copies[groups] > bundle].sum() < _REPETITIVE * lengths.sum():
        return digests
    places = np.empty_like(digests)
    places[np.argsort(groups, kind="stable")] = np.arange(len(digests))
    bundled: Int64s = digests + (places - (copies.cumsum() - copies)[groups]) // bundle * _GOLDEN
    return bundled


class _Trainer:
    """Remembers the classes, and what it has tuned, from one round of training to the next."""

    def __init__(self, text: IndexedCorpus, order: int, threads: int, progress: Progress) -> None:
        self.text, self.order, self.threads, self._progress = text, order, threads, progress
        self.clusterings: list[Clustering] = []
        self._tuned: dict[int | None, SmoothingRequest] = {}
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
            columns = map(np.concatenate, zip(*read_stream(tables, members, held), strict=True))
            self._gate = fit_gate(Readings(*(column[held.ids != BOS] for column in columns)))
        ensemble = Ensemble(tuple(members), self._gate)
        return Contents(
            tokenizer,
            vocabulary,
            smoothing,
            tables,
            counts.values,
            fingerprints,
            sentences,
            ensemble,
        )

    def _smooth(
        self, counts: Counts, classes: int | None, held: IdStream | None
    ) -> tuple[Tables, Smoothing]:
        """Smooth the model of that many classes, or of words, as it was last tuned."""
        space, request = Workspace(self.threads), SmoothingRequest("kneser-ney")
        if held is not None:
            self._tuned[classes] = fit(counts, request, held, space)
        return smooth(counts, self._tuned.get(classes, request), space)

    def _cluster(self, bigrams: Bigrams) -> None:
        """One pass for each clustering, side by side, a few words at a time."""
        running = [clustering.improve(bigrams) for clustering in self.clusterings]
        while running:
            going_on = parallel_map(lambda steps: next(steps, False), running, self.threads)
            running = list(compress(running, list(going_on)))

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
