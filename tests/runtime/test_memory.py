import subprocess
import sys

import psutil
import pytest

import ngram
from ngram.runtime import memory

MB = 1 << 20


@pytest.fixture
def container(tmp_path, monkeypatch):
    def make(own, files):
        (tmp_path / "own").write_text(own)
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        monkeypatch.setattr(memory, "CGROUPS", tmp_path)
        monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
        return memory.available_memory()

    return make


@pytest.mark.parametrize(
    ("most", "high", "left"), [("max", 90 * MB, 60), (80 * MB, "max", 50), (99 * MB, 70 * MB, 40)]
)
def test_the_lower_limit_holds_less_what_cannot_make_way(container, most, high, left):
    used = f"anon {10 * MB}\nfile {50 * MB}\nshmem {20 * MB}"
    files = {"job/memory.max": most, "job/memory.high": high, "job/memory.stat": used}
    assert container("0::/job/step\n", files) == left * MB


def test_shared_memory_counts_in_the_older_layout(container):
    used = f"total_rss {10 * MB}\ntotal_cache {50 * MB}\ntotal_shmem {20 * MB}"
    files = {"memory/memory.limit_in_bytes": 90 * MB, "memory/memory.stat": used}
    assert container("4:memory:/elsewhere\n", files) == 60 * MB


@pytest.mark.parametrize(
    ("own", "limit"), [("0::/\n", "memory.max"), ("4:memory:/\n", "memory/memory.limit_in_bytes")]
)
def test_a_limit_holds_without_statistics(container, own, limit):
    resident = psutil.Process().memory_info().rss
    assert container(own, {limit: resident + 100 * MB}) == pytest.approx(100 * MB, rel=0.1)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
@pytest.mark.parametrize("kilobytes", [300_000, 400_000])
def test_too_little_address_space_is_refused_not_waited_for(tmp_path, monkeypatch, kilobytes):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    train = ["train", ngram.example("harbour.txt"), "-o", tmp_path / "m.ngram"]
    limited = ["sh", "-c", f'ulimit -v {kilobytes}; exec "$@"', "sh", sys.executable, "-m", "ngram"]
    ended = subprocess.run([*limited, *train], capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1
    assert "raise `ulimit -v`" in ended.stderr
    assert "Traceback" not in ended.stderr
