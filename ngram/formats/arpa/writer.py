"""Writing an ARPA file, with each section in the order of the 1-grams, as IRSTLM requires."""

import logging
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

import numpy as np

from ngram.errors import NgramError
from ngram.formats.arpa.conventions import (
    ESCAPED,
    LN_10,
    MAX_TOKEN_BYTES,
    UNNORMALISED,
    escape,
    needs_escapes,
)
from ngram.formats.arpa.spellings import (
    MINUS,
    NEWLINE,
    POINT,
    SPACE,
    TAB,
    ZERO,
    Spellings,
)
from ngram.runtime.arrays import Bytes, Int64s
from ngram.runtime.jit import at, eight_bytes, inlined, lean_kernel, prefetch, store, wide
from ngram.runtime.parallel import chunks, parallel_map
from ngram.store.access import backoff_of, has_row, logprob_of, row_stop, word_of
from ngram.store.contents import Contents
from ngram.store.tables import Tables
from ngram.tokens.vocabulary import BOS

# What ARPA writes for log 0 where KenLM refuses -inf.
_NEVER = -99.0
_MINUS_INF = int.from_bytes(b"-inf", "little")
# A log-probability above this is not rounding: it is an imported file's missing prefix, which got
# it from a back-off above 1, and is left out again.
_ROUNDING = 1e-5
_PAGE = 1 << 22
_NUMBERS_ROOM = 64
_AHEAD = 16
_FOUR_DIGITS = np.frombuffer(b"".join(b"%04d" % n for n in range(10_000)), "<u4").astype(np.int64)


def write_arpa(file: BinaryIO, contents: Contents, threads: int) -> None:
    contents.refuse_ensemble("ARPA")
    tables, trie = contents.tables, contents.tables.trie
    is_escaped = needs_escapes("".join(contents.vocabulary))
    tokens = map(escape, contents.vocabulary) if is_escaped else contents.vocabulary
    spellings = Spellings.of([token.encode() for token in tokens])
    if (longest := int(np.diff(spellings.offsets).max())) > MAX_TOKEN_BYTES:
        raise NgramError(
            f"a token of {longest:,} bytes is over ARPA's limit of {MAX_TOKEN_BYTES:,}; "
            "train with min_count to drop it, or save a model file"
        )
    _tell_what_is_lost(contents)

    def pages(k: int, entries: slice) -> list[Bytes]:
        return list(_pages(tables, spellings, k, entries, k * (longest + 1) + _NUMBERS_ROOM))

    def written(entries: slice) -> int:
        tables.let_go()
        return int(np.count_nonzero(tables.logprobs_of(entries) <= _ROUNDING))

    # KenLM refuses a file with no bigram section.
    levels = [trie.level(k) for k in range(1, trie.order + 1)] + [slice(0, 0)] * (trie.order == 1)
    header = [ESCAPED] * is_escaped + [UNNORMALISED] * (not contents.smoothing.normalised)
    header.append("\\data\\")
    for k, level in enumerate(levels, 1):
        header.append(f"ngram {k}={sum(map(written, chunks(level)))}")
    file.write("".join(f"{line}\n" for line in header).encode())
    for k, level in enumerate(levels, 1):
        file.write(b"\n\\%d-grams:\n" % k)
        for texts in parallel_map(partial(pages, k), chunks(level), threads):
            for text in texts:
                file.write(text.data)
            tables.let_go()
    file.write(b"\n\\end\\\n")


def _tell_what_is_lost(contents: Contents) -> None:
    logger, tokenizer = logging.getLogger("ngram"), contents.tokenizer
    if contents.vocabulary.folded > 1:
        logger.warning(
            "ARPA cannot divide <unk> among the %s words counted as it, so an unknown word will "
            "get that many times the probability.",
            f"{contents.vocabulary.folded:,}",
        )
    if tokenizer.name != "whitespace" or tokenizer.lowercase:
        logger.info(
            "ARPA does not record the tokenizer. To get it back, convert with --tokenizer %s%s.",
            "hf:FILE" if tokenizer.definition else tokenizer.name,
            " --lowercase" * tokenizer.lowercase,
        )


def _pages(
    tables: Tables, spellings: Spellings, k: int, entries: slice, longest_line: int
) -> Iterator[Bytes]:
    start = entries.start
    while start < entries.stop:
        path = np.full(k, start, np.int64)
        for j in reversed(range(k - 1)):
            path[j] = tables.trie.row_of(path[j + 1])
        page = np.empty(_PAGE + longest_line, np.uint8)
        start, size = _lines(tables, spellings, path, entries.stop, page)
        yield page[:size]


@lean_kernel
def _lines(
    tables: Tables, spellings: Spellings, path: Int64s, stop: int, page: Bytes
) -> tuple[int, int]:
    """Write entries from the one that ends `path`, whose prefixes are the rest of it.

    Return the entry to go on from, and the bytes written.
    """
    trie, top, size = tables.trie, len(path) - 1, 0
    for entry in range(path[top], stop):
        if size >= _PAGE:
            return entry, size
        prefetch(spellings.offsets, word_of(trie, min(entry + 2 * _AHEAD, stop - 1)))
        prefetch(spellings.text, spellings.offsets[word_of(trie, min(entry + _AHEAD, stop - 1))])
        path[top] = entry
        for j in range(top - 1, -1, -1):
            while row_stop(trie, path[j]) <= path[j + 1]:
                path[j] += 1
        logprob = logprob_of(tables, entry)
        if not logprob <= np.float32(_ROUNDING):
            continue
        size = _number(
            page, size, _NEVER if word_of(trie, entry) == BOS else min(logprob / LN_10, 0)
        )
        for j in range(top + 1):
            word = at(word_of(trie, path[j]))
            start, end = spellings.offsets[word], spellings.offsets[at(word + at(1))]
            page[at(size)] = SPACE if j else TAB
            store(page, size + 1, eight_bytes(spellings.text, start))
            for i in range(8, end - start, 8):
                store(page, size + 1 + i, eight_bytes(spellings.text, start + i))
            size += 1 + end - start
        if has_row(trie, entry):
            backoff = backoff_of(tables, entry) / LN_10
            page[at(size)] = TAB
            size = _number(page, size + 1, backoff if backoff > -1e7 else _NEVER)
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
        store(page, size, _MINUS_INF)
        return size + 4
    page[at(size)] = MINUS
    size += value < 0
    if abs(value) < 1e-2:
        whole, (decimals, further) = 0, divmod(wide(abs(value) * 1e16 + 0.5), 10**8)
    else:
        (whole, decimals), further = divmod(wide(abs(value) * 1e8 + 0.5), 10**8), 0
    digits, bound = 1, 10
    while whole >= bound:
        digits, bound = digits + 1, bound * 10
    store(page, size, _eight_digits(whole) >> 8 * (8 - digits))
    page[at(size + digits)] = POINT
    store(page, size + digits + 1, _eight_digits(decimals))
    size += digits + 9
    if further:
        store(page, size, _eight_digits(further))
        size += 8
    while page[at(size - 1)] == ZERO:
        size -= 1
    return size - wide(page[at(size - 1)] == POINT)
