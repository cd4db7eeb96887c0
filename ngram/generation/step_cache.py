"""What a model remembers of its steps from one call to the next."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

from ngram.generation.step_rows import RowsFull, StepRows
from ngram.generation.step_table import StepTable, is_steady, step_table
from ngram.generation.steps import Decoding, StepRule
from ngram.runtime.parallel import thread_count
from ngram.runtime.pinned import Pinned
from ngram.store.contents import Contents
from ngram.store.trie import Trie

_Result = TypeVar("_Result")

_INTERPOLATED = ("kneser-ney", "absolute", "witten-bell", "add-epsilon", "mle")
# Rounding can leave a word a little below what backing off gives it, and a power magnifies that.
_MOST_POWER_IF_ROUNDED = 5
# So that trying many temperatures, or sampling for ever, does not fill memory.
_DECODINGS_KEPT, _BYTES_KEPT = 4, 256 << 20


class StepCache:
    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._idle: dict[tuple[Decoding, bool], Pinned[StepRows]] = {}
        self._table: tuple[Decoding, StepTable] | None = None
        self._is_steady: dict[Decoding, bool] = {}

    def with_rows(
        self, decoding: Decoding, is_ranked: bool, work: Callable[[Pinned[StepRows]], _Result]
    ) -> _Result:
        """Run `work` on rows that no other thread has, and again on larger ones if they fill."""
        key = decoding, is_ranked
        rows, is_fresh = self._idle.pop(key, None), False
        if rows is None:
            rows = Pinned(StepRows.of(StepRule.of(self._contents, decoding), is_ranked))
            for oldest in list(self._idle)[: -(_DECODINGS_KEPT - 1)]:
                self._idle.pop(oldest, None)
        while True:
            try:
                result = work(rows)
                break
            except RowsFull:
                rows = Pinned(rows.value.emptied(is_fresh or rows.value.nbytes < _BYTES_KEPT))
                is_fresh = True
        self._idle[key] = rows
        return result

    @cached_property
    def full(self) -> Contents:
        """The model for passes over all of it, which take more memory than unpacking does."""
        return self._contents.unpacked(thread_count(None))

    @property
    def full_trie(self) -> Trie:
        return self.full.full_tables(threads=1).trie

    def table(self, decoding: Decoding) -> StepTable:
        """This takes a pass over the whole model. The latest is kept."""
        latest = self._table
        if latest is None or latest[0] != decoding:
            table = step_table(self.full_trie, StepRule.of(self.full, decoding))
            self._table = latest = decoding, table
        return latest[1]

    def is_steady(self, decoding: Decoding) -> bool:
        """Whether smoothed steps can be drawn a row at a time, with no loss to rounding."""
        smoothing = self._contents.smoothing
        if smoothing.name in _INTERPOLATED and not smoothing.pruned:
            return not self._contents.is_compact or decoding.power <= _MOST_POWER_IF_ROUNDED
        if decoding not in self._is_steady:
            self._is_steady[decoding] = is_steady(self.full_trie, self.table(decoding))
        return self._is_steady[decoding]
