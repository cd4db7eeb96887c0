"""Near words are held to a naive edit distance, and `correct` to what it must leave alone."""

import random
from functools import cache

import pytest

import ngram
from ngram.generation import typos
from ngram.generation.typos import NearWords


@pytest.fixture(scope="module")
def model(story):
    return ngram.train(story)


@cache
def naive_cost(word, typed):
    """The cheapest slips that turn `word` into `typed`, taken from the end."""
    costs = [0.0] if word == typed == "" else []
    if word:
        costs.append(naive_cost(word[:-1], typed) + typos._SIMPLE_SLIP)
    if typed:
        is_doubled = typed[-2:] == typed[-1] * 2
        extra = typos._SIMPLE_SLIP if is_doubled else typos._ANY_LETTER
        costs.append(naive_cost(word, typed[:-1]) + extra)
    if word and typed:
        pair = {word[-1], typed[-1]}
        is_alike = pair in ({"a", "e"}, {"a", "s"}, {"e", "s"})
        wrong = typos._ALIKE_LETTER if is_alike else typos._ANY_LETTER
        costs.append(naive_cost(word[:-1], typed[:-1]) + wrong * (len(pair) == 2))
    if len(word) > 1 and word[-2:] == typed[-2:][::-1]:
        costs.append(naive_cost(word[:-2], typed[:-2]) + typos._SIMPLE_SLIP)
    return min(costs)


@pytest.mark.parametrize("is_unfinished", [False, True])
@pytest.mark.parametrize("slips", [1, 2])
def test_near_words_are_those_of_a_naive_edit_distance(slips, is_unfinished):
    rng = random.Random(slips)

    def word():
        return "".join(rng.choices("aesmж", k=rng.randint(1, 6)))

    words = [word() for _ in range(250)]
    words += [each.title() for each in words[:30]]
    near = NearWords([*words, "a1", "a-e", "a" * 30])
    for typed in (word() for _ in range(40)):
        expected = {}
        for column, each in enumerate(map(str.lower, words)):
            starts = [each[:end] for end in range(len(each) + 1)] if is_unfinished else [each]
            cost = min(naive_cost(start, typed) for start in starts)
            if cost <= slips * typos._ANY_LETTER and (slips == 1 or each[0] == typed[0]):
                expected[column] = cost
        assert dict(zip(*near.of(typed, slips, is_unfinished), strict=True)) == expected


@pytest.mark.parametrize(
    ("typed", "first"),
    [
        ("The keeper was very hapy", "happy"),
        ("The keeper lit the lmap", "lamp"),
        ("He lived in the lihgth", "lighthouse"),
        ("He lived in the lihgthuose", "lighthouse"),
        ("The Keepr", "Keeper"),
    ],
)
def test_suggest_mends_a_slip(model, typed, first):
    assert model.suggest(typed)[0] == first


def test_suggest_keeps_to_good_exact_matches(model):
    for typed in "The keeper wa", "The keeper wal", "He lit the lam", "The old cap":
        assert all(word.startswith(typed.split()[-1]) for word in model.suggest(typed, 10))
    assert model.suggest("The xqzv") == model.suggest("See x9lamp") == []


def test_an_unlikely_exact_match_is_not_pushed_out():
    model = ngram.train(["the then they them"] * 50_000 + ["a b c tehran"])
    assert model.suggest("teh") == ["the", "tehran"]


def test_suggest_mends_a_slip_in_a_word_that_a_view_learned(model):
    view = model.adaptive()
    view.observe("The quokka ate the bread.")
    assert view.suggest("He saw the qoukk")[0] == "quokka"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("I am very hapy", "I am very happy"),
        ("Teh keeper lit teh lmap.", "The keeper lit the lamp."),
        ("The keeper looked at the see.", "The keeper looked at the sea."),
        (
            "He lit  the\tlmap.\r\n\r\n  The cat slpet. ",
            "He lit  the\tlamp.\r\n\r\n  The cat slept. ",
        ),
        ('"The lmap," he siad--"is out."', '"The lamp," he said--"is out."'),
        ("😀 The keepr came.", "😀 The keeper came."),
        ("See http://a.org/lmap for the lmap.", "See http://a.org/lmap for the lamp."),
    ],
)
def test_correct(model, typed, meant):
    assert model.correct(typed) == meant
    for start, end, was, _ in model.corrections(typed):
        assert typed[start:end] == was


@pytest.mark.parametrize(
    "text",
    [
        "",
        " \n",
        "The keeper met Lmap and Dr. Keepr.",
        "Keepr came. The keeper liked Keepr.",
        "Priyanka lit the lamp.",
        "He lit the LMAP, the lMap, the lmap2 and 1O lamps.",
        "Write to lmap@keepr.org, @lmap or #lmap, or open the lmap.txt in C:\\keepr\\lmap.",
        "the keeper lit the lamp",
        "See p. 4: it was 3 mm or 6 ft from the café, and the keeper was naïve.",
        "The keepers lit the lamps in the lighthouse’s windows.",
        "灯台守がランプをつけた。",
    ],
)
def test_correct_leaves_alone(model, text):
    assert model.correct(text) == text


def test_correct_mends_most_slips_and_leaves_the_story_alone(model, story):
    rng, mended, tried = random.Random(0), 0, 0
    for sentence in story[:200]:
        assert model.correct(sentence) == sentence
        words = sentence.split(" ")
        if places := [i for i, w in enumerate(words) if w.isalpha() and w.islower() and w[3:]]:
            word = words[i := rng.choice(places)]
            j = rng.randrange(len(word))
            words[i] = word[:j] + rng.choice(["", "x", word[j] * 2]) + word[j + 1 :]
            mended, tried = mended + (model.correct(" ".join(words)) == sentence), tried + 1
    assert mended > 0.9 * tried > 100


@pytest.mark.parametrize(
    "options",
    [
        {"order": 1},
        {"order": 2, "lowercase": True},
        {"smoothing": "mle"},
        {"keep_sentences": False},
        {"ensemble": True},
        {"min_count": 2},
        {"tokenizer": "nltk"},
    ],
)
def test_any_model_of_words_corrects(story, options):
    assert ngram.train(story, **options).correct("The keepr sat down") == "The keeper sat down"


def test_accents_and_apostrophes_are_put_back():
    model = ngram.train(["we can't find the café", "we can find the cafeteria"] * 5)
    assert model.correct("we cant find the cafe") == "we can't find the café"
    assert model.correct("we cna’t find the café") == "we can’t find the café"


def test_a_contraction_that_the_model_lacks_keeps_its_meaning():
    assert ngram.train(["we don't go"] * 50).correct("we won't go") == "we won't go"


def test_a_view_keeps_the_words_that_it_was_taught(model):
    view = model.adaptive()
    assert view.correct("He lit the lmap.") == "He lit the lamp."
    view.observe("A lmap is a lunar map.")
    assert view.correct("He lit the lmap.") == "He lit the lmap."


def test_correct_refuses_what_it_cannot_do(model, story):
    with pytest.raises(ngram.NgramError, match="one string"):
        model.correct(["teh"])
    with pytest.raises(ngram.NgramError, match="model of words"):
        ngram.train(story, tokenizer="chars").correct("teh")
