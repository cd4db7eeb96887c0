"""Leaving out what Project Gutenberg puts around a book: its header, credits and licence.

A header ends at a marker line, and a footer begins at one. Neither is taken to reach further than
`REACH` from its marker, so the other texts of a file that holds several are safe.
"""

import re
from collections.abc import Callable, Generator, Iterable, Iterator

from ngram.io import files

LICENCE = "Project Gutenberg's header and licence"
# Bytes. The longest licence has about 20,000.
REACH = 1 << 15
# Bytes of text that are taken for part of a header or footer even if they do not sound like one.
_SHORT = 2_000

# A long title carries a marker over to the next lines.
_TO_STARS = rb"(?:[^\n*]*+(?:\n[^\n*]++){0,2}?\*++)?[^\n]*+"
_BOOK = rb"OF (?:THE |THIS )?(?:COPYRIGHTED )?PROJECT GUTENBERG" + _TO_STARS
_MARKER = re.compile(
    rb"""\n[ \t]*+(?:
      (?P<start> (?-x:\*\*\*+ ?START %b)
               | (?-x:\*+ ?END[* ]+THE SMALL PRINT)[^\n]*
               | (?-x:\*+ +SMALL PRINT! FOR __[^\n]*(?:\n\["Small Print[^\n]*)?) )
    | (?P<end> (?-x:\*\*\*+ ?END %b) )
    | (?P<farewell> (?-x:\**(?i:End of (?:(?:the |this )?Project Gutenberg|this Etext of )))[^\n]* )
    | (?P<notice> (?-x:<<THIS ELECTRONIC VERSION )[^>]{0,999}>> )
    )"""
    % (_BOOK, _BOOK),
    re.VERBOSE,
)
_FIRST_OF_HEADER = re.compile(
    rb"\n(?:[^\n]{0,200}Project Gutenberg|This e-?book is for the use of anyone"
    rb"|Copyright laws are changing|Please take a look at the important|Title: "
    rb"|\*+START\*+THE SMALL PRINT)",
    re.IGNORECASE,
)
_LAST_OF_FOOTER = re.compile(
    rb"hear\s+about\s+new\s+eBooks\.|\*\*\* ?END: FULL LICENSE ?\*+|/GUTINDEX\.ALL"
)
# A credit goes on while its lines are full, or the next does not begin as a title or sentence does.
_CREDITS = re.compile(
    rb"""(?:\s*\n[ \t]*
      (?i: (?:(?:this|the)\ )?(?:project\ gutenberg\ )?
           (?:(?:e-?text|e-?book|file|text)\ )?(?:was\ )?
           (?:produced|prepared|scanned|transcribed|digitized|proofread|proofed|typed)
           \ (?:(?:and\ \w+\ )?by|from|for\ project)\b
         | note:\ project\ gutenberg | credits: )
      [^\n]* (?: (?:(?<=[^\n]{40}[^.\n])\n[ \t]*\S | \n[ \t]*[a-z(]) [^\n]* ){0,8}
    )*""",
    re.VERBOSE,
)


def may_have_marker(text: bytes) -> bool:
    return _may_have_sure_marker(text) or b"utenberg" in text


def _may_have_sure_marker(text: bytes) -> bool:
    """This takes a tenth of the time that the pattern does."""
    return b"PROJECT GUTENBERG" in text or b"SMALL PRINT" in text


def without_licences(
    chunks: Iterable[bytes], on_left_out: Callable[[str], object]
) -> Iterator[bytes]:
    """Pass on chunks of UTF-8, with a blank line in place of each header and footer."""
    held = b"\n"  # the byte before the text is kept too, since a marker begins with a line end
    for chunk in chunks:
        held += chunk
        if len(held) > 2 * REACH:
            held = yield from _settle(held, False, on_left_out)
    yield from _settle(held, True, on_left_out)


def _settle(
    text: bytes, is_last: bool, on_left_out: Callable[[str], object]
) -> Generator[bytes, None, bytes]:
    """Yield the text that is sure to be kept, and return what depends on text yet to come."""
    horizon = len(text) if is_last else len(text) - REACH
    done = 0  # the last byte that has been kept or left out
    is_worth_a_search = may_have_marker(text) if is_last else _may_have_sure_marker(text)
    for marker in _MARKER.finditer(text) if is_worth_a_search else ():
        if done <= marker.start() < horizon and (span := _span(marker, done, is_last)):
            yield from _chunks(text, done + 1, span[0] + 1)
            yield b"\n"
            done = span[1]
            on_left_out(LICENCE)
    stop = len(text) if is_last else _character_start(text, max(done + 1, horizon - REACH))
    yield from _chunks(text, done + 1, stop)
    return text[stop - 1 :]


def _chunks(text: bytes, start: int, stop: int) -> Iterator[bytes]:
    while start < min(stop, len(text)):
        end = _character_start(text, min(start + files.BLOCK, stop))
        yield text[start:end]
        start = end


def _character_start(text: bytes, at: int) -> int:
    while at < len(text) and text[at] & 0xC0 == 0x80:
        at += 1
    return at


def _span(marker: re.Match[bytes], done: int, is_last: bool) -> tuple[int, int] | None:
    """The line ends between which a marker's header or footer lies."""
    text = marker.string
    if marker["notice"]:
        following = _MARKER.search(text, marker.end(), marker.start() + REACH)
        is_in_header = following and following["start"]
        return None if is_in_header else (marker.start(), _line_end(text, marker.end()))
    if marker["start"]:
        return _header_start(marker, done), _after_credits(marker)
    end = _footer_end(marker, is_last)
    return None if end is None else (marker.start(), end)


def _header_start(marker: re.Match[bytes], done: int) -> int:
    at = marker.start()
    if first := _FIRST_OF_HEADER.search(marker.string, max(done, at - REACH), at):
        return first.start()
    return done if at - done <= _SHORT else at


def _after_credits(marker: re.Match[bytes]) -> int:
    credits = _CREDITS.match(marker.string, marker.end(), marker.end() + _SHORT)
    return _line_end(marker.string, (credits or marker).end())


def _footer_end(marker: re.Match[bytes], is_last: bool) -> int | None:
    text, at = marker.string, marker.end()
    limit = marker.start() + REACH - _SHORT
    following = list(_MARKER.finditer(text, at, limit))
    next_book = next((each for each in following if each["start"]), None)
    if closing := list(
        _LAST_OF_FOOTER.finditer(text, at, next_book.start() if next_book else limit)
    ):
        return _line_end(text, closing[-1].end())
    if next_book:
        return _after_credits(next_book)
    # "End of Project Gutenberg's ..." has no stars, and may be a line of any text.
    is_sure = marker["end"] or any(each["end"] for each in following)
    ends_file = is_last and len(text) <= limit
    if ends_file and (is_sure or len(text) - at <= _SHORT or may_have_marker(text[at:])):
        return len(text)
    return _line_end(text, at) if is_sure else None


def _line_end(text: bytes, at: int) -> int:
    end = text.find(b"\n", at)
    return len(text) if end < 0 else end
