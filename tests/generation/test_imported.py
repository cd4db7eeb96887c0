"""Every query, on pruned and unnormalised ARPA models."""

import itertools
import math

import numpy as np
import pytest
from pytest import approx

from ngram.generation.conditions import Decoding
from tests.arpa_oracle import imported, random_arpa
from tests.oracle import BOS, EOS, UNK, assert_drawn_from, random_corpus


@pytest.fixture(params=[(1, 1), (2, 0.4), (3, 0.1), (3, 0.5), (4, 0.15), (5, 0.04)], ids=str)
def models(request, tmp_path, small_chunks):
    order, keep = request.param
    return imported(tmp_path, random_arpa(order, order, keep=keep))


def test_scores(models):
    model, oracle = models
    sentences = random_corpus(0, "abcdz", 200, 8)
    for bos in True, False:
        expected = [oracle.score(words, bos) for words in sentences]
        assert model.score_many(sentences, bos=bos) == approx(expected, abs=1e-4)


def test_next_words(models):
    model, oracle = models
    for context in random_corpus(1, "abcdz", 60, 5):
        probs = {word: oracle.prob(word, context) for word in model.vocabulary}
        expected = np.array(list(probs.values()))
        assert model.distribution(context) == approx(expected / expected.sum(), rel=1e-5)
        best = sorted(set(probs) - {UNK, BOS}, key=probs.get, reverse=True)[:3]
        assert model.predict(context, 3) == [(word, approx(probs[word], 1e-5)) for word in best]


def test_blanks(models):
    model, oracle = models
    fillings = itertools.product("abcd", repeat=3)
    scores = sorted((oracle.score(["a", x, y, "b", z]) for x, y, z in fillings), reverse=True)
    found = model.fill("a ___ ___ b ___", 6)
    assert [each.logprob for each in found] == approx(scores[:6], abs=1e-4)
    assert [oracle.score(each.tokens) for each in found] == approx(scores[:6], abs=1e-4)


@pytest.mark.parametrize("smoothed", [False, True])
@pytest.mark.parametrize("guided", [False, True])
def test_completions(models, smoothed, guided, monkeypatch):
    model, oracle = models
    if guided:
        monkeypatch.setattr("ngram.generation.exact.UNGUIDED_LIMIT", 2)
    sentences = oracle.sentences(["b"], 6, smoothed=smoothed)
    best = sorted((math.log(p) for words, p in sentences.items() if len(words) > 3), reverse=True)
    found = model.complete("b", 5, min_words=4, max_words=6, raw=True, smoothed=smoothed)
    assert [each.logprob for each in found] == approx(best[:5], abs=1e-4)


@pytest.mark.parametrize("guided", [False, True])
@pytest.mark.parametrize(
    "style",
    [
        {},
        {"temperature": 0.5, "top_k": 4},
        {"smoothed": True},
        {"smoothed": True, "temperature": 0.4},
        {"smoothed": True, "top_k": 4},
    ],
    ids=str,
)
def test_samples(models, style, guided, monkeypatch):
    model, oracle = models
    monkeypatch.setattr("ngram.generation.walks.STEPS_AN_ENTRY", -1 if guided else 1e9)
    monkeypatch.setattr("ngram.generation.walkers.ROUND", 10 if guided else 50_000)
    sentences = oracle.sentences([], 5, **style)
    word = max(word for words in sentences for word in words)
    allowed = {words: prob for words, prob in sentences.items() if word in words}
    texts = model.sample(2_000, seed=0, raw=True, contains=word, max_words=5, **style)
    expected = {" ".join(words): p / sum(allowed.values()) for words, p in allowed.items()}
    assert_drawn_from(texts, expected)


def test_the_chain(models):
    model, oracle = models
    chain = model.chain()
    for state in chain.states[:-1]:
        expected = sorted(oracle.steps(state).values())
        row = np.asarray(chain.distribution(state, steps=1))
        assert chain.transition(state, EOS) == approx(oracle.steps(state).get(EOS, 0), rel=1e-5)
        assert model.order == 1 or sorted(row[row > 0]) == approx(expected, rel=1e-5)


HUGE_BACKOFF = """\\data\\
ngram 1=5
ngram 2={}
\\1-grams:
-99\t<unk>
-99\t<s>\t{}
-0.1\ta
{}\tb
-1\t</s>
\\2-grams:
-0.5\t<s> a
-0.5\t<s> </s>
{}
\\end\\
"""


@pytest.mark.parametrize(
    ("fields", "is_stable"),
    [((2, 4, -4.5, ""), True), ((2, 30, -30.5, ""), False), ((3, 99.999, -1, "-0.4\t<s> b"), True)],
)
def test_huge_backoffs_are_sampled_exactly(tmp_path, fields, is_stable):
    model, oracle = imported(tmp_path, HUGE_BACKOFF.format(*fields))
    assert model._words.steps.is_stable(Decoding(smoothed=True)) == is_stable
    firsts = [text[:1] or EOS for text in model.sample(1_000, seed=0, raw=True, smoothed=True)]
    assert_drawn_from(firsts, oracle.steps((BOS,), smoothed=True))


def test_k_is_not_allocated(tmp_path):
    model, _ = imported(tmp_path, random_arpa(0, 2, keep=1))
    assert len(model.predict("a", 10**30)) == 5
    assert len(model.suggest("a ", 10**30)) == len(model.fill("a ___", 10**30)) == 4
    assert len(model.complete("a", 10**30, max_words=2, raw=True)) == 4
