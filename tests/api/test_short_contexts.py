"""Without <s>, add-epsilon and mle take a short context from the counts of its own order."""

import math

import numpy as np
import pytest
from nltk.lm import MLE
from nltk.lm.preprocessing import padded_everygram_pipeline
from pytest import approx

import ngram
from tests.oracle import EOS, pair, random_corpus


def test_mle_agrees_with_nltk():
    text = [line.split() for line in ("I am Sam", "Sam I am", "I like ham")]
    peer = MLE(3)
    peer.fit(*padded_everygram_pipeline(3, text))
    model = ngram.train(text, 3, smoothing="mle")
    assert model.prob("am", ["I"], bos=False) == approx(peer.score("am", ["I"])) == approx(2 / 3)
    assert model.prob("am", ["ham", "I"], bos=False) == peer.score("am", ["ham", "I"]) == 0
    assert model.prob("am", ["<s>", "I"], bos=False) == approx(peer.score("am", ["<s>", "I"]))


@pytest.mark.parametrize("order", [1, 2, 4])
@pytest.mark.parametrize("options", [{"smoothing": "mle"}, {"epsilon": 0.3}])
def test_every_call_follows_the_formula(order, options):
    model, oracle = pair(random_corpus(order), order, **options)
    sentences = random_corpus(7, "abcz", sentences=12)
    expected = [oracle.score(words, bos=False) for words in sentences]
    assert model.score_many(sentences, bos=False) == approx(expected, rel=1e-5)
    assert [model.score(words, bos=False) for words in sentences] == approx(expected, rel=1e-5)
    for words in sentences:
        state = model.start(bos=False)
        for i, word in enumerate([*words, EOS]):
            probs = [oracle.prob(each, words[:i], False) for each in model.vocabulary]
            assert state == model.start(words[:i], bos=False)
            assert np.exp(model.next_logprobs([state])[0]) == approx(probs, rel=1e-5)
            assert model.advance([state], [3])[0][0] == model.step(state, model.vocabulary[3])[0]
            logprob, state = model.step(state, word)
            assert math.exp(logprob) == approx(oracle.prob(word, words[:i], False), rel=1e-5)
