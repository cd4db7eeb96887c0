"""Writing an ARPA file, with each section in the order of the 1-grams, as IRSTLM requires."""

import logging
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ngram.errors import NgramError, notify, option
from ngram.formats.arpa.conventions import (
    LN_10,
    LOG_ZERO,
    LOG_ZERO_SIZE,
    MAX_TOKEN_BYTES,
    MINUS,
    NEWLINE,
    POINT,
    SPACE,
    TAB,
    ZERO,
    Comments,
    add_refunds,
    escape,
    needs_escapes,
)
from ngram.runtime.arrays import Bytes, Float32s, Int64s
from ngram.runtime.jit import (
    at,
    double,
    eight_bytes,
    inlined,
    lean_kernel,
    prefetch,
    put_eight_bytes,
    wide,
)
from ngram.runtime.workspace import chunks, parallel_map
from ngram.store.access import row_stop, word_of
from ngram.store.contents import Contents
from ngram.store.tables import STUPID_BACKOFF, Tables
from ngram.store.trie import Trie
from ngram.tokens.vocabulary import BOS, PADDING

# The customary log-probability of <s>, which is never predicted.
_NEVER = -99.0
# Entries with a log-probability above this are not written. They are prefixes that an imported
# file lacked, and that the reader filled in by way of a back-off weight above 1.
_ROUNDING = 1e-5
_PAGE = 1 << 22
_NUMBERS_ROOM = 64
_AHEAD = 16
_FOUR_DIGITS = np.frombuffer(b"".join(b"%04d" % n for n in range(10_000)), "<u4").astype(np.int64)


class _Spellings(NamedTuple):
    """Token i is text[offsets[i]:offsets[i + 1]]."""

    text: Bytes
    offsets: Int64s


class _Values(NamedTuple):
    """The numbers to write, for the entries from `start` on."""

    start: int
    logprobs: Float32s
    backoffs: Float32s
    """Empty if the lines have none."""


def arpa_text(contents: Contents, threads: int) -> Iterator[bytes | memoryview]:
    """The file, piece by piece."""
    contents.refuse_ensemble("ARPA")
    tables = contents.full_tables(threads)
    trie, is_stupid = tables.trie, contents.smoothing.name == STUPID_BACKOFF
    is_escaped = needs_escapes("".join(contents.vocabulary))
    tokens = map(escape, contents.vocabulary) if is_escaped else contents.vocabulary
    encoded = [token.encode() for token in tokens]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    spellings = _Spellings(np.frombuffer(b"".join([*encoded, PADDING]), np.uint8), offsets)
    del encoded
    if (longest := int(np.diff(offsets).max())) > MAX_TOKEN_BYTES:
        raise NgramError(
            f"a token of {longest:,} bytes is over ARPA's limit of {MAX_TOKEN_BYTES:,}; "
            f"train with {option('min_count')} to drop it, or save a model file"
        )
    if contents.vocabulary.folded > 1:
        notify(
            f"Other toolkits cannot divide <unk> among the {contents.vocabulary.folded:,} words "
            "counted as it, so they will give an unknown word that many times the probability.",
            logging.WARNING,
        )

    def pages(k: int, entries: slice) -> list[Bytes]:
        values = _values(tables, is_stupid, k, entries)
        return list(_pages(trie, values, spellings, k, k * (longest + 1) + _NUMBERS_ROOM))

    def written(entries: slice) -> int:
        tables.release_pages()
        return int(np.count_nonzero(tables.logprobs_of(entries) <= _ROUNDING))

    # KenLM refuses a file with no bigram section.
    levels = [trie.level(k) for k in range(1, trie.order + 1)]
    if trie.order == 1:
        levels.append(slice(0, 0))
    comments = Comments(
        is_escaped,
        is_stupid,
        contents.tokenizer,
        contents.vocabulary.folded,
        charged_order=trie.order if is_stupid else 0,
        blocklist=contents.blocklist,
    )
    header = [*comments.lines(), "\\data\\"]
    for k, level in enumerate(levels, 1):
        header.append(f"ngram {k}={sum(map(written, chunks(level)))}")
    yield "".join(f"{line}\n" for line in header).encode()
    for k, level in enumerate(levels, 1):
        yield b"\n\\%d-grams:\n" % k
        for texts in parallel_map(partial(pages, k), chunks(level), threads):
            yield from (text.data for text in texts)
            tables.release_pages()
    yield b"\n\\end\\\n"


