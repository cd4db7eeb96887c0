import itertools

import pytest
from pytest import approx

import ngram
from tests.oracle import pair, random_corpus

WORDS = ["".join(letters) for n in (1, 2, 3) for letters in itertools.product("aAbcdÉ", repeat=n)]


@pytest.mark.parametrize("options", [{}, {"epsilon": 0.5}, {"smoothing": "mle"}, {"min_count": 2}])
@pytest.mark.parametrize("order", [1, 3])
def test_predict_is_the_top_of_the_distribution(options, order):
    corpus = random_corpus(order, WORDS, sentences=300)
    model, _ = pair(corpus, order, **options)
    for context in [[], ["zz"], *(words[:2] for words in corpus[:8])]:
        probs = [(word, model.prob(word, context)) for word in model.vocabulary[2:]]
        ranked = sorted((each for each in probs if each[1]), key=lambda each: -each[1])
        for prefix, k in itertools.product(["", "a", "B", "éa", "abc", "<", "z"], [1, 4, 1000]):
            matching = [
                (word, prob)
                for word, prob in ranked
                if not prefix or (word.lower().startswith(prefix.lower()) and word != "</s>")
            ]
            assert model.predict(context, k, prefix=prefix) == matching[:k]


def test_predict_on_the_three_sentences(pets):
    model = ngram.train(pets, 2, smoothing="mle")
    assert model.predict("i like") == [("cats", approx(0.5)), ("dogs", approx(0.5))]
    assert model.predict("i like dogs") == [("</s>", 1)]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("", "We"),
        ("We like ", "dogs"),
        ("We like c", "cats"),
        ("We like C", "cats"),
        ("It rained. We like c", "cats"),
        ("We like dogs. ", "We"),
        ("We like dogs.", "We"),
        ("We like dogs. w", "We"),
        ("We don’", "don't"),
        ("We like dogs\n", "We"),
        ("We don'", "don't"),
        ("We don’t", "don't"),
        ("We don't,", "really"),
        ('He said "ca', "cats"),
        ("We like Mr. ", "Finch"),
        ("We like well-", "well-fed"),
    ],
)
def test_suggest_reads_text_as_it_is_typed(typed, expected):
    corpus = ["We like dogs."] * 3 + ["We like cats.", "We don't, really.", "We like Mr. Finch."]
    assert ngram.train([*corpus, "A well-fed crow."]).suggest(typed, k=1) == [expected]


def test_suggest_offers_words_only(harbour):
    context = "The keeper looked at the sea "
    assert "." in dict(harbour.predict(context, 3))
    words = [word for word, _ in harbour.predict(context, 20) if word[0].isalpha()]
    assert harbour.suggest(context, 5) == words[:5]
    assert harbour.suggest("The zzz") == []


def test_completion_figures():
    # Ranked: the, cat, cow, crab, crow. "the" is offered first and "cow" third, at one key each;
    # "crow" shows after two letters, for three keys; "owl" is typed in full, for four.
    model = ngram.train(["the " * 9 + "cat " * 4 + "cow " * 3 + "crab " * 2 + "crow"], 1)
    result = model.evaluate(iter(["the cow, crow owl."]), completion=True)
    assert (result.top1, result.top3) == (1 / 4, 2 / 4)
    assert result.keystrokes_saved == approx(1 - (1 + 1 + 3 + 4) / (4 + 4 + 5 + 4))
    assert result.perplexity == model.evaluate(["the cow, crow owl."]).perplexity
