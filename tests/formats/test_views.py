"""Adaptive views in files, and the pickles that version 0.2.0 told users to keep them in."""

import json
import os
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import ngram
from ngram.formats.dispatch import load_old_pickle
from ngram.model import model_of
from tests.cli.running import run
from tests.formats.test_model_file import rewritten
from tests.oracle import saved

PICKLES = Path(__file__).with_name("pickles")
EXPECTED = json.loads((PICKLES / "expected.json").read_text())
SENTENCES = EXPECTED.pop("sentences")


def observing(model):
    view = model.adaptive()
    view.observe("The quokka ate the bread. The Zébu slept by the sea. The quokka did too.")
    view.observe("Then the quokka", eos=False)
    return view


@pytest.fixture
def path(harbour, tmp_path):
    observing(harbour).save(path := tmp_path / "view.ngram")
    return path


@pytest.mark.parametrize("kind", ["plain", "ensemble", "stupid", "blank"])
def test_a_view_comes_back_and_goes_on_learning(kind, harbour, mixture, story, tmp_path):
    model = {"ensemble": mixture, "stupid": harbour.smoothed("stupid-backoff")}.get(kind, harbour)
    view = model.adaptive() if kind == "blank" else observing(model)
    view.save(tmp_path / "view.ngram")
    again = ngram.load(tmp_path / "view.ngram")
    assert isinstance(again, ngram.AdaptiveModel)
    assert saved(again.model, tmp_path) == saved(model, tmp_path)
    for text in "woke up.", story[:40], "A wombat came.":
        assert again.vocabulary == view.vocabulary
        assert again.score_many(SENTENCES).tolist() == view.score_many(SENTENCES).tolist()
        assert again.distribution("The").tolist() == view.distribution("The").tolist()
        assert again.suggest("The zé") == view.suggest("The zé")
        assert saved(again, tmp_path) == saved(view, tmp_path)
        again.observe(text)
        view.observe(text)


def test_arpa_cannot_hold_a_view(harbour, tmp_path):
    with pytest.raises(ngram.NgramError, match="ARPA cannot hold"):
        observing(harbour).save(tmp_path / "view.arpa")


@pytest.mark.parametrize("command", [["prune", "--size", "900"], ["update", "-"]])
def test_a_command_that_would_drop_what_was_observed_refuses(path, command):
    result = run(command[0], str(path), *command[1:], "-o", f"{path}.new", stdin="a", fails=True)
    assert "would be lost" in result.output


def with_settings(**changes):
    def change(metadata, _):
        settings = json.loads(metadata["settings"])
        metadata["settings"] = json.dumps(settings | {"view": settings["view"] | changes})

    return change


def with_item(name, index, value):
    return lambda _, arrays: arrays[f"view.{name}"].put(index, value)


def with_words(text):
    return lambda _, arrays: arrays.update({"view.words": np.frombuffer(text, np.uint8)})


@pytest.mark.parametrize(
    "change",
    [
        with_item("keys", 2, ~(1 << 30 | 1 << 20)),  # a column past the last
        with_item("keys", 2, ~(1 << 50)),  # a context past the last
        with_item("keys", 4, ~(2 << 30)),  # a context that is a word
        with_item("keys", 3, 0),  # twice the same
        with_item("counts", 5, np.nan),
        with_item("counts", 5, -1),
        with_item("counts", 0, 1),
        with_item("times", 3, 1 << 40),
        with_item("biases", 1, 900),
        with_words(b"[]"),
        with_words(b'["a1","a1","a2","a3","a4","a5"]'),
        with_words(b'["the","a1","a2","a3","a4","a5"]'),
        with_settings(time=0),
        with_settings(unfinished=-1),
        with_settings(unfinished=1 << 200),
        with_settings(unfinished=1 << 29),
        with_settings(unfinished="3"),
        lambda _, arrays: arrays.pop("view.times"),
    ],
)
def test_a_damaged_view_is_refused(path, change):
    with pytest.raises(ngram.NgramError, match="damaged"):
        ngram.load(rewritten(path, change))


@pytest.mark.parametrize("name", EXPECTED)
def test_an_old_pickle_is_converted_and_scores_as_it_did(name, tmp_path):
    run("convert", f"{PICKLES}/{name}.pickle", "-o", f"{tmp_path}/new.ngram")
    model = ngram.load(tmp_path / "new.ngram")
    assert isinstance(model, ngram.AdaptiveModel) == ("view" in name)
    assert model.score_many(SENTENCES) == approx(EXPECTED[name]["before"], rel=1e-9)
    if "view" in name:
        model.observe("woke up.")
        assert model.score_many(SENTENCES) == approx(EXPECTED[name]["after"], rel=1e-9)


@pytest.mark.parametrize("name", ["model", "pruned-view"])
def test_load_never_unpickles(name):
    with pytest.raises(ngram.NgramError, match=r"is a pickle.*ngram convert"):
        ngram.load(PICKLES / f"{name}.pickle")


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_pickle_of_anything_else_is_refused_and_not_run(harbour, tmp_path):
    for other in MakesAFolder(tmp_path / "made"), [1, 2], np.array([None]), harbour:
        (old := tmp_path / "old.pickle").write_bytes(pickle.dumps(other))
        with pytest.raises(ngram.NgramError, match="not a pickle of one model or view"):
            load_old_pickle(old)
    assert not (tmp_path / "made").exists()


def test_a_damaged_pickle_is_refused_or_answers(tmp_path):
    data, rng, opened = (PICKLES / "ensemble-view.pickle").read_bytes(), random.Random(0), 0
    for _ in range(150):
        damaged = bytearray(data[: rng.choice([len(data)] * 9 + [rng.randrange(9, len(data))])])
        damaged[rng.randrange(2, len(damaged))] = rng.randrange(256)
        (old := tmp_path / "old.pickle").write_bytes(damaged)
        try:
            view = model_of(load_old_pickle(old), old)
        except ngram.NgramError:
            continue
        with np.errstate(all="ignore"):
            view.observe("woke up.")
            opened += len(view.score_many(SENTENCES)) == 2 and bool(view.predict("the"))
    assert 15 < opened < 135
