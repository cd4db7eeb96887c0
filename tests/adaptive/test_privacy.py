"""Secrets, `forget`, and files of only what was learned."""

import json
import math
import os
import pickle
import random
import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from pytest import approx

import ngram
from ngram.adaptive import blending
from ngram.adaptive.blending import LIFE
from ngram.io import atomic
from tests.cli.running import run
from tests.formats.test_model_file import rewritten
from tests.tokens.test_subwords import KINDS, LIMITS

SECRETS = [
    "hunter2!x",
    "correct!horse",
    "Tr0ub4dor&3",
    "4111 1111 1111 1111",
    "4111-1111-1111-1111",
    "+1 (555) 123-4567",
    "7391",
    "ann.lee@example.org",
    "sk-proj-AbCdEfGh",
    "correcthorsebatterystaple",
]


@pytest.fixture(scope="module", params=["words", "whitespace", "chars", "subwords", "ensemble"])
def model(request, seen, tmp_path_factory):
    tokenizer = request.param
    if tokenizer == "ensemble":
        return request.getfixturevalue("mixture")
    if tokenizer == "subwords":
        (path := tmp_path_factory.mktemp("hf") / "t").write_text(
            json.dumps(LIMITS | KINDS["bytes"])
        )
        tokenizer = f"hf:{path}"
    return ngram.train([*seen, "Rooms 4111 and 1111 are free."], 3, tokenizer=tokenizer)


def having_seen(model, *texts):
    view = model.adaptive()
    for text in texts:
        view.observe(text)
    return view


def saved(view, folder):
    view.save(folder / "learned", model=False)
    return (folder / "learned").read_bytes()


def totals(view):
    table, counts = view._memory.recent.as_table()
    return dict(zip(map(tuple, table.tolist()), counts[:, 1].tolist(), strict=True))


@pytest.mark.parametrize("secret", SECRETS)
def test_one_sighting_of_a_secret_leaves_no_trace_of_which_it_was(model, secret, tmp_path):
    view, other = (having_seen(model, f"He said {each} to her.") for each in (secret, "zq81"))
    assert saved(view, tmp_path) == saved(other, tmp_path)
    assert secret.encode() not in pickle.dumps(view)
    view.observe(text := f"He said {secret} to her.")
    assert view.score(text) > other.score(text) + 1


def test_no_call_offers_a_secret_until_it_comes_again(harbour):
    def offers(view):
        return [
            view.suggest("My password is ", 50),
            view.predict("My password is", 50),
            view.continuation("My password is swordf"),
            view.complete("My password is swordf", 5),
        ]

    view = having_seen(harbour, "My password is swordfish.")
    assert "ish" not in view.continuation("My password is swordf")
    assert "swordfish" not in repr([offers(view), view.fill("My password is ___.", 500)])
    view.observe(["My", "password", "is", "swordfish", "."])
    assert all("ish" in repr(offer) for offer in offers(view))


@pytest.mark.parametrize(
    "text", [["Ring", "555", "0199"], "PIN for the door: 0199", "密码是ab0199。"]
)
def test_secrets_are_found_in_tokens_and_in_unspaced_text(harbour, text):
    view = harbour.adaptive()
    view.observe(text, eos=False)
    assert len(view.vocabulary) > len(harbour.vocabulary)
    assert "0199" not in "".join(view.vocabulary)


@pytest.mark.parametrize(
    "word", ["quokka", "Priyanka", "McDonald", "O'Brien", "sea-quokka", "Zébu"]
)
def test_an_ordinary_word_is_offered_at_once(harbour, word):
    assert word in having_seen(harbour, f"Look!--{word} came.").suggest(f"Then {word[:-1]}")


@pytest.mark.parametrize(
    "opening",
    [
        "my pin is",
        "pw",
        "The password's",
        "Password -",
        "Our passwords are",
        "The door code is",
        "The password for the new office wifi is",
    ],
)
def test_a_plain_word_is_a_secret_however_it_is_announced(harbour, opening):
    assert "swordfish" not in having_seen(harbour, f"{opening} swordfish").vocabulary


@pytest.mark.skipif(sys.platform == "win32", reason="it has no modes")
def test_a_learned_file_is_private_from_its_creation(harbour, tmp_path, monkeypatch):
    modes = []
    monkeypatch.setattr(atomic, "_lock", lambda f, wait: modes.append(os.fstat(f.fileno())[0]))
    (path := tmp_path / "learned").touch(0o644)
    saved(harbour.adaptive(), tmp_path)
    assert [mode & 0o777 for mode in (*modes, path.stat().st_mode)] == [0o600, 0o600]


