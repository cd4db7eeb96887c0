"""The sentences that a model keeps."""

import random
from collections import Counter
from functools import partial

import numpy as np
import pytest

import ngram
from ngram.runtime import memory
from ngram.tokens.kept import sentence_fingerprints, token_hashes
from tests import oracle
from tests.oracle import random_corpus

# Sentences that differ only in their quotes have one digest.
CORPUS = random_corpus(4, [*"abcde", '"'], 400, 5)


@pytest.fixture
def saved(tmp_path):
    return partial(oracle.saved, folder=tmp_path)


@pytest.fixture(params=[10**6, 300, 1])
def bound(request, monkeypatch):
    monkeypatch.setattr("ngram.tokens.kept.MAX_TOKENS", request.param)
    return request.param


def train(corpus, **options):
    return ngram.train(corpus, 3, tokenizer="whitespace", **options)


def kept(model):
    sentences = model._contents.sentences
    parts = np.split(sentences.ids, sentences.offsets[1:])[:-1]
    spelled = [tuple(model.vocabulary.spell(part[1:-1])) for part in parts]
    assert len(set(spelled)) == len(spelled)
    return dict(zip(spelled, sentences.counts.tolist(), strict=True))


def digest(words):
    ids = np.array([*range(3, 3 + len(words)), 2], np.int32)
    return sentence_fingerprints(ids, token_hashes(["<unk>", "<s>", "</s>", *words])).item()


def test_it_keeps_the_lowest_digests_up_to_the_one_that_passes_the_bound(bound, small_chunks):
    counts, expected, size = Counter(map(tuple, CORPUS)), {}, 0
    for lowest in sorted(set(map(digest, counts))):
        if size < bound:
            group = {words: n for words, n in counts.items() if digest(words) == lowest}
            expected |= group
            size += sum(len(words) + 2 for words in group)
    assert kept(train(CORPUS)) == expected


def test_the_bytes_depend_on_no_order_threads_memory_or_merging(
    bound, small_chunks, saved, monkeypatch
):
    monkeypatch.setattr(memory.Budget, "room", lambda budget, words=0: budget.total // 8)
    expected = saved(train(CORPUS, threads=1))
    shuffled = random.Random(0).sample(CORPUS, len(CORPUS))
    assert saved(train(shuffled, threads=4)) == expected
    assert saved(train(shuffled, memory="4k")) == expected
    for cut in 3, 150, 390:
        first, second = train(shuffled[:cut]), train(shuffled[cut:])
        assert saved(ngram.merge([first, second])) == expected
        assert saved(second.updated(shuffled[:cut])) == expected


def test_a_weight_counts_a_text_that_often(bound, saved, story):
    first, second = [*story[:60], "So—then €5"], [*story[40:90], "So — then", "So — now"]
    merged = ngram.merge([ngram.train(first), ngram.train(second)], weights=[3, 1])
    assert saved(merged) == saved(ngram.train(first * 3 + second))
    assert saved(merged.updated(story[:5])) == saved(ngram.train(first * 3 + second + story[:5]))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1], "give 2 whole numbers"),
        ([0.7, 0.3], "for fractions, use mix"),
        ([1, 0], "a weight must be a whole number from 1"),
        ([2**53, 1], "too many to count"),
    ],
)
def test_bad_weights_are_refused(pets, weights, message):
    with pytest.raises(ngram.NgramError, match=message):
        ngram.merge([ngram.train(pets)] * 2, weights)


def test_large_columns_and_counts_come_back_from_the_file(tmp_path):
    words = [f"w{i}" for i in range(70_000)]
    model = train([words[i : i + 500] for i in range(0, len(words), 500)])
    model = ngram.merge([model, train([["a", "b"]])], [1, 5_000_000_000])
    model.save(tmp_path / "m.ngram")
    assert kept(ngram.load(tmp_path / "m.ngram")) == kept(model)
    assert kept(model)["a", "b"] == 5_000_000_000


def test_removed_words_stay_out(saved):
    model = train([["my", "secret", "pin"], *[["my", "cat"]] * 2], min_count=2)
    assert kept(model) == {("my", "<unk>", "<unk>"): 1, ("my", "cat"): 2}
    assert b"secret" not in saved(model)
    assert all("<unk>" not in text for text in model.sample(20, seed=0))


def test_a_document_on_one_line_is_not_kept():
    model = train([["a", "b"] * 600])
    assert kept(model) == {}
    assert model.sample(seed=0, max_words=8)[0].startswith("a b")


def test_which_models_keep_sentences(story, harbour, mixture, tmp_path):
    without = ngram.train(story, 3, keep_sentences=False)
    harbour.save(tmp_path / "m.arpa")
    lacking = [without, without.updated(story), harbour.pruned(size=2_000)]
    lacking += [ngram.train(story, prune_below=2), ngram.load(tmp_path / "m.arpa")]
    lacking += [ngram.merge([harbour, without]), ngram.mix([harbour, without])]
    for model in lacking:
        assert model._contents.sentences is None
        with pytest.raises(ngram.NgramError, match="sources needs the training sentences"):
            model.sources(story[0])
    for model in harbour.compact(), harbour.smoothed("katz"), harbour.adaptive():
        assert model.sources(story[0]) == [story[0]]
    assert mixture.sources("The keeper looked at the sea.")


def test_a_mixture_counts_each_model_by_its_weight():
    mixed = ngram.mix([train([["a"]] * 9 + [["b"]]), train([["c"]]), train([["d"]])], [1, 3, 0])
    counts = kept(mixed)
    shares = {words[0]: count / sum(counts.values()) for words, count in counts.items()}
    assert shares == pytest.approx({"a": 0.225, "b": 0.025, "c": 0.75})
