import gzip
import io
import pickle
import random
import textwrap
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ngram
from ngram.corpus.blocks import blocks
from ngram.corpus.reading import sentences_in
from ngram.corpus.sentences import SPLITTERS
from ngram.corpus.text import MISSING

WORDS = "Mr. No. 5 1. harbours. Harbours morning ! ? . The the café— well- “Go.” ’ € I. z. B."
BITS = [
    *WORDS.split(),
    *["\n", "\n", "\n\n", "\n \n", "\xa0", "  ", "lighthouse. The", "lighthouse.\nÉ"],
]


@pytest.mark.parametrize("split", SPLITTERS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_sentences_do_not_depend_on_the_cuts(tmp_path, monkeypatch, split, encoding):
    rng = random.Random(1)
    for _ in range(30):
        bits = BITS if encoding == "cp1252" else [*BITS, "来了。他", "😀"]
        text = " ".join(rng.choices(bits, k=200))
        (tmp_path / "a").write_text(text, encoding, newline=rng.choice(["\n", "\r\n", "\r"]))
        monkeypatch.setattr("ngram.io.files.BLOCK", rng.randint(4, 90))
        monkeypatch.setattr("ngram.corpus.sources.PART", rng.randint(20, 300))
        named = encoding if encoding == "cp1252" else None
        parts = ngram.read(tmp_path / "a", split=split, encoding=named).parts()
        found = [block for part in pickle.loads(pickle.dumps(parts)) for block in part.blocks()]
        assert all(isinstance(block, list) or block[-1:] in b"\n" for block in found)
        assert [s for block in found for s in sentences_in(block)] == list(SPLITTERS[split](text))


def test_a_large_file_is_several_parts_unless_compressed(tmp_path, monkeypatch, story):
    monkeypatch.setattr("ngram.corpus.sources.PART", 5_000)
    monkeypatch.chdir(tmp_path)
    text = "\n\n".join(textwrap.fill(" ".join(story[i : i + 6])) for i in range(0, 400, 6))
    (tmp_path / "a").write_text(text, "utf-8")
    (tmp_path / "b").write_bytes(gzip.compress(text.encode()))
    plain, packed = ngram.read("a"), ngram.read("b")
    monkeypatch.chdir("/")
    assert len(plain.parts()) > 3
    assert len(packed.parts()) == 1
    assert list(plain) == list(packed)
    assert (plain.splits, packed.splits) == ({"a": "prose"}, {"b": "prose"})


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(tmp_path, monkeypatch, encoding):
    lines = ["plain words here"] * 500 + ["We met at the café"]
    (tmp_path / "a").write_text("\n".join(lines), encoding)
    for block in 7, 1000, len("\n".join(lines)):
        monkeypatch.setattr("ngram.io.files.BLOCK", block)
        assert list(ngram.read(tmp_path / "a", encoding=encoding)) == lines


@pytest.mark.parametrize("split", ["paragraphs", "prose"])
def test_one_long_line_is_never_held_whole(tmp_path, monkeypatch, split):
    monkeypatch.setattr("ngram.io.files.BLOCK", 10_000)
    (tmp_path / "a").write_text("The boat left the harbour. " * 40_000)
    corpus = ngram.read(tmp_path / "a", split=split)
    next(iter(corpus))
    tracemalloc.start()
    sentences = sum(1 for _ in corpus)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sentences == 40_000
    assert peak < 400_000


def test_a_pipe_can_be_read_again_but_not_sent(monkeypatch):
    monkeypatch.setattr("ngram.io.files.BLOCK", 4)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"a b\nc d\n"))))
    corpus = ngram.read("-")
    assert list(zip(corpus, corpus, strict=True)) == [("a b", "a b"), ("c d", "c d")]
    with pytest.raises(ngram.NgramError, match="save the text"):
        pickle.dumps(corpus.parts())


CONTAINERS = [
    list,
    iter,
    pd.Series,
    pa.array,
    lambda cells: pa.chunked_array([cells]),
    lambda cells: pd.Series(cells, dtype="string"),
    lambda cells: pd.Series(cells, dtype="string").tolist(),
    lambda cells: pd.Categorical(cells),
    lambda cells: np.array([cell or np.float32("nan") for cell in cells], object),
    lambda cells: np.array(cells, np.dtypes.StringDType(na_object=None)),
    lambda cells: np.ma.array([cell or "hidden" for cell in cells], mask=[not c for c in cells]),
]


@pytest.mark.parametrize("column", CONTAINERS)
def test_missing_text_is_missing_in_every_container(column):
    [block] = blocks(column(["a b", None, "c"]))
    assert block == ["a b", "", "c"]
    assert block[1] is MISSING
    model = ngram.train(column(["a b", None, "c"]))
    assert list(model.vocabulary)[3:] == ["a", "b", "c"]
    assert model.evaluate(column(["a b", None, "c"])) == model.evaluate(["a b", "c"])
    scores = model.score_many(column(["a b", None, "c"]))
    np.testing.assert_array_equal(scores, [model.score("a b"), np.nan, model.score("c")])


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, pd.NaT, np.ma.masked, pa.scalar(None)])
@pytest.mark.parametrize("kind", ["plain", "stupid", "ensemble", "adaptive"])
def test_missing_text_scores_nan_but_empty_text_does_not(gap, kind, harbour, mixture):
    stupid = ngram.train(["the sea"], smoothing="stupid-backoff")
    models = {"stupid": stupid, "ensemble": mixture, "adaptive": harbour.adaptive()}
    model = models.get(kind, harbour)
    for options in {}, {"eos": False, "bos": False}, {"per_token": True, "base": 10}:
        assert np.isnan(model.score(gap, **options))
        scores = model.score_many([gap, "", "the sea", gap], **options)
        assert np.isnan(scores).tolist() == [True, False, False, True]
    [batch] = model.score_batches(["the sea", gap])
    assert np.isnan(batch.totals()).tolist() == [False, True]
    for options in {}, {"adapt": True}, {"completion": True}:
        assert model.evaluate([gap, "the sea"], **options) == model.evaluate(["the sea"], **options)


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pa.table])
def test_a_whole_table_is_refused(table):
    with pytest.raises(ngram.NgramError, match="column"):
        blocks(table({"text": ["a b"]}))
