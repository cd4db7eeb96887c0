"""Nothing that a model writes has a blocked word, which a plain regular expression looks for."""

import pickle
import re

import pytest

import ngram

BLOCKED = ["KEEPER's", "lamp*", "old captain"]
has_blocked = re.compile(r"(?i)(?<![a-z])(keeper(?![a-z])|lamp|old[ -]captain(?![a-z]))").search
PROMPTS = [
    "",
    "The",
    "The ",
    "The k",
    "The keepe",
    "The keepr",
    "He lit the",
    "The old",
    "The old c",
    "the La",
]


@pytest.fixture(scope="module")
def story(story):
    extra = ["The KEEPER sang.", "The _keeper_ sang.", "The shop-keeper hid the lampshade."]
    return [*story, *extra * 3]


@pytest.fixture(scope="module")
def model(story):
    return ngram.train(story)


@pytest.fixture(scope="module")
def subwords(story, tmp_path_factory):
    import sentencepiece

    prefix = tmp_path_factory.mktemp("pieces") / "story"
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(story), model_prefix=prefix, vocab_size=250, minloglevel=2
    )
    return f"sp:{prefix}.model"


def written(model, **avoid):
    """What each call that writes gives, by its name, with the prompt that it goes on from."""
    for prompt in PROMPTS:
        before = prompt if model.tokenizer.is_characters else re.sub(r"\w+$", "", prompt)
        yield from (("suggest", before + word) for word in model.suggest(prompt, 5, **avoid))
        yield "continuation", prompt + model.continuation(prompt, 0.05, **avoid)
    for prompt in "The", "The old", "He lit the":
        # In the story only a blocked word follows the longer prompts.
        for how in {}, {"smoothed": True}, {"raw": prompt == "The"}:
            yield from (("complete", each.text) for each in model.complete(prompt, **how, **avoid))
        yield from (("sample", text) for text in model.sample(5, prompt, seed=1, **avoid))
    for how in {}, {"raw": True}, {"smoothed": True}, {"top_k": 3}, {"sentences": 2}:
        yield from (("sample", text) for text in model.sample(15, seed=2, **how, **avoid))
    for how in [{}, {"raw": True}] * 10:
        yield "sample", model.sample(**how, **avoid)[0]
    if model.tokenizer.has_word_tokens:
        for text in "The ___ sat down.", "The old ___ sat down.", "The ___ captain sat down.":
            yield from (("fill", each.text) for each in model.fill(text, **avoid))


@pytest.mark.parametrize("kind", ["words", "whitespace", "chars", "subwords", "ensemble", "view"])
def test_no_call_writes_a_blocked_word(story, subwords, kind):
    options = {
        "whitespace": {"tokenizer": "whitespace"},
        "chars": {"tokenizer": "chars", "order": 7},
        "subwords": {"tokenizer": subwords},
        "ensemble": {"ensemble": True},
    }
    model = ngram.train(story, **options.get(kind, {}))
    if kind == "view":
        model = model.adaptive()
        model.observe(["The Lampwick sat down.", "He lit the Lampwick."] * 3)
    calls = {name for name, _ in written(model)}
    assert {name for name, text in written(model) if has_blocked(text)} == calls
    for texts in list(written(model.blocking(BLOCKED))), list(written(model, avoid=BLOCKED)):
        assert {name for name, _ in texts} == calls
        assert [each for each in texts if has_blocked(each[1])] == []


def test_the_rest_keep_their_order_and_their_scores(model):
    blocking = model.blocking(BLOCKED)
    for context in "The", "The old", "He lit the":
        ranked = model.predict(context, 40)
        expected = [each for each in ranked if not has_blocked(f"{context} {each[0]}")]
        assert blocking.predict(context, 10) == expected[:10] != ranked[:10]
    assert blocking.suggest("The ", 4) == [w for w in model.suggest("The ", 9) if w != "keeper"][:4]
    assert blocking.score("The keeper lit the lamp.") == model.score("The keeper lit the lamp.")
    assert model.blocklist == [] and model.suggest("The kee", 1) == ["keeper"]


