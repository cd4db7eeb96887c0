import math
import pickle

import numpy as np
import pytest
from pytest import approx

import ngram
from ngram.adaptive import blending
from ngram.adaptive.blending import LIFE

NOVEL = ["The quokka saw the grey quokka .", "A quokka saw Zed , and Zed saw the cat ."]


@pytest.fixture(params=["plain", "folded", "unigram", "ensemble", "pruned"])
def model(request, seen):
    if request.param == "ensemble":
        return request.getfixturevalue("mixture")
    if request.param == "pruned":
        return ngram.train(seen).pruned(size=900)
    return ngram.train(
        seen, **{"folded": {"min_count": 3}, "unigram": {"order": 1}}.get(request.param, {})
    )


def test_counts_are_mixed_in_as_the_formula_says(harbour, unseen, monkeypatch):
    monkeypatch.setattr(blending, "RATE", 0.0)
    history, logprob = [], 0.0
    for sentence in (text := NOVEL + unseen[:25] + NOVEL):
        words = ["<s>", "<s>", *harbour.tokenizer.tokens(sentence), "</s>"]
        for i in range(2, len(words)):
            word, context = words[i], words[i - 2 : i]
            is_learned = word not in harbour.vocabulary and any(word == w for _, w in history)
            prob, mass = 0 if is_learned else harbour.prob(word, words[2:i]), 1
            for length, age in np.ndindex(3, 2):
                matches = [
                    (w, 1 if age else math.exp((time - len(history)) / LIFE))
                    for time, (c, w) in enumerate(history)
                    if c[2 - length :] == context[2 - length :]
                ]
                total = sum(count for _, count in matches)
                weight = math.exp(blending.BIASES[length, age])
                weight /= (1 + total) ** blending.POWERS[length, age]
                prob += weight * sum(count for w, count in matches if w == word)
                mass += weight * total
            logprob += math.log(prob / mass)
            history.append((context, word))
    assert harbour.evaluate(text, adapt=True).logprob == approx(logprob)


def test_the_view_sums_to_one_with_new_words_and_unk_once(model, unseen):
    view = model.adaptive()
    assert view.score_many(unseen) == approx(model.score_many(unseen))
    view.observe("\n".join(NOVEL + unseen[:20]))
    assert view.vocabulary[: len(model.vocabulary)] == list(model.vocabulary)
    for context, bos in ("", True), ("A quokka", True), ("saw yak", False), ("", False):
        probs = [view.prob(word, context, bos=bos) for word in view.vocabulary]
        assert sum(probs) == approx(1, abs=1e-5)
        assert view.distribution(context, bos=bos) == approx(probs, rel=1e-4)
        best = [prob for _, prob in view.predict(context, 20, bos=bos)]
        assert best == approx(sorted(probs[2:])[::-1][:20], rel=1e-4)
        assert view.prob("emu", context, bos=bos) < model.prob("emu", context, bos=bos) * 1.5
    words = ["quokka", "saw", "yak", "Zed", "</s>"]
    expected = [math.log(view.prob(word, words[:i])) for i, word in enumerate(words)]
    assert [token.logprob for token in view.explain(words)] == approx(expected)
    assert view.score(words) == approx(sum(expected))


def test_evaluate_scores_each_token_before_observing_it(model, unseen):
    text, view, logprob = NOVEL + unseen[:8] + NOVEL, model.adaptive(), 0.0
    before = model.score_many(text)
    for sentence in text:
        tokens = model.tokenizer.tokens(sentence)
        for i, token in enumerate(tokens):
            logprob += math.log(view.prob(token, tokens[:i]))
            view.observe([token], eos=False)
        logprob += math.log(view.prob("</s>", tokens))
        view.observe([])
    assert model.evaluate(text, adapt=True).logprob == approx(logprob)
    assert model.score_many(text).tolist() == before.tolist()
    at_once = model.adaptive()
    at_once.observe("\n".join(text))
    assert at_once.score_many(text) == approx(view.score_many(text))
    view.evaluate(unseen, adapt=True, completion=True)
    assert at_once.score_many(text) == approx(view.score_many(text))


