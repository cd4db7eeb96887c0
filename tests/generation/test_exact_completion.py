import math

import pytest
from pytest import approx

import ngram
from tests.oracle import pair, random_corpus

PUNCTUATION = ",."


def wording(tokens):
    return tuple(token for token in tokens if token not in PUNCTUATION)


def best_by_enumeration(oracle, prompt, least, most, smoothed):
    best = {}
    for words, prob in oracle.sentences(prompt, most, smoothed=smoothed).items():
        if len(words) >= least:
            added = wording(words[len(prompt) :])
            best[added] = max(best.get(added, 0), prob)
    if len(best) > 1:
        best.pop((), None)
    return sorted((math.log(prob) for prob in best.values()), reverse=True)


@pytest.fixture(params=[20_000, 2], ids=["plain", "guided"])
def search(request, monkeypatch):
    monkeypatch.setattr("ngram.generation.exact.UNGUIDED_LIMIT", request.param)


@pytest.mark.parametrize("smoothed", [False, True])
@pytest.mark.parametrize("options", [{}, {"epsilon": 0.2}, {"min_count": 8}])
@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_completions_are_the_best_of_an_enumeration(search, smoothed, options, order):
    model, oracle = pair(random_corpus(order, "a.b,c", sentences=20, longest=5), order, **options)
    for prompt in [], ["b"], ["z", "a"]:
        everything = oracle.sentences(prompt, 6, smoothed=smoothed)
        for least, most in (0, 6), (0, 3), (4, 6), (5, 5):
            expected = best_by_enumeration(oracle, prompt, least, most, smoothed)[:6]
            lengths = {"min_words": least, "max_words": most, "smoothed": smoothed}
            if not expected:
                with pytest.raises(ngram.NgramError, match="max_words"):
                    model.complete(prompt, 6, raw=True, **lengths)
                continue
            found = model.complete(prompt, 6, raw=True, **lengths)
            assert [each.logprob for each in found] == approx(expected, abs=1e-5)
            assert len({wording(each.tokens) for each in found}) == len(found)
            for each in found:
                assert least <= len(each.tokens) <= most
                assert each.logprob == approx(math.log(everything[tuple(each.tokens)]), abs=1e-5)


@pytest.mark.parametrize("smoothed", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_with_no_upper_bound_the_search_is_exact_too(search, smoothed, seed):
    model, oracle = pair(random_corpus(seed, "ab.", sentences=25, longest=4), 2 + seed % 2)
    for least in 0, 4:
        found = model.complete(k=4, min_words=least, smoothed=smoothed, raw=True)
        assert max(len(each.tokens) for each in found) <= 8
        expected = best_by_enumeration(oracle, [], least, 8, smoothed)[:4]
        assert [each.logprob for each in found] == approx(expected, abs=1e-5)


@pytest.mark.parametrize("smoothed", [False, True])
def test_the_result_does_not_depend_on_which_rows_are_cached(search, story, monkeypatch, smoothed):
    options = {"k": 8, "min_words": 9, "raw": True, "smoothed": smoothed}
    expected = ngram.train(story).complete("The", **options)
    monkeypatch.setattr("ngram.generation.steps.CACHED_ROWS", 3)
    monkeypatch.setattr("ngram.generation.steps.CACHED_FLOATS", 0)
    assert ngram.train(story).complete("The", **options) == expected


def test_ties_go_by_column_whatever_k_is(pets):
    model = ngram.train(pets, 2)
    expected = ["i like cats", "i like dogs", "i love kangaroos"]
    for k in 1, 2, 3, 10:
        assert [each.text for each in model.complete(k=k, raw=True)] == expected[:k]
    assert model.complete("i like", 1, raw=True) == [
        ngram.Completion("i like cats", ["i", "like", "cats"], approx(math.log(1 / 2)), " cats")
    ]


def test_a_word_is_added_wherever_one_can_be():
    model = ngram.train(
        ["It was."] * 9 + ["It was!", "It was late.", "It was late.", "It was late!"]
    )
    assert [each.text for each in model.complete("It was", raw=True)] == ["It was late."]
    assert [each.text for each in model.complete("It was late", raw=True)] == ["It was late."]


@pytest.mark.parametrize(
    "prompt", ["Zebras juggle", "sea the at", "And so, after all that, the  KEEPER (he) looked at"]
)
def test_any_prompt_completes_and_is_kept_as_typed(harbour, prompt):
    for smoothed in False, True:
        found = harbour.complete(prompt, smoothed=smoothed, raw=True)
        assert len(found) == 3
        assert all(each.text.startswith(prompt) and each.text != prompt for each in found)


def test_a_context_followed_only_by_unknown_words_is_not_known():
    model = ngram.train(["a x", "a y", "b b"], 2, min_count=2)
    assert all("<unk>" not in each.tokens for each in model.complete("a", 5, raw=True))


def test_a_very_long_sentence_can_be_completed():
    words = [f"w{i}" for i in range(30_000)]
    assert ngram.train([words]).complete("w0", raw=True)[0].tokens == words


def test_searches_past_their_limits_are_refused(harbour, monkeypatch):
    monkeypatch.setattr("ngram.generation.exact.MAX_PATHS", 200_000)
    with pytest.raises(ngram.NgramError, match="lower k or min_words"):
        harbour.complete(min_words=900_000, raw=True)
    with pytest.raises(ngram.NgramError, match="lower k,"):
        harbour.complete(k=50_000, raw=True)


def test_an_unseen_prompt_has_no_smoothed_completion_under_mle(pets):
    with pytest.raises(ngram.NgramError, match="smoothed=False"):
        ngram.train(pets, smoothing="mle").complete("zebras", smoothed=True)


@pytest.mark.parametrize("smoothed", [False, True])
@pytest.mark.parametrize("avoid", [["a"], ["b c"], ["c", "a a", "b . a"]])
def test_avoid_leaves_the_best_of_the_rest(search, smoothed, avoid):
    model, oracle = pair(random_corpus(2, "a.b,c", sentences=20, longest=5), 2)
    prompt, best = ["a", "b"], {}
    for words, prob in oracle.sentences(prompt, 6, smoothed=smoothed).items():
        ends = (" ".join(words[:end]) for end in range(len(prompt) + 1, len(words) + 1))
        if len(words) > 3 and not any(end.endswith(tuple(avoid)) for end in ends):
            best[wording(words)] = max(best.get(wording(words), 0), prob)
    best.pop(tuple(prompt), None)
    phrases = [phrase.split() for phrase in avoid]
    found = model.complete(
        prompt, 5, avoid=phrases, min_words=4, max_words=6, raw=True, smoothed=smoothed
    )
    expected = sorted(map(math.log, best.values()), reverse=True)[:5]
    assert [each.logprob for each in found] == approx(expected, abs=1e-5)


def test_raw_takes_the_prompt_as_it_stands(harbour):
    assert harbour.complete("The grey ca", raw=True)[0].tokens[:3] == ["The", "grey", "ca"]
    assert harbour.complete("It was late.", raw=True)[0].tokens[:4] == ["It", "was", "late", "."]
    with pytest.raises(ngram.NgramError, match="drop it or partial=True"):
        harbour.complete("The grey ca", raw=True, partial=True)
