import numpy as np
import pytest
from scipy.sparse import csr_array

import ngram
from ngram.counting.count import count_ngrams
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


@pytest.mark.parametrize("order", [3, 6])
def test_a_vocabulary_so_wide_that_a_key_holds_one_word(order):
    model = ngram.train(random_corpus(1), order)
    ids = np.array(
        [
            model.vocabulary.index(word)
            for words in random_corpus(1)
            for word in ["<s>", *words, "</s>"]
        ],
        np.int32,
    )
    ids[ids > 2] *= 300_000
    ids = np.tile(ids, 1 << 12)
    counts = count_ngrams(ids, 1 << 23, order, 2)
    assert counts.trie.sizes[1:] == model.sizes[1:]
    assert (counts.values[counts.trie.level(order)] == model.counts(order).data << 12).all()


@pytest.mark.parametrize("order", [2, 4, 8])
@pytest.mark.parametrize("seed", range(3))
def test_each_entry_links_to_its_suffix(order, seed, small_chunks):
    model = ngram.train(random_corpus(seed, longest=10), order, vocabulary=[*"abcxy"], threads=3)
    trie = model._contents.tables.trie
    grams = [tuple(gram) for k in range(order + 1) for gram in trie.ngrams(k).tolist()]
    assert [grams[link] for link in trie.links] == [gram[1:] for gram in grams]
