import math
import random

import numpy as np
import pytest
from pytest import approx

import ngram
from ngram.store.tables import Discounts
from tests.oracle import BOS, Oracle, pair, random_corpus

NAMED = ["mle", "witten-bell", "absolute", "katz"]
SMOOTHERS = [{}, {"epsilon": 0.3}, *({"smoothing": name} for name in NAMED)]


def test_maximum_likelihood_on_the_three_sentences(pets):
    model = ngram.train(pets, 2, smoothing="mle")
    assert model.prob("i") == 1
    assert model.prob("like", "i") == approx(2 / 3)
    assert model.prob("love", "i") == approx(1 / 3)
    assert model.prob("dogs", "like") == approx(1 / 2)
    assert model.prob("kangaroos", "love") == 1
    assert model.prob("dogs", "love") == model.prob("dogs", "unseen") == 0
    assert not model.distribution("unseen").any()


def test_add_epsilon_on_the_three_sentences(pets):
    # V is six words, </s> and <unk>: (2 + 0.1) / (3 + 0.1 * 8).
    model = ngram.train(pets, 2, epsilon=0.1)
    assert model.prob("like", "i") == approx(2.1 / 3.8)
    assert model.prob("like", "unseen") == approx(1 / 8)


def test_kneser_ney_on_the_three_sentences(pets):
    # Both orders take the fixed discounts 0.5, 1 and 1.5. Six words follow one word each and </s>
    # follows three, so P(like) = (1 - 0.5) / 9 + (6 * 0.5 + 1.5) / 9 / 8.
    like = 0.5 / 9 + 4.5 / 9 / 8
    assert ngram.train(pets, 2).prob("like", "i") == approx((2 - 1) / 3 + (1 + 0.5) / 3 * like)


def test_witten_bell_on_the_three_sentences(pets):
    # 12 tokens of 7 kinds, so P(like) = (2 + 7 / 8) / (12 + 7). Two kinds follow the three "i".
    model = ngram.train(pets, 2, smoothing="witten-bell")
    assert model.prob("like", "i") == approx((2 + 2 * (2 + 7 / 8) / 19) / (3 + 2))


def test_absolute_discounting_on_the_three_sentences(pets):
    # Four words occur once and one twice: D = 4 / 6. Seven bigrams once and one twice: D = 7 / 9.
    like = (2 - 4 / 6 + 4 / 6 * 7 / 8) / 12
    model = ngram.train(pets, 2, smoothing="absolute")
    assert model.prob("like", "i") == approx((2 - 7 / 9 + 7 / 9 * 2 * like) / 3)


def test_katz_uses_good_turing_where_the_text_allows(story):
    model, oracle = pair([sentence.split() for sentence in story], 3, smoothing="katz")
    assert oracle.good_turing(1, 2) != 0.5
    for words in ["The", "keeper", "looked", "at", "bread"], ["the", "the", "unseen", "sea"]:
        assert model.score(words) == approx(oracle.score(words))


def test_katz_sums_to_one_after_a_nearly_certain_word():
    model = ngram.train(["a b"] * 200_000 + ["c a b"], 3, smoothing="katz")
    assert sum(model.prob(word, "c a") for word in model.vocabulary) == approx(1, abs=1e-5)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_stupid_backoff_matches_the_oracle(order, small_chunks):
    model, oracle = pair(random_corpus(1), order, smoothing="stupid-backoff")
    for words in random_corpus(2, "abcdez"):
        assert model.score(words) == approx(oracle.score(words))


def test_stupid_backoff_on_the_three_sentences(pets):
    model = ngram.train(pets, 2, smoothing="stupid-backoff")
    assert model.prob("like", "i") == approx(2 / 3)
    assert model.prob("dogs", "i") == approx(0.4 * 1 / 12)
    assert model.prob("unseen", "i") == approx(0.4 * 0.4 / 12)


@pytest.mark.parametrize("options", SMOOTHERS)
@pytest.mark.parametrize("order", [1, 2, 3, 4, 7])
@pytest.mark.parametrize("seed", range(3))
def test_every_probability_matches_the_oracle(options, order, seed, small_chunks):
    corpus = random_corpus(seed, "abcdefghijklmnopqrst", sentences=[3, 40, 150][seed])
    model, oracle = pair(corpus, order, min_count=1 + seed, **options)
    contexts = [words[:cut] for words in corpus[:4] for cut in range(len(words) + 1)]
    for context in contexts + random_corpus(seed + 10, "abcz", sentences=8):
        for bos in True, False:
            expected = [oracle.prob(word, context, bos) for word in model.vocabulary]
            probs = [model.prob(word, context, bos=bos) for word in model.vocabulary]
            assert probs == approx(expected, rel=1e-5)
            assert model.distribution(context, bos=bos) == approx(expected, rel=1e-5)
            if any(expected):
                assert sum(probs) == approx(1, abs=1e-5)
                assert model.distribution(context, bos=bos).sum() == approx(1, abs=1e-12)


