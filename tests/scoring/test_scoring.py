import gc
import json
import math
import pickle
import random
import sys

import numpy as np
import pytest
from pytest import approx

import ngram
from tests.oracle import pair, random_corpus


@pytest.mark.parametrize("options", [{}, {"epsilon": 0.1}, {"smoothing": "mle"}, {"min_count": 9}])
@pytest.mark.parametrize("order", [1, 2, 4])
@pytest.mark.parametrize(("bos", "eos"), [(True, True), (False, True), (False, False)])
def test_scores_match_the_oracle(options, order, bos, eos):
    corpus = random_corpus(order, "abcdefghij", sentences=50)
    model, oracle = pair(corpus, order, **options)
    tests = [*corpus[:40], [], *random_corpus(7, "abzcdej", sentences=110, longest=9), []]
    expected = [oracle.score(words, bos, eos) for words in tests]
    texts = [" ".join(words) for words in tests]
    assert model.score_many(texts, bos=bos, eos=eos) == approx(expected, abs=1e-4)
    assert model.score_many(tests, bos=bos, eos=eos) == approx(expected, abs=1e-4)
    assert [model.score(text, bos=bos, eos=eos) for text in texts] == approx(expected, abs=1e-4)


def test_batches_and_threads_change_no_score(harbour, story, small_chunks):
    expected = [harbour.score(sentence) for sentence in story]
    for threads in 1, 3:
        assert harbour.score_many(iter(story), threads=threads).tolist() == expected
    assert harbour.score_many([]).shape == (0,)


def test_base_and_per_token(pets):
    model = ngram.train(pets, 2, smoothing="mle")
    assert model.score("i like dogs") == approx(math.log(1 / 3))
    assert model.score("i like dogs", base=10) == approx(math.log10(1 / 3))
    assert model.score("i like dogs", per_token=True) == approx(math.log(1 / 3) / 4)
    assert model.score_many(["i like"], eos=False, per_token=True, base=2) == approx(
        [math.log2(2 / 3) / 2]
    )
    with pytest.raises(ngram.NgramError, match="base"):
        model.score("i", base=1)


def test_explain_names_each_token_and_adds_up(pets):
    model = ngram.train(pets, 3)
    tokens = model.explain("i love cats zebras")
    assert [(t.token, t.order, t.unknown) for t in tokens] == [
        ("i", 2, False),
        ("love", 3, False),
        ("cats", 1, False),
        ("zebras", 1, True),
        ("</s>", 1, False),
    ]
    assert sum(t.logprob for t in tokens) == approx(model.score("i love cats zebras"))
    assert [t.token for t in model.explain("i love", eos=False)] == ["i", "love"]


@pytest.mark.parametrize("tokenizer", ["words", "whitespace"])
def test_an_explanation_is_a_real_list_that_costs_the_garbage_collector_nothing(pets, tokenizer):
    model = ngram.train(pets, tokenizer=tokenizer)
    scores = model.explain("<s> i love zebras </s>")
    assert isinstance(scores, list) and not any(map(gc.is_tracked, scores))
    gc.collect()
    assert [tuple(map(type, each)) for each in scores] == [(str, float, int, bool)] * 4
    assert {type(scores[0])(*each) for each in scores} == set(scores)
    held = sys.getrefcount(type(scores[0])), sys.getrefcount(scores[-1].token)
    for _ in range(100):
        model.explain("i love cats")
    after = sys.getrefcount(type(scores[0])), sys.getrefcount(scores[-1].token)
    assert after == held
    assert scores == model.explain(["i", "love", "zebras"]) == pickle.loads(pickle.dumps(scores))
    assert json.loads(json.dumps(scores))[2] == ["zebras", scores[2].logprob, 1, True]


def test_a_string_scores_as_its_pieces_whatever_came_before_it(pets):
    model = ngram.train(pets, tokenizer="whitespace")
    long = [" ".join(letter * size) for letter in "ié" for size in (682, 683, 1024, 1025)]
    for text in [*long, "i like\ndogs\n", "i \ud800 cats", "kangaroos", "i", ""]:
        assert model.score(text) == model.score(text.split())


def test_a_notebook_shows_users_text_as_text(pets):
    page = ngram.train(pets, tokenizer="whitespace").explain("i <script>&")._repr_html_()
    assert "&lt;script&gt;&amp;" in page
    assert "<script" not in page
    assert "2-gram" in page


def test_evaluate_counts_unknown_words_and_skips_blank_lines(pets):
    model = ngram.train(pets, 2)
    result = model.evaluate(["i like zebras", "", "i love dogs"])
    tokens = [*model.explain("i like zebras"), *model.explain("i love dogs")]
    known = [t.logprob for t in tokens if not t.unknown]
    assert (result.sentences, result.tokens, result.unknown) == (2, 8, 1)
    assert result.logprob == approx(sum(t.logprob for t in tokens))
    assert result.perplexity == approx(math.exp(-result.logprob / 8))
    assert result.perplexity_known == approx(math.exp(-np.mean(known)))
    assert ngram.train(pets, smoothing="mle").evaluate(["zebras"]).perplexity == math.inf


@pytest.mark.parametrize("min_count", [1, 2, 3, 5, 20])
@pytest.mark.parametrize("smoothing", ["kneser-ney", "add-epsilon"])
def test_gibberish_scores_worse_than_held_out_text(story, min_count, smoothing):
    rng = random.Random(0)
    gibberish = [["".join(rng.choices("qxzjk", k=6)) for _ in range(12)] for _ in range(40)]
    model = ngram.train(story[::2], min_count=min_count, smoothing=smoothing)
    assert model.evaluate(story[1::2]).perplexity < model.evaluate(gibberish).perplexity < math.inf


def test_folded_words_share_the_probability_of_unk(pets):
    model = ngram.train(pets, 2, min_count=2, tokenizer="whitespace")
    assert model.prob("zebras", "like") == approx(model.prob("<unk>", "like") / 4)
    assert model.score("i like zebras") == approx(model.score("i like <unk>") - math.log(4))


def test_a_sentence_of_100_000_words_does_not_underflow(pets):
    model = ngram.train(pets, 2, epsilon=0.1)
    expected = math.log(3.1 / 3.8) + 99_999 * math.log(0.1 / 3.8)
    assert model.score("i " * 100_000, eos=False) == approx(expected)


@pytest.mark.parametrize("order", [1, 3])
def test_stepping_gives_the_score_and_equal_states_have_equal_futures(order):
    model, oracle = pair(random_corpus(0, "abcdefgh"), order, min_count=4)
    futures = {}
    for words in random_corpus(1, "abczh", sentences=60):
        state, total = model.start(), 0.0
        for i, word in enumerate([*words, "</s>"]):
            future = [oracle.score([*words[:i], *end]) - total for end in ("", "a", "ba", "cab")]
            assert futures.setdefault(state, future) == approx(future, abs=1e-4)
            logprob, state = model.step(state, word)
            total += logprob
        assert total == approx(model.score(words))
    assert len(futures) < 60


@pytest.mark.parametrize("state", [-1, 10**9, None, 1.0])
def test_a_foreign_state_is_refused(harbour, state):
    with pytest.raises(ngram.NgramError, match="start"):
        harbour.step(state, "the")
