import math
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import ngram
from ngram.runtime.workspace import Workspace
from ngram.smoothing.methods import smooth
from ngram.store.tables import KNOTS, Smoothing
from tests.oracle import BOS, EOS, Oracle, random_corpus


def naive_prob(oracle, discounts, word, context):
    lower = naive_prob(oracle, discounts, word, context[1:]) if context else None
    lower = lower or 1 / (len(oracle.vocabulary) - 1)
    row = {other: oracle.adjusted((*context, other)) for other in oracle.followers[context]}
    if not row:
        return lower
    order, followers = discounts[len(context)], len(row if context else oracle.vocabulary)

    def discount(other):
        count = min(row[other], KNOTS[-1])
        plain = np.interp(count, KNOTS, [*order[:3], *order.higher])
        rank = oracle.vocabulary.index(other) + 1
        odds = plain / (count - plain) * (rank / followers) ** order.slopes[count > 1]
        return count * odds / (1 + odds)

    own = row[word] - discount(word) if word in row else 0
    return (own + sum(map(discount, row)) * lower) / sum(row.values())


@pytest.mark.parametrize("order", [1, 2, 4])
def test_a_tuned_model_follows_its_formula(order, small_chunks):
    corpus, dev = random_corpus(order, "abcdefghijk", 200), random_corpus(9, "cbadefz", 40)
    model = ngram.train(corpus, order, dev=dev, tokenizer="whitespace")
    oracle = Oracle(corpus, order)
    for sentence in dev[:15]:
        context = oracle.context(sentence)
        expected = [
            0 if word == BOS else naive_prob(oracle, model.smoothing.discounts, word, context)
            for word in oracle.vocabulary
        ]
        assert sum(expected) == approx(1)
        assert [model.prob(word, sentence) for word in oracle.vocabulary] == approx(expected, 1e-4)


def test_tuning_helps_on_text_that_it_did_not_see(story):
    train, dev, test = story[::2], story[1::4], story[3::4]
    tuned = ngram.train(train, dev=dev)
    assert tuned.smoothing.tuned
    assert tuned.evaluate(test).perplexity < ngram.train(train).evaluate(test).perplexity


def test_no_nearby_discounts_do_much_better(story):
    model, dev = ngram.train(story[::2], dev=story[1::2]), story[1::2]
    contents, best = model._contents, model.evaluate(dev).logprob
    for k, order in enumerate(model.smoothing.discounts):
        for change in -1, 1:
            for moved in (
                order._replace(one=order.one ** (1 + change / 4)),
                order._replace(slopes=(order.slopes[0] + change / 5, order.slopes[1])),
            ):
                discounts = [*model.smoothing.discounts]
                discounts[k] = moved
                request = Smoothing("kneser-ney", discounts=tuple(discounts))
                tables, _ = smooth(contents.counted("a test"), request, Workspace(1))
                other = ngram.Model(replace(contents, tables=tables))
                assert other.evaluate(dev).logprob < best + 2  # the prior costs a little


@pytest.mark.parametrize("order", [1, 3])
def test_epsilon_is_the_best_for_the_dev_text(story, order):
    model = ngram.train(story[::2], order, smoothing="add-epsilon", dev=story[1::2])
    best = model.evaluate(story[1::2]).logprob
    for epsilon in np.minimum(model.smoothing.epsilon * np.array([0.1, 0.9, 1.1, 10]), 1):
        assert model.smoothed(epsilon=epsilon).evaluate(story[1::2]).logprob <= best


def test_a_tuned_model_is_plain_and_goes_to_arpa(story, tmp_path):
    model = ngram.train(story[:200], dev=story[200:])
    assert model.ensemble is None
    for name in "m.arpa", "m.ngram":
        model.save(tmp_path / name)
        loaded = ngram.load(tmp_path / name)
        tokens = [model.tokenizer.tokens(sentence) for sentence in story[190:220]]
        assert loaded.score_many(tokens) == approx(model.score_many(tokens), 1e-5)
    assert loaded.smoothing == model.smoothing


def test_one_dev_sentence_cannot_rule_a_word_out(pets):
    model = ngram.train(pets, dev=["i love dogs"] * 5000)
    assert math.isfinite(model.score("zebras love i " + EOS))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"smoothing": "mle"}, "not mle"),
        ({"smoothing": "witten-bell"}, "drop dev"),
        ({"epsilon": 0.1}, "drop one"),
        ({"dev": []}, "nothing to tune on"),
        ({"dev": "dev.txt"}, r"ngram\.read"),
    ],
)
def test_what_cannot_be_tuned_is_refused(pets, options, message):
    with pytest.raises(ngram.NgramError, match=message):
        ngram.train(pets, **{"dev": pets} | options)