def test_a_password_is_found_in_text_that_comes_a_word_at_a_time(harbour):
    view = harbour.adaptive()
    for word in "Priyanka's", "password", "is", "swordfish", "or", "hunter2", "today":
        view.observe(word, eos=False)
    assert view.vocabulary[len(harbour.vocabulary) :] == [
        word for word in ("Priyanka's", "password", "or", "today") if word not in harbour.vocabulary
    ]


def test_numbers_that_the_model_has_are_learned():
    model = ngram.train(["1 2 3", "3 2 1"], tokenizer="whitespace")
    assert having_seen(model, "1 3 2").score("1 3 2") > model.score("1 3 2") + 1


@pytest.mark.parametrize("forgotten", ["quokka", "keeper"])
def test_forgetting_is_never_having_counted_the_word(harbour, unseen, forgotten, monkeypatch):
    monkeypatch.setattr(blending, "RATE", 0.0)
    text = ["The Quokka's yak saw the KEEPER, the quokka-like emu and a quokka.", *unseen[:20]]
    view = having_seen(harbour, text)
    view.forget(forgotten.title())
    events = []
    for sentence in text:
        words = ["<s>", "<s>", *harbour.tokenizer.tokens(sentence), "</s>"]
        events += zip(words, words[1:], words[2:], strict=False)
    rng = random.Random(0)
    for far, near, word in [*events[:15], *rng.sample(events, 30)]:
        if word not in view.vocabulary:
            assert forgotten in word.lower()
            continue
        context = [each for each in (far, near) if each != "<s>"]
        bos = far == "<s>"
        prob, mass = harbour.prob(word, context, bos=bos) * (word in harbour.vocabulary), 1
        for length, age in np.ndindex(3, 2):
            counts = [
                (event[2], 1 if age else math.exp((time - len(events)) / LIFE))
                for time, event in enumerate(events)
                if event[2 - length : 2] == (far, near)[2 - length :]
                and forgotten not in " ".join(event[2 - length :]).lower()
            ]
            total = sum(count for _, count in counts)
            weight = math.exp(blending.BIASES[length, age])
            weight /= (1 + total) ** blending.POWERS[length, age]
            prob += weight * sum(count for each, count in counts if each == word)
            mass += weight * total
        assert view.prob(word, context, bos=bos) == approx(prob / mass)


@pytest.mark.parametrize("word", ["zyqux", "zyq7!x", "жук"])
def test_a_forgotten_word_leaves_no_trace_under_any_tokenizer(model, word, tmp_path):
    texts = [f"A {form} ate." for form in (word, word.title(), word.upper(), f"{word}’s")] * 2
    view = having_seen(model, "The emu sat.", *texts)
    view.observe(f"The {word}", eos=False)
    before = view.score(texts[0])
    view.forget(word)
    view.observe("sat.")
    for each in view, model.adaptive(saved(view, tmp_path) and tmp_path / "learned"):
        assert each.distribution("A").sum() == approx(1)
        assert each.score("The emu sat.") > model.score("The emu sat.")
        assert word not in [found.lower() for found in each.suggest(f"A {word[:2]}", 20)]
        assert word[1:3] not in "".join(each.vocabulary[len(model.vocabulary) :]).lower()
    assert word[:3] not in saved(view, tmp_path).decode(errors="ignore").lower()
    tokens = model.tokenizer.tokens_inside(word)
    if all(token in view.vocabulary for token in tokens):
        columns = list(map(view.vocabulary.index, tokens))
        inner = {(1, 0, a + blending.SHIFT, b) for a, b in pairwise(columns[1:])}
        assert inner.isdisjoint(totals(view))
        assert view.score(texts[0]) < before - 3


def test_forgetting_spares_other_words(model):
    view = having_seen(model, "The quokka took a look.", "Don't, said Annabel.")
    before, score = totals(view), view.score("Don't look.")
    for word in "zebra", "quokkas":
        view.forget(word)
    assert totals(view) == before
    view.forget("quokka")
    assert view.score("Don't look.") == approx(score, abs=2)
    if model.tokenizer.has_word_tokens:
        before = totals(view)
        view.forget("Ann")
        view.forget("don")
        assert totals(view) == before


