"""Revision 2 of `words`, whose tokens record irregular spacing."""

import random
from dataclasses import replace
from pathlib import Path

import pytest
import regex

import ngram
from ngram.tokens.tokenizer import Tokenizer

OLD = Path(__file__).with_name("revision-1.model")  # saved by version 0.2
LINES = [
    "nice one <:party_owl:123456789012345678> see you there :owl_face:",
    "ask <@234567890123456789> about <#12>, <@!34><@&56>",
    "toast &amp; jam for tea &lt;3 R&amp;B &lt;b&gt;",
    "That pie was **really very** good, ~~not quite~~ *so they say*.",
    "Read [the notes](https://example.org/notes_(1)) first.",
    "[![build](a.svg)](https://a.example) <https://b.example>",
    "### Call `f(x, y)` with `--all` or a[0].b",
    "wait...what ?? no,really , i mean it !!!",
    "@ann_ @_bo #a#b ;__; hi:) (: ((((hugs))))",
    'open ".cfg" as \'plain text\' in name=""',
    "so good😀 😀😀 right",
]
PROSE = ['"Well," he said, "it is (so) late!"', "Yes, it is late!", "No, it is not."] * 2


@pytest.mark.parametrize("line", LINES)
def test_a_line_comes_back_from_a_model_of_it_alone(line, tmp_path):
    ngram.train([line], order=40).save(tmp_path / "m")
    assert ngram.load(tmp_path / "m").sample(1, raw=True) == [line]


def test_lines_come_back_from_a_model_of_them_all():
    model = ngram.train(LINES + PROSE, order=40)
    assert set(model.sample(400, seed=0, raw=True)) == set(LINES + PROSE)
    assert all(map(model.is_copy, LINES))


def test_any_spacing_of_words_and_symbols_survives():
    # Straight quotes are left out, as their side is a guess.
    rng = random.Random(0)
    bits = [*"!#$%&()*+,-./:;<=>?@[\\]^_`{|}~“”«»—…😀é1", *["a", "Bc", "&lt;", "](", " ", " "] * 3]
    lines = [" ".join("".join(rng.choices(bits, k=9)).split()) for _ in range(5_000)]
    lines.append("a,(b)-" * 2_000)
    tokenizer = ngram.train([*lines, *["It ends."] * 5_000], 1).tokenizer
    assert [tokenizer.join(tokenizer.tokens(line)) for line in lines] == lines


@pytest.mark.parametrize("text", [PROSE, ["Il dit : « Oui ! »", "Non !"], ["it is , ( so ) ."]])
def test_text_that_keeps_to_any_one_custom_has_ordinary_tokens(text):
    tokens = {token for line in text for token in Tokenizer(revision=1).tokens(line)}
    assert set(ngram.train(text).vocabulary[3:]) == tokens


def test_only_a_spacing_that_was_seen_is_a_token_of_its_own():
    model = ngram.train([*PROSE, "it is late !"])
    assert model.tokenizer.tokens("late! late ! no ,it") == [
        "late",
        "!",
        "late",
        "␣!␣",
        "no",
        ",",
        "it",
    ]
    assert model.score_many(["no ,it"] * 20)[0] == pytest.approx(model.score("No, it".lower()))
    assert "␣!␣" not in ngram.train([*PROSE, "it is late !"], min_count=2).vocabulary


def test_a_symbol_asked_for_is_found_however_it_is_spaced():
    model = ngram.train(["it is late!", "it is late!", "it is early !", "it is dark.", "a ( b )"])
    assert set(model.sample(50, seed=0, avoid=["!", "a"])) == {"it is dark."}
    assert model.sample(1, contains="!") == ["it is late!"]
    assert model.sample(1, ends_with="early") == ["it is early !"]
    assert not any("!" in word for word in model.suggest("it is early ", k=20))


def test_the_end_of_a_prompt_may_touch_what_follows():
    tokenizer = ngram.train(['say "a b" (c d) **e f** g** h', '" x ( y', "(z)"]).tokenizer
    for prompt, whole in [('say "', 'say "a'), ("b (", "b (c"), ("d **", "d **e")]:
        assert tokenizer.prompt_tokens(prompt) == tokenizer.tokens(whole)[:-1]
    assert tokenizer.prompt_tokens("x ( ") == ["x", "␣(␣"]


