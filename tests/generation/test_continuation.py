import random
import re

import pytest

import ngram

LINES = (
    ["Thank you very much for coming."] * 60
    + ["Thank you very much indeed."] * 25
    + ["Thank you very kindly."] * 15
    + [
        f"We {verb} it."
        for verb in ["saw", "ate", "had", "got", "hid", "met", "led", "fed", "cut", "won"]
    ]
)


@pytest.fixture(params=["kneser-ney", "add-epsilon", "mle", "stupid-backoff", "chars", "view"])
def model(request):
    if request.param == "chars":
        return ngram.train(LINES, 9, tokenizer="chars")
    if request.param == "view":
        return ngram.train(LINES, smoothing="mle").adaptive()
    return ngram.train(LINES, smoothing=request.param)


@pytest.mark.parametrize(
    ("text", "confidence", "expected"),
    [
        ("Thank you very", 0.3, " much for coming."),
        ("Thank you very", 0.65, " much"),
        ("Thank you very", 0.95, ""),
        ("Thank you very ", 0.65, "much"),
        ("Thank you very ki", 0.5, "ndly."),
        ("It rained.\nThank you very mu", 0.8, "ch"),
        ("We saw it. Thank", 0.85, " you very"),
        ("Thank you very much for coming.", 0.72, " Thank you very"),
        ("We ", 0.3, ""),
        ("Thank you very kindly", 0.3, ""),
        ("Thank you very", 1, ""),
    ],
)
def test_the_longest_run_that_is_likely_enough(model, text, confidence, expected):
    assert model.continuation(text, confidence) == expected


def test_one_sighting_is_not_certainty():
    model = ngram.train([*LINES, "A yak sang."], 3, smoothing="mle")
    assert model.prob("sang", "A yak") == 1
    assert model.continuation("A yak", 0.8) == ""


def test_tokens_are_whole_words():
    assert ngram.train(LINES).continuation(["Thank", "you", "very"], 0.65) == " much"


def test_a_loop_ends_and_a_bad_confidence_is_refused():
    model = ngram.train(["la " * 5_000])
    assert 5 < len(model.continuation("la la", 0).split()) <= 30
    with pytest.raises(ngram.NgramError, match="confidence"):
        model.continuation("la", 30)


def test_a_view_continues_with_what_it_has_observed(harbour):
    view = harbour.adaptive()
    view.observe("The quokka ate my turnips. " * 9)
    assert view.continuation("The quo").startswith("kka ate")
    assert harbour.continuation("The quo") == ""


@pytest.mark.parametrize("confidence", [0.2, 0.4, 0.6])
@pytest.mark.parametrize("options", [{}, {"smoothing": "mle"}, {"order": 6, "tokenizer": "chars"}])
def test_the_chance_is_honest_on_held_out_text(seen, unseen, options, confidence):
    model, rng, outcomes = ngram.train(seen, **options), random.Random(1), []
    for sentence in map(str, unseen):
        for cut in rng.sample(range(len(sentence)), min(6, len(sentence))):
            if offered := model.continuation(sentence[:cut], confidence):
                pattern = re.escape(offered) + (r"\b" if offered[-1].isalnum() else "")
                outcomes.append(bool(re.match(pattern, sentence[cut:])))
    assert len(outcomes) > 50
    assert sum(outcomes) >= confidence * len(outcomes)
