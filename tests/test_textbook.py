"""The fast code gives what `ngram.textbook` does, on random corpora."""

import math
import random
from collections import Counter

import numpy as np
import pytest

import ngram
from ngram.textbook import TextbookModel, tokenize

WORDS = ["a", "b", "Cat", "don't", "é", "7"]


def sentence(rng, words=WORDS):
    return " ".join(rng.choices(words, k=rng.randint(1, 5))) + rng.choice(
        [" then.", " now?", " so"]
    )


@pytest.fixture(params=[(order, epsilon) for order in (1, 2, 3, 4) for epsilon in (0, 0.1, 1)])
def models(request):
    order, epsilon = request.param
    rng = random.Random(order)
    corpus = [sentence(rng) for _ in range(40)]
    return TextbookModel(corpus, order, epsilon), ngram.train(corpus, order, epsilon=epsilon)


def test_the_vocabulary_and_the_count_matrices(models):
    slow, fast = models
    assert slow.vocabulary == list(fast.vocabulary)
    for k, (rows, matrix) in slow.counts.items():
        expected = {context: matrix[[row]].toarray()[0].tolist() for context, row in rows.items()}
        found = zip(fast.contexts(k), fast.counts(k).toarray().tolist(), strict=True)
        assert {context: row for context, row in found if any(row)} == expected


def test_scores(models):
    (slow, fast), rng = models, random.Random(0)
    texts = [sentence(rng, [*WORDS, "unseen"]) for _ in range(60)]
    assert list(map(tokenize, texts)) == list(map(fast.tokenizer.tokens, texts))
    expected = pytest.approx(list(map(slow.score, texts)), rel=1e-5)
    assert list(map(fast.score, texts)) == expected
    assert fast.score_many(texts).tolist() == expected


def test_the_likeliest_completion(models):
    slow, fast = models

    def logprob(tokens, given):
        steps = enumerate([*tokens[given:], "</s>"], given)
        return sum(math.log(slow.next_words(tokens[:i])[token]) for i, token in steps)

    compared = 0
    for prompt in WORDS:
        best = slow.complete(prompt)
        found = fast.complete(prompt, k=1, smoothed=True)[0]
        assert found.logprob == pytest.approx(logprob(found.tokens, 1), rel=1e-5)
        # The fast search adds a word wherever it can, even if stopping at once is likelier.
        if any(map(str.isalnum, best[1:])):
            assert found.logprob == pytest.approx(logprob(best, 1), rel=1e-5)
            compared += 1
        else:
            assert found.logprob <= logprob(best, 1) + 1e-5
    assert compared or slow.order == 1 or slow.epsilon == 1


def test_a_completion_that_needs_several_words():
    corpus = ["a b c d e.", "a b c d e.", "a b x.", "a y z w v u."]
    for epsilon in 0, 0.001:
        found = ngram.train(corpus, 3, epsilon=epsilon).complete("a", k=1, smoothed=True)[0]
        assert found.tokens == TextbookModel(corpus, 3, epsilon).complete("a") == [*"abcde."]


@pytest.mark.parametrize("epsilon", [0, 0.1])
def test_samples_have_the_same_distribution(epsilon):
    corpus, draws = ["a b", "a b", "a c b", "c"], 1500
    slow, fast = TextbookModel(corpus, 2, epsilon), ngram.train(corpus, 2, epsilon=epsilon)
    rng = np.random.default_rng(0)
    expected = Counter(" ".join(slow.sample(rng)) for _ in range(draws))
    found = Counter(fast.sample(draws, seed=0, raw=True, smoothed=True))
    for text, count in expected.most_common(4):
        assert abs(found[text] - count) < 4 * math.sqrt(2 * count)