def _values(tables: Tables, is_stupid: bool, k: int, entries: slice) -> _Values:
    trie = tables.trie
    logprobs, backoffs = tables.logprobs_of(entries).copy(), np.empty(0, np.float32)
    if k < trie.order:
        backoffs = tables.backoffs_of(entries).copy()
    elif k == 1:  # pyctcdecode takes its words from the 1-grams that have a back-off
        backoffs = np.zeros_like(logprobs)
    if is_stupid:
        add_refunds(trie, k, entries, logprobs, backoffs)
    return _Values(entries.start, logprobs, backoffs)


def _pages(
    trie: Trie, values: _Values, spellings: _Spellings, k: int, longest_line: int
) -> Iterator[Bytes]:
    start, stop = values.start, values.start + len(values.logprobs)
    while start < stop:
        path = np.full(k, start, np.int64)
        for j in reversed(range(k - 1)):
            path[j : j + 1] = trie.rows_of(path[j + 1 : j + 2])
        page = np.empty(_PAGE + longest_line, np.uint8)
        start, size = _lines(trie, values, spellings, path, stop, page)
        yield page[:size]


@lean_kernel
def _lines(
    trie: Trie, values: _Values, spellings: _Spellings, path: Int64s, stop: int, page: Bytes
) -> tuple[int, int]:
    """Write entries from the one that ends `path`, whose prefixes are the rest of it.

    Return the entry to go on from, and the bytes written.
    """
    top, size = len(path) - 1, 0
    for entry in range(path[top], stop):
        if size >= _PAGE:
            return entry, size
        prefetch(spellings.offsets, word_of(trie, min(entry + 2 * _AHEAD, stop - 1)))
        prefetch(spellings.text, spellings.offsets[word_of(trie, min(entry + _AHEAD, stop - 1))])
        path[top] = entry
        for j in range(top - 1, -1, -1):
            while row_stop(trie, path[j]) <= path[j + 1]:
                path[j] += 1
        logprob = double(values.logprobs[at(entry - values.start)])
        if not logprob <= np.float32(_ROUNDING):
            continue
        size = _number(
            page, size, _NEVER if word_of(trie, entry) == BOS else min(logprob / LN_10, 0)
        )
        for j in range(top + 1):
            word = at(word_of(trie, path[j]))
            start, end = spellings.offsets[word], spellings.offsets[at(word + at(1))]
            page[at(size)] = SPACE if j else TAB
            put_eight_bytes(page, size + 1, eight_bytes(spellings.text, start))
            for i in range(8, end - start, 8):
                put_eight_bytes(page, size + 1 + i, eight_bytes(spellings.text, start + i))
            size += 1 + end - start
        if len(values.backoffs):
            backoff = double(values.backoffs[at(entry - values.start)]) / LN_10
            page[at(size)] = TAB
            size = _number(page, size + 1, backoff)
        page[at(size)] = NEWLINE
        size += 1
    return stop, size


@inlined
def _eight_digits(number: int) -> int:
    return wide(_FOUR_DIGITS[at(number // 10_000)] | _FOUR_DIGITS[at(number % 10_000)] << 32)


@inlined
def _number(page: Bytes, size: int, value: float) -> int:
    """Write 8 decimals, or 16 near 0, without the zeros at the end. Return the new size."""
    if not abs(value) < 1e7:
        put_eight_bytes(page, size, LOG_ZERO)
        return size + LOG_ZERO_SIZE
    page[at(size)] = MINUS
    size += value < 0
    if abs(value) < 1e-2:
        whole, (decimals, further) = 0, divmod(wide(abs(value) * 1e16 + 0.5), 10**8)
    else:
        (whole, decimals), further = divmod(wide(abs(value) * 1e8 + 0.5), 10**8), 0
    digits, bound = 1, 10
    while whole >= bound:
        digits, bound = digits + 1, bound * 10
    put_eight_bytes(page, size, _eight_digits(whole) >> 8 * (8 - digits))
    page[at(size + digits)] = POINT
    put_eight_bytes(page, size + digits + 1, _eight_digits(decimals))
    size += digits + 9
    if further:
        put_eight_bytes(page, size, _eight_digits(further))
        size += 8
    while page[at(size - 1)] == ZERO:
        size -= 1
    return size - wide(page[at(size - 1)] == POINT)
