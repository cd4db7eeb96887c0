import itertools
import math

import pytest
from pytest import approx

import ngram
from ngram.generation import blanks
from tests.oracle import pair, random_corpus

TEMPLATES = ["_", "a _ b", "_ _", "a _ _ _ z", "_ b _ a a a _", "z _ z _", "_ a b _", "_ a _ b"]


@pytest.mark.parametrize("options", [{}, {"epsilon": 0.2}, {"smoothing": "mle"}, {"min_count": 9}])
@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("choices", [None, ["b", "zebra", "a c"]])
def test_fills_are_the_best_of_an_enumeration(options, order, choices):
    model, oracle = pair(random_corpus(order), order, **options)
    for template in TEMPLATES:
        fillings = itertools.product(choices or model.vocabulary[3:], repeat=template.count("_"))
        texts = [template.replace("_", "{}").format(*words) for words in fillings]
        scores = sorted((oracle.score(text.split()) for text in texts), reverse=True)
        for k in 1, 7:
            found = model.fill(template.replace("_", "___"), k, choices=choices)
            expected = [score for score in scores if score > -math.inf][:k]
            assert [each.logprob for each in found] == approx(expected, abs=1e-4)
            assert len({each.text for each in found}) == len(found)
            for each in found:
                assert each.text in texts
                assert each.tokens == each.text.split()
                assert each.logprob == approx(model.score(each.text), abs=1e-9)


def test_a_word_that_all_have_taken_is_not_tried_on_each(monkeypatch):
    """That would be every word before "of the" times every word after it."""
    model = ngram.train([f"a{i} of the b{i}" for i in range(40)], 4)
    searches, search = [], blanks._next_taken
    monkeypatch.setattr(blanks, "_extend", blanks._extend.py_func)
    monkeypatch.setattr(blanks, "_next_taken", lambda *given: searches.append(1) or search(*given))
    [best] = model.fill("___ of the ___", 1)
    assert best.tokens[0][1:] == best.tokens[3][1:]
    assert len(searches) < 40 * 40 / 4


def test_the_rest_of_the_sentence_stays_as_typed(harbour):
    assert harbour.fill("The keeper  looked ____ the sea!", 1)[0].text == (
        "The keeper  looked at the sea!"
    )
    best = harbour.fill("The keeper looked at the sea ___", 1, choices=[".", "and"])[0]
    assert best.text.endswith("the sea.")
    assert harbour.fill(["The", "grey", "___", "sat", "."], 1)[0].text == "The grey cat sat."


@pytest.mark.parametrize("tokenizer", ["words", "whitespace", "chars"])
def test_added_is_what_was_put_in(tokenizer):
    model = ngram.train(["I like big dogs a lot"], 3, tokenizer=tokenizer)
    [best] = model.fill("I ___ ___ a lot", 1, choices=["like", "big dogs"])
    assert (best.text, best.added) == ("I like big dogs a lot", "like big dogs")
    assert model.fill(["I", "___"], 1, choices=["yak"])[0].added == "yak"


@pytest.mark.parametrize("tokenizer", ["words", "whitespace", "nltk", "chars"])
@pytest.mark.parametrize(
    ("template", "choices", "marked"),
    [
        ("She ___ a ___ woman", ["was", "tall old"], "She [was] a [tall old] woman"),
        ("  😀 a  ___\ta ___", ["a"], "  😀 a  [a]\ta [a]"),
    ],
)
def test_spans_tell_where_the_fillings_are(tokenizer, template, choices, marked):
    model = ngram.train(["She was a tall old woman"], 4, tokenizer=tokenizer)
    [best] = model.fill(template, 1, choices=choices)
    assert with_brackets(best) == marked
    assert " ".join(best.text[start:end] for start, end in best.spans) == best.added


def test_spans_follow_the_spacing_and_take_in_the_whole_word():
    model = ngram.train(["Yes, he is unwell."])
    assert with_brackets(model.fill("Yes ___ he is", 1, choices=[","])[0]) == "Yes[,] he is"
    assert with_brackets(model.fill("he is un___.", 1)[0]) == "he is [unwell]."
    tokens = ["Yes", ",", "___", "is", "___", "."]
    assert with_brackets(model.fill(tokens, 1)[0]) == "Yes, [he] is [unwell]."
    assert model.complete("Yes", 1)[0].spans == ()


def with_brackets(completion):
    text = completion.text
    for start, end in reversed(completion.spans):
        text = f"{text[:start]}[{text[start:end]}]{text[end:]}"
    return text


