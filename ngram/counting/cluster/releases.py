"""Refusing a worker that runs another release of ngram, which could split or count differently."""

import pickle
from collections.abc import Callable
from importlib import import_module, metadata
from typing import Any

from ngram.errors import NgramError
from ngram.runtime import source
from ngram.runtime.kernel_cache import source_digest

_REMEDY = "install the same ngram on every machine, and restart the workers and this program"


def _release() -> str | None:
    """The version, and a digest of the source. None if the files have changed since the import."""
    version = next((each.version for each in metadata.distributions(name="ngram-markov")), "")
    return f"{version}+{source_digest()[:8]}" if source.is_of_one_version() else None


# Taken once, since a worker keeps running its old code after an upgrade.
RELEASE = _release()


def guarded(work: Callable[..., Any]) -> Callable[..., Any]:
    """`work`, which first checks the worker that runs it. Workers can join at any time."""
    # Left as bytes until then, since a worker that cannot unpickle its task just dies.
    check, pickled = release_check(), pickle.dumps(work)

    def run(*arguments: object) -> Any:
        if fault := check():
            raise NgramError(fault)
        return pickle.loads(pickled)(*arguments)

    run.__name__ = getattr(work, "func", work).__name__  # Dask names and times its tasks by it
    return run


def release_check() -> Callable[[], str | None]:
    """A function that says what is wrong with the process that calls it, if anything is.

    Dask sends a nested function whole, so it runs even where ngram is older or absent.
    """
    ours, module, remedy = RELEASE, __name__, _REMEDY

    def check() -> str | None:
        try:
            theirs = import_module(module).RELEASE
        except ImportError:
            return f"a worker has an older version of ngram, or none; {remedy}"
        if ours is None or theirs is None:
            return f"ngram was changed while it was running, here or on a worker; {remedy}"
        if theirs != ours:
            return f"a worker has another version of ngram ({theirs} there, {ours} here); {remedy}"
        return None

    return check