def test_apostrophes_are_written_as_the_corpus_wrote_them():
    curly = ngram.train(["it’s late"])
    assert ("it's" in curly.vocabulary, curly.sample(1, raw=True)) == (True, ["it’s late"])
    rare = ngram.train(["it's late"] * 20 + ["it’s dark"])
    assert set(rare.sample(300, seed=0, raw=True)) == {"it's late", "it’s dark"}
    assert rare.suggest("it’s ", k=1) == ["late"]
    assert "it’s" not in ngram.train(["it's late", "it’s dark"]).vocabulary


def test_merging_settles_afresh_which_spacing_is_usual():
    english, french = ["Yes!", "No!", "Oh !"], ["Oui !", "Non !", "Si !", "Ah!"]
    parts, whole = [ngram.train(english), ngram.train(french)], ngram.train(english + french)
    assert ngram.merge(parts).vocabulary == whole.vocabulary
    assert ngram.merge(parts).score("No!") == whole.score("No!")
    mixed = ngram.mix(parts)
    assert [mixed.complete(word, k=1)[0].text for word in ("Yes", "Oui")] == [
        "Yes!",
        "Oui !",
    ]


def test_a_model_saved_earlier_keeps_its_rules(tmp_path):
    text = "tea &amp; jam , <@12> \x1b[1m"
    tokens = ["tea", "&", "amp", ";", "jam", ",", "<", "@12", ">", "[", "1m"]
    old = ngram.load(OLD)
    assert old.sample(1, raw=True) == ["So — then it was 5 € or more."]
    old.updated([text]).save(tmp_path / "m")
    assert old.tokenizer.tokens(text) == ngram.load(tmp_path / "m").tokenizer.tokens(text) == tokens
    assert set(tokens) <= set(ngram.load(tmp_path / "m").vocabulary)


def test_revisions_combine_only_where_they_agree():
    old = ngram.load(OLD)
    merged = ngram.merge([ngram.train(PROSE, old.order), old])
    assert replace(merged.tokenizer, spacing=()) == replace(old.tokenizer, spacing=())
    assert merged.score(PROSE[0]) == old.updated(PROSE).score(PROSE[0])
    with pytest.raises(ngram.NgramError, match=r"earlier ngram.*'&amp;'.*train that one again"):
        ngram.merge([old, ngram.train(["tea &amp; jam"], old.order)])


def test_a_model_saved_earlier_can_be_mixed_with_any_new_one():
    old, new = ngram.load(OLD), ngram.train(["tea &amp; jam!", "So late!", "So early !"])
    for mixed in ngram.mix([old, new], [3, 1]), ngram.mix([new, old], [1, 3]):
        assert mixed.tokenizer.tokens("tea &amp; jam !") == ["tea", "&amp;", "jam", "␣!␣"]
        assert mixed.prob("So") == pytest.approx(0.75 * old.prob("So") + 0.25 * new.prob("So"))
        assert sum(mixed.prob(word, "tea &amp;") for word in mixed.vocabulary) == pytest.approx(1)
        assert mixed.is_copy("So — then it was 5 € or more.")
    assert ngram.mix([old, ngram.train(PROSE)]).tokenizer.revision == 1


@pytest.mark.parametrize("name", ["words", "chars", "nltk"])
def test_colour_codes_are_not_tokens(name):
    coloured = ["\x1b[1;31mERROR\x1b[0m disk \x1b[38;5;208mfull\x1b(B\x1b[m\x1b[K"] * 20
    plain = ngram.train(["ERROR disk full"] * 20, tokenizer=name)
    assert ngram.train(coloured, tokenizer=name).vocabulary == plain.vocabulary
    assert plain.score(coloured[0]) == plain.score("ERROR disk full")


@pytest.mark.parametrize("name", ["words", "chars"])
def test_flags_are_cut_as_unicode_cuts_them(name):
    rng = random.Random(0)
    for _ in range(500):
        text = "🇫" + "".join(rng.choices("🇫🇷🇫🇷\u200d\ufe0f\u0903😀", k=9))
        assert Tokenizer(name).tokens(text) == regex.findall(r"\X", text)
    # Counting back through the run for each flag would take minutes.
    assert Tokenizer(name).tokens("🇫🇷" * 100_000) == ["🇫🇷"] * 100_000