@pytest.mark.parametrize("tokenizer", ["words", "whitespace", "chars"])
@pytest.mark.parametrize("text", ["___ walked down to the harbour.", "The keeper lit the ___"])
def test_an_open_blank_gets_every_word_and_nothing_else(story, tokenizer, text):
    model = ngram.train([*story[:20], "a \u200b b , c"], 3, tokenizer=tokenizer)
    words = [token for token in model.vocabulary[3:] if any(map(str.isalnum, token))]
    for each in model, model.adaptive():
        assert sorted(found.added for found in each.fill(text, 999)) == sorted(words)


def test_fillings_that_read_the_same_are_given_once():
    model, choices = ngram.train(["a b c"] * 3 + ["c a"]), ["a", "a b", "b c", "c"]
    texts = {" ".join(both) for both in itertools.product(choices, repeat=2)}
    for each, k in itertools.product([model, model.adaptive()], [2, 99]):
        scores = [found.logprob for found in each.fill("___ ___", k, choices=choices)]
        assert scores == approx(sorted(map(model.score, texts), reverse=True)[:k])


@pytest.mark.parametrize("kind", ["full", "compact", "katz", "view"])
@pytest.mark.parametrize("choices", [None, ["a", "b", "c a", "d", "yak"]])
def test_the_best_of_what_is_not_avoided(kind, choices, monkeypatch):
    monkeypatch.setattr(blanks, "TRIED_FIRST", 1)  # so that the bound is used on so few words
    model = ngram.train(random_corpus(3), 3, smoothing="katz" if kind == "katz" else None)
    model = model.compact() if kind == "compact" else model
    if kind == "view":
        model = model.adaptive()
        model.observe("a yak b")
    words = [word for word in ("a", "yak") if word in model.vocabulary]
    allowed = [each for each in choices or model.vocabulary[3:] if not {*each.split()} & {*words}]
    for template in TEMPLATES:
        fillings = itertools.product(allowed, repeat=template.count("_"))
        texts = {template.replace("_", "{}").format(*each) for each in fillings}
        found = model.fill(template.replace("_", "___"), choices=choices, avoid=words)
        assert {each.text for each in found} <= texts
        best = sorted(model.score_many(texts), reverse=True)[:3]
        assert [each.logprob for each in found] == approx(best, abs=1e-4)
    assert model.fill("b ___", choices=["a"], avoid=words) == []
    assert model.fill("___ b ___", avoid=model.vocabulary[3:]) == []


def test_mistakes_are_named(harbour, monkeypatch):
    with pytest.raises(ngram.NgramError, match="___"):
        harbour.fill("no blank")
    with pytest.raises(ngram.NgramError, match="list"):
        harbour.fill("a ___", choices="cat")
    monkeypatch.setattr("ngram.generation.blanks.MAX_HYPOTHESES", 1000)
    with pytest.raises(ngram.NgramError, match="choices"):
        harbour.fill("___ ___ ___")


@pytest.mark.parametrize(
    ("template", "choices", "text"),
    [
        ("It was ___’s fault.", None, "It was Ann's fault."),
        ("It was ___'s fault.", ["Bob"], "It was Bob's fault."),
        ("He is un___, I am sure.", None, "He is unwell, I am sure."),
        ("He is my friend ___ I am sure.", ["--", ","], "He is my friend--I am sure."),
        ('___ Yes," said she.', ['"'], '"Yes," said she.'),
        ("___ Yes, said she.", ['"'], '"Yes, said she.'),
    ],
)
def test_a_filling_is_joined_to_its_neighbours(template, choices, text):
    corpus = ["It was Ann's fault.", "He is my friend--I am sure.", '"Yes," said she.', "unwell"]
    model = ngram.train(corpus)
    [best] = model.fill(template, 1, choices=choices)
    assert best.text == text
    assert best.logprob == approx(model.score(best.tokens))
    assert best.tokens == model.tokenizer.tokens(text)


def test_a_blank_at_the_end_is_not_filled_from_the_headings():
    model = ngram.train(["Chapter II", "Chapter III", "She saw the lamp.", "He lit a fire."] * 3, 2)
    [best] = model.fill("She lit the ___ ", 1)
    assert (best.text, best.added) == ("She lit the lamp.", "lamp")
    assert best.logprob == approx(model.score(best.text))
    assert model.fill("Chapter ___", 1)[0].text in ("Chapter II", "Chapter III")
