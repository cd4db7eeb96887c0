"""The prose and paragraphs splits for a large passage, from bytes to bytes.

Kernels join the lines and split the plain cases, such as "home. The". The rules in `sentences`
decide the rest, and the result is always what those rules alone would give. Without this file,
training on raw prose takes about half as long again.
"""

import re

import numpy as np

from ngram.corpus.sentences import DOUBTFUL_WORDS, ENDS, Usage, sentence_break
from ngram.runtime.arrays import Bytes, Flags, Int64s
from ngram.runtime.jit import inlined, lean_kernel, wide

_NEWLINE, _SPACE, _HYPHEN, _STOP = b"\n -."
# What a byte can be, as bits. Next to an _ODD one, the regular expression decides.
_CLOSER, _OPENER, _LOWER, _DIGIT, _PAUSE, _ODD = (1 << bit for bit in range(6))
_CLASSES = rb"[\"')\]}_*]", rb"[\"'(\[_*]", rb"[a-z]", rb"\d", rb"[.,;:!?]", rb"[^!-~]|[.!?]"
_KINDS = np.array(
    [
        sum(bool(re.match(it, b"%c" % n)) << bit for bit, it in enumerate(_CLASSES))
        for n in range(256)
    ],
    np.uint8,
)
# Which pairs of bytes may be the last two of a mark that ends a sentence.
_ENDS = np.zeros((256, 256), np.bool_)
for _mark in map(str.encode, ENDS):
    _ENDS[_mark[-2] if len(_mark) > 1 else slice(None), _mark[-1]] = True


def sentence_lines(passage: bytes, unwrap: bool, usage: Usage | None) -> bytes:
    """Put each sentence of a passage, which ends with a line end, on a line."""
    text = np.empty(len(passage) + 1, np.uint8)
    text = text[: _tidy(np.frombuffer(passage, np.uint8), unwrap, text)]
    words = [*DOUBTFUL_WORDS, *(usage.abbreviations if usage else ())]
    keys = [int.from_bytes(re.split("[^a-z]", word)[-1].encode(), "little") for word in words]
    doubts = np.empty((len(text) >> 6, 2), np.int64)
    while (found := _cut(text, _ENDS, _KINDS, np.array(keys), usage is None, doubts)) > len(doubts):
        doubts = np.empty((found, 2), np.int64)
    lines, match_break = text.data, sentence_break().match
    characters, pieces, done = str(lines, "utf-8") if found else "", [], 0
    for byte, at in zip(*doubts[:found].T.tolist(), strict=True):
        # By default regex releases the GIL at each call, and then waits long to get it back.
        match = match_break(characters, at, concurrent=False) if byte >= done else None
        if match and not (usage and usage.continues_past(characters, at)):
            end = byte + 1 + len(match[0][1:].encode())
            pieces.append(lines[done:end])
            done = end
    return b"\n".join([*pieces, lines[done:]])


@lean_kernel
def _tidy(passage: Bytes, unwrap: bool, text: Bytes) -> int:
    """Trim every line and, with `unwrap`, join the lines of each paragraph."""
    text[0], size, start, is_broken = _NEWLINE, 1, 0, False
    while start < len(passage):
        stop = start
        while passage[stop] != _NEWLINE:
            stop += 1
        first, last = start, stop
        while first < last and (passage[first] == _SPACE or 9 <= passage[first] <= 13):
            first += 1
        while first < last and (passage[last - 1] == _SPACE or 9 <= passage[last - 1] <= 13):
            last -= 1
        if unwrap and _is_blank(passage, first, last):
            last = first
        elif unwrap and size > 1 and text[size - 2] != _NEWLINE:
            text[size - 1] = _SPACE
            size -= is_broken
        is_broken = first < last and _is_dash_after_word(passage, last - 1)
        for i in range(last - first):
            text[size + i] = passage[first + i]
        size, start = size + last - first + 1, stop + 1
        text[size - 1] = _NEWLINE
    return size


@inlined
def _is_blank(text: Bytes, at: int, stop: int) -> bool:
    """Whether it has only ASCII, non-breaking and ideographic spaces."""
    while at < stop:
        if text[at] == 0xC2 and text[at + 1] == 0xA0:
            at += 1
        elif text[at] == 0xE3 and text[at + 1] == 0x80 and text[at + 2] == 0x80:
            at += 2
        elif text[at] != _SPACE and not 9 <= text[at] <= 13:
            return False
        at += 1
    return True


@inlined
def _is_dash_after_word(text: Bytes, last: int) -> bool:
    if text[last] == _HYPHEN:
        last -= 1 + (text[last - 1] == _HYPHEN)
    elif text[last] == 0x94 and text[last - 1] == 0x80 and text[last - 2] == 0xE2:  # an em dash
        last -= 3
    else:
        return False
    is_no_break_space = text[last] == 0xA0 and text[last - 1] == 0xC2
    return bool(text[last] > _SPACE and text[last] != _HYPHEN and not is_no_break_space)


@lean_kernel
def _cut(
    text: Bytes, ends: Flags, kinds: Bytes, doubtful: Int64s, is_english: bool, doubts: Int64s
) -> int:
    """Split the plain cases in place. List the other marks' byte and character offsets."""
    found = trailing = 0
    for mark in range(1, len(text)):
        trailing += text[mark] >> 6 == 2
        if not ends[text[mark - 1], text[mark]]:
            continue
        start = gap = _skip(text, mark + 1, kinds, _CLOSER)
        while text[start] == _SPACE:
            start += 1
        first = kinds[text[_skip(text, start, kinds, _OPENER)]]
        if text[mark] < 0x80 and (text[start] == _NEWLINE or kinds[text[start]] & _LOWER):
            continue
        if text[mark] < 0x80 and start == gap and not first & _ODD and text[gap] != _HYPHEN:
            continue  # as in 3.5
        # After a closing mark, a number would pass for a list's once the line was cut.
        is_unsure = bool(kinds[text[start]] & _DIGIT) and not (is_english and gap == mark + 1)
        is_unsure |= bool(first & (_ODD | _LOWER | _PAUSE)) or text[start + 1] == _STOP
        if start > gap and not is_unsure and _is_plain_word(text, mark, kinds, doubtful):
            text[start - 1] = _NEWLINE
        else:
            if found < len(doubts):
                doubts[found, 0], doubts[found, 1] = mark, mark - trailing
            found += 1
    return found


@inlined
def _skip(text: Bytes, at: int, kinds: Bytes, kind: int) -> int:
    """Pass the marks of that kind, and curly quotes."""
    while True:
        if text[at] == 0xE2 and text[at + 1] == 0x80 and text[at + 2] | 5 == 0x9D:  # ‘ ’ “ ”
            at += 2
        elif not kinds[text[at]] & kind:
            return at
        at += 1


@inlined
def _is_plain_word(text: Bytes, stop: int, kinds: Bytes, doubtful: Int64s) -> bool:
    """Whether what comes before `stop` is surely no abbreviation, initial or number."""
    start, key = stop, 0
    while stop - start < 7 and kinds[text[start - 1] | 0x20] & _LOWER:
        start -= 1
        key = key << 8 | wide(text[start]) | 0x20
    if start == stop:
        return bool(text[stop - 1] == _SPACE or kinds[text[stop - 1]] & _CLOSER)
    for word in doubtful:
        if word == key:
            return False
    return stop - start > 1 or bool(kinds[text[start]] & _LOWER and text[start - 1] == _SPACE)
