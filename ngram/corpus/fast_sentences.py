"""The prose and paragraphs splits for a large passage, from bytes to bytes.

Kernels join the lines and settle the plain cases, such as "home. The" and "Oh! she". The rules in
`sentences` decide the rest, and the result is always what those rules alone would give.
This saves over a quarter of the time of training on raw prose.
"""

import numpy as np

from ngram.corpus.sentences import DOUBTFUL_WORDS, ENDS, sentence_break
from ngram.runtime.arrays import Bytes, Int64s
from ngram.runtime.jit import inlined, lean_kernel, wide

_NEWLINE, _SPACE, _HYPHEN, _STOP, _PRONOUN, _PAGE = b"\n -.Ip"
_EM_DASH = ord("—")
_KEEP, _CUT, _ASK = range(3)
# What a character can be, as bits.
_BLANK, _END, _CLOSER, _OPENER, _LOWER, _UPPER, _DIGIT, _PAUSE = (1 << bit for bit in range(8))
_LONGEST_WORD = 7


def _kinds() -> Bytes:
    """For each character of the first plane. What is left out is for the rules to judge."""
    kinds = np.zeros(1 << 16, np.uint8)
    alphabet = "abcdefghijklmnopqrstuvwxyz"
    for kind, characters in {
        _BLANK: filter(str.isspace, map(chr, range(0x3001))),
        _END: ENDS,
        _PAUSE: ".,;:!?",
        _CLOSER: "\"'”’)]}_*",
        _OPENER: "\"'“‘([_*",
        _LOWER: alphabet,
        _UPPER: alphabet.upper(),
        _DIGIT: "0123456789",
    }.items():
        kinds[list(map(ord, characters))] |= kind
    return kinds


_KINDS = _kinds()
_DOUBTFUL = np.sort([int.from_bytes(word.encode(), "little") for word in DOUBTFUL_WORDS])


def sentence_lines(passage: bytes, unwrap: bool) -> bytes:
    """Put each sentence of a passage, which ends with a line end, on a line."""
    text = np.empty(len(passage) + 1, np.uint8)
    text = text[: _tidy(np.frombuffer(passage, np.uint8), unwrap, _KINDS, text)]
    doubts = np.empty((len(text) >> 6, 2), np.int64)
    while (found := _cut(text, _KINDS, _DOUBTFUL, doubts)) > len(doubts):
        doubts = np.empty((found, 2), np.int64)
    lines, match_break = text.data, sentence_break().match
    characters, pieces, done = str(lines, "utf-8") if found else "", [], 0
    # Left to itself, regex gives up the GIL at each call, and then waits long to get it back.
    for byte, character in zip(*doubts[:found].T.tolist(), strict=True):
        if byte >= done and (match := match_break(characters, character, concurrent=False)):
            end = byte + len(match[0].encode())
            pieces.append(lines[done:end])
            done = end
    return b"\n".join([*pieces, lines[done:]])


@lean_kernel
def _tidy(passage: Bytes, unwrap: bool, kinds: Bytes, text: Bytes) -> int:
    """Trim every line and, with `unwrap`, join those that no blank line parts."""
    size = start = 0
    is_broken = False
    while start < len(passage):
        stop = start
        while passage[stop] != _NEWLINE:
            stop += 1
        first, last = start, stop
        while first < last and _is_ascii_space(passage[first]):
            first += 1
        while first < last and _is_ascii_space(passage[last - 1]):
            last -= 1
        shown = first
        while unwrap and shown < last and kinds[_code(passage, shown)] & _BLANK:
            shown = _next(passage, shown)
        if shown == last:
            last = first
        elif unwrap and size > 1 and text[size - 2] != _NEWLINE:
            text[size - 1] = _SPACE
            size -= is_broken
        is_broken = first < last and _ends_at_dash(passage, first, last, kinds)
        for i in range(last - first):
            text[size + i] = passage[first + i]
        size += last - first + 1
        text[size - 1] = _NEWLINE
        start = stop + 1
    return size


@lean_kernel
def _cut(text: Bytes, kinds: Bytes, doubtful: Int64s, doubts: Int64s) -> int:
    """End the plain sentences in place. Count the doubtful marks, listing byte and character."""
    found = trailing = 0
    for i in range(len(text)):
        if text[i] < 0x80 and not kinds[text[i]] & _END:
            continue
        if text[i] & 0xC0 == 0x80:
            trailing += 1
        elif kinds[_code(text, i)] & _END:
            verdict, space = _judge(text, i, kinds, doubtful)
            if verdict == _CUT:
                text[space] = _NEWLINE
            elif verdict == _ASK:
                if found < len(doubts):
                    doubts[found, 0], doubts[found, 1] = i, i - trailing
                found += 1
    return found