def test_the_users_own_words_stay(model):
    blocking = model.blocking(BLOCKED)
    for text in *blocking.sample(3, "The keeper"), blocking.complete("The keeper")[0].text:
        assert text.startswith("The keeper") and not has_blocked(text[10:])
    assert blocking.fill("The keeper ___ down.")[0].text.startswith("The keeper")
    assert blocking.correct("The keeper lit teh lmap.") == "The keeper lit the lmap."
    assert blocking.correct("The olld captain sat down.") == "The olld captain sat down."
    text = "The keeper lived in the lighthouse at the bottom of the steps."
    assert model.sources(text) and not any(map(has_blocked, blocking.sources(text)))


@pytest.mark.parametrize(
    ("entry", "blocked", "allowed"),
    [
        ("darn", ["darn", "DARN", "Darn's", "darn’s", "#darn", "darn-it"], ["darns", "redarn"]),
        ("darn*", ["darn", "Darned", "darns'"], ["dar", "redarned"]),
        ("don", ["Don", "don's"], ["don't", "done"]),
        ("a$$", ["a$$", "A$$"], ["a", "as"]),
        ("año", ["Año"], ["ano"]),
        ("straße", ["STRASSE"], ["strasser"]),
        ("笨蛋", ["你是笨蛋吗"], ["蛋", "笨"]),
    ],
)
def test_what_an_entry_matches(entry, blocked, allowed):
    model = ngram.train([[word] for word in blocked + allowed], tokenizer="whitespace")
    left = {word for word, _ in model.blocking([entry]).predict("", 50)}
    assert left == {*allowed, "</s>"}


def test_the_list_survives_all_that_makes_a_model(model, story, tmp_path):
    blocking, other = model.blocking(BLOCKED), ngram.train(story[:50]).blocking("dog")
    made = [
        blocking.compact(),
        blocking.pruned(size=3000),
        blocking.smoothed("katz"),
        blocking.updated(["The keeper came."]),
        blocking.adaptive(),
        blocking.adaptive().compact(),
        pickle.loads(pickle.dumps(blocking)),
    ]
    for name, each in ("a.ngram", made[0]), ("b.ngram", made[4]), ("c.arpa", blocking):
        each.save(tmp_path / name)
        made.append(ngram.load(tmp_path / name))
    for each in made:
        assert each.blocklist == BLOCKED and "keeper" not in each.suggest("The kee")
    for combine in ngram.merge, ngram.mix:
        assert combine([blocking, other]).blocklist == [*BLOCKED, "dog"]


def test_lists_add_up_and_are_read_as_people_keep_them(model):
    blocking = model.blocking('\ufeffdarn, "heck"\r\n\r\n gosh*; oh my \n').blocking(["", "darn"])
    assert blocking.blocklist == ["darn", "heck", "gosh*", "oh my"]
    assert blocking.blocking(["drat"], replace=True).blocklist == ["drat"]
    assert blocking.blocking([], replace=True).blocklist == []


def test_refusals(model, tmp_path):
    for words, message in (
        (["*darn"], "only for the end"),
        ([3], "strings"),
        (tmp_path, "read_text"),
    ):
        with pytest.raises(ngram.NgramError, match=message):
            model.blocking(words)
    with pytest.raises(ngram.NgramError, match="'lamps', which is blocked"):
        model.blocking(BLOCKED).sample(contains="lamps")
    with pytest.raises(ngram.NgramError, match="in both contains and avoid"):
        model.sample(contains="Keeper", avoid="keeper")
    with pytest.raises(ngram.NgramError, match="a word or a list of words"):
        model.suggest("The", avoid=3)
    tiny = ngram.train(["a b"])
    with pytest.raises(ngram.NgramError, match="meets blocklist;"):
        tiny.blocking("B").sample(raw=True)
    with pytest.raises(ngram.NgramError, match="meets avoid;"):
        tiny.sample(raw=True, avoid="B")
