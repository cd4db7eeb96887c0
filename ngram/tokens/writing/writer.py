"""Spelling sentences out, with their spaces and with their stray marks dealt with."""

import threading
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ngram.runtime.arrays import Bytes, Int32s, Int64s
from ngram.runtime.jit import eight_bytes, inlined, lean_kernel, put_eight_bytes, wide
from ngram.tokens.writing import quotes
from ngram.tokens.writing.forms import WritingStyle
from ngram.tokens.writing.quotes import (
    LONE_BEFORE,
    NO_SIDE,
    NOWHERE,
    OPENS,
    PAIRED,
    UNCLOSED,
    UNOPENED,
    match_marks,
    place_partners,
)

# What becomes of a stray mark: it stays as it is, it is left out, or it is given a partner.
KEEP, DROP, COMPLETE = range(3)

# The columns of the table of forms. Row 0 is no form, and the marks follow in their own order.
_START, _SIZE, _TRAITS = range(3)
# The rows of the kernel's work space, which has a column for each token of a sentence and one more.
# SIDES and PLACES are what `match_marks` and `place_partners` gave. A token's text is from BEGINS
# to ENDS. The strays whose partners go in gap g are a linked list, from _FIRST[g] through _NEXT.
TRAITS, SIDES, PLACES, BEGINS, ENDS, _FIRST, _NEXT, _SCRATCH = range(8)
_WORK_ROWS = 8
# Spellings are copied this many bytes at a time, so buffers have as many to spare.
_STRIDE = 8
_SPACE = ord(" ")


class Prompted(NamedTuple):
    """How much of each sentence is the user's own."""

    given: int = 0
    """So many tokens, none of which is dropped."""
    typed: int = 0
    """So many are already in the user's text, and are not written again."""
    opened: int = -1
    """The position of a quote that is known to open."""


NO_PROMPT = Prompted()


class Spelled(NamedTuple):
    texts: list[str]
    added: Int64s
    """For each sentence, how many marks were added to balance it."""
    guessed: Int64s
    """For each sentence, how many strays had no natural place for a partner."""


