import math
from pathlib import Path

import pytest
from pytest import approx

import ngram
from tests.cli.running import records, run
from tests.oracle import random_corpus

FILES = {
    name: Path(__file__).parent / f"vocabularies/vocab-{name}.txt"
    for name in ("tiny", "more", "test")
}
FRENCH = [
    "Le gardien allume la lampe chaque soir.",
    "Les bateaux rentrent au port avant la nuit.",
    "La boulangère ouvre sa porte et regarde la mer.",
    "Il pleut sur les toits, et le chat dort près du feu.",
    "Nous avons mangé du pain avec les pêcheurs.",
]


@pytest.fixture(scope="module")
def unequal():
    return {name: ngram.train(ngram.read(FILES[name])) for name in ("tiny", "more")}


def test_less_text_does_not_win_once_the_vocabulary_is_shared(unequal):
    test = list(ngram.read(FILES["test"]))
    tiny, more = (model.evaluate(test).perplexity for model in unequal.values())
    assert tiny < more
    tiny, more = (m.evaluate(test, vocabulary_size=100_000).perplexity for m in unequal.values())
    assert tiny > more
    assert ngram.classify(unequal, test)[0].label == "more"


@pytest.mark.parametrize("options", [{}, {"min_count": 2}])
@pytest.mark.parametrize("adapt", [False, True])
def test_unknown_words_share_unk(seen, options, adapt):
    model, text = ngram.train(seen, **options), ["The quokka saw a yak."]
    plain, shared = (model.evaluate(text, adapt=adapt, vocabulary_size=n) for n in (None, 5_000))
    sharers = (5_000 - len(model.vocabulary) + 1) / max(model.vocabulary.folded, 1)
    assert shared.logprob == approx(plain.logprob - 2 * math.log(sharers))
    assert shared.perplexity_known == approx(plain.perplexity_known)
    with pytest.raises(ngram.NgramError, match="vocabulary_size"):
        model.evaluate(text, vocabulary_size=10)


@pytest.mark.parametrize(
    "options",
    [{}, {"tokenizer": "chars"}, {"smoothing": "mle"}, {"epsilon": 1}, {"lowercase": True}],
    ids=str,
)
def test_languages_from_unequal_amounts_of_text(seen, unseen, options):
    models = {"en": ngram.train(seen, **options), "fr": ngram.train(FRENCH, **options)}
    texts = [
        *unseen[:20],
        "Le chat regarde les bateaux. Il dort.",
        "Сторож зажигает лампу",
        "",
        None,
    ]
    found = ngram.classify(models, texts)
    assert [each.label for each in found] == ["en"] * 20 + ["fr", None, None, None]
    assert [sum(each.probabilities.values()) for each in found] == approx([1] * len(texts))
    assert found[-1].probabilities == {"en": 0.5, "fr": 0.5}
    assert ngram.classify(models, texts[20:21])[0].probabilities == approx(found[20].probabilities)


@pytest.mark.parametrize("tokenizer", ["words", "chars"])
def test_capitals_and_emoji_do_not_hide_a_language(seen, tokenizer):
    corpora = {"en": seen, "fr": FRENCH}
    models = {name: ngram.train(text, tokenizer=tokenizer) for name, text in corpora.items()}
    expected = {
        "THE BOATS CAME HOME BEFORE THE STORM": "en",
        "LE CHAT REGARDE LES BATEAUX": "fr",
        "СТОРОЖ ЗАЖИГАЕТ ЛАМПУ": None,
        "The boats came home 😀😀😀😀😀😀": "en",
        "😀😀😀": None,
    }
    assert [each.label for each in ngram.classify(models, list(expected))] == [*expected.values()]


def test_an_address_does_not_hide_a_language(harbour):
    texts = [f"{text} https://example.com/a?x=1&qz=45 @kq_77" for text in ("See the boats", "Море")]
    assert [each.label for each in ngram.classify({"en": harbour}, texts)] == ["en", None]


