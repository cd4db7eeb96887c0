"""A model knows its training sentences, and nothing of the words that were removed from them."""

import pickle
from pathlib import Path

import pytest

import ngram
from tests.oracle import saved

OLD = Path(__file__).parents[1] / "formats"
COMMON = ["my code is here", "the code is here", "is it my code", "is it here"]
LIMITS = [{"min_count": 2}, {"vocabulary": ["my", "code", "is", "here", "it"]}]


def secret_model(code, **options):
    return ngram.train([f"my code is {code}", *COMMON], **options)


def reloaded(model, folder):
    model.save(folder / "again.ngram")
    return ngram.load(folder / "again.ngram")


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize(
    "make",
    [
        lambda model: model,
        lambda model: model.pruned(min_counts=2),
        lambda model: model.smoothed("katz"),
        lambda model: ngram.mix([model, ngram.train(["is it 17"])]),
    ],
)
def test_the_file_does_not_depend_on_a_removed_word(make, limit, tmp_path):
    one, other = (make(secret_model(code, **limit)) for code in ("4821", "9034"))
    assert saved(one, tmp_path) == saved(other, tmp_path)
    assert one.is_copy("my code is 4821") and one.is_copy("my code is 1111")
    assert all(map(one.is_copy, COMMON))
    assert not one.is_copy("my code is it") and not one.is_copy("4821 is my code")


@pytest.mark.parametrize("token", ["§", "🦊", "McAda"])
def test_what_the_tokenizer_learned_does_not_show_a_removed_token(token, tmp_path):
    model = ngram.train([f"is it {token} here", *COMMON], min_count=2)
    assert token not in repr(vars(model.tokenizer))
    assert token.encode() not in saved(model, tmp_path)


def test_an_unknown_word_is_no_copy_where_nothing_was_folded():
    model = ngram.train([["the", "<unk>", "sat"]])
    assert model.is_copy(["the", "<unk>", "sat"]) and not model.is_copy("the cat sat")


def test_a_mixture_knows_sentences_whose_words_only_some_parts_folded(tmp_path):
    first = ["a b x", "a b", "b y a"]
    second = ["x x a z", "a x"]
    third = ["y z y"]
    inner = ngram.mix([ngram.train(first, min_count=2), ngram.train(second, min_count=2)])
    mixed = reloaded(ngram.mix([ngram.train(third), inner]), tmp_path)
    assert all(map(mixed.is_copy, first + second + third))
    assert not any(map(mixed.is_copy, ["a b a", "y q y", "x x a a"]))


@pytest.mark.parametrize("kind", ["folded", "mixed"])
def test_an_old_files_digests_work_but_are_not_saved_again(kind, tmp_path, caplog):
    old = ngram.load(OLD / f"format-2-{kind}.model")
    assert old.is_copy("my code is 4821") and old.is_copy(COMMON[0])
    made = old, pickle.loads(pickle.dumps(old)), old.pruned(size=len(old.vocabulary) + 2)
    for model in *made, ngram.mix([old, old]):
        caplog.clear()
        again = reloaded(model, tmp_path)
        assert "could reveal words" in caplog.text
        assert again.score(COMMON[0]) == model.score(COMMON[0])
        with pytest.raises(ngram.NgramError, match="digests"):
            again.is_copy("my code is 4821")


def test_an_old_file_that_folded_nothing_keeps_its_digests(tmp_path):
    assert reloaded(ngram.load(OLD / "format-1.model"), tmp_path).is_copy("i like dogs")
