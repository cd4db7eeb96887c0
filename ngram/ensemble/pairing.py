"""Counting the pairs of words that share a sentence.

With a row of S for each sentence, a column for each term, and the sentences' weights in the
diagonal W, the counts are the matrix SᵀWS. It is multiplied out a few rows at a time, and only what
is kept of each block stays in memory.
"""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import regex
from scipy.sparse import csr_array

from ngram.runtime.arrays import Float32s, Int32s, Int64s
from ngram.runtime.parallel import parallel_map
from ngram.store.cooccurrences import NO_TERM, Cooccurrences
from ngram.store.trie import index_type
from ngram.tokens.fingerprints import token_hashes
from ngram.tokens.vocabulary import BOS, MARKERS, Vocabulary

# A sentence with more terms than this counts for proportionally less than 1.
FULL_WEIGHT_TERMS = 20
# A longer sentence is cut into equal parts, since its pairs grow as the square of its length.
LONGEST_SENTENCE = 80
# Multiplications in one block. Its result has at most as many items.
_BLOCK = 1 << 22
_NOT_OF_WORDS = regex.compile(r"[^\p{L}\p{M}\p{N}]+")


def count_pairs(ids: Int32s, vocabulary: Vocabulary, threads: int) -> Cooccurrences:
    """Keep the pairs whose count is over 1, which no single sentence can give."""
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
    cuts = {0, len(terms), *work.searchsorted(np.arange(_BLOCK, work[-1], _BLOCK)).tolist()}
    blocks = parallel_map(count_block, pairwise(sorted(cuts)), threads)
    row_sizes, partners, counts = map(np.concatenate, zip(*blocks, strict=True))

    pairs_of_term = by_term @ (sizes - 1.0)
    total = pairs_of_term.sum()
    # The share of a term that is in no pair would tell how long its one sentence was.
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
        terms.append(columns.setdefault(_bare(word), len(terms)))
    return np.array(terms, np.int32)


def _bare(word: str) -> str:
    return _NOT_OF_WORDS.sub("", word.casefold())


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
