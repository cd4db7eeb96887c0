"""Training past memory, with budgets so small that a few sentences pass them."""

import errno
import random
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import psutil
import pytest
from click.testing import CliRunner

import ngram
from ngram.cli.main import main
from ngram.combining.shrink import prune_rare
from ngram.counting import disk
from ngram.io.atomic import atomic_write
from ngram.runtime import memory
from ngram.runtime.workspace import Spill, Workspace, finished
from ngram.smoothing.methods import METHODS, choose_smoothing, smooth
from ngram.store.building.from_text import counts_from_run
from ngram.tokens.vocabulary import BOS, EOS
from tests.oracle import random_corpus, saved


@pytest.fixture
def spills(monkeypatch, small_chunks):
    """Lets a budget be tiny, and lists the scratch arrays that get made."""
    made, create = [], Spill.__init__
    monkeypatch.setattr(memory, "LEAST_ROOM", 1)
    monkeypatch.setattr(Spill, "__init__", lambda *given: made.append(1) or create(*given))
    return made


@pytest.mark.parametrize("order", [1, 2, 3, 5, 9])
@pytest.mark.parametrize("seed", range(3))
def test_the_model_is_the_in_memory_one(order, seed, spills, tmp_path):
    corpus = random_corpus(seed, "abcdefghijkl", sentences=50, longest=10)
    options = [{}, {"min_count": 12}, {"vocabulary": [*"bcdxyz"]}][seed]
    expected = saved(ngram.train(corpus, order, **options), tmp_path)
    assert not spills
    model = ngram.train(corpus, order, memory=2048 * order**seed, **options)
    assert spills
    assert saved(model, tmp_path) == expected


@pytest.mark.parametrize("smoothing", METHODS)
def test_every_smoother_works_on_disk(smoothing, story, spills, tmp_path):
    expected = ngram.train(story[:40], smoothing=smoothing)
    model = ngram.train(story[:40], smoothing=smoothing, memory="8k")
    assert spills
    assert saved(model, tmp_path) == saved(expected, tmp_path)
    assert model.sample(5, seed=1) == expected.sample(5, seed=1)


