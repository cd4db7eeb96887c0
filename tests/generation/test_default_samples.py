"""Without `raw`, a sample is a whole sentence that is new, wherever the model has one."""

import logging
import random
import re

import numpy as np
import pytest

import ngram
from tests.oracle import assert_drawn_from, pair, random_corpus


def is_near_copy(text, source):
    words = text.replace('"', "").split()
    shared = min(15, round(0.7 * len(words)))
    runs = (words[i : i + shared + 1] for i in range(max(len(words) - shared, 1)))
    return any(" ".join(run) in source for run in runs)


@pytest.fixture(scope="module")
def book(story):
    """The story as a printer left it."""
    debris = ["CHAPTER IV", "[Pg 12]", "Chapter 3. The Keeper and the Cat", "17", "and the sea"]
    return ngram.train(story + debris * 15, 3)


def test_samples_of_prose_are_whole_sentences(book):
    def is_whole(text):
        is_balanced = text.count('"') % 2 == 0
        is_shaped = re.fullmatch(r'"?[A-Z].* .* .* .*[.?!]"?', text) and len(text.split()) <= 40
        return is_balanced and bool(is_shaped) and not re.search(r"CHAPTER|Chapter|\d", text)

    assert all(map(is_whole, book.sample(500, seed=0)))
    assert sum(map(is_whole, book.sample(500, seed=0, raw=True))) < 400


def test_samples_are_no_near_copies_unless_allowed(story, harbour):
    source = " ".join(story).replace('"', "")
    shares = {
        novel: np.mean([is_near_copy(t, source) for t in harbour.sample(500, seed=0, novel=novel)])
        for novel in (None, True, False)
    }
    assert shares[None] == shares[True] <= 0.01
    assert shares[False] > 0.2


def test_a_corpus_with_nothing_new_gives_what_it_has_and_says_so(pets, caplog):
    model = ngram.train(pets)
    with caplog.at_level(logging.INFO, "ngram"):
        assert set(model.sample(40, seed=0)) == set(pets)
        assert "40 of 40 copy" in caplog.text
        caplog.clear()
        model.sample(5, novel=False)
        assert "copy" not in caplog.text
    with pytest.raises(ngram.NgramError, match="novel was not met"):
        model.sample(novel=True)


@pytest.mark.parametrize("novel", [None, True])
def test_the_few_new_sentences_of_a_tiny_corpus_are_found(novel):
    model = ngram.train(["i like dogs", "you like cats"], 2)
    assert set(model.sample(30, seed=0, novel=novel)) == {"i like cats", "you like dogs"}


def test_a_model_whose_order_only_copies_is_drawn_from_at_a_lower_one(story):
    model = ngram.train(story, 12)
    assert all(map(model.is_copy, model.sample(5, seed=0, order=12)))
    assert not any(map(model.is_copy, model.sample(20, seed=0)))


def test_a_condition_that_only_a_lower_order_can_meet_is_met():
    model = ngram.train(["red fox ran far away", "old dog ran far off"])
    assert model.sample(contains=["fox", "off"]) == ["red fox ran far off"]
    with pytest.raises(ngram.NgramError, match="no sentence"):
        model.sample(contains=["fox", "off"], order=4)


def test_a_line_that_cannot_be_made_new_comes_back_unchanged():
    assert (
        ngram.train(["((((hugs)))) ha ha ha ha"], 30).sample(3) == ["((((hugs)))) ha ha ha ha"] * 3
    )


def test_chat_needs_no_capital_or_full_stop_but_does_not_stop_at_a_wrapped_line():
    rng = random.Random(0)
    who, does, what = (
        ["i", "we", "you", "they"],
        ["like", "saw", "want", "need"],
        ["tea", "rain", "it"],
    )
    lines = [
        " and ".join(f"{rng.choice(who)} {rng.choice(does)} the {rng.choice(what)}" for _ in "abc")
        for _ in range(300)
    ]
    model = ngram.train(lines + ["we saw the"] * 15, 2)
    assert any(text.endswith("the") for text in model.sample(500, seed=0, raw=True))
    assert {text.split()[-1] for text in model.sample(500, seed=0)} == set(what)


def test_names_are_new_and_of_a_usual_length():
    rng = random.Random(0)
    names = ["".join(rng.sample(["an", "bel", "ri", "ta", "mo", "li", "ne"], 3)) for _ in range(60)]
    found = ngram.train([name.title() for name in names], tokenizer="chars").sample(100, seed=0)
    assert all(3 <= len(name) <= 12 and name.lower() not in names for name in found)


def test_a_mark_is_completed_and_never_deleted():
    model = ngram.train(['Is it late?" said Filby.', "It was (very late."])
    assert set(model.sample(30, seed=0)) == {'"Is it late?" said Filby.', "It was (very late)."}


def test_min_words_allows_a_long_sentence(harbour):
    assert all(len(text.split()) > 40 for text in harbour.sample(3, seed=0, min_words=55))


@pytest.mark.parametrize("prompt", ["It was late.", "It was late. ", '"Is it late?"\n'])
def test_after_a_finished_sentence_comes_the_next(harbour, prompt):
    gap = "" if prompt[-1].isspace() else " "
    alone = harbour.sample(20, seed=0)
    assert harbour.sample(20, prompt, seed=0) == [prompt + gap + text for text in alone]


def test_a_prompt_goes_on_from_its_last_sentence(harbour):
    alone = harbour.sample(20, "The baker", seed=0, max_words=12)
    found = harbour.sample(20, "It rained. The baker", seed=0, max_words=12)
    assert found == [f"It rained. {text}" for text in alone]


