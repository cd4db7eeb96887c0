"""Writing over a loaded model's file neither changes its answers nor kills the process."""

import os
import pickle
import shutil
import sys
import time

import pytest

import ngram

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it locks a mapped file")

TEXT = "The keeper looked at the sea."
CALLS = {
    "score": lambda model: model.score(TEXT),
    "score_many": lambda model: model.score_many([TEXT]).tolist(),
    "score_many in threads": lambda model: model.score_many([TEXT], threads=2).tolist(),
    "step": lambda model: model.step(0, "the"),
    "prob": lambda model: model.prob("sea", "the"),
    "explain": lambda model: model.explain(TEXT),
    "evaluate": lambda model: model.evaluate([TEXT]),
    "distribution": lambda model: model.distribution("The").tolist(),
    "predict": lambda model: model.predict("The"),
    "suggest": lambda model: model.suggest("The k"),
    "complete": lambda model: model.complete("The keeper", 1),
    "fill": lambda model: model.fill("The ___ looked."),
    "sample": lambda model: model.sample(2, seed=1),
    "is_copy": lambda model: model.is_copy(TEXT),
    "counts": lambda model: model.counts(2).sum(),
    "contexts": lambda model: model.contexts(2),
    "word_counts": lambda model: model.word_counts.tolist(),
    "smoothed": lambda model: model.smoothed("mle").sizes,
    "pruned": lambda model: model.pruned(min_counts=2).sizes,
    "updated": lambda model: model.updated([TEXT]).sizes,
    "mix": lambda model: ngram.mix([model, model]).sizes,
    "pickle": lambda model: pickle.loads(pickle.dumps(model)).score(TEXT),
}


def copy_another_over(path):
    ngram.train(["another model"]).save(other := path.with_name("other"))
    shutil.copyfile(other, path)


def change_one_byte(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        byte = file.read(1)[0]
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte ^ 1]))


def overwrite_and_restore_the_time(path):
    status = path.stat()
    path.write_bytes(bytes(status.st_size))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def cut_short(path):
    os.truncate(path, 0)


HARMS = [copy_another_over, change_one_byte, overwrite_and_restore_the_time, cut_short]


@pytest.fixture
def path(harbour, tmp_path):
    harbour.save(path := tmp_path / "harbour.ngram")
    return path


@pytest.fixture
def mapped(path, monkeypatch):
    monkeypatch.setattr("ngram.formats.container.MAX_READ", 0)
    return ngram.load(path)


def do(change, path):
    # Writing and loading a large file would take these times, and far more.
    time.sleep(0.02)
    change(path)
    time.sleep(0.001)


@pytest.mark.parametrize("harm", HARMS)
def test_a_small_file_no_longer_matters(harbour, path, harm):
    model = ngram.load(path)
    harm(path)
    assert [name for name, call in CALLS.items() if call(model) != call(harbour)] == []


@pytest.mark.parametrize("harm", HARMS)
def test_every_call_on_a_mapped_file_notices(harbour, mapped, path, harm):
    assert [name for name, call in CALLS.items() if call(mapped) != call(harbour)] == []
    view, smoothed, counts = mapped.adaptive(), mapped.smoothed("katz"), mapped.word_counts
    do(harm, path)
    for call in (
        *CALLS.values(),
        lambda model: model.save(path.with_name("copy.ngram")),
        lambda model: model.chain(),
        lambda _: view.observe(TEXT),
        lambda _: view.suggest("The k"),
        lambda _: smoothed.score(TEXT),
    ):
        with pytest.raises(ngram.NgramError, match=r"harbour\.ngram was written over.*load it"):
            call(mapped)
    assert repr(mapped) == repr(harbour)
    assert (counts == harbour.word_counts).all()


@pytest.mark.parametrize("adapt", [False, True])
def test_text_that_comes_slowly_is_checked_as_it_comes(mapped, path, small_chunks, adapt):
    def sentences():
        yield from [TEXT] * 50
        do(cut_short, path)
        yield from [TEXT] * 50

    with pytest.raises(ngram.NgramError, match="written over"):
        mapped.evaluate(sentences(), adapt=adapt, threads=1)


def test_scores_that_are_asked_for_slowly_are_too(mapped, path, small_chunks):
    batches = mapped.score_batches([TEXT] * 100, threads=1)
    next(batches)
    do(cut_short, path)
    with pytest.raises(ngram.NgramError, match="written over"):
        list(batches)


@pytest.mark.parametrize(
    "change",
    [
        lambda path: ngram.train(["another model"]).save(path),
        lambda path: path.unlink(),
        lambda path: path.rename(path.with_name("moved")),
        lambda path: path.chmod(0o400),
        lambda path: path.touch(),
        lambda path: path.write_bytes(path.read_bytes()),
    ],
)
def test_what_leaves_the_bytes_alone_does_no_harm(harbour, mapped, path, change):
    do(change, path)
    assert mapped.score(TEXT) == harbour.score(TEXT)
