"""Looking up how often phrases occurred: one, the commonest, or a table of pairs."""

import math
import re
from collections.abc import Iterable
from html import escape
from typing import Any

import numpy as np

from ngram.corpus.text import Text
from ngram.errors import NgramError, option, whole_number
from ngram.generation.predictor import Predictor
from ngram.io.escapes import printable
from ngram.runtime.arrays import Int32s, Int64s
from ngram.runtime.workspace import chunks
from ngram.store.access import ABSENT, find_entries
from ngram.store.contents import Contents
from ngram.store.trie import BOS_ENTRY, EOS_ENTRY, ROOT, Column
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import EOS, MARKERS, UNK, UNSEEN

_MARKER = re.compile(f" ?({'|'.join(MARKERS)}) ?")


class BigramTable(dict[str, dict[str, float]]):
    """`table[first, second]` is a cell. As a dict it holds the columns, as data frames expect."""

    def __missing__(self, pair: object) -> Any:
        if isinstance(pair, tuple) and len(pair) == 2:
            return self[pair[1]][pair[0]]
        raise KeyError(pair)

    def rows(self) -> list[list[Any]]:
        """The header, and then each first word followed by its cells."""
        return [
            ["", *self],
            *([first, *(self[second][first] for second in self)] for first in self),
        ]

    def _written(self) -> list[list[str]]:
        return [
            [f"{cell:.4g}" if type(cell) is float else printable(str(cell)) for cell in row]
            for row in self.rows()
        ]

    def __repr__(self) -> str:
        rows = self._written()
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ([label.ljust(first), *map(str.rjust, cells, widths)] for label, *cells in rows)
        return "\n".join(map("  ".join, lines))

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><th>{escape(label)}</th>"
            + "".join(f"<td>{escape(c)}</td>" if i else f"<th>{escape(c)}</th>" for c in cells)
            + "</tr>"
            for i, (label, *cells) in enumerate(self._written())
        )
        # The classes keep MathJax from reading a user's dollar signs as a formula.
        return f'<table class="tex2jax_ignore mathjax_ignore">{rows}</table>'


def count_of(contents: Contents, phrase: Text) -> int:
    tokens = phrase_tokens(contents.tokenizer, phrase)
    if not tokens:
        raise NgramError(f"{phrase!r:.60} has no tokens to count; give a word or a phrase")
    columns = [contents.vocabulary.columns[token] for token in tokens]
    return int(_counts_of(contents, np.array([columns], np.int32))[0])


def most_common(
    contents: Contents, n: int, k: int | None, words_only: bool
) -> list[tuple[tuple[str, ...], int]]:
    trie, vocabulary = contents.tables.trie, contents.vocabulary
    counts = contents.counts_for("most_common")
    n = whole_number("n", n, 1)
    _check_length(contents, n)
    k = trie.size if k is None else whole_number("k", k, 0, None)
    found, floor = [np.empty(0, np.int64)], 0
    for part in chunks(trie.level(n)) if k else ():
        entries = part.start + np.flatnonzero(counts[part] > floor)
        if words_only:
            words = trie.ngrams_of(entries, n)
            entries = entries[~((words <= EOS) | vocabulary.is_punctuation[words]).any(axis=1)]
        found.append(entries)
        if sum(map(len, found)) >= 2 * k:
            found = [_largest(counts, found, k)]
            floor = int(counts[found[0][-1]])
    best = _largest(counts, found, k)
    phrases = vocabulary.spell_rows(trie.ngrams_of(best, n))
    return list(zip(phrases, counts[best].tolist(), strict=True))


def bigram_table(model: Predictor, words: Text, probabilities: bool) -> BigramTable:
    contents = model.contents
    labels = list(dict.fromkeys(phrase_tokens(contents.tokenizer, words)))
    cells: Iterable[Iterable[float]]
    if probabilities:
        states = [model.start([first], False) for first in labels]
        cells = (
            [math.exp(model.advance(state, model.columns[second])[0]) for state in states]
            for second in labels
        )
    else:
        columns = np.array([contents.vocabulary.columns[word] for word in labels], np.int32)
        pairs = np.column_stack([np.tile(columns, len(labels)), columns.repeat(len(labels))])
        cells = _counts_of(contents, pairs).reshape(len(labels), len(labels)).tolist()
    by_column = (dict(zip(labels, column, strict=True)) for column in cells)
    return BigramTable(zip(labels, by_column, strict=True))


def phrase_tokens(tokenizer: Tokenizer, phrase: Text) -> list[str]:
    """A marker is one token, whatever the tokenizer would make of it."""
    if not isinstance(phrase, str):
        return tokenizer.phrase_tokens(phrase)
    tokens: list[str] = []
    for part in filter(None, _MARKER.split(phrase)):
        tokens += [part] if part in MARKERS else tokenizer.phrase_tokens(part)
    return tokens


def _check_length(contents: Contents, n: int) -> None:
    if n > (order := contents.tables.trie.order):
        raise NgramError(
            f"a model of order {order} has not counted phrases of {n} tokens; "
            f"train one with {option('order', n)}"
        )


def _counts_of(contents: Contents, phrases: Int32s) -> Int64s:
    """The count of each row of columns."""
    counts = contents.counts_for("looking up a phrase")
    entries = np.full(len(phrases), ROOT, np.int64)
    _check_length(contents, phrases.shape[1])
    for words in phrases.T:
        entries = find_entries(contents.tables.trie, entries, np.maximum(words, UNK))
        entries[words == UNSEEN] = ABSENT
    entries[entries == BOS_ENTRY] = EOS_ENTRY  # <s> is not counted, but is as common as </s>
    return np.where(entries == ABSENT, 0, counts[entries]).astype(np.int64)


def _largest(counts: Column, found: list[Int64s], k: int) -> Int64s:
    """The k entries with the highest counts. Of equal ones, the earlier come first."""
    entries = np.concatenate(found)
    return entries[np.argsort(-counts[entries], kind="stable")[:k]]
