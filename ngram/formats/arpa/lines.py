"""Parsing an ARPA file.

In: its bytes, in chunks. Out: the n-grams of each section, as arrays. `Sections` cuts the file at
its headings into ranges of whole lines, and `parse` reads a range. Each line is a log-probability,
k tokens, and perhaps a back-off.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ngram.formats.arpa.conventions import (
    LN_10,
    LOG_ZERO,
    LOG_ZERO_SIZE,
    MAX_BACKOFF,
    MAX_TOKEN_BYTES,
)
from ngram.runtime.arrays import Bytes, Float32s, Int32s, Int64s
from ngram.runtime.jit import at, eight_bytes, inlined, lean_kernel, wide
from ngram.store.trie import MAX_ORDER
from ngram.tokens.vocabulary import ABSENT, PADDING, Pieces, PieceTable, begin_lookup, end_lookup

MAX_LINE_BYTES = (MAX_ORDER + 1) * MAX_TOKEN_BYTES

TAB, NEWLINE, SPACE, PLUS, MINUS, POINT, ZERO, BACKSLASH, EXPONENT = b"\t\n +-.0\\e"
_HEADING = re.compile(rb"\n[ \t]*(\\[^\n]*)")

_NO_FAULT, _BAD_NUMBER, _BAD_SHAPE, _UNLISTED, _LONG_TOKEN, _ABOVE_ONE, _HUGE_BACKOFF = range(7)
# Some toolkits round a probability of 1 to a little more. Past this, a minus sign was lost.
_ROUNDING = 0.05
_POWERS = 10.0 ** np.arange(-300, 301)
_LOWER_CASE = 0x2020202020202020
_INF, _INFINITY = (int.from_bytes(word, "little") for word in (b"inf", b"infinity"))
_BATCH = 64


class BadLine(Exception):
    """What is wrong with one line of the file."""

    def __init__(self, line: int, fault: str) -> None:
        super().__init__(f"line {line}: {fault}")


class LineRange(NamedTuple):
    """block[start:stop] is `size` whole lines, of which the first has the number `line`."""

    block: bytes
    start: int
    stop: int
    line: int
    size: int

    def lines(self) -> Iterator[tuple[int, str]]:
        """Those that are not blank, with their numbers."""
        for number, line in enumerate(self.block[self.start : self.stop].split(b"\n"), self.line):
            if text := line.decode().strip():
                yield number, text


class Sections:
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = chunks
        self._parts = self._cut()
        self.heading: str | None = None
        """The heading that ended the last `body`: lower case, without spaces. None at the end."""
        self.line = 0
        """The number of the last line that was handed out, or of that heading."""

    def body(self) -> Iterator[LineRange]:
        """Yield the lines up to the next heading."""
        for part in self._parts:
            if isinstance(part, str):
                self.heading = part
                return
            yield part
        self.heading = None

    def _cut(self) -> Iterator[LineRange | str]:
        for block in self._blocks():
            start, stop = 1, len(block) - len(PADDING)
            size, may_have_heading = _survey(np.frombuffer(block, np.uint8, stop))
            for heading in _HEADING.finditer(block, 0, stop) if may_have_heading else ():
                before = block.count(b"\n", start, heading.start() + 1)
                yield self._run(block, start, heading.start() + 1, before)
                start, size = heading.end() + 1, size - before - 1
                self.line += 1
                yield "".join(heading[1][:200].decode(errors="ignore").lower().split())
            yield self._run(block, start, stop, size)

    def _run(self, block: bytes, start: int, stop: int, size: int) -> LineRange:
        self.line += size
        return LineRange(block, start, stop, self.line - size + 1, size)

    def _blocks(self) -> Iterator[bytes]:
        """Blocks of whole lines. Each begins with an extra line end, and ends with padding."""
        held: list[bytes] = []
        for chunk in self._chunks:
            if cut := chunk.rfind(b"\n") + 1:
                yield b"".join([b"\n", *held, memoryview(chunk)[:cut], PADDING])
                held.clear()
            held.append(chunk[cut:])
            if sum(map(len, held)) > MAX_LINE_BYTES:
                raise BadLine(self.line + 1, f"it is over the limit of {MAX_LINE_BYTES:,} bytes")
        if any(held):
            yield b"".join([b"\n", *held, b"\n", PADDING])


@lean_kernel
def _survey(block: Bytes) -> tuple[int, bool]:
    """Count the lines, and say whether any starts with a backslash or a space."""
    lines = odd = 0
    for i in range(len(block) - 1):
        starts = block[i] == NEWLINE
        lines += starts
        odd += starts & ((block[i + 1] == BACKSLASH) | (block[i + 1] <= SPACE))
    return lines, odd > 0


class Unigrams(NamedTuple):
    """What finds a token's column from its spelling."""

    table: PieceTable
    columns: Int32s
    """For each number in the table."""

    @classmethod
    def of(cls, columns: Mapping[bytes, int]) -> "Unigrams":
        return cls(Pieces.of(list(columns)).table, np.fromiter(columns.values(), np.int32))