class Writer:
    """Keeps the forms of the tokens that it has met, a row each. Threads may share one."""

    def __init__(self, style: WritingStyle) -> None:
        self._style, self._lock = style, threading.Lock()
        self._arrays = np.zeros((256, 3), np.int64), np.zeros(2048, np.uint8)
        self.size = self._used = 0
        """How many rows there are."""
        self._add(map(style.partner, PAIRED))

    def learn(self, tokens: Iterable[str]) -> range:
        """Add a row for each token, and return those rows."""
        return self._add(map(self._style.form, tokens))

    def _add(self, new: Iterable[tuple[str, int]]) -> range:
        cells: list[int] = []
        spellings = bytearray()
        with self._lock:
            for spelling, traits in new:
                spelled = spelling.encode("utf-8", "surrogatepass")
                cells += self._used + len(spellings), len(spelled), traits
                spellings += spelled
            rows, used = range(self.size, self.size + len(cells) // 3), self._used + len(spellings)
            forms, spelt = self._arrays
            if rows.stop > len(forms):
                forms = np.concatenate([forms, np.zeros((rows.stop, 3), np.int64)])
            if used + _STRIDE > len(spelt):
                spelt = np.concatenate([spelt, np.zeros(used, np.uint8)])
            forms.ravel()[3 * rows.start : 3 * rows.stop] = cells
            spelt.data[self._used : used] = spellings
            self._arrays, self.size, self._used = (forms, spelt), rows.stop, used
        return rows

    def write(
        self, rows: Int32s, offsets: Int64s, strays: int, prompt: Prompted = NO_PROMPT
    ) -> tuple[list[str], Int64s] | None:
        """The texts, and their counts of marks added and guessed. None if any row is still 0."""
        if written := self._run(rows, offsets, strays, prompt):
            text, report, _ = written
            spans = pairwise(report[0].tolist())
            texts = [str(text[start:stop], "utf-8", "surrogatepass") for start, stop in spans]
            return self._style.finished(texts), report
        return None

    def analyse(
        self, rows: Int32s, strays: int, prompt: Prompted = NO_PROMPT
    ) -> tuple[bytes, list[list[int]], int]:
        """For one sentence: its text, the kernel's work space, and how many places were guessed."""
        written = self._run(rows, np.array([0, len(rows)]), strays, prompt)
        assert written
        text, report, work = written
        return text.tobytes(), work[:, : len(rows)].tolist(), int(report[2, 1])

    def _run(
        self, rows: Int32s, offsets: Int64s, strays: int, prompt: Prompted
    ) -> tuple[memoryview, Int64s, Int64s] | None:
        forms, spellings = self._arrays
        room, longest = _measure(rows, offsets, forms)
        if room < 0:
            return None
        text, work = np.empty(room, np.uint8), np.empty((_WORK_ROWS, longest + 1), np.int64)
        report = np.zeros((3, len(offsets)), np.int64)
        _write(rows, offsets, forms, spellings, strays, *prompt, work, text, report)
        return text.data, report, work


class FormRows(dict[str, int]):
    """Each token's row in a writer, which learns it when it is first asked for."""

    def __init__(self, style: WritingStyle) -> None:
        self.writer = Writer(style)

    def __missing__(self, token: str) -> int:
        self[token] = row = self.writer.learn([token])[0]
        return row

    def of(self, tokens: Sequence[str]) -> Int32s:
        return np.fromiter(map(self.__getitem__, tokens), np.int32, len(tokens))


@lean_kernel
def _measure(rows: Int32s, offsets: Int64s, forms: Int64s) -> tuple[int, int]:
    """Enough bytes for the text, or -1 if a form is missing; and the longest sentence."""
    room, longest = _STRIDE, 0
    for sentence in range(len(offsets) - 1):
        longest = max(longest, offsets[sentence + 1] - offsets[sentence])
    for i in range(offsets[0], offsets[-1]):
        if not rows[i]:
            return -1, 0
        room += forms[rows[i], _SIZE] + 1
        if forms[rows[i], _TRAITS] & quotes.MARK:
            room += _STRIDE  # for its partner
    return room, longest


@lean_kernel
def _write(
    rows: Int32s,
    offsets: Int64s,
    forms: Int64s,
    spellings: Bytes,
    strays: int,
    given: int,
    typed: int,
    opened: int,
    work: Int64s,
    text: Bytes,
    report: Int64s,
) -> None:
    """Column s + 1 of `report` gets where sentence s ends, its added marks, and its guesses."""
    size = wide(0)
    for sentence in range(len(offsets) - 1):
        start = offsets[sentence]
        count = offsets[sentence + 1] - start
        for i in range(count):
            work[TRAITS, i] = forms[rows[start + i], _TRAITS]
        report[2, sentence + 1] = _settle(work, count, strays, given, typed, opened)

        before = wide(quotes.TIGHT_RIGHT)  # the traits of what was written last
        for gap in range(count + 1):
            # Partners that close go before those that open, and each list is in nesting order.
            for side in range(UNCLOSED, UNOPENED - 1, -1):
                stray = work[_FIRST, gap]
                while stray != NOWHERE:
                    if work[SIDES, stray] == side:
                        field = quotes.CLOSER_NUMBER if side == UNCLOSED else quotes.OPENER_NUMBER
                        row = work[TRAITS, stray] >> field & quotes.FIELD
                        traits = _hugging(forms[row, _TRAITS], side == UNOPENED)
                        size = _put(forms, row, spellings, _is_spaced(before, traits), text, size)
                        before = traits
                        report[1, sentence + 1] += 1
                    stray = work[_NEXT, stray]
            if gap == count:
                break
            work[BEGINS, gap] = size
            if work[_SCRATCH, gap]:
                traits, row = work[TRAITS, gap], wide(rows[start + gap])
                if gap >= typed:
                    size = _put(forms, row, spellings, _is_spaced(before, traits), text, size)
                before = traits
            work[ENDS, gap] = size
        report[0, sentence + 1] = size


@lean_kernel
def _settle(work: Int64s, count: int, strays: int, given: int, typed: int, opened: int) -> int:
    """Space the marks by their sides, list the partners to add, and flag the tokens to keep.

    The flags are in the row _SCRATCH. Return how many places were guesses.
    """
    traits, sides, places, kept = work[TRAITS][:count], work[SIDES], work[PLACES], work[_SCRATCH]
    has_strays = match_marks(traits, opened, sides, kept) > 0
    ends_in_dash = strays != KEEP and count > max(2, given) and _leads_on(traits)
    guesses = 0
    if has_strays and strays == COMPLETE:
        guesses = place_partners(traits[: count - ends_in_dash], sides, given, typed, kept, places)
    work[_FIRST, count] = NOWHERE
    for i in range(count):
        work[_FIRST, i], kept[i] = NOWHERE, 1
    for i in range(count):
        side = sides[i]
        if side == NO_SIDE:
            continue
        traits[i] = _hugging(traits[i], side in (OPENS, UNCLOSED, LONE_BEFORE))
        if side != UNCLOSED and side != UNOPENED:
            continue
        if strays != COMPLETE:
            # A prompt is kept as given, so what it opened is closed instead of dropped.
            is_closed = strays == DROP and i < given and side == UNCLOSED
            places[i] = count if is_closed else NOWHERE
        if places[i] != NOWHERE:
            work[_NEXT, i], work[_FIRST, places[i]] = work[_FIRST, places[i]], i
        elif i >= given and strays != KEEP:
            # Under COMPLETE this is a mark that would enclose nothing.
            kept[i] = 0
    if ends_in_dash:
        kept[count - 1] = 0
    return guesses


@inlined
def _leads_on(traits: Int64s) -> bool:
    """Whether the sentence is over, and a dash leads on to another that is not here."""
    before = traits[-3] if traits[-2] & quotes.MARK else traits[-2]
    return bool(traits[-1] & quotes.DASH) and bool(before & quotes.SENTENCE_END)


@inlined
def _hugging(traits: int, opens: bool) -> int:
    if opens:
        return traits | quotes.TIGHT_RIGHT if traits & quotes.HUGS_IF_OPENING else traits
    return traits | quotes.TIGHT_LEFT if traits & quotes.HUGS_IF_CLOSING else traits


@inlined
def _is_spaced(before: int, after: int) -> bool:
    bond = before >> quotes.RIGHT_BOND & quotes.FIELD
    is_bonded = (bond != 0) & (bond == after >> quotes.LEFT_BOND & quotes.FIELD)
    return not (before & quotes.TIGHT_RIGHT | after & quotes.TIGHT_LEFT | is_bonded)


@inlined
def _put(forms: Int64s, row: int, spellings: Bytes, is_spaced: bool, text: Bytes, size: int) -> int:
    text[size] = _SPACE
    size += is_spaced
    for done in range(0, forms[row, _SIZE], _STRIDE):
        put_eight_bytes(text, size + done, eight_bytes(spellings, forms[row, _START] + done))
    return wide(size + forms[row, _SIZE])