def test_a_paragraph_meets_its_conditions_as_a_whole(harbour, tmp_path):
    options = {"contains": "cat", "ends_with": "the sea", "avoid": "Mara", "max_chars": 400}
    for text in harbour.sample(5, "The baker", sentences=4, seed=0, **options):
        (tmp_path / "text").write_text(text)
        assert len(list(ngram.read(tmp_path / "text", split="paragraphs"))) == 4
        assert re.fullmatch(r"The baker .*cat.*the sea\W+", text)
        assert "Mara" not in harbour.tokenizer.tokens(text) and len(text) <= 400
    with pytest.raises(ngram.NgramError, match="4 sentences do not fit in max_chars of 12"):
        harbour.sample(sentences=4, max_chars=12)


def test_lines_without_full_stops_stay_lines_in_a_paragraph(pets):
    [text] = ngram.train(pets).sample(sentences=3, unique=True)
    assert sorted(text.split("\n")) == sorted(pets)


def test_unique_repeats_nothing_or_says_that_it_cannot(harbour, pets):
    options = {"seed": 0, "max_words": 8, "raw": True}
    assert len(set(harbour.sample(150, **options))) < 150
    assert len(set(harbour.sample(150, unique=True, **options))) == 150
    with pytest.raises(ngram.NgramError, match="unique was not met"):
        ngram.train(pets).sample(4, unique=True)


@pytest.mark.parametrize("options", [{}, {"epsilon": 0.3}])
@pytest.mark.parametrize("smoothed", [False, True])
@pytest.mark.parametrize("order", [1, 2])
def test_a_lower_order_draws_as_a_model_of_that_order(order, smoothed, options):
    corpus = random_corpus(3, sentences=40, longest=3)
    model, oracle = pair(corpus, 4, **options)[0], pair(corpus, order, **options)[1]
    texts = model.sample(4_000, ["b", "a"], seed=0, raw=True, order=order, smoothed=smoothed)
    expected = oracle.sentences(["b", "a"], 5, smoothed=smoothed)
    assert_drawn_from([tuple(text.split()) for text in texts], expected)


@pytest.mark.parametrize("n", [1, 10])
def test_a_condition_that_can_be_met_is_met_when_plain_walks_give_up(harbour, monkeypatch, n):
    monkeypatch.setattr("ngram.generation.walks.STEPS_AN_ENTRY", 1e9)
    monkeypatch.setattr("ngram.generation.walks.PATIENCE", 1_000)
    words = ["umbrella", "oars", "shirts"]
    for text in harbour.sample(n, seed=0, contains=words, max_words=30):
        assert all(word in text for word in words)


def test_a_temperature_near_zero_is_named_as_the_reason():
    with pytest.raises(ngram.NgramError, match=r"raise the temperature$"):
        ngram.train(["a b", "a b", "a c"]).sample(contains="c", temperature=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 10**12}, "would not fit in memory"),
        ({"sentences": 10**12}, "would not fit in memory"),
        ({"sentences": 0}, "sentences must"),
        ({"order": 4}, "order must be a whole number from 1 to 3"),
    ],
)
def test_bad_requests_are_refused(harbour, options, message):
    with pytest.raises(ngram.NgramError, match=message):
        harbour.sample(**options)


@pytest.mark.parametrize("options", [{}, {"smoothed": True}, {"top_k": 3}, {"temperature": 0.7}])
def test_the_text_does_not_depend_on_which_steps_are_remembered(story, monkeypatch, options):
    expected = ngram.train(story).sample(300, seed=1, raw=True, **options)
    monkeypatch.setattr("ngram.generation.steps.CACHED_ROWS", 3)
    monkeypatch.setattr("ngram.generation.steps.CACHED_FLOATS", 0)
    model = ngram.train(story)
    for n in 1, 20, 300:
        assert model.sample(n, seed=1, raw=True, **options) == expected[:n]
    assert model._words.steps._table is None


def test_an_unknown_last_word_is_followed_as_a_similar_one_is():
    model = ngram.train(["Mara walked down to the sea.", "Oren walked up to the top."], 2)
    texts = model.sample(20, "Priya", seed=0, novel=False)
    assert all(text.startswith("Priya walked ") for text in texts)
    assert model.sample(1, "Priya", contains="sea", max_words=3) == ["Priya sea."]


def test_a_prompt_that_opens_a_speech_goes_on_with_one():
    model = ngram.train(['"Come in," said Mara.', '"Sit down," said Oren.'], 3)
    for text in model.sample(20, 'He said, "', seed=0):
        assert text.startswith(('He said, "Come', 'He said, "Sit'))


def test_a_tight_length_gives_no_heading_or_row_of_stars(story):
    model = ngram.train(story + ["* * * * * * *", "Chapter 3"] * 10, 3)
    for text in model.sample(20, seed=0, max_words=4):
        assert re.search(r"\w", text) and "Chapter" not in text


def test_a_speech_in_quotes_that_the_model_lacks_gets_no_second_pair(harbour):
    for text in harbour.sample(30, "“I am", seed=0):
        assert '"' not in text and text.endswith("”")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"unique": True, "temperature": 0}, "raise the temperature"),
        ({"contains": "c", "temperature": 1e-9}, "meets contains with the temperature so low"),
        ({"contains": "c", "avoid": "c"}, "'c' is in both contains and avoid"),
        ({"ends_with": "c", "avoid": "c"}, "'c' is in both ends_with and avoid"),
    ],
)
def test_a_refusal_gives_the_true_reason(options, reason):
    with pytest.raises(ngram.NgramError, match=reason):
        ngram.train(["a b", "a b", "a c"]).sample(2, **options)


def test_a_sample_adds_to_its_prompt_if_it_can():
    model = ngram.train(["good night"] * 9 + ["good night all", "hi"])
    assert set(model.sample(20, "good night", seed=0, novel=False)) == {"good night all"}
