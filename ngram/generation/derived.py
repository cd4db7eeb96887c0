"""Tables that some queries need, worked out on first use so that the model file can omit them."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from ngram.generation.predict.whole_words import WordFinder
from ngram.generation.ranking import rank
from ngram.generation.steps import Steps, Style, cut_steps, is_steady, tempered_steps
from ngram.runtime.arrays import Integers
from ngram.runtime.parallel import parallel_do, row_chunks, thread_count
from ngram.runtime.seeds import accumulate_rows
from ngram.store.contents import Contents
from ngram.tokens.typesetter import Typesetter

_Table = TypeVar("_Table")


class Derived:
    """Holds no lock: threads that race build the same table twice, and a fork cannot hang."""

    def __init__(self, model: Contents) -> None:
        self.model = model
        self._latest: dict[Hashable, tuple[Hashable, Any]] = {}

    def ranked(self, smoothed: bool) -> Integers:
        smoothed = smoothed or self.model.counts is None
        return self._remember(("ranked", smoothed), None, lambda: rank(self.model, smoothed))

    def steps(self, style: Style) -> Steps:
        return self._remember(("steps", style.smoothed), style, lambda: self._new_steps(style))

    def running_steps(self, style: Style) -> Steps:
        """The steps, with each row's probabilities replaced by their running sum."""

        def build() -> Steps:
            first, steps = self.model.tables.trie.first, self._new_steps(style)
            parallel_do(
                lambda rows: accumulate_rows(first[rows.start : rows.stop + 1], steps.probs),
                row_chunks(first, slice(0, len(steps.backoffs))),
                thread_count(None),
            )
            return steps

        return self._remember(("running", style.smoothed), style, build)

    def is_steady(self, style: Style) -> bool:
        trie = self.model.tables.trie
        return self._remember("steady", style, lambda: is_steady(trie, self.running_steps(style)))

    def typesetter(self) -> Typesetter:
        model = self.model
        return self._remember(
            "typesetter", None, lambda: Typesetter(model.tokenizer, model.vocabulary)
        )

    def word_finder(self) -> WordFinder:
        return self._remember("word finder", None, lambda: WordFinder(self.model))

    def _new_steps(self, style: Style) -> Steps:
        steps = tempered_steps(self.model, style.smoothed, style.temperature)
        if style.cuts:
            cut_steps(self.model.tables.trie, self.ranked(style.smoothed), style, steps)
        return steps

    def _remember(self, kind: Hashable, options: Hashable, build: Callable[[], _Table]) -> _Table:
        """Keep one table of each kind, so that trying many temperatures does not fill memory."""
        latest = self._latest.get(kind)
        if latest is None or latest[0] != options:
            self._latest[kind] = latest = options, build()
        table: _Table = latest[1]
        return table
