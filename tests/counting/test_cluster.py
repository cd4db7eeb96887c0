"""Training on a real Dask scheduler and two worker processes, on loopback."""

import contextlib
import csv
import fcntl
import gzip
import importlib
import logging
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster

import ngram
from ngram.cli.main import main
from ngram.corpus.sources import TextFile
from ngram.counting.cluster import exchange, workspace
from ngram.io.atomic import remove_abandoned
from ngram.runtime.memory import Budget
from ngram.runtime.workspace import Spill
from ngram.smoothing.methods import METHODS
from ngram.store.building.from_text import Place
from tests.oracle import random_corpus, saved


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as local, Client(local) as connected:
        yield connected


@pytest.fixture(autouse=True)
def scratch(monkeypatch, tmp_path_factory):
    """The folder that the client shares with the workers, which is empty again after any test."""
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert not list(folder.iterdir())


@pytest.fixture
def many_tasks(monkeypatch):
    monkeypatch.setattr("ngram.runtime.workspace.CHUNK", 150)


@pytest.fixture
def in_workers(client):
    """Replaces a name of a module in the workers, until the test ends."""

    def replace(module, name, value):
        module = importlib.import_module(module)
        vars(module).setdefault("replaced", {}).setdefault(name, getattr(module, name))
        setattr(module, name, value)

    def restore(module):
        names = vars(importlib.import_module(module))
        names.update(names.pop("replaced", {}))

    modules = []
    client.wait_for_workers(2)
    yield lambda module, *given: (
        modules.append(module.__name__),
        client.run(replace, module.__name__, *given),
    )
    for module in modules:
        client.run(restore, module)


def unseen_file(*given, **options):
    raise FileNotFoundError


