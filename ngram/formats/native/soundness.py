"""What a loaded model must satisfy: kernels check no bounds, and a checksum shows no author."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ngram.formats.native.container import Damaged
from ngram.runtime.parallel import chunks
from ngram.store.class_models import Ensemble
from ngram.store.contents import Contents
from ngram.store.tables import Tables
from ngram.store.trie import MAX_ORDER, Trie
from ngram.tokens.vocabulary import BOS, EOS

_WHOLE = "i4", "i8"
# The exponential of more than this overflows.
_LARGEST_LOG = 700


def require(holds: object) -> None:
    if not holds:
        raise Damaged("its parts do not fit together")


def check_contents(model: Contents) -> None:
    width, trie = len(model.vocabulary), model.tables.trie
    _check_tables(model.tables)
    require(trie.levels[2] == 1 + width and len(model.smoothing.discounts) in (0, trie.order))
    if model.counts is not None:
        _check_array(model.counts, len(trie.words), *_WHOLE)
        require(model.counts.min() >= 0)
    if model.fingerprints is not None:
        _check_array(model.fingerprints, len(model.fingerprints), "i8")
    if model.ensemble is not None:
        _check_ensemble(model.ensemble, model.tables, width)


def _check_array(array: NDArray[Any], size: int, *dtypes: str) -> None:
    require(array.dtype in dtypes and array.size == size and array.flags.aligned)


def _check_ensemble(ensemble: Ensemble, words: Tables, width: int) -> None:
    _check_array(ensemble.gate, ensemble.gate.size, "f4")
    require(np.isfinite(ensemble.gate).all())
    for member in ensemble.members:
        classes, shares, tables = member
        _check_tables(tables)
        _check_array(classes, width, "i4")
        _check_array(shares, width, "f4")
        require(classes[BOS] == BOS and classes[EOS] == EOS)
        require(classes.min() >= 0 and classes.max() < member.size)
        require(shares.min() > 0 and shares.max() <= 1)
    for _, logprobs, backoffs in (words, *(member.tables for member in ensemble.members)):
        require(backoffs.min() >= -_LARGEST_LOG and backoffs.max() <= 0 and logprobs.max() < 1)


def _check_tables(tables: Tables) -> None:
    trie, logprobs, backoffs = tables
    levels = trie.levels
    _check_array(levels, len(levels), "i8")
    require(1 <= trie.order <= MAX_ORDER and levels[:2].tolist() == [0, 1])
    require((levels[:-1] <= levels[1:]).all())
    _check_array(trie.words, levels[-1], "i4")
    _check_array(trie.links, levels[-1], *_WHOLE)
    _check_array(trie.first, levels[-2] + 1, trie.links.dtype.str)
    _check_array(logprobs, levels[-1], "f4")
    _check_array(backoffs, levels[-2], "f4")
    peaks = (float(backoffs[trie.level(k)].max(initial=0)) for k in range(trie.order))
    require(sum(peaks) + float(logprobs.max(initial=0)) <= _LARGEST_LOG)  # as no NaN is
    _check_indices(trie)


def _check_indices(trie: Trie) -> None:
    width = trie.level(1).stop - 1
    # Read as unsigned, a negative index is too large.
    words, links = trie.words.view(np.uint32), trie.links.view(f"u{trie.links.itemsize}")
    require(np.array_equal(trie.first[trie.levels[:-1]], trie.levels[1:]))
    require(np.array_equal(trie.words[1 : 1 + width], np.arange(width)))
    require(links[0] == 0 and words.max() < width)
    for k in range(1, trie.order + 1):
        require(links[trie.level(k)].max(initial=0) < trie.levels[k])
    for rows in chunks(slice(0, len(trie.first) - 1)):
        require((trie.first[rows] <= trie.first[1:][rows]).all())