@pytest.mark.parametrize("smoothing", ["kneser-ney", "add-epsilon"])
def test_tuning_works_on_disk(smoothing, story, spills, tmp_path):
    options = {"smoothing": smoothing, "dev": story[40:60]}
    model = ngram.train(story[:40], memory="16k", **options)
    assert spills
    assert saved(model, tmp_path) == saved(ngram.train(story[:40], **options), tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the resident size of a mapping")
@pytest.mark.parametrize(
    ("smoothing", "is_tuned"),
    [("kneser-ney", True), ("add-epsilon", True), ("interpolated", True), ("interpolated", False)],
)
def test_choosing_values_leaves_no_ngrams_in_memory(smoothing, is_tuned, story, spills):
    dev = story[20:30] if is_tuned else None
    model = ngram.train(story[:20], smoothing=smoothing, dev=dev, memory="16k")
    maps = psutil.Process().memory_maps(grouped=False)
    resident = {int(each.addr.split("-")[0], 16): each.rss for each in maps}
    trie = model._contents.tables.trie
    assert resident[trie.words.ctypes.data] == resident[trie.links.ctypes.data] == 0


class Repeating(Workspace):
    """After each pass it runs the earlier ones again, as a worker given up for lost may."""

    is_shared = True

    def __init__(self, room):
        super().__init__(1, room)
        vars(self).update(passes_done=[], running=[])

    def map(self, work, tasks):
        if self.running:  # a task's own tasks, which fill arrays that are its own
            return map(work, tasks)
        self.running.append(work)
        self.passes_done.append((work, list(tasks)))
        results = [list(map(*each)) for each in reversed(self.passes_done)]
        self.running.clear()
        return iter(results[0])

    def load(self, array, window):
        return finished(array)[window]

    def do_each(self, work, windows):
        self.do(work, windows)


@pytest.mark.parametrize("smoothing", METHODS)
def test_any_task_may_run_again_later(smoothing, story, monkeypatch, tmp_path):
    sentences = [text.split() for text in story[:8]]
    expected = ngram.train(sentences, 3, smoothing=smoothing, tokenizer="whitespace")
    tokens = [token for words in sentences for token in ("<s>", *words, "</s>")]
    ids = expected.vocabulary.columns.of_many(tokens)
    width, space = len(expected.vocabulary), Repeating(room=200)
    monkeypatch.setattr("ngram.runtime.workspace.CHUNK", 40)
    counts = counts_from_run(disk.count_run(ids, width, 3, 1), width, 3, len(ids), space)
    tables, _ = smooth(counts, choose_smoothing(smoothing, None), space)
    model = ngram.Model(replace(expected._contents, tables=tables, counts=counts.values))
    assert saved(model, tmp_path) == saved(expected, tmp_path)
    if smoothing not in ("mle", "add-epsilon"):  # which cannot be pruned
        pruned = ngram.Model(prune_rare(model._contents, [1, 2, 2], Repeating(room=200)))
        assert saved(pruned, tmp_path) == saved(expected.pruned(min_counts=2), tmp_path)


def test_threads_share_the_scratch_files(story, spills, monkeypatch, tmp_path):
    expected = saved(ngram.train(story[:60], 4), tmp_path)
    monkeypatch.setattr(memory.Budget, "room", lambda *given: 2048)
    assert saved(ngram.train(iter(story[:60]), 4, memory="2G", threads=3), tmp_path) == expected
    assert spills


def test_training_spills_by_itself_in_a_small_container(story, spills, monkeypatch, tmp_path):
    (tmp_path / "own").write_text("0::/outer/inner\n")
    for group, limit in ("outer", "1000000"), ("outer/inner", "max"):
        (tmp_path / group).mkdir()
        (tmp_path / group / "memory.max").write_text(f"{limit}\n")
        (tmp_path / group / "memory.stat").write_text("anon 900000\nfile 50000\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    assert memory.available_memory() == 100_000
    ngram.train(story[:40])
    assert spills


def test_the_older_control_groups_are_read_too(monkeypatch, tmp_path):
    (tmp_path / "own").write_text("5:cpu:/x\n4:memory:/docker/hidden\n")
    (tmp_path / "memory").mkdir()
    (tmp_path / "memory/memory.limit_in_bytes").write_text("5000\n")
    (tmp_path / "memory/memory.stat").write_text("total_rss 1000\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    assert memory.available_memory() == 4000


@pytest.mark.parametrize(
    ("size", "expected"),
    [("1G", 1 << 30), ("1.5 gb", 3 << 29), ("512MiB", 1 << 29), ("4096", 4096), (1e9, 10**9)],
)
def test_sizes_as_people_write_them(size, expected):
    assert memory.choose_budget(size, 1).total == expected


@pytest.mark.parametrize("size", ["lots", "", "-1G", "0G", "1,5G", "2", 2, True, "1X"])
def test_a_size_that_is_none_is_refused(size, pets):
    with pytest.raises(ngram.NgramError, match="memory"):
        ngram.train(pets, memory=size)


@pytest.mark.parametrize("seed", range(5))
def test_merging_sorts_all_the_rows(seed):
    rng, numbers = random.Random(seed), [0, 1, 255, 256, 1 << 16, (1 << 31) - 1]
    runs = [sorted(rng.choices(numbers, k=3) for _ in range(rng.randrange(9))) for _ in range(5)]
    merged = disk.merge([np.array(run, np.int32).reshape(-1, 3) for run in runs])
    assert merged.tolist() == sorted(row for run in runs for row in run)


@pytest.mark.parametrize("smoothing", METHODS)
def test_counts_past_32_bits(smoothing):
    # The sentence "a" six billion times, and "b" two billion.
    a, b, n = 3, 4, 2_000_000_000
    rows = (
        [[BOS, a, n]] * 3 + [[BOS, b, n]] + [[EOS, EOS, n]] * 4 + [[a, EOS, n]] * 3 + [[b, EOS, n]]
    )
    counts = counts_from_run([np.array(rows, np.int32)], 5, 2, 12 * n, Workspace(1, 1 << 10))
    trie = counts.trie
    assert counts.values[trie.level(1)].tolist() == [0, 0, 4 * n, 3 * n, n]
    tables, _ = smooth(counts, choose_smoothing(smoothing, None), Workspace(1, 1 << 10))
    assert np.exp(tables.logprobs[trie.level(2)]) == pytest.approx([0.75, 0.25, 1, 1])


def test_a_full_scratch_disk_names_the_remedy_and_keeps_the_old_model(tmp_path, monkeypatch):
    def full(**options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tempfile.TemporaryFile", full)
    (model := tmp_path / "m.ngram").write_text("earlier")
    (text := tmp_path / "a.txt").write_text("a b c d\n" * 10_000)
    result = CliRunner().invoke(
        main, ["train", str(text), "-o", str(model), "--memory", "1M", "--force"]
    )
    assert result.exit_code == 1
    assert "No space left on device; set TMPDIR" in result.output
    assert model.read_text() == "earlier"


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_a_writer_that_is_stopped_leaves_nothing_past_the_next(how, tmp_path):
    (path := tmp_path / "m.ngram").write_text("earlier")
    script = (
        "import sys, time; from ngram.io.atomic import atomic_write\n"
        "with atomic_write(sys.argv[1]) as file: file.write(b'half'); print(); time.sleep(60)"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-u", "-c", script, path], **pipes) as writer:
        writer.stdout.readline()
        with atomic_write(tmp_path / "other"):
            pass
        assert len(list(tmp_path.glob(".ngram-*"))) == 1  # a live writer's file is left alone
        writer.send_signal(getattr(signal, how))
    assert path.read_text() == "earlier"
    with atomic_write(tmp_path / "other"):
        pass
    assert sorted(each.name for each in tmp_path.iterdir()) == ["m.ngram", "other"]


def test_a_mistyped_scratch_folder_is_not_passed_over(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    with pytest.raises(FileNotFoundError, match=r"set TMPDIR.*missing"):
        Spill(np.int32)


def test_too_little_address_space_names_the_limit(monkeypatch):
    def refuse(*given, **options):
        raise OSError(errno.ENOMEM, "Cannot allocate memory")

    monkeypatch.setattr("ngram.runtime.workspace._Scratch", refuse)
    with pytest.raises(OSError, match="raise `ulimit -v`"):
        Spill(np.int32, 1).mapped()
