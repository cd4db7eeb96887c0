import numpy as np
import pytest
from scipy.sparse import csr_array

import ngram
from tests.oracle import pair, random_corpus


def as_dict(model, k):
    matrix, contexts = model.counts(k).tocoo(), model.contexts(k)
    cells = zip(matrix.row, matrix.col, matrix.data, strict=True)
    return {(*contexts[row], model.vocabulary[col]): count for row, col, count in cells if count}


@pytest.mark.parametrize("order", [1, 2, 3, 5, 16, 20])
@pytest.mark.parametrize("seed", range(4))
def test_counts_match_the_oracle(order, seed, small_chunks):
    # Enough sentences that some buckets are sorted by insertion and some by NumPy.
    corpus = random_corpus(seed, "abcdefgh", sentences=60, longest=18)
    model, oracle = pair(corpus, order, min_count=1 + 20 * (seed % 2))
    assert list(model.vocabulary) == oracle.vocabulary
    for k in range(1, order + 1):
        assert as_dict(model, k) == {g: n for g, n in oracle.counts.items() if len(g) == k}


def test_an_entry_of_one_matrix_is_a_row_of_the_next(harbour):
    for k in 1, 2:
        matrix, contexts = harbour.counts(k), harbour.contexts(k)
        assert isinstance(matrix, csr_array)
        assert matrix.shape == (len(contexts), len(harbour.vocabulary))
        rows = np.repeat(np.arange(len(contexts)), np.diff(matrix.indptr))
        entries = zip(rows, matrix.indices, strict=True)
        ngrams = [(*contexts[row], harbour.vocabulary[column]) for row, column in entries]
        assert ngrams == harbour.contexts(k + 1)


def test_a_matrix_is_the_users_to_change(pets):
    model = ngram.train(pets, 2)
    matrix = model.counts(2)
    matrix.data[:] = 0
    matrix.eliminate_zeros()
    assert model.counts(2).sum() == 12


@pytest.mark.parametrize("k", [0, 3, 1.5])
def test_there_is_no_matrix_outside_the_order(pets, k):
    with pytest.raises(ngram.NgramError, match="from 1 to 2"):
        ngram.train(pets, 2).counts(k)


def test_a_model_too_large_to_index_is_refused(pets, monkeypatch):
    monkeypatch.setattr("ngram.counting.count.MAX_SIZE", 20)
    with pytest.raises(ngram.NgramError, match="lower order"):
        ngram.train(pets, 3)
    with pytest.raises(ngram.NgramError, match="less text"):
        ngram.train(pets * 2, 1)
