"""Where a text can be cut, so that its pieces split into the same sentences as the whole."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import IO, TypeVar

import regex

from ngram.io import files

_LAST_BLANK_LINE = regex.compile(rb"(?r)\n[ \t]*\n")
# No abbreviation has seven letters, and no rule looks back past such a break.
_LAST_SURE_BREAK = regex.compile(
    r"(?rV1)(?:[\p{L}\p{M}]{7} ?[.!?।؟۔][ \n]{1,9}|\p{L}[。！？])(?=[\p{L}--\p{Ll}])"
)
_LINE_END, _BLANK_LINE = re.compile(rb"\n"), re.compile(rb"\n[ \t\r]*\n")
# Bytes in which a cut is looked for.
_WINDOW = 1 << 16
_Item = TypeVar("_Item")


def _after_line(chunk: bytes) -> int:
    return chunk.rfind(b"\n") + 1


def _after_blank_line(chunk: bytes) -> int:
    match = _LAST_BLANK_LINE.search(chunk, max(0, len(chunk) - _WINDOW))
    return match.end() if match else 0


def _after_sentence(chunk: bytes) -> int:
    tail = chunk[-_WINDOW:].decode(errors="ignore")  # it may begin inside a character
    match = _LAST_SURE_BREAK.search(tail)
    return len(chunk) - len(tail[match.end() :].encode()) if match else 0


# Each gives the last place of its kind in a chunk, or 0.
_CUTS: dict[str, list[Callable[[bytes], int]]] = {
    "lines": [_after_line],
    "paragraphs": [_after_line, _after_sentence],
    "prose": [_after_blank_line, _after_sentence],
    "stanzas": [_after_blank_line],
}


def passages(chunks: Iterable[bytes], split: str, promptly: bool = False) -> Iterator[bytes]:
    """Regroup chunks of UTF-8 into passages of about a block, each ending with a line end.

    With `promptly`, a passage is whatever has arrived.
    """
    held: list[bytes | memoryview] = []
    size = 0
    for chunk in chunks:
        size += len(chunk)
        is_enough = promptly or 2 * size >= files.BLOCK
        cut = next(filter(None, (find(chunk) for find in _CUTS[split])), 0) if is_enough else 0
        if cut:
            passage = _ended([*held, memoryview(chunk)[:cut]])
            held, size = [], len(chunk) - cut
            yield passage
        if cut < len(chunk):
            held.append(chunk[cut:])
    if held:
        passage, held = _ended(held), []
        yield passage


def _ended(pieces: list[bytes | memoryview]) -> bytes:
    return b"".join(pieces if pieces[-1][-1:] == b"\n" else [*pieces, b"\n"])


def lines_of(chunks: Iterable[bytes]) -> Iterator[str]:
    for passage in passages(chunks, "lines"):
        yield from passage.decode(errors="surrogateescape").split("\n")[:-1]


def in_batches(items: Iterator[_Item]) -> Iterator[list[_Item]]:
    return iter(lambda: list(islice(items, 1 << 12)), [])


def opening(chunks: Iterator[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    """At least `size` bytes from the start, not all blank, and the chunks with none missing."""
    taken, total = [], 0
    for chunk in chunks:
        taken.append(chunk)
        if (total := total + len(chunk)) >= size and not chunk.isspace():
            break
    return b"".join(taken), chain(iter(taken), chunks)


def cut_places(file: IO[bytes], split: str, size: int, step: int) -> list[int]:
    """Offsets about `step` apart, from 0 to `size`, at which a file can be cut as it is saved."""
    mark = _BLANK_LINE if split in ("prose", "stanzas") else _LINE_END
    places = {0, size}
    for start in range(step, size, step):
        file.seek(start)
        for at in range(start, min(start + step, size), _WINDOW):
            if match := mark.search(file.read(_WINDOW)):
                places.add(min(at + match.end(), size))
                break
    return sorted(places)
