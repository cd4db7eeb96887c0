"""Cutting an ARPA file into headings, and the runs of whole lines between them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ngram.formats.arpa.conventions import MAX_LINE_BYTES
from ngram.formats.arpa.spellings import BACKSLASH, NEWLINE, SPACE
from ngram.runtime.arrays import Bytes
from ngram.runtime.jit import lean_kernel
from ngram.tokens.pieces import PADDING

_HEADING = re.compile(rb"\n[ \t]*(\\[^\n]*)")


class Damage(Exception):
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
        """The one that ended the last `body`: lower case, without spaces. None at the end."""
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
        """Whole lines, after a line end and before the padding."""
        held: list[bytes] = []
        for chunk in self._chunks:
            if cut := chunk.rfind(b"\n") + 1:
                yield b"".join([b"\n", *held, memoryview(chunk)[:cut], PADDING])
                held.clear()
            held.append(chunk[cut:])
            if sum(map(len, held)) > MAX_LINE_BYTES:
                raise Damage(self.line + 1, f"it is over the limit of {MAX_LINE_BYTES:,} bytes")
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