@lean_kernel
def _judge(text: Bytes, mark: int, kinds: Bytes, doubtful: Int64s) -> tuple[int, int]:
    """What to do at a mark that may end a sentence, and where the space after it is."""
    if text[mark] >= 0x80 or mark == 0 or text[mark - 1] >= 0x80:
        return _ASK, 0
    if kinds[text[mark - 1]] & _END:
        return _KEEP, 0
    space = _skip(text, mark + 1, kinds, _CLOSER)
    if text[space] != _SPACE:
        return (_KEEP if text[space] == _NEWLINE or _is_inert(text[space], kinds) else _ASK), 0
    start = space
    while text[start] == _SPACE:
        start += 1
    first = text[_skip(text, start, kinds, _OPENER)]
    if first >= 0x80 or kinds[first] & _BLANK:
        return _ASK, 0
    if kinds[first] & _LOWER or (text[start] < 0x80 and kinds[text[start]] & _PAUSE):
        return _KEEP, 0
    if kinds[first] & _DIGIT and space > mark + 1:  # it would pass for a list's number once cut
        return _ASK, 0
    if text[mark] != _STOP or _is_plain_word(text, mark, kinds, doubtful):
        return _CUT, start - 1
    letter = text[mark - 1] if mark > 1 and text[mark - 2] == _SPACE else _SPACE
    if kinds[letter] & _UPPER and letter != _PRONOUN:  # an initial
        return _KEEP, 0
    if kinds[letter] & _LOWER and letter != _PAGE and text[start + 1] != _STOP:
        return _CUT, start - 1
    return _ASK, 0


@inlined
def _is_inert(byte: int, kinds: Bytes) -> bool:
    """Whether no sentence can end just before this."""
    return byte < 0x80 and byte != _HYPHEN and not kinds[byte] & (_BLANK | _END)


@inlined
def _is_plain_word(text: Bytes, stop: int, kinds: Bytes, doubtful: Int64s) -> bool:
    """Whether what comes before `stop` is surely no abbreviation, initial or number."""
    start, key = stop, 0
    while start and text[start - 1] < 0x80 and kinds[text[start - 1]] & (_LOWER | _UPPER):
        start -= 1
        key = key << 8 | text[start] | 0x20
        if stop - start == _LONGEST_WORD:
            return True
    if stop - start == 1 or (
        start and (text[start - 1] >= 0x80 or kinds[text[start - 1]] & _DIGIT)
    ):
        return False
    for word in doubtful:  # noqa: SIM110 (Numba has no generator expressions)
        if word == key:
            return False
    return True


@inlined
def _ends_at_dash(text: Bytes, start: int, stop: int, kinds: Bytes) -> bool:
    """Whether a line ends with a hyphen or dash that touches its word."""
    dash = _previous(text, stop)
    if _code(text, dash) != _HYPHEN and _code(text, dash) != _EM_DASH:
        return False
    if dash > start and text[dash] == _HYPHEN and text[dash - 1] == _HYPHEN:
        dash -= 1
    before = _code(text, _previous(text, dash)) if dash > start else _SPACE
    return before != _HYPHEN and not kinds[before] & _BLANK


@inlined
def _skip(text: Bytes, at: int, kinds: Bytes, kind: int) -> int:
    while kinds[_code(text, at)] & kind:
        at = _next(text, at)
    return at


@inlined
def _code(text: Bytes, at: int) -> int:
    """The character that starts here; U+FFFF for any beyond the first plane."""
    lead = wide(text[at])
    if lead < 0x80:
        return lead
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | wide(text[at + 1]) & 0x3F
    if lead < 0xF0:
        return (lead & 0x0F) << 12 | (wide(text[at + 1]) & 0x3F) << 6 | wide(text[at + 2]) & 0x3F
    return 0xFFFF


@inlined
def _next(text: Bytes, at: int) -> int:
    at += 1
    while text[at] & 0xC0 == 0x80:
        at += 1
    return at


@inlined
def _previous(text: Bytes, at: int) -> int:
    at -= 1
    while text[at] & 0xC0 == 0x80:
        at -= 1
    return at


@inlined
def _is_ascii_space(byte: int) -> bool:
    return byte == _SPACE or 9 <= byte <= 13
