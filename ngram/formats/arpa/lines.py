"""Parsing an ARPA file.

In: its bytes, in chunks. Out: the n-grams of each section, as arrays. `Sections` cuts the file at
its headings into ranges of whole lines, and `parse` reads a range. Each line is a log-probability,
k tokens, and perhaps a back-off.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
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
from ngram.tokens.vocabulary import ABSENT, PADDING, PieceTable, begin_lookup, end_lookup

MAX_LINE_BYTES = (MAX_ORDER + 1) * MAX_TOKEN_BYTES

TAB, NEWLINE, SPACE, PLUS, MINUS, POINT, ZERO, BACKSLASH, EXPONENT = b"\t\n +-.0\\e"
_HEADING = re.compile(rb"(?m)^[ \t]*(\\.*\n)")

_NO_FAULT, _BAD_NUMBER, _BAD_SHAPE, _UNLISTED, _LONG_TOKEN, _ABOVE_ONE, _HUGE_BACKOFF = range(7)
# Some toolkits round a probability of 1 to a little more. Past this, a minus sign was lost.
_ROUNDING = 0.05
_PADDING_SIZE = len(PADDING)
_POWERS = 10.0 ** np.arange(-300, 301)
_LOWER_CASE = 0x2020202020202020
_INF, _INFINITY = (int.from_bytes(word, "little") for word in (b"inf", b"infinity"))


class BadLine(Exception):
    """What is wrong with one line of the file."""

    def __init__(self, line: int, fault: str) -> None:
        super().__init__(f"line {line}: {fault}")


class LineRange(NamedTuple):
    """`size` whole lines, of which the first has the number `line`."""

    text: bytes
    line: int
    size: int

    def lines(self) -> Iterator[tuple[int, str]]:
        """Those that are not blank, with their numbers."""
        for number, line in enumerate(self.text.split(b"\n"), self.line):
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
            # Searching a block for headings is slow, and few blocks can have one.
            lines, may_have_heading = _survey(np.frombuffer(block, np.uint8))
            for i, part in enumerate(_HEADING.split(block) if may_have_heading else [block]):
                size = part.count(b"\n") if may_have_heading else lines
                self.line += size
                if i % 2:
                    yield "".join(part[:200].decode(errors="ignore").lower().split())
                else:
                    yield LineRange(part, self.line - size + 1, size)

    def _blocks(self) -> Iterator[bytes]:
        """Blocks of whole lines."""
        held = bytearray()
        for chunk in self._chunks:
            if cut := chunk.rfind(b"\n") + 1:
                yield b"".join([held, memoryview(chunk)[:cut]])
                held.clear()
            held += chunk[cut:]
            if len(held) > MAX_LINE_BYTES:
                raise BadLine(self.line + 1, f"it is over the limit of {MAX_LINE_BYTES:,} bytes")
        if held:
            yield bytes(held) + b"\n"


@lean_kernel
def _survey(block: Bytes) -> tuple[int, bool]:
    """Count the lines, and say whether any starts with a backslash or a space."""
    lines, odd = 1, wide((block[0] == BACKSLASH) | (block[0] <= SPACE))
    for i in range(len(block) - 1):
        starts = block[i] == NEWLINE
        lines += starts
        odd += starts & ((block[i + 1] == BACKSLASH) | (block[i + 1] <= SPACE))
    return lines, odd > 0


class Entries(NamedTuple):
    words: Int32s
    """A row for each place in the n-gram. For unigrams, where the token starts and ends instead."""
    logprobs: Float32s
    backoffs: Float32s
    lines: Sequence[int] | Int64s


def parse(run: LineRange, k: int, unigrams: PieceTable) -> Entries:
    """The words are given by their numbers in `unigrams`."""
    room = min(run.size, len(run.text) // (2 * k + 2) + 1)
    words, weights = np.empty((max(k, 2), room), np.int32), np.empty((2, room), np.float32)
    data, lines = np.frombuffer(run.text + PADDING, np.uint8), np.empty(room, np.int64)
    size, fault, line, where = _parse(data, k, unigrams, words, weights, lines)
    if fault != _NO_FAULT:
        raise BadLine(run.line + line, _describe(fault, run.text, where, k))
    numbers = range(run.line, run.line + size) if size == run.size else run.line + lines[:size]
    return Entries(words[:, :size], weights[0, :size], weights[1, :size], numbers)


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
    data: Bytes, k: int, unigrams: PieceTable, words: Int32s, weights: Float32s, lines: Int64s
) -> tuple[int, int, int, int]:
    """Return the entries read, a fault, and its line and byte."""
    i = size = line = wide(0)
    while i < len(data) - _PADDING_SIZE:
        start = _skip_gap(data, i)
        if data[at(start)] == NEWLINE:
            i, line = start + 1, line + 1
            continue
        logprob, i = _number(data, start)
        if not logprob <= _ROUNDING:  # also if it is NaN
            return size, _BAD_NUMBER if math.isnan(logprob) else _ABOVE_ONE, line, start
        for place in range(k):
            start = _skip_gap(data, i)
            i = _field_end(data, start)
            if not 0 < i - start <= MAX_TOKEN_BYTES:
                return size, _BAD_SHAPE if i == start else _LONG_TOKEN, line, start
            if k == 1:
                words[0, size], words[1, size] = start, i
                continue
            home, head, tail = begin_lookup(unigrams, data, start, i)
            words[place, size] = end_lookup(unigrams, data, start, i, home, head, tail)
            if words[place, size] == ABSENT:
                return size, _UNLISTED, line, start
        backoff, start = 0.0, _skip_gap(data, i)
        if data[at(start)] != NEWLINE:
            backoff, i = _number(data, start)
        i = _skip_gap(data, i)
        if data[at(i)] != NEWLINE:
            return size, _BAD_SHAPE, line, i
        if not backoff <= MAX_BACKOFF:
            return size, _BAD_NUMBER if math.isnan(backoff) else _HUGE_BACKOFF, line, start
        weights[0, size], weights[1, size] = min(logprob, 0.0) * LN_10, backoff * LN_10
        lines[size] = line
        i, line, size = i + 1, line + 1, size + 1
    return size, _NO_FAULT, line, i
