import itertools
import random
import re
import tracemalloc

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
        ("We like C", "Cats"),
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


CAPITALS = [
    "The keeper lit the lamp.",
    "The lamp was bright.",
    "Lamp oil is dear.",
    "A ladder lay by the LAMP room.",
]
FRENCH = [
    "Elle va à l'école le matin.",
    "Une école est très loin.",
    "Cette église est très belle.",
    "C'est déjà fini.",
]


@pytest.fixture(params=["plain", "ensemble", "view"])
def having_read(request, seen):
    def model_of(lines):
        if request.param != "view":
            model = ngram.train(seen + lines * 2, ensemble=request.param == "ensemble")
            assert request.param == "plain" or model.ensemble.members
            return model
        view = ngram.train(["nothing much"]).adaptive()
        view.observe("\n".join(lines))
        return view

    return model_of


def test_suggest_keeps_typed_capitals_and_offers_a_word_once(having_read):
    model = having_read(CAPITALS)
    assert model.suggest("Ladd") == ["Ladder"]
    assert model.suggest("LADD") == ["LADDER"]
    assert model.suggest("He lit the lam")[0] == "lamp"
    offered = model.suggest("He lit the La", 30)
    assert offered[0] == "Lamp"
    assert "Ladder" in offered
    assert len({word.lower() for word in offered}) == len(offered)


def test_suggest_finds_words_typed_without_accents_or_after_an_elision(having_read):
    model = having_read(FRENCH)
    for typed, expected in [
        ("Une eco", ["école"]),
        ("Une Eco", ["École"]),
        ("Cest", ["C'est"]),
        ("C'est deja", ["déjà"]),
        ("Elle va à l'ég", ["l'église"]),
        ("L’egl", ["L’église"]),
        ("Elle va à l'é", ["l'école", "l'église"]),
        ("Une école és", []),
        ("C'est l'e'", []),
    ]:
        assert model.suggest(typed) == expected
    assert model.predict("Une", prefix="eco") == []


def test_one_slot_is_spent_on_a_word_with_many_cases():
    forms = ["".join(letters) for letters in itertools.product("cC", "aA", "tT")]
    model = ngram.train([forms * 3 + ["cat", "cow"]], 1)
    assert model.suggest("c") == ["cat", "cow"]


def test_loose_prefixes_match_as_a_pattern_would():
    ways = {"e": "[eéÉE]", "é": "[éÉ]", "o": "[oø]", "ø": "ø", "'": "'", "b": "b"}
    words = ["".join(w) for n in (1, 2, 3) for w in itertools.product("eéÉoø'b", repeat=n)]
    words = [word for word in words if word.strip("'")]
    model = ngram.train([words], 1, tokenizer="whitespace")
    for typed in ("".join(t) for n in (1, 2, 3) for t in itertools.product(ways, repeat=n)):
        pattern = re.compile("".join(f"'*{ways[letter]}" for letter in typed))
        expected = {word.lower() for word in words if pattern.match(word)}
        assert {word.lower() for word in model.suggest(typed, 1000)} == expected


def test_completion_figures_are_those_of_suggest(seen, unseen):
    model, keys, plain = ngram.train(seen), 0, 0
    sentences = [re.sub(r"[^\w ]", "", str(sentence)).title() for sentence in unseen[:5]]
    for sentence in sentences:
        for match in re.finditer(r"\w+", sentence):
            ends = range(match.start(), match.end())
            end = next((i for i in ends if match[0] in model.suggest(sentence[:i])), match.end())
            keys, plain = keys + end - match.start() + 1, plain + len(match[0]) + 1
    assert model.evaluate(sentences, completion=True).keystrokes_saved == approx(1 - keys / plain)


def test_predict_passes_over_nothing_in_rows_of_thousands_of_words():
    rng = random.Random(1)
    words = ["".join(rng.choices("abcd", k=7)) for _ in range(6_000)]
    # The words after "x" are rare elsewhere, so the likeliest lie all along its row.
    corpus = [["x", word] for word in words[:4_000]] + [[word] * 4 for word in words[2_000:]]
    model = ngram.train(corpus, 2, smoothing="witten-bell")
    for context in ["x"], ["y"]:
        probs = [(word, model.prob(word, context)) for word in model.vocabulary[2:]]
        ranked = sorted(probs, key=lambda each: -each[1])
        for prefix, k in itertools.product(["", *(words[0][:n] for n in range(1, 8))], [1, 9, 900]):
            matching = [each for each in ranked if each[0].startswith(prefix)]
            assert model.predict(context, k, prefix=prefix) == matching[:k]


def test_typing_that_begins_no_word_is_not_kept(harbour):
    harbour.suggest("The zq")
    tracemalloc.start()
    for number in range(200):
        assert harbour.suggest(f"The zq{'x' * 5_000}{number}") == []
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 200_000
