"""The cache, and the choice between it, the interpreter and the compiler, in real processes.

They run in a small copy of the package, with two kernels of its own.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ngram

CALLEE = """
from ngram.runtime.jit import lean_kernel

@lean_kernel
def scale(number):
    return number * 2
"""
CALLER = """
from ngram.callee import scale
from ngram.runtime.jit import lean_kernel

@lean_kernel
def scale_all(numbers, turns):
    for _ in range(turns):
        numbers[0] += scale(1)
"""
PRELUDE = """
import importlib, os, pathlib
import numpy as np
import ngram.caller
from ngram.runtime import dispatch, kernel_cache

def call(turns=1, size=1, afresh=True):
    '''The result and how it came. Afresh, the kernels know only what is on disk.'''
    if afresh:
        importlib.reload(ngram.callee), importlib.reload(ngram.caller)
    numbers, kernel = np.zeros(size, np.int64), ngram.caller.scale_all
    kernel(numbers, turns)
    way = "compiled" if kernel.stats.cache_misses else "loaded"
    return numbers[0], way if kernel.overloads else "interpreted"

def stored():
    return list(kernel_cache.writable_folder().glob("*scale_all*"))
"""
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


@pytest.fixture
def package(tmp_path):
    original, copy = Path(ngram.__file__).parent, tmp_path / "site" / "ngram"
    unneeded = shutil.ignore_patterns("__pycache__")
    shutil.copytree(original / "runtime", copy / "runtime", ignore=unneeded)
    for name in "__init__.py", "errors.py":
        shutil.copy(original / name, copy)
    (copy / "callee.py").write_text(CALLEE)
    (copy / "caller.py").write_text(CALLER)
    return copy


def run(package, script, **settings):
    kept = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    usual = {"HOME": str(package.parent.parent), "NGRAM_INTERPRET": "0"}
    ended = subprocess.run(
        [sys.executable, "-B", "-c", PRELUDE + script],
        cwd=package.parent,
        env=kept | usual | settings,
        capture_output=True,
        text=True,
    )
    assert (ended.returncode, ended.stderr) == (0, "")


def test_an_upgrade_in_place_reaches_a_kernel_whose_file_is_unchanged(package):
    files = set(package.rglob("*"))
    run(package, "assert [call(), call()] == [(2, 'compiled'), (2, 'loaded')]")
    before = (package / "callee.py").stat()
    (package / "callee.py").write_text(CALLEE.replace("* 2", "* 3"))
    os.utime(package / "callee.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    run(package, "assert call() == (3, 'compiled')")
    assert set(package.rglob("*")) == files, "uninstalling would leave the folder behind"


def test_a_process_that_outlives_its_source_neither_uses_nor_fills_the_cache(package):
    script = """
assert call(size=10**6) == (2, 'compiled')
callee = pathlib.Path(ngram.callee.__file__)
callee.write_text(callee.read_text().replace('* 2', '* 30'))
import ngram.runtime.algorithms
assert [call(), call()] == [(30, 'compiled')] * 2
callee.write_text(callee.read_text().replace('* 30', '* 2'))
"""
    run(package, script, NGRAM_INTERPRET="1")
    run(package, "assert call() == (2, 'loaded')")


def test_the_interpreter_never_runs_a_newer_source(package):
    script = """
callee = pathlib.Path(ngram.callee.__file__)
callee.write_text(callee.read_text().replace('* 2', '* 30'))
assert call(afresh=False) == (2, 'interpreted')
"""
    run(package, script, NGRAM_INTERPRET="1")


@posix
def test_a_damaged_or_doubtful_file_is_compiled_again(package):
    script = """
call()
[path] = stored()
sound = path.read_bytes()
ngram.callee.scale(1)
[other] = path.parent.glob('*callee.scale*')
flipped = sound[:-99] + bytes([sound[-99] ^ 1]) + sound[-98:]
for damaged in b'', sound[: len(sound) // 2], flipped, other.read_bytes():
    path.write_bytes(damaged)
    assert [call(), call()] == [(2, 'compiled'), (2, 'loaded')]
path.chmod(0o666)
assert [call(), call()] == [(2, 'compiled'), (2, 'loaded')]
path.unlink(), os.mkfifo(path)
assert [call(), call()] == [(2, 'compiled'), (2, 'loaded')]
path.unlink(), path.mkdir()
assert [call(), call()] == [(2, 'compiled')] * 2
"""
    (package / "runtime" / "kernel_cache.py").chmod(0o644)
    run(package, script)


@posix
def test_a_full_or_unwritable_cache_costs_only_time(package, tmp_path):
    script = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
assert call() == (2, 'interpreted')
assert [call(size=10**6), call()] == [(2, 'compiled')] * 2
"""
    (tmp_path / "file").touch()
    for folder in tmp_path / "full", tmp_path / "file" / "below":
        run(package, script, NUMBA_CACHE_DIR=str(folder), NGRAM_INTERPRET="1")
    assert not list(tmp_path.rglob("*.partial"))


def test_only_old_folders_of_our_own_are_cleared(package, tmp_path):
    script = """
[place] = kernel_cache._places()
for age, name in enumerate(['a' * 32, 'b' * 32, 'c' * 32, 'notes']):
    (place / name).mkdir(parents=True)
    os.utime(place / name, (1e9 - age, 1e9 - age))
new = kernel_cache.writable_folder().name
assert set(os.listdir(place)) == {new, 'a' * 32, 'b' * 32, 'notes'}
"""
    run(package, script, NUMBA_CACHE_DIR=str(tmp_path / "cache"))


@pytest.mark.parametrize(
    "script",
    [
        # One long call is abandoned half way, and gives the right result all the same.
        "assert call(turns=20_000) == (40_000, 'compiled')",
        # A loop of small calls.
        "assert [call(afresh=False) for _ in range(30)][-1] == (2, 'compiled')",
        # A large job does not wait for its budget.
        "assert call(size=10**6) == (2, 'compiled')",
    ],
)
def test_a_small_job_is_interpreted_until_compiling_pays(package, script):
    first = "dispatch.BUDGET = 10_000\nassert call() == (2, 'interpreted')\n"
    run(package, f"{first}{script}\nassert call() == (2, 'loaded')", NGRAM_INTERPRET="1")


@posix
def test_ctrl_c_inside_a_callback_of_the_compiler_is_not_lost(package):
    script = """
import ctypes, signal
from numba.core import event

class Press(event.Listener):
    on_start = staticmethod(lambda started: None)
    def on_end(self, ended):
        ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()

signal.signal(signal.SIGINT, signal.default_int_handler)
for kind in 'numba:run_pass', 'numba:compile':
    try:
        with event.install_listener(kind, Press()):
            call()
        raise AssertionError('swallowed')
    except KeyboardInterrupt:
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
assert call(afresh=False)[0] == 2
"""
    run(package, script)