@pytest.fixture
def book(monkeypatch):
    """A file that is read in about 20 parts, exchanged in several stages."""
    path = ngram.example("harbour.txt")
    monkeypatch.setattr("ngram.corpus.sources.PART", path.stat().st_size // 20)
    monkeypatch.setattr("ngram.counting.cluster.exchange.FAN", 4)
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


@pytest.mark.parametrize("smoothing", METHODS)
def test_the_workers_link_and_smooth(client, story, smoothing, many_tasks, monkeypatch, tmp_path):
    expected = saved(ngram.train(story, 3, smoothing=smoothing), tmp_path)
    written, write = [], Spill.__setitem__

    def measured(spill, index, values):
        written.append(len(values))
        write(spill, index, values)

    monkeypatch.setattr(Spill, "__setitem__", measured)  # in this process only
    model = ngram.train(story, 3, smoothing=smoothing, client=client)
    assert saved(model, tmp_path) == expected
    # The client writes the unigrams and little else, of six arrays.
    assert sum(written) < sum(model.sizes)


@pytest.mark.parametrize(("smoothing", "memory"), [("witten-bell", None), ("kneser-ney", "8k")])
def test_the_workers_prune(client, story, smoothing, memory, many_tasks, monkeypatch, tmp_path):
    options = {"smoothing": smoothing, "prune_below": 2}
    expected = saved(ngram.train(story[:200], 3, **options), tmp_path)
    if memory:
        monkeypatch.setattr(Budget, "room", lambda *given: 4000)
    model = ngram.train(story[:200], 3, client=client, memory=memory, **options)
    assert saved(model, tmp_path) == expected


def test_the_workers_take_a_window_at_a_time_and_help_to_tune(
    client, story, many_tasks, monkeypatch, tmp_path
):
    expected = saved(ngram.train(story[:200], 3, dev=story[200:]), tmp_path)
    monkeypatch.setattr(Budget, "room", lambda *given: 4000)
    model = ngram.train(story[:200], 3, dev=story[200:], client=client, memory="8k")
    assert saved(model, tmp_path) == expected


@pytest.mark.parametrize("when", ["from the start", "Joining"])
@pytest.mark.parametrize("fault", ["no shared folder", "other rounding"])
def test_the_client_does_what_the_workers_are_unable_to(
    client, story, when, fault, in_workers, many_tasks, caplog, tmp_path
):
    def disable(doing, share):
        if doing.startswith(when) and fault == "no shared folder":
            in_workers(fcntl, "flock", unseen_file)
        elif doing.startswith(when):
            in_workers(workspace, "_rounding", int)

    disable("from the start", 0)
    with caplog.at_level(logging.INFO, "ngram"):
        model = ngram.train(story, 3, client=client, progress=disable)
    assert saved(model, tmp_path) == saved(ngram.train(story, 3), tmp_path)
    assert ("Smoothing on this machine" in caplog.text) == (when == "from the start")


def test_workers_with_too_little_memory_leave_it_to_the_client(client, story, in_workers, caplog):
    in_workers(workspace, "Budget", lambda *given: SimpleNamespace(room=lambda: 100))
    with caplog.at_level(logging.INFO, "ngram"):
        ngram.train(story, 2, client=client)
    assert "give each of their threads more memory" in caplog.text


def test_shared_files_are_private(client, story, scratch, monkeypatch, caplog):
    modes = []

    def look(doing, share):
        modes.extend(path.stat().st_mode & 0o777 for path in scratch.iterdir())

    umask = os.umask(0)
    try:
        ngram.train(story, 2, client=client, progress=look)
    finally:
        os.umask(umask)
    assert set(modes) == {0o600}

    def as_if_modes_were_ignored(*given, create=tempfile.mkstemp):
        descriptor, path = create(*given)
        Path(path).chmod(0o644)
        return descriptor, path

    modes.clear()
    monkeypatch.setattr(tempfile, "mkstemp", as_if_modes_were_ignored)
    ngram.train(story, 2, client=client, progress=look)
    assert not modes


def test_a_client_without_a_shell_smooths_by_itself(client, story, monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(subprocess, "Popen", unseen_file)
    with caplog.at_level(logging.INFO, "ngram"):
        model = ngram.train(story, 2, client=client)
    assert "Smoothing on this machine" in caplog.text
    assert saved(model, tmp_path) == saved(ngram.train(story, 2), tmp_path)


@pytest.mark.parametrize("step", ["os.close", "fcntl.flock"])
def test_a_file_that_another_run_clears_away_before_it_is_locked_is_made_again(step, scratch):
    def after_clearing(*given):
        patch.undo()
        remove_abandoned(scratch)
        pkgutil.resolve_name(step)(*given)

    with workspace.SharedFiles() as files, pytest.MonkeyPatch.context() as patch:
        patch.setattr(step, after_clearing)
        spill = files.create(9, "i4")
        assert list(scratch.iterdir()) == [Path(spill.file.name)]


def test_a_killed_client_leaves_no_files(scratch, monkeypatch):
    monkeypatch.setenv("PATH", str(scratch))  # a service's may have no `rm`
    script = (
        "from ngram.counting.cluster.workspace import SharedFiles\n"
        "with SharedFiles() as files: kept = files.create(9, 'i4'); print(); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-u", "-c", script], **pipes) as killed:
        killed.stdout.readline()
        (abandoned := scratch / ".ngram-0-0.partial").touch()  # as after a power cut
        with workspace.SharedFiles():
            assert not abandoned.exists()
        assert len(list(scratch.iterdir())) == 1  # a live client's file is left alone
        os.killpg(killed.pid, signal.SIGKILL)
        killed.stdout.read()  # the cleaner holds the pipe until it is done
    assert not list(scratch.iterdir())


def test_the_workers_say_what_they_left_out(client, tmp_path):
    licence = "*** END OF THE PROJECT GUTENBERG EBOOK POND ***\nTerms\n*** END: FULL LICENSE ***\n"
    (tmp_path / "a").write_text(f"Pond\n{licence}")
    corpus = ngram.read(tmp_path, split="lines")
    assert list(ngram.train(corpus, client=client).vocabulary)[3:] == ["Pond"]
    assert list(corpus.left_out.values()) == [[str(tmp_path / "a")]]


def test_the_workers_read_the_files(client, book, monkeypatch, tmp_path):
    corpus = ngram.read(*book.files, split="prose")
    expected = saved(ngram.train(corpus), tmp_path)
    monkeypatch.delattr(TextFile, "chunks")  # in this process only
    assert saved(ngram.train(corpus, client=client), tmp_path) == expected


@pytest.mark.parametrize("stage", ["Counting", "Joining"])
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


def test_a_worker_killed_while_smoothing_changes_nothing(
    client, story, in_workers, many_tasks, tmp_path
):
    def die_once_half_done(work, tasks, marker=tmp_path / "killed"):
        results = list(map(work, tasks[: len(tasks) // 2]))
        with contextlib.suppress(FileExistsError):
            marker.touch(exist_ok=False)
            os.kill(os.getpid(), signal.SIGKILL)
        return results + list(map(work, tasks[len(results) :]))

    def arm(doing, share):
        if doing == "Smoothing":
            in_workers(workspace, "_each", die_once_half_done)

    model = ngram.train(story, 3, smoothing="witten-bell", client=client, progress=arm)
    assert (tmp_path / "killed").exists()
    expected = ngram.train(story, 3, smoothing="witten-bell")
    assert saved(model, tmp_path) == saved(expected, tmp_path)


def test_a_column_of_a_table_is_read_by_the_workers(client, story, tmp_path):
    with (path := tmp_path / "story.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(story)])
    table = ngram.read(path, column="text", split="lines")
    expected = saved(ngram.train(story), tmp_path)
    assert saved(ngram.train(table, client=client), tmp_path) == expected
    assert saved(ngram.train(table, memory="1M"), tmp_path) == expected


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


def test_a_file_that_the_workers_lack_or_have_otherwise_is_refused(client, monkeypatch, tmp_path):
    (path := tmp_path / "a.txt").write_text("a b\n")
    monkeypatch.setattr(exchange, "file_sizes", lambda texts: {str(tmp_path / "b.txt"): 4})
    with pytest.raises(ngram.NgramError, match=r"a worker cannot see .*b\.txt"):
        ngram.train(ngram.read(path), client=client)
    monkeypatch.undo()
    sizes = exchange.file_sizes
    monkeypatch.setattr(exchange, "file_sizes", lambda t: (sizes(t), path.write_text("a\n"))[0])
    with pytest.raises(ngram.NgramError, match="4 bytes here and 2 on a worker"):
        ngram.train(ngram.read(path), client=client)


def test_a_range_comes_back_in_parts_that_fit(client, story, in_workers, monkeypatch, tmp_path):
    sizes, fill, room = [], Place.fill, Budget.room

    def measured(place, part, *given):
        sizes.append(part.nbytes)
        fill(place, part, *given)

    in_workers(fcntl, "flock", unseen_file)
    monkeypatch.setattr(Budget, "room", lambda *given: 12_000)
    monkeypatch.setattr(Place, "fill", measured)
    model = ngram.train(story[:100], client=client, memory="8k")
    assert 3000 < max(sizes) <= 4000
    monkeypatch.setattr(Budget, "room", room)
    assert saved(model, tmp_path) == saved(ngram.train(story[:100]), tmp_path)


def tasks_left(client):
    """How many the scheduler has, once it has had time to hear which were released."""
    for _ in range(600):
        if not (left := client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))):
            break
        time.sleep(0.05)
    return left


def test_a_worker_lost_while_smoothing_has_nothing_to_count_again(client, story):
    left = []

    def look(doing, share):
        if doing == "Smoothing":
            left.append(tasks_left(client))

    ngram.train(story, 2, client=client, progress=look)
    assert left == [0]


@pytest.mark.parametrize("stage", ["Merging", "Smoothing"])
def test_an_interruption_frees_the_workers_while_its_traceback_is_kept(client, book, story, stage):
    def interrupt(doing, share):
        if doing.startswith(stage):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as kept:
        ngram.train(book if stage == "Merging" else story, client=client, progress=interrupt)
    assert tasks_left(client) == 0
    assert kept.traceback


def test_a_cluster_without_workers_says_so_and_one_that_is_lost_too(caplog, monkeypatch):
    monkeypatch.setattr("ngram.counting.cluster.workspace.PATIENCE_SECONDS", 0.05)
    options = {"host": "127.0.0.1", "n_workers": 0, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as empty, Client(empty, set_as_default=False) as client:

        def close_once_told(record):
            client.close()
            return True

        monkeypatch.setattr(logging.getLogger("ngram"), "filters", [close_once_told])
        address = client.scheduler.address
        with pytest.raises(ngram.NgramError, match="check that the scheduler is running"):
            ngram.train(["a b"], client=client)
    assert f"no workers. Waiting for one: run `dask worker {address}`" in caplog.text


@pytest.mark.parametrize("stage", ["at the start", "Reading", "Counting", "Smoothing"])
def test_a_worker_of_another_version_is_refused_whenever_it_joins(client, book, story, stage):
    def become(release):
        from ngram.counting.cluster import workspace

        workspace.RELEASE = release

    def swap(doing, share):
        if doing.startswith(stage):
            client.run(become, "0.1.0+0123abcd")

    client.wait_for_workers(2)
    try:
        swap("at the start", 0)
        with pytest.raises(ngram.NgramError, match=r"another version of ngram \(0\.1\.0.*install"):
            ngram.train(story if stage == "Smoothing" else book, client=client, progress=swap)
    finally:
        client.run(become, workspace.RELEASE)
    assert ngram.train(["a b"], 3, client=client).sizes == [5, 3, 2]


def test_a_worker_from_before_the_check_is_refused(monkeypatch):
    check = workspace.release_check()
    assert check() is None
    monkeypatch.setitem(sys.modules, workspace.__name__, None)
    assert "older version" in check()


def test_sentences_with_counts(client, tmp_path):
    texts = [" ".join(sentence) for sentence in random_corpus(4, sentences=60)]
    counts = [(i % 5) ** 18 for i in range(len(texts))]
    expected = saved(ngram.train(texts, counts=counts), tmp_path)
    assert saved(ngram.train(texts, counts=counts, client=client), tmp_path) == expected
    (tmp_path / "log.csv").write_text("q,n\n" + "".join(map("{},{}\n".format, texts, counts)))
    log = ngram.read(tmp_path / "log.csv", column="q")
    assert saved(ngram.train(log, counts="n", client=client), tmp_path) == expected