class Entries(NamedTuple):
    words: Int32s
    """A row for each place in the n-gram. For unigrams, where the token starts and ends instead."""
    logprobs: Float32s
    backoffs: Float32s
    lines: Sequence[int] | Int64s


def parse(run: LineRange, k: int, unigrams: Unigrams) -> Entries:
    room = min(run.size, (run.stop - run.start) // (2 * k + 2) + 1)
    words, lines = np.empty((max(k, 2), room), np.int32), np.empty(room, np.int64)
    logprobs, backoffs = np.empty(room, np.float32), np.empty(room, np.float32)
    data, tokens = np.frombuffer(run.block, np.uint8), np.empty((_BATCH * k, 5), np.int64)
    size, fault, line, where = _parse(
        data, run.start, run.stop, k, unigrams, tokens, words, logprobs, backoffs, lines
    )
    if fault != _NO_FAULT:
        raise BadLine(run.line + line, _describe(fault, run.block, where, k))
    numbers = range(run.line, run.line + size) if size == run.size else run.line + lines[:size]
    return Entries(words[:, :size], logprobs[:size], backoffs[:size], numbers)


def _describe(fault: int, block: bytes, where: int, k: int) -> str:
    field = re.split("[ \t\n]", block[where : where + 60].decode(errors="ignore"))[0]
    if fault == _BAD_NUMBER and re.fullmatch(r"[-+]?\d+,\d+", field):
        return f"{field} has a decimal comma, and ARPA needs a point"
    tokens = "1 token" if k == 1 else f"{k} tokens"
    return {
        _BAD_NUMBER: f"expected a number, not {field!r}",
        _BAD_SHAPE: f"expected a log-probability, {tokens} and at most a back-off",
        _UNLISTED: f"{field!r} is not among the 1-grams",
        _LONG_TOKEN: f"a token is over the limit of {MAX_TOKEN_BYTES:,} bytes",
        _ABOVE_ONE: f"the log-probability {field} is above 0",
        _HUGE_BACKOFF: f"the back-off {field} is over the limit of {MAX_BACKOFF}",
    }[fault]


@inlined
def _is_gap(byte: int) -> bool:
    return (byte == SPACE) | (byte == TAB)


@inlined
def _skip_gap(data: Bytes, i: int) -> int:
    while _is_gap(data[at(i)]):
        i += 1
    return i


@inlined
def _field_end(data: Bytes, i: int) -> int:
    while data[at(i)] > SPACE or not (_is_gap(data[at(i)]) or data[at(i)] == NEWLINE):
        i += 1
    return i


@inlined
def _digits(data: Bytes, i: int, value: float) -> tuple[float, int]:
    while ZERO <= data[at(i)] < ZERO + 10:
        value, i = value * 10 + (data[at(i)] - ZERO), i + 1
    return value, i


@inlined
def _signed(data: Bytes, i: int) -> tuple[float, int]:
    byte = data[at(i)]
    return -1.0 if byte == MINUS else 1.0, i + wide((byte == MINUS) | (byte == PLUS))


@inlined
def _number(data: Bytes, i: int) -> tuple[float, int]:
    """The number in the field at i, or NaN, and where the field ends."""
    may_be_log_zero = _head(eight_bytes(data, i), LOG_ZERO_SIZE) == LOG_ZERO
    if may_be_log_zero and _field_end(data, i) == i + LOG_ZERO_SIZE:
        return -math.inf, i + LOG_ZERO_SIZE
    sign, start = _signed(data, i)
    value, i = _digits(data, start, 0.0)
    whole, decimals = i - start, 0
    if data[at(i)] == POINT:
        value, end = _digits(data, i + 1, value)
        decimals, i = end - i - 1, end
    power = -float(decimals)
    if data[at(i)] | SPACE == EXPONENT:  # that bit turns "E" into "e"
        direction, first = _signed(data, i + 1)
        exponent, i = _digits(data, first, 0.0)
        power, value = power + direction * exponent, value if i > first else math.nan
    end = _field_end(data, i)
    if end == i and 0 < whole + decimals < 300:
        return sign * value * _POWERS[int(min(max(power, -300.0), 300.0)) + 300], end
    name = _head(eight_bytes(data, start) | _LOWER_CASE, end - start)
    return sign * math.inf if end - start <= 8 and name in (_INF, _INFINITY) else math.nan, end


@inlined
def _head(eight: int, size: int) -> int:
    return eight if size >= 8 else eight & ((1 << 8 * size) - 1)


@lean_kernel
def _parse(
    data: Bytes,
    i: int,
    stop: int,
    k: int,
    unigrams: Unigrams,
    tokens: Int64s,
    words: Int32s,
    logprobs: Float32s,
    backoffs: Float32s,
    lines: Int64s,
) -> tuple[int, int, int, int]:
    """Return the entries read, a fault, and its line and byte.

    A batch of lines is parsed first, which prefetches their tokens' slots, and then looked up.
    """
    size = line = 0
    while i < stop:
        done, waiting = size, 0
        while i < stop and waiting < len(tokens):
            start = _skip_gap(data, i)
            if data[at(start)] == NEWLINE:
                i, line = start + 1, line + 1
                continue
            logprob, i = _number(data, start)
            if not logprob <= _ROUNDING:  # also if it is NaN
                return size, _BAD_NUMBER if math.isnan(logprob) else _ABOVE_ONE, line, start
            for _ in range(k):
                start = _skip_gap(data, i)
                i = _field_end(data, start)
                if not 0 < i - start <= MAX_TOKEN_BYTES:
                    return size, _BAD_SHAPE if i == start else _LONG_TOKEN, line, start
                token = tokens[at(waiting)]
                token[0], token[1] = start, i
                token[2], token[3], token[4] = begin_lookup(unigrams.table, data, start, i)
                waiting += 1
            backoff, start = 0.0, _skip_gap(data, i)
            if data[at(start)] != NEWLINE:
                backoff, i = _number(data, start)
            i = _skip_gap(data, i)
            if data[at(i)] != NEWLINE:
                return size, _BAD_SHAPE, line, i
            if not backoff <= MAX_BACKOFF:
                return size, _BAD_NUMBER if math.isnan(backoff) else _HUGE_BACKOFF, line, start
            logprobs[size], backoffs[size] = min(logprob, 0.0) * LN_10, backoff * LN_10
            lines[size] = line
            i, line, size = i + 1, line + 1, size + 1
        for entry in range(done, size):
            for place in range(k):
                token = tokens[at((entry - done) * k + place)]
                if k == 1:
                    words[0, entry], words[1, entry] = token[0], token[1]
                    continue
                number = end_lookup(
                    unigrams.table, data, token[0], token[1], token[2], token[3], token[4]
                )
                if number == ABSENT:
                    return size, _UNLISTED, lines[entry], token[0]
                words[at(place), at(entry)] = unigrams.columns[at(number)]
    return size, _NO_FAULT, line, i
