"""A list that is kept in a scratch file, for work that must go over a stream twice."""

import pickle
import tempfile
from collections.abc import Iterator
from typing import Generic, Self, TypeVar

_Item = TypeVar("_Item")


class Spool(Generic[_Item]):
    """Add every item, and then go over them any number of times, one pass at a time."""

    def __enter__(self) -> Self:
        # The file has no name, so nothing but this object's own pickles can be in it.
        self._file, self._size = tempfile.TemporaryFile(), 0
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def add(self, item: _Item) -> None:
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        self._size += 1

    def __iter__(self) -> Iterator[_Item]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._size))
