import os
from pathlib import Path

import pytest

import ngram

ROOT = Path(__file__).parent.parent

os.environ["PYTHONPATH"] = str(ROOT)
# These tests hold compiled kernels to oracles. tests/runtime holds the interpreter to the kernels.
os.environ.setdefault("NGRAM_INTERPRET", "0")


@pytest.fixture(scope="session", autouse=True)
def first_run():
    """With NGRAM_INTERPRET=1, kernels run as after a new installation: small jobs are interpreted.

    To save time, the interpreter gives way to the compiler ten times as soon, and Numba still finds
    a kernel in the cache when it is told to compile it.
    """
    with pytest.MonkeyPatch.context() as patch:
        if os.environ["NGRAM_INTERPRET"] != "0":
            patch.setattr("ngram.runtime.dispatch.Kernel._load", lambda *_: None)
            patch.setattr("ngram.runtime.dispatch.BUDGET", 60_000)
        yield


@pytest.fixture
def pets():
    return ["i like dogs", "i like cats", "i love kangaroos"]


@pytest.fixture(scope="session")
def story():
    return list(ngram.read(ngram.example("harbour.txt")))


@pytest.fixture(scope="session")
def harbour(story):
    return ngram.train(story, 3)


@pytest.fixture
def small_chunks(monkeypatch):
    """Cut even a tiny job into many tasks, as a large one would be."""
    monkeypatch.setattr("ngram.runtime.workspace.CHUNK", 7)
    monkeypatch.setattr("ngram.corpus.blocks.SENTENCES", 11)
    monkeypatch.setattr("ngram.scoring.documents.FEWEST_IN_TASK", 2)
    monkeypatch.setattr("ngram.io.files.BLOCK", 64)


@pytest.fixture(scope="session")
def unseen(story):
    return story[3::4]


@pytest.fixture(scope="session")
def seen(story):
    return [sentence for i, sentence in enumerate(story) if i % 4 != 3]


@pytest.fixture(scope="session")
def mixture(seen):
    model = ngram.train(seen, 4, ensemble=True, min_count=2)
    assert model.ensemble.members
    return model
