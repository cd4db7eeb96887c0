import hashlib
import os
from pathlib import Path

import pytest

import ngram

ROOT = Path(__file__).parent.parent

# Numba misses a change to a kernel that is called from another file, so each state of the kernels'
# sources gets a cache of its own.
_sources = (path.read_bytes() for path in sorted((ROOT / "ngram").rglob("*.py")))
_digest = hashlib.sha256(b"".join(source for source in _sources if b"jit" in source)).hexdigest()
os.environ["NUMBA_CACHE_DIR"] = str(ROOT / ".numba_cache" / _digest[:16])
os.environ["PYTHONPATH"] = str(ROOT)


@pytest.fixture
def pets():
    return ["i like dogs", "i like cats", "i love kangaroos"]


@pytest.fixture(scope="session")
def story():
    return list(ngram.read(ngram.example("harbour.txt")))


@pytest.fixture(scope="session")
def harbour(story):
    return ngram.train(story)


@pytest.fixture
def small_chunks(monkeypatch):
    """Cut even a tiny job into many tasks, as a large one would be."""
    monkeypatch.setattr("ngram.parallel.CHUNK", 7)
    monkeypatch.setattr("ngram.text.blocks.SENTENCES", 11)
    monkeypatch.setattr("ngram.query.scoring._WORTH_A_THREAD", 2)
    monkeypatch.setattr("ngram.files.BLOCK", 64)
