from functools import partial

import pytest

import ngram
from ngram.smoothing.methods import METHODS
from tests import oracle
from tests.oracle import random_corpus


@pytest.fixture
def saved(tmp_path):
    return partial(oracle.saved, folder=tmp_path)


@pytest.mark.parametrize("order", [1, 2, 5])
@pytest.mark.parametrize(
    "options", [*({"smoothing": name} for name in METHODS), {"epsilon": 0.25}], ids=str
)
def test_merging_and_updating_give_the_model_of_the_joined_text(
    saved, small_chunks, order, options
):
    parts = [random_corpus(1, "abcd"), random_corpus(2, ["e", "<unk>", "a"]), [["f"], ["a", "b"]]]
    *models, whole = (
        ngram.train(corpus, order, tokenizer="whitespace", **options)
        for corpus in (*parts, [words for part in parts for words in part])
    )
    assert saved(ngram.merge(models)) == saved(whole)
    assert saved(models[2].updated(parts[1]).updated(parts[0])) == saved(whole)


def test_spacing_and_case_are_merged_too(saved, story, tmp_path):
    first, second = [*story[:200], "So—then €5", "a / b"], [*story[200:], "So — then", "a/b 5 €"]
    old, new, whole = (
        ngram.train(text, lowercase=True) for text in (first, second, first + second)
    )
    old.save(tmp_path / "old.ngram")
    assert saved(ngram.merge([new, old])) == saved(whole)
    assert saved(ngram.load(tmp_path / "old.ngram").updated(second)) == saved(whole)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 2}, "orders 2 and 4"),
        ({"lowercase": True}, "lowercase"),
        ({"tokenizer": "chars"}, "tokenizer"),
        ({"smoothing": "katz"}, "smoothed differently"),
    ],
)
def test_unlike_models_are_refused(pets, options, message):
    with pytest.raises(ngram.NgramError, match=message):
        ngram.merge([ngram.train(pets), ngram.train(pets, **options)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_count": 3}, "min_count"),
        ({"min_count": 2}, "min_count"),  # which has folded nothing yet
        ({"vocabulary": ["a", "b", "c"]}, "vocabulary"),
        ({"dev": ["a b"]}, "tuned"),
    ],
)
def test_what_cannot_be_exact_is_refused(tmp_path, options, message):
    ngram.train(["a b c", "a c b a"], **options).save(tmp_path / "model.ngram")
    model = ngram.load(tmp_path / "model.ngram")
    with pytest.raises(ngram.NgramError, match=message):
        model.updated(["d"])
    with pytest.raises(ngram.NgramError, match=message):
        ngram.merge([model, model])


@pytest.mark.parametrize("models", [[], "a.ngram", ["a.ngram"], None])
def test_only_models_are_merged(models):
    with pytest.raises(ngram.NgramError, match="list of models"):
        ngram.merge(models)


def test_stanzas_are_added_only_to_a_model_of_stanzas(tmp_path, saved):
    (path := tmp_path / "verse.txt").write_text("a b\nc d\n\ne f\n")
    verse, twice = ngram.read(path, split="stanzas"), ngram.read(path, path, split="stanzas")
    assert saved(ngram.train(verse).updated(verse)) == saved(ngram.train(twice))
    with pytest.raises(ngram.NgramError, match="not trained on stanzas"):
        ngram.train(["a b"]).updated(verse)
