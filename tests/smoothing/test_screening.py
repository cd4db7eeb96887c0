import random

import pytest
from pytest import approx

import ngram
from ngram.smoothing import tuning


def logs(seed, lines):
    rng = random.Random(seed)
    return [
        f"job {int(rng.paretovariate(1.5))} {rng.choice(['ok', 'ok', 'failed'])}"
        for _ in range(lines)
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"order": 2},
        {"order": 8},
        {"min_count": 2},
        {"smoothing": "add-epsilon"},
        {"ensemble": True},
    ],
)
def test_dev_copied_from_the_training_text_is_refused(story, options):
    with pytest.raises(ngram.NgramError, match="dev repeats the training text"):
        ngram.train(story, dev=story[50:100], **options)


def test_a_copy_cut_at_other_places_is_refused(story):
    words = " ".join(story).split()
    with pytest.raises(ngram.NgramError, match="dev repeats the training text"):
        ngram.train(story, 4, dev=[" ".join(words[i : i + 15]) for i in range(0, 1500, 15)])


@pytest.mark.parametrize("ensemble", [False, True])
def test_copies_among_fresh_sentences_are_left_out(story, ensemble):
    train, dev, test = story[::2], story[1::4], story[3::4]
    clean, leaky = (
        ngram.train(train, dev=text, ensemble=ensemble).evaluate(test).perplexity
        for text in (dev, dev + train[: len(dev)])
    )
    assert leaky == approx(clean, 0.02)


@pytest.mark.parametrize("order", [1, 3, 8])
def test_text_that_repeats_by_nature_is_all_used(order, monkeypatch):
    train, dev = logs(0, 5000), logs(1, 1000)
    assert sum(map(set(train).__contains__, dev)) > 980
    screened = ngram.train(train, order, dev=dev)
    monkeypatch.setattr(tuning, "screened", lambda counts, text: text)
    assert screened.smoothing == ngram.train(train, order, dev=dev).smoothing


def test_an_ensemble_learns_from_its_own_text_that_logs_repeat():
    train, test = logs(0, 10_000), logs(1, 1000)
    plain, mixed = (ngram.train(train, ensemble=e).evaluate(test).perplexity for e in (False, True))
    assert mixed < plain * 1.01


@pytest.mark.parametrize("ensemble", [False, True])
def test_foreign_dev_is_refused(story, ensemble):
    with pytest.raises(ngram.NgramError, match="80% of the words in dev are unknown"):
        ngram.train(story, dev=["laiva saapui satamaan aamulla."] * 20, ensemble=ensemble)


def test_a_short_vocabulary_does_not_make_dev_foreign(story):
    assert ngram.train(story[::2], vocabulary=["the", "a"], dev=story[1::2]).smoothing.tuned