def test_a_word_just_used_is_offered_sooner(model):
    view = model.adaptive()
    view.observe("The quokka ate the bread. It was a fine quokka.")
    assert view.suggest("He saw a Qu")[0] == "Quokka"
    assert "quokka" in view.suggest("It was a fine ")
    assert view.prob("bread", "He saw the") > model.prob("bread", "He saw the")
    assert view.fill("It was a fine ___ .", choices=["emu", "quokka"])[0].tokens[4] == "quokka"
    assert "quokka" not in model.vocabulary


def test_repetitive_text_is_predicted_and_typed_better(model):
    plain, adapted = (model.evaluate(NOVEL * 5, completion=True, adapt=a) for a in (False, True))
    assert adapted.perplexity < plain.perplexity / 3
    assert adapted.keystrokes_saved > plain.keystrokes_saved
    assert adapted.unknown < plain.unknown


def test_the_typist_is_not_shown_a_word_before_it_is_typed(harbour):
    assert harbour.evaluate(["quokka"], completion=True, adapt=True).keystrokes_saved == 0


@pytest.mark.parametrize("smoothing", ["mle", "add-epsilon", "stupid-backoff", "katz"])
def test_any_smoother_adapts(seen, smoothing):
    model = ngram.train(seen, smoothing=smoothing)
    view = model.adaptive()
    view.observe(NOVEL[0])
    assert view.suggest("The grey qu", 1) == ["quokka"]
    assert view.distribution("yak yak").sum() == approx(1)
    assert not math.isnan(model.evaluate(NOVEL, adapt=True).logprob)


def test_a_list_of_sentences_is_not_taken_for_tokens(harbour):
    views = [harbour.adaptive() for _ in range(3)]
    for view, text in zip(views, [" ".join(NOVEL), NOVEL, map(str.split, NOVEL)], strict=True):
        view.observe(text)
        assert view.vocabulary[len(harbour.vocabulary) :] == ["quokka", "A", "Zed"]
        assert view.score(NOVEL[1]) == views[0].score(NOVEL[1])


def test_views_are_apart_from_each_other(mixture, tmp_path):
    view = mixture.adaptive()
    view.observe(ngram.read(ngram.example("harbour.txt")))
    view.observe("The quokka", eos=False)
    before, copies = view.score(NOVEL[1]), [view.adaptive(), pickle.loads(pickle.dumps(view))]
    for copy in copies:
        copy.observe("saw Zed.")
        assert copy.score(NOVEL[1]) == copies[0].score(NOVEL[1]) > before
    assert view.score(NOVEL[1]) == before
    assert view.sample(3, seed=0, smoothed=True) == mixture.sample(3, seed=0, smoothed=True)
    view.save(tmp_path / "m")
    assert ngram.load(tmp_path / "m").score(NOVEL[1]) == before
    with pytest.raises(ngram.NgramError, match="string"):
        view.observe(7)


@pytest.mark.parametrize("tokenizer", ["words", "whitespace", "chars"])
@pytest.mark.parametrize("texts", [["Hello!", "Thanks."], ["Hello!", "Thanks", "Bye now"]])
def test_sentences_of_one_word_are_not_tokens(tokenizer, texts):
    model = ngram.train(["Hello there!", "Thanks a lot."], tokenizer=tokenizer)
    together, apart = model.adaptive(), model.adaptive()
    together.observe(texts)
    for text in texts:
        apart.observe(text)
    assert together.score("Hello!") == pytest.approx(apart.score("Hello!"))


def test_tokens_that_the_model_lacks_are_still_one_sentence():
    model = ngram.train(["Hello there!", "Thanks a lot."])
    text = "The quokka's well-fed ; see x.org , Dr. Who !"
    as_tokens, as_sentence = model.adaptive(), model.adaptive()
    as_tokens.observe(model.tokenizer.tokens(text))
    as_sentence.observe([text])
    assert as_tokens.score(text) == pytest.approx(as_sentence.score(text))
