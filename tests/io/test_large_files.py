import errno
import os
import random
import subprocess
import sys

import pytest

from ngram.io import large_files
from ngram.io.atomic import atomic_write

BLOCK = 1 << 16


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(large_files, "BLOCK", BLOCK)


def write(path, data):
    rng = random.Random(len(data))
    cuts = sorted([0, 0, len(data), *(rng.randint(0, len(data)) for _ in range(3))])
    with atomic_write(path) as file:
        large_files.write_directly(file, map(data.__getitem__, map(slice, cuts, cuts[1:])))


@pytest.mark.parametrize("size", [0, 1, BLOCK - 1, BLOCK, BLOCK + 1, 2 * BLOCK, 9 * BLOCK + 77])
def test_the_file_is_its_pieces(tmp_path, size):
    write(tmp_path / "file", data := random.Random(0).randbytes(size))
    assert (tmp_path / "file").read_bytes() == data


@pytest.mark.parametrize("taken", [None, 4096])
def test_what_a_direct_write_does_not_take_is_written_plainly(tmp_path, monkeypatch, taken):
    def reluctant(descriptor, data, really=os.write):
        if taken is None:
            raise OSError(errno.EINVAL, "Invalid argument")
        return really(descriptor, data[:taken])

    monkeypatch.setattr(os, "write", reluctant)
    write(tmp_path / "file", data := random.Random(0).randbytes(3 * BLOCK + 5))
    assert (tmp_path / "file").read_bytes() == data


def test_an_interrupted_write_leaves_the_earlier_file(tmp_path):
    def pieces():
        yield bytes(5 * BLOCK)
        raise KeyboardInterrupt

    (path := tmp_path / "file").write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        large_files.write_directly(file, pieces())
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"earlier"]


_PAST_THE_LIMIT = """
import resource, sys
from ngram.io import atomic, large_files
large_files.BLOCK = 1 << 16
for limit in 1000, 1 << 16, 100_000, 3 << 16, (3 << 16) + 4:
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        with atomic.atomic_write(sys.argv[1]) as file:
            large_files.write_directly(file, [bytes((3 << 16) + 5)])
    except OSError as error:
        print(error.errno)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="no limit on a file's size")
def test_running_out_of_room_in_any_block_is_reported_and_leaves_the_earlier_file(tmp_path):
    (path := tmp_path / "file").write_bytes(b"earlier")
    said = subprocess.check_output([sys.executable, "-B", "-c", _PAST_THE_LIMIT, path], text=True)
    assert said.split() == [str(errno.EFBIG)] * 5
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"earlier"]