def test_a_view_that_forgets_all_is_the_model_and_can_learn_again(harbour):
    view = harbour.adaptive()
    view.observe("quokka", eos=False)
    copy = view.adaptive()
    assert "quokka" in view.vocabulary
    view.forget("Quokka's")
    assert view.score("The keeper sat.") == approx(harbour.score("The keeper sat."))
    view.observe("yak")
    assert (view.vocabulary[-1], copy.vocabulary[-1]) == ("yak", "quokka")
    for word in "", None, ["yak"]:
        with pytest.raises(ngram.NgramError, match="one word"):
            view.forget(word)


def test_what_was_learned_comes_back_on_any_copy_of_the_model(model, tmp_path):
    view = having_seen(model, "The quokka ate the bread.")
    view.observe("Then the quokka", eos=False)
    assert len(saved(view, tmp_path)) < 10_000
    assert sys.platform == "win32" or (tmp_path / "learned").stat().st_mode & 0o777 == 0o600
    model.save(tmp_path / "m")
    view.observe("slept.")
    copies = [
        ngram.load(tmp_path / "m"),
        view,
        ngram.Model(replace(model._contents, sentences=None)),
    ]
    for copy in copies if model.ensemble else [*copies, model.compact(bits=16)]:
        again = copy.adaptive(tmp_path / "learned")
        again.observe("slept.")
        assert again.score(text := "The quokka slept.") == approx(view.score(text), abs=0.01)


def test_another_model_is_refused(harbour, story, mixture, tmp_path):
    saved(having_seen(harbour, "A quokka."), tmp_path)
    others = [
        mixture,
        ngram.train(story, harbour.order + 1),
        ngram.train(story * 2, harbour.order),
        harbour.smoothed("katz"),
        harbour.pruned(size=2000),
    ]
    for other in others:
        with pytest.raises(ngram.NgramError, match="another model"):
            other.adaptive(tmp_path / "learned")


def test_a_model_keeps_its_digest_from_one_release_to_the_next(tmp_path):
    view = ngram.train(["i like dogs", "you like cats"], 2).adaptive()
    assert b'"model":"3100008174c3100fd95209b90b5692dd"' in saved(view, tmp_path)


def test_mistakes_with_files_are_named(harbour, tmp_path):
    view, path = having_seen(harbour, "A quokka."), tmp_path / "learned"
    whole = saved(view, tmp_path)
    harbour.save(tmp_path / "m")
    (tmp_path / "cut").write_bytes(whole[:-20])
    unsound = json.dumps({"time": 4, "unfinished": 10**40})
    for call, message in [
        (lambda: ngram.load(path), r"model\.adaptive"),
        (lambda: harbour.adaptive(tmp_path / "m"), "with load"),
        (lambda: harbour.adaptive(tmp_path / "cut"), "damaged"),
        (lambda: harbour.adaptive(rewritten(path, lambda m, _: m.update(version="2"))), "newer"),
        (lambda: harbour.adaptive(rewritten(path, lambda m, _: m.update(settings=unsound))), "dam"),
        (lambda: harbour.adaptive(["A quokka."]), "observe"),
        (lambda: view.save(tmp_path / "m", model=False), "would be lost"),
        (lambda: view.save(tmp_path / "v.arpa", model=False), "ARPA"),
    ]:
        with pytest.raises(ngram.NgramError, match=message):
            call()


def test_commands_use_and_change_what_was_learned(harbour, tmp_path):
    model, learned, whole = (str(tmp_path / name) for name in ("m", "learned", "whole"))
    harbour.save(model)
    saved(view := having_seen(harbour, "The quokka saw a yak."), tmp_path)
    view.save(whole)
    for command in "suggest", "continuation", "complete":
        assert "quokka" in run(command, model, "The quokk", "--learned", learned, "--json").stdout
    assert "quokka" in run("predict", model, "The", "--learned", learned).stdout
    filled = run("fill", model, "The ___ saw", "--choices", "emu,quokka", "--learned", learned)
    assert "quokka" in filled.stdout.splitlines()[0]
    run("forget", model, "quokka", "--learned", learned)
    run("forget", whole, "quokka")
    for each in harbour.adaptive(learned), ngram.load(whole):
        assert "quokka" not in each.vocabulary
        assert "yak" in each.vocabulary
    assert "--learned" in run("forget", model, "yak", fails=True).stderr
