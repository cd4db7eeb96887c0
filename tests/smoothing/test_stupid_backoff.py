"""Every step down costs 0.4, by whichever call or file the model is reached."""

import math
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import ngram
from tests.oracle import EOS, Oracle, pair, random_corpus

FILES = Path(__file__).parents[1] / "formats"
# What the files of version 0.2 were trained on.
TEXT = ["my code is 4821", "my code is here", "the code is here", "is it my code", "is it here"]


def test_an_unseen_context_costs_a_step():
    model = ngram.train(["a b c", "a b d"], 3, smoothing="stupid-backoff")
    assert model.prob("c", "a b") == approx(0.5)
    assert model.prob("c", "d b") == model.prob("c", "zebra b") == approx(0.2)
    assert model.prob("c", "b", bos=False) == approx(0.5)
    assert model.prob("c", "b") == approx(0.2)
    assert model.prob("c", "zebra zebra") == approx(0.4 * 0.4 / 8)


def assert_scores_as(model, oracle, sentences):
    for bos in True, False:
        expected = [oracle.score(words, bos) for words in sentences]
        assert model.score_many(sentences, bos=bos) == approx(expected, rel=1e-5)
        assert [model.score(words, bos=bos) for words in sentences] == approx(expected, rel=1e-5)
        for words in sentences[:8]:
            state, explained = model.start(bos=bos), model.explain(words, bos=bos)
            for i, word in enumerate([*words, EOS]):
                prob = oracle.prob(word, words[:i], bos)
                assert state == model.start(words[:i], bos=bos)
                logprob, state = model.step(state, word)
                assert math.exp(logprob) == approx(prob, rel=1e-5)
                assert math.exp(explained[i].logprob) == approx(prob, rel=1e-5)
                best, score = model.predict(words[:i], 1, bos=bos)[0]
                assert score == approx(oracle.prob(best, words[:i], bos), rel=1e-5)


@pytest.mark.parametrize("order", [1, 2, 3, 6])
@pytest.mark.parametrize("file", [None, "m.ngram", "m.arpa"])
def test_every_call_follows_the_formula(order, file, tmp_path):
    model, oracle = pair(random_corpus(order), order, smoothing="stupid-backoff")
    if file:
        model.save(tmp_path / file)
        model = ngram.load(tmp_path / file)
    assert_scores_as(model, oracle, [[], *random_corpus(9, "edcbaz", longest=9)])


def test_fill_ranks_by_the_formula():
    model, oracle = pair(random_corpus(2), 5, smoothing="stupid-backoff")
    expected = sorted((oracle.score([a, "e", b]) for a in "abcde" for b in "abcde"), reverse=True)
    assert [each.logprob for each in model.fill("___ e ___", 5)] == approx(expected[:5], rel=1e-5)


@pytest.mark.parametrize("name", ["format-2-stupid.model", "arpa/stupid-0.2.arpa"])
def test_files_of_the_earlier_release_follow_it_too(name, tmp_path):
    oracle = Oracle([text.split() for text in TEXT], 4, "stupid-backoff")
    sentences = random_corpus(0, ["is", "my", "code", "here", "it", "zebra"])
    assert_scores_as(model := ngram.load(FILES / name), oracle, sentences)
    model.save(tmp_path / "again")
    assert_scores_as(ngram.load(tmp_path / "again"), oracle, sentences)


@pytest.mark.parametrize("order", [2, 4])
def test_a_pruned_model_charges_for_what_was_dropped(order, tmp_path):
    model = ngram.train(["a b c d"], order, smoothing="stupid-backoff").pruned(min_counts=2)
    model.save(tmp_path / "m.arpa")
    for each in model, ngram.load(tmp_path / "m.arpa"):
        probs = [each.prob("d", ["a", "b", "c"][:n], bos=False) for n in range(4)]
        assert probs == approx(0.2 * 0.4 ** np.minimum(range(4), order - 1))
