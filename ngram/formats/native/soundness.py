"""What the parts of a loaded model must have in common, before any kernel reads them."""

import numpy as np

from ngram.runtime.spill import in_blocks
from ngram.store.class_models import Ensemble
from ngram.store.contents import Contents
from ngram.store.damage import check_array, require
from ngram.store.named_arrays import LARGEST_LOG, WHOLE_TYPES
from ngram.store.tables import AnyTables
from ngram.tokens.kept import LONGEST, KeptSentences
from ngram.tokens.vocabulary import BOS, EOS


def check_contents(contents: Contents) -> None:
    """Each of its tables has been checked by itself, in `from_arrays`."""
    width, trie = len(contents.vocabulary), contents.tables.trie
    require(trie.width == width and len(contents.smoothing.discounts) in (0, trie.order))
    if isinstance(contents.counts, np.ndarray):
        check_array(contents.counts, trie.size, *WHOLE_TYPES)
        require(all(block.min() >= 0 for block in in_blocks(contents.counts)))
    if contents.fingerprints is not None:
        digests = contents.fingerprints.digests
        check_array(digests, len(digests), "i8")
    if contents.sentences is not None:
        _check_sentences(contents.sentences, width)
    if contents.ensemble is not None:
        _check_ensemble(contents.ensemble, contents.tables, width)


def _check_sentences(sentences: KeptSentences, width: int) -> None:
    (ids, counts), offsets = sentences, sentences.offsets
    require(ids.min(initial=0) >= 0 and ids.max(initial=0) < width and counts.min(initial=1) > 0)
    require(len(offsets) == len(counts) + 1 and offsets[-1] == len(ids))
    require(np.array_equal(np.flatnonzero(ids == BOS), offsets[:-1]))
    require(np.diff(offsets).max(initial=0) <= LONGEST)


def _check_ensemble(ensemble: Ensemble, word_tables: AnyTables, width: int) -> None:
    check_array(ensemble.gate, ensemble.gate.size, "f4")
    require(np.isfinite(ensemble.gate).all())
    if ensemble.cooccurrences is not None:
        ensemble.cooccurrences.check(width)
    for member in ensemble.members:
        classes, shares = member.classes, member.shares
        check_array(classes, width, "i4")
        check_array(shares, width, "f4")
        require(classes[BOS] == BOS and classes[EOS] == EOS)
        require(classes.min() >= 0 and classes.max() < member.size)
        require(shares.min() > 0 and shares.max() <= 1)
    for tables in (word_tables, *(member.tables for member in ensemble.members)):
        backoffs = tables.backoffs_of(slice(None))
        require(backoffs.min() >= -LARGEST_LOG and backoffs.max() <= 0 and tables.ceiling() < 1)