def test_estimated_discounts_match_the_oracle(story, harbour):
    oracle = Oracle([harbour.tokenizer.tokens(sentence) for sentence in story], 3)
    for k, discounts in enumerate(harbour.smoothing.discounts, 1):
        assert discounts.estimated
        assert discounts[:3] == approx(oracle.discounts(k)[1:])
    words = ["The", "baker", "looked", "at", "the", "cat", "and", "walked", "."]
    assert harbour.score(words) == approx(oracle.score(words))


@pytest.mark.parametrize("order", [1, 2, 3])
def test_auto_epsilon_maximises_leave_one_out_likelihood(order, story, small_chunks):
    corpus = [sentence.split() for sentence in story[:60]]
    model, oracle = pair(corpus, order, epsilon="auto")

    def likelihood(epsilon):
        spread = epsilon * (len(oracle.vocabulary) - 1)
        return sum(
            count * math.log((count - 1 + epsilon) / (sum(row.values()) - 1 + spread))
            for context, row in oracle.followers.items()
            if len(context) == order - 1 or context[:1] == (BOS,)
            for count in row.values()
        )

    best = max(map(likelihood, np.geomspace(1e-6, 1, 300)))
    assert 1e-6 <= model.smoothing.epsilon <= 1
    assert likelihood(model.smoothing.epsilon) >= best - 1e-6


@pytest.mark.parametrize(
    ("corpus", "tokenizer"),
    [(["a b", "c d"], "words"), (["abracadabra"] * 2, "chars"), (["a b c", "b c d"] * 50, "words")],
)
def test_text_too_small_or_repetitive_for_discounts_still_trains(corpus, tokenizer):
    model = ngram.train(corpus, 3, tokenizer=tokenizer)
    assert model.smoothing.discounts[-1] == Discounts(0.5, 1, 1.5, estimated=False)
    assert sum(model.prob(word, corpus[0][:1]) for word in model.vocabulary) == approx(1)
    assert -math.inf < model.score("d z a") < model.score(corpus[0])


def test_the_order_of_the_lines_changes_nothing(story, tmp_path):
    for size in 3, 8, len(story):
        ngram.train(story[:size]).save(tmp_path / "a")
        ngram.train(random.Random(size).sample(story[:size], size)).save(tmp_path / "b")
        assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_smoothing_again_equals_training_so(story, harbour):
    before = harbour.score(story[0])
    again = harbour.smoothed("add-epsilon", epsilon=0.01)
    assert again.score(story[0]) == ngram.train(story, 3, epsilon=0.01).score(story[0]) != before
    assert again.smoothed("kneser-ney").score(story[0]) == harbour.score(story[0]) == before


def test_a_tiny_epsilon_does_not_underflow(pets):
    model = ngram.train(pets, 2, epsilon=1e-200)
    assert model.score("i i", eos=False) == approx(math.log(1e-200 / 3))


@pytest.mark.parametrize("name", ["kneser-ney", "absolute"])
def test_a_given_discount_is_taken_from_every_count(pets, name):
    # Under Kneser-Ney 7 words have 9 distinct predecessors. There are 12 tokens, and V is 8.
    count, total = (1, 9) if name == "kneser-ney" else (2, 12)
    like = (count - 0.75) / total + 0.75 * 7 / total / 8
    model = ngram.train(pets, 2, smoothing=name, discount=0.75)
    assert model.prob("like", "i") == approx((2 - 0.75) / 3 + 0.75 * 2 / 3 * like)
    assert str(model.smoothing) == f"{name}, discount 0.75"


def test_a_given_discount_outlasts_saving_and_updating(pets, tmp_path):
    ngram.train(pets[:2], 3).smoothed(discount=0.75).save(tmp_path / "m")
    updated, whole = (
        ngram.load(tmp_path / "m").updated(pets[2:]),
        ngram.train(pets, 3, discount=0.75),
    )
    assert updated.smoothing == whole.smoothing
    assert updated.score("i love cats") == whole.score("i love cats")
    with pytest.raises(ngram.NgramError, match=r"discount 0\.75; kneser-ney"):
        ngram.merge([whole, ngram.train(pets, 3)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"discount": 0}, "nothing is left"),
        ({"discount": 1.5}, "from 0 to 1"),
        ({"discount": 0.5, "epsilon": 1}, "not add-epsilon"),
        ({"discount": 0.5, "weights": [1, 1]}, "not interpolated"),
        ({"discount": 0.5, "dev": ["i like"]}, "would choose discount"),
        ({"discount": 0.5, "ensemble": True}, "tunes its own"),
    ],
)
def test_a_discount_that_cannot_be_used_is_refused(pets, options, message):
    with pytest.raises(ngram.NgramError, match=message):
        ngram.train(pets, **options)
