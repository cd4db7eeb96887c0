"""Running every kernel call in the interpreter as well as compiled, and comparing the bits."""

import threading
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
from numba.core.registry import CPUDispatcher

from ngram.runtime.dispatch import Kernel
from ngram.runtime.interpreter import FUNCTIONS, Array, interpret, with_stand_ins
from ngram.runtime.pinned import DirectCall, Pinned

# What the interpreter's np.empty is filled with, to tell which items a kernel never wrote.
UNWRITTEN = 0xA5


class Findings:
    def __init__(self):
        self.agreed, self.differed, self.declined = Counter(), Counter(), Counter()


@contextmanager
def both_ways(budget, most_calls):
    """Compare up to `most_calls` calls of each kernel, of up to `budget` steps each."""
    findings, calls, lock = Findings(), Counter(), threading.RLock()

    def call(kernel, *arguments, **keywords):
        name = f"{kernel.__module__}.{kernel.__name__}"
        with lock:
            calls[name] += 1
            if calls[name] > most_calls or keywords:
                return CPUDispatcher.__call__(kernel, *arguments, **keywords)
            arrays = list(_writable(arguments))
            before = [array.copy() for array in arrays]
            try:
                interpreted = interpret(kernel.py_func, arguments, budget)
            except Exception as error:
                findings.declined[name, repr(error)] += 1
                return CPUDispatcher.__call__(kernel, *arguments)
            interpreted = _copied((interpreted, arrays))
            for array, saved in zip(arrays, before, strict=True):
                array[...] = saved
            try:
                compiled = CPUDispatcher.__call__(kernel, *arguments)
            except Exception as error:
                compiled = error
            is_same = _is_same(interpreted, (compiled, arrays))
            (findings.agreed if is_same else findings.differed)[name] += 1
        if isinstance(compiled, Exception):
            raise compiled
        return compiled

    def call_indirectly(direct, *arguments):
        return direct._kernel(direct._pinned, *arguments)

    with_stand_ins.cache_clear()
    with (
        patch.object(Kernel, "__call__", call, create=True),
        patch.object(DirectCall, "_first_call", call_indirectly),
        patch.dict(FUNCTIONS, {np.empty: _empty, np.empty_like: _empty_like}),
    ):
        yield findings
    with_stand_ins.cache_clear()


def _empty(shape, dtype=np.float64):
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8)[:] = UNWRITTEN
    return Array(array)


def _empty_like(array):
    return _empty(array.shape, array.dtype)


def _writable(value):
    if isinstance(value, Pinned):
        yield from _writable(value.value)
    elif isinstance(value, tuple):
        for item in value:
            yield from _writable(item)
    elif isinstance(value, np.ndarray) and value.flags.writeable:
        yield value


def _copied(value):
    if isinstance(value, tuple | list):
        return [_copied(item) for item in value]
    return value.copy() if isinstance(value, np.ndarray) else value


def _is_same(interpreted, compiled):
    if isinstance(compiled, tuple | list):
        return len(interpreted) == len(compiled) and all(map(_is_same, interpreted, compiled))
    if not isinstance(compiled, np.ndarray):
        return repr(interpreted) == repr(compiled)
    if (interpreted.dtype, interpreted.shape) != (compiled.dtype, compiled.shape):
        return False
    ours, theirs = (
        np.frombuffer(array.tobytes(), np.uint8).reshape(-1, array.itemsize)
        for array in (interpreted, compiled)
    )
    return bool(((ours == theirs).all(axis=1) | (ours == UNWRITTEN).all(axis=1)).all())
