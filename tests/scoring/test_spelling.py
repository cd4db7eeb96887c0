import math

import numpy as np
import pytest
from pytest import approx

import ngram
from tests.cli.running import records, run

TEXTS = [
    "The keeper lit the lamp.",
    "Thekeeperlitthelamp.",
    "",
    "A quokka, a zyzzyva and Жук came home, quokka.",
    ["<s>", "The", "<unk>", "<s>", "yak yak", "</s>"],
]


@pytest.fixture(scope="module", params=["words", "whitespace", "folded", "arpa", "view", "stupid"])
def model(request, harbour, seen, tmp_path_factory):
    if request.param == "arpa":
        harbour.save(path := tmp_path_factory.mktemp("spelling") / "m.arpa")
        return ngram.load(path)
    if request.param == "view":
        view = harbour.adaptive()
        view.observe("A quokka came home.")
        return view
    options = {
        "whitespace": {"tokenizer": "whitespace"},
        "folded": {"min_count": 2},
        "stupid": {"smoothing": "stupid-backoff"},
    }
    return ngram.train(seen, **options.get(request.param, {}))


def test_words_run_together_no_longer_score_best(model):
    run_on, spaced = "Itwasaverygoodidea.", "It was a very good idea."
    assert model.score(run_on) > model.score(spaced)
    assert model.score(run_on, spell_unknown=True) < model.score(spaced, spell_unknown=True)


def test_only_unknown_words_are_charged(model):
    for text in TEXTS:
        pairs = zip(model.explain(text), model.explain(text, spell_unknown=True), strict=True)
        for usual, spelled in pairs:
            assert spelled._replace(logprob=usual.logprob) == usual
            assert spelled.logprob <= usual.logprob
            if not usual.unknown or usual.token == "<unk>":
                assert spelled == usual
            elif len(usual.token) > 5:
                assert spelled.logprob < usual.logprob


@pytest.mark.parametrize(
    "options", [{}, {"bos": False, "eos": False, "base": 2, "per_token": True}]
)
def test_every_call_gives_the_same(model, options):
    options = {**options, "spell_unknown": True}
    texts = [*TEXTS, None, *(f"The {i}th yak." for i in range(5))]
    expected = approx([model.score(text, **options) for text in texts], nan_ok=True)
    assert model.score_many(iter(texts), **options) == expected
    assert model.score_documents(texts, split="lines", **options).logprob == expected


def test_batches_on_threads_stay_with_their_sentences(harbour, monkeypatch):
    monkeypatch.setattr("ngram.scoring.documents.FEWEST_IN_TASK", 3)
    texts = [f"The {'z' * (i % 7)} sea." for i in range(40)]
    expected = [harbour.score(text, spell_unknown=True) for text in texts]
    assert harbour.score_many(texts, spell_unknown=True, threads=3) == approx(expected)


def test_the_charge_is_that_of_a_model_of_the_vocabularys_letters(harbour):
    letters = ngram.train(map(list, harbour.vocabulary[3:]), 5, tokenizer="whitespace")
    for word, new_letters in ("lamplighters", 0), ("qЖxqЖx", 2):
        spelling = letters.score(list(word)) + new_letters * math.log(len(letters.vocabulary) / 1e4)
        charge = harbour.score(word, spell_unknown=True) - harbour.score(word)
        assert charge == approx(spelling + math.log(len(harbour.vocabulary) - 1))


def test_the_commands_have_the_option(harbour, tmp_path):
    harbour.save(path := str(tmp_path / "m.ngram"))
    expected = harbour.score_many(TEXTS[:4], spell_unknown=True)
    printed = run("score", path, "-", "--spell-unknown", stdin="\n".join(TEXTS[:4])).stdout
    assert np.array(printed.split(), float) == approx(expected)
    tokens = records("explain", path, TEXTS[1], "--spell-unknown")
    assert sum(each["logprob"] for each in tokens) == approx(expected[1])
