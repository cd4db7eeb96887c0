"""Training on a real Dask scheduler and two worker processes, on loopback."""

import gzip
import os
import signal

import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster

import ngram
from ngram.cli.main import main
from ngram.text.sources import File
from tests.oracle import random_corpus, saved


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as connected:
        yield connected


@pytest.fixture
def book(monkeypatch):
    """A file that is read in about 20 parts, exchanged in several stages."""
    path = ngram.example("harbour.txt")
    monkeypatch.setattr("ngram.text.sources.PART", path.stat().st_size // 20)
    monkeypatch.setattr("ngram.counting.cluster._FAN", 4)
    return ngram.read(path)


@pytest.mark.parametrize(
    "options",
    [
        {"order": 1},
        {"order": 4, "lowercase": True, "min_count": 3},
        {"tokenizer": "chars", "vocabulary": [*"etaoin ß"], "smoothing": "katz"},
    ],
)
def test_the_model_is_the_single_process_one(client, book, options, tmp_path):
    expected = saved(ngram.train(book, **options), tmp_path)
    assert saved(ngram.train(book, client=client, **options), tmp_path) == expected


def test_the_workers_read_the_files(client, book, monkeypatch, tmp_path):
    corpus = ngram.read(*book.files, split="prose")
    expected = saved(ngram.train(corpus), tmp_path)
    monkeypatch.delattr(File, "chunks")  # in this process only
    assert saved(ngram.train(corpus, client=client), tmp_path) == expected


@pytest.mark.parametrize("stage", ["Counting", "Gathering"])
def test_a_killed_worker_changes_nothing(client, book, stage, tmp_path):
    client.wait_for_workers(2)
    pids, killed = client.run(os.getpid), []

    def kill(doing, share):
        if doing.startswith(stage) and not killed:
            held = client.has_what()
            killed.append(max(pids, key=lambda worker: len(held[worker])))
            assert held[killed[0]]
            os.kill(pids[killed[0]], signal.SIGKILL)

    model = ngram.train(book, client=client, progress=kill)
    assert killed
    assert saved(model, tmp_path) == saved(ngram.train(book), tmp_path)


def test_sentences_in_memory_are_sent(client, small_chunks, tmp_path):
    corpus = random_corpus(1, sentences=40) + [""] * 30
    assert saved(ngram.train(corpus, client=client), tmp_path) == saved(
        ngram.train(corpus), tmp_path
    )


def test_the_command_takes_an_address_and_a_folder(client, story, tmp_path):
    (folder := tmp_path / "texts").mkdir()
    (folder / "a.txt").write_text("\n".join(story[:50]), "utf-8")
    (folder / "b.txt.gz").write_bytes(gzip.compress("\n".join(story[50:90]).encode()))
    (folder / "empty.txt").touch()
    output = tmp_path / "out.ngram"
    arguments = ["train", str(folder), "-o", str(output), "--scheduler", client.scheduler.address]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert output.read_bytes() == saved(ngram.train(ngram.read(folder)), tmp_path)


def test_mistakes_come_back_as_plain_errors(client, tmp_path):
    (path := tmp_path / "a.txt").write_text("\n\n")
    with pytest.raises(ngram.NgramError, match="nothing to train on"):
        ngram.train(ngram.read(path), client=client)
    with pytest.raises(ngram.NgramError, match="nothing to train on"):
        ngram.train([], client=client)
    path.write_bytes("café".encode("cp1252"))
    with pytest.raises(ngram.NgramError, match=r"a\.txt.*encoding"):
        ngram.train(ngram.read(path, encoding="utf-8", split="lines"), client=client)
    with pytest.raises(ngram.NgramError, match=r"Client\(address\)"):
        ngram.train(["a"], client=client.scheduler.address)
