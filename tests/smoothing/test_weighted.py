import math

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import minimize

import ngram
from ngram.runtime.workspace import Workspace
from ngram.smoothing.interpolated import _spaced_tokens
from tests.cli.running import records
from tests.oracle import EOS, Oracle, pair, random_corpus


def test_the_answer_key(pets):
    model = ngram.train(pets, 3, weights=[0.1, 0.3, 0.6])
    assert model.prob("dogs", "i like") == approx(0.1 / 12 + 0.3 / 2 + 0.6 / 2)
    assert model.prob("kangaroos", "i like") == approx(0.1 / 12)
    assert model.prob("i") == approx(0.1 * 3 / 12 + 0.3 + 0.6)  # as if after <s> <s>
    assert model.prob("dogs", "love like") == approx((0.1 / 12 + 0.3 / 2) / 0.4)
    assert model.prob("quokkas", "i like") == 0
    assert model.smoothed(weights=[1, 1, 2, 6]).prob("quokkas", "i like") == approx(0.1 / 8)


@pytest.mark.parametrize("order", [1, 2, 3, 5])
@pytest.mark.parametrize("uniform", [0, 1])
def test_it_matches_the_oracle(order, uniform, small_chunks):
    weights = np.random.default_rng(order).random(order + uniform).tolist()
    model, oracle = pair(random_corpus(1), order, smoothing="interpolated", weights=weights)
    for words in random_corpus(2, "abcdez"):
        for bos in True, False:
            assert model.score(words, bos=bos) == approx(oracle.score(words, bos), rel=1e-5)


def test_weights_of_zero_leave_a_distribution(pets):
    model = ngram.train(pets, 3, weights=[0, 0, 1])
    assert model.prob("dogs", "i like") == approx(1 / 2)
    for context in "", "i", "love like", "quokkas":
        assert sum(model.prob(word, context) for word in model.vocabulary) == approx(1)


def best_weights(loss):
    return np.exp(found := minimize(lambda x: loss(np.exp(x)), np.zeros(4)).x) / np.exp(found).sum()


def test_weights_learned_on_dev_are_the_best(seen, unseen):
    model = ngram.train(seen, 3, smoothing="interpolated", dev=unseen)
    learned, best = model.smoothing.weights, model.evaluate(unseen).logprob
    assert len(learned) == 4
    assert model.smoothing.tuned
    for change in 1 + np.vstack([np.eye(4), -np.eye(4)]) / 20:
        assert model.smoothed(weights=learned * change).evaluate(unseen).logprob < best


def test_weights_learned_by_leaving_out_are_the_best(story, small_chunks):
    corpus = [sentence.split() for sentence in story[:150]]
    oracle, probs, is_seen = Oracle(corpus, 3), [], []
    for words in corpus:
        for i, word in enumerate([*words, EOS]):
            context = oracle.context(words[:i])
            rows = [oracle.followers[part] for part in ((), context[-1:], context)]
            totals = [sum(row.values()) - 1 for row in rows]
            own = [(row[word] - 1) / max(total, 1) for row, total in zip(rows, totals, strict=True)]
            probs.append([1 / (len(oracle.vocabulary) - 1), *own])
            is_seen.append([True, *map(bool, totals)])
    best = best_weights(lambda w: -np.log(np.dot(probs, w) / np.dot(is_seen, w)).sum())
    model = ngram.train(corpus, 3, smoothing="interpolated", tokenizer="whitespace")
    assert model.smoothing.weights == approx(best, abs=2e-3)


def test_a_long_text_leaves_out_evenly_spaced_tokens(harbour, monkeypatch, small_chunks):
    counts = harbour._contents.counted("a test")
    every = _spaced_tokens(counts, Workspace(1))
    assert len(every) == harbour.word_counts.sum()
    monkeypatch.setattr("ngram.smoothing.interpolated.MOST_LEFT_OUT", len(every) // 3 + 1)
    assert _spaced_tokens(counts, Workspace(1)).tolist() == every[2::3].tolist()


def test_one_sentence_is_enough_to_learn_from():
    assert math.isfinite(ngram.train(["a"], 9, smoothing="interpolated").score("b a a"))


def test_given_weights_survive_a_file_and_an_update(pets, tmp_path):
    (tmp_path / "pets.txt").write_text("\n".join(pets))
    path = tmp_path / "m.ngram"
    (facts,) = records(
        "train", f"{tmp_path}/pets.txt", "--order", "3", "--weights", "1,3,6", "-o", str(path)
    )
    assert (facts["smoothing"], facts["weights"]) == ("interpolated", [0.1, 0.3, 0.6])
    assert ngram.load(path).updated(["i like tea"]).smoothing.weights == (0.1, 0.3, 0.6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"smoothing": "Laplace"}, "smoothing='add-epsilon' with epsilon=1"),
        ({"smoothing": "add-k", "epsilon": 0.1}, "smoothing='add-epsilon'"),
        ({"smoothing": "lidstone"}, "smoothing='add-epsilon'"),
        ({"smoothing": "jelinek_mercer"}, "smoothing='interpolated'"),
        ({"weights": [1, 2]}, "needs 3"),
        ({"weights": [0, 0, 0]}, "not all 0"),
        ({"weights": [1, -1, 1]}, "a weight"),
        ({"weights": [1, 1, 1], "smoothing": "katz"}, "drop one"),
        ({"weights": [1, 1, 1], "dev": ["i like tea"]}, "drop one"),
    ],
)
def test_mistakes_name_their_remedy(pets, options, message):
    with pytest.raises(ngram.NgramError, match=message):
        ngram.train(pets, 3, **options)