def test_models_of_capitals_or_numbers_keep_their_own_texts(seen, unseen):
    corpora = {"usual": seen, "loud": [s.upper() for s in seen], "digits": ["1 2 3", "3 2 1"] * 9}
    models = {name: ngram.train(text) for name, text in corpora.items()}
    found = ngram.classify(models, [unseen[0], "1 2 3"])
    assert [each.label for each in found] == ["usual", "digits"]
    found = ngram.classify(models, [text.upper() for text in unseen[:20]])
    assert [each.label for each in found] == ["loud"] * 20


def test_a_fragment_does_not_go_to_the_model_that_expects_least(harbour):
    texts = ["looked at the", "boats came", "of the sea"]
    found = ngram.classify({"fr": ngram.train(FRENCH[:2]), "en": harbour}, texts)
    assert [each.label for each in found] == ["en"] * 3


@pytest.mark.parametrize("tokenizer", ["words", "chars"])
def test_a_script_of_many_characters_is_told_from_foreign_text(tokenizer):
    characters = "".join(map(chr, range(0x4E00, 0x4E00 + 2_000)))
    texts = list(map("".join, random_corpus(1, characters, 1_020, longest=20)))
    model = ngram.train(texts[20:], tokenizer=tokenizer)
    found = ngram.classify(
        {"zh": model}, [*texts[:20], "The keeper lit the lamp.", "Море спокойно"]
    )
    assert [each.label for each in found] == ["zh"] * 20 + [None, None]


def test_every_kind_of_model_takes_part(mixture, harbour, unseen):
    (view := ngram.train(FRENCH).adaptive()).observe("Le quokka dort.")
    for english in mixture, harbour.pruned(min_counts=2):
        found = ngram.classify({0: english, 1: view}, [unseen[0], "Le quokka regarde la mer."])
        assert [each.label for each in found] == [0, 1]


def test_what_cannot_be_compared_is_refused(harbour, pets):
    for other, message in (
        (ngram.train(pets, lowercase=True), "split text differently"),
        (ngram.train(pets, smoothing="stupid-backoff"), "not probabilities"),
        ("pets.ngram", "a model for each label"),
    ):
        with pytest.raises(ngram.NgramError, match=message):
            ngram.classify({"a": harbour, "b": other}, ["the sea"])
    with pytest.raises(ngram.NgramError, match=r"\[text\]"):
        ngram.classify({"a": harbour}, "the sea")


def test_the_commands(harbour, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    harbour.save("en.ngram")
    ngram.train(FRENCH).save("other.ngram")
    command, text = ["classify", "-m", "en.ngram", "-m", "fr=other.ngram"], "the sea\n\nle port\n"
    lines = run(*command, stdin=text).stdout.splitlines()
    assert [line.split("\t")[0] for line in lines] == ["en", "none", "fr"]
    assert [each["label"] for each in records(*command, stdin=text)] == ["en", None, "fr"]
    assert "its own" in run(*command, "-m", "en.ngram", stdin=text, fails=True).output
    (result,) = records("evaluate", "en.ngram", "--vocabulary-size", "9999", stdin="a yak")
    assert result["logprob"] == approx(harbour.evaluate(["a yak"], vocabulary_size=9999).logprob)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,label,body\nx7,old,the sea\n"),
        ("a.jsonl", '{"id": "x7", "label": "old", "body": "the sea"}\n'),
    ],
)
def test_the_command_keeps_a_records_fields(harbour, tmp_path, monkeypatch, name, content):
    monkeypatch.chdir(tmp_path)
    harbour.save("en.ngram")
    Path(name).write_text(content)
    command = ["classify", "-m", "en.ngram", name, "--column", "body"]
    assert "--prefix" in run(*command, "--json", fails=True).output
    added = {"lm_label": "en", "lm_probabilities": {"en": 1}}
    own = {"id": "x7", "label": "old", "body": "the sea"}
    assert records(*command, "--prefix", "lm_") == [own | added]
