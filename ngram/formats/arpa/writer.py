"""Writing an ARPA file, with each section in the order of the 1-grams, as IRSTLM requires."""

import logging
from collections.abc import Iterator
from functools import partial

import numpy as np

from ngram.errors import NgramError, notify, option
from ngram.formats.arpa import conventions
from ngram.formats.arpa.conventions import LN_10, LOG_ZERO, LOG_ZERO_SIZE, MAX_TOKEN_BYTES
from ngram.formats.arpa.lines import MINUS, NEWLINE, POINT, SPACE, TAB, ZERO
from ngram.runtime.arrays import Bytes, Float32s, Int64s
from ngram.runtime.jit import at, eight_bytes, inlined, lean_kernel, prefetch, put_eight_bytes
from ngram.runtime.workspace import chunks, parallel_map
from ngram.store.access import row_stop, word_of
from ngram.store.contents import Contents
from ngram.store.tables import STUPID_BACKOFF
from ngram.store.trie import Trie
from ngram.tokens.vocabulary import BOS, PADDING

# The customary log-probability of <s>, which is never predicted.
_NEVER = -99.0
# Entries with a log-probability above this are not written. They are prefixes that an imported
# file lacked, and that the reader filled in by way of a back-off weight above 1.
_ROUNDING = 1e-5
# The most bytes that the two numbers of a line can take.
_NUMBERS_ROOM = 64
# Lines are written into pages of about this many bytes.
PAGE = 1 << 22
_AHEAD = 16
_FOUR_DIGITS = np.frombuffer(b"".join(b"%04d" % n for n in range(10_000)), "<u4").astype(np.int64)


def arpa_text(contents: Contents, threads: int) -> Iterator[bytes | memoryview]:
    """The file, piece by piece."""
    contents.refuse_ensemble("ARPA")
    tables = contents.full_tables(threads)
    trie, is_stupid = tables.trie, contents.smoothing.name == STUPID_BACKOFF
    is_escaped = conventions.needs_escapes("".join(contents.vocabulary))
    tokens = map(conventions.escape, contents.vocabulary) if is_escaped else contents.vocabulary
    encoded = [token.encode() for token in tokens]
    text = np.frombuffer(b"".join([*encoded, PADDING]), np.uint8)
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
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

    longest_line = trie.order * (longest + 1) + _NUMBERS_ROOM

    def lines(k: int, entries: slice) -> list[memoryview]:
        logprobs = tables.logprobs_of(entries).copy()
        # pyctcdecode takes its words from the 1-grams that have a back-off, so all of them do.
        backoffs = tables.backoffs_of(entries).copy() if k < trie.order else np.zeros_like(logprobs)
        if is_stupid:
            conventions.add_refunds(trie, k, entries, logprobs, backoffs)
        backoffs = backoffs if k < max(trie.order, 2) else backoffs[:0]
        pages = []
        while len(logprobs):
            path = [np.array([entries.stop - len(logprobs)])]
            while len(path) < k:
                path.insert(0, trie.rows_of(path[0]))
            prefixes, page = np.concatenate(path), np.empty(PAGE + longest_line, np.uint8)
            done, size = _write(trie, prefixes, logprobs, backoffs, text, offsets, page, PAGE)
            pages.append(page.data[:size])
            logprobs, backoffs = logprobs[done:], backoffs[done:]
        return pages

    def written(entries: slice) -> int:
        tables.release_pages()
        return int(np.count_nonzero(tables.logprobs_of(entries) <= _ROUNDING))

    # KenLM refuses a file with no bigram section.
    levels = [trie.level(k) for k in range(1, trie.order + 1)]
    if trie.order == 1:
        levels.append(slice(0, 0))
    header = [*conventions.comment_lines(contents, is_escaped), "\\data\\"]
    for k, level in enumerate(levels, 1):
        header.append(f"ngram {k}={sum(map(written, chunks(level)))}")
    yield "".join(f"{line}\n" for line in header).encode()
    for k, level in enumerate(levels, 1):
        yield b"\n\\%d-grams:\n" % k
        for pages in parallel_map(partial(lines, k), chunks(level), threads):
            yield from pages
            tables.release_pages()
    yield b"\n\\end\\\n"


@lean_kernel
def _write(
    trie: Trie,
    path: Int64s,
    logprobs: Float32s,
    backoffs: Float32s,
    text: Bytes,
    offsets: Int64s,
    page: Bytes,
    room: int,
) -> tuple[int, int]:
    """Write the entries from the one that ends `path`, until the page has over `room` bytes.

    Return how many entries and bytes that took. Word i is spelled text[offsets[i]:offsets[i + 1]].
    """
    top, first, size = len(path) - 1, path[-1], 0
    for line in range(len(logprobs)):
        path[top], last = first + line, first + len(logprobs) - 1
        prefetch(offsets, word_of(trie, min(path[top] + 2 * _AHEAD, last)))
        prefetch(text, offsets[word_of(trie, min(path[top] + _AHEAD, last))])
        for j in range(top - 1, -1, -1):
            while row_stop(trie, path[j]) <= path[j + 1]:
                path[j] += 1
        if not logprobs[line] <= np.float32(_ROUNDING):
            continue
        logprob = min(np.float64(logprobs[line]) / LN_10, 0)
        size = _number(page, size, _NEVER if word_of(trie, path[top]) == BOS else logprob)
        for place in range(top + 1):
            word = word_of(trie, path[place])
            start, end = offsets[at(word)], offsets[at(word + 1)]
            page[at(size)] = SPACE if place else TAB
            for i in range(0, end - start, 8):
                put_eight_bytes(page, size + 1 + i, eight_bytes(text, start + i))
            size += 1 + end - start
        if len(backoffs):
            page[at(size)] = TAB
            size = _number(page, size + 1, np.float64(backoffs[line]) / LN_10)
        page[at(size)] = NEWLINE
        size += 1
        if size > room:
            return line + 1, size
    return len(logprobs), size


@inlined
def _eight_digits(number: int) -> int:
    return int(_FOUR_DIGITS[at(number // 10_000)] | _FOUR_DIGITS[at(number % 10_000)] << 32)


@inlined
def _number(page: Bytes, size: int, value: float) -> int:
    """Write 8 decimals, or 16 near 0, without the zeros at the end. Return the new size."""
    if not abs(value) < 1e7:
        put_eight_bytes(page, size, LOG_ZERO)
        return size + LOG_ZERO_SIZE
    page[at(size)] = MINUS
    size += value < 0
    if abs(value) < 1e-2:
        whole, (decimals, further) = 0, divmod(int(abs(value) * 1e16 + 0.5), 10**8)
    else:
        (whole, decimals), further = divmod(int(abs(value) * 1e8 + 0.5), 10**8), 0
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
    return size - 1 if page[at(size - 1)] == POINT else size
