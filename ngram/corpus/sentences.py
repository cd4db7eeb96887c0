"""Cutting a text into sentences, and telling how a text is laid out."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import chain, pairwise, repeat
from statistics import fmean

import regex

from ngram.corpus.abbreviations import ABBREVIATED, ABBREVIATION, Usage, learn_usage

ASCII_SPACE = " \t\n\r\f\v"

_BLANK_LINE = re.compile(rf"\n[{ASCII_SPACE}\xa0\u3000]*\n")
# A line that was broken at a hyphen, or at a dash that touches its word, had no space there.
_BROKEN_AT_DASH = re.compile(r"\n(?:(?<=[^\0- \xa0-][-—]\n)|(?<=[^\0- \xa0-]--\n))")
_CLOSERS = r"""(?:["'”’“‘»«)\]}_*]|[ \xa0\u202f]»(?!\w))*+"""
_MONTHS = "Januar|Februar|März|Mai|Juni|Juli|Oktober|Dezember"
_LOWER_CASE = r"""["'“‘(\[_*]*\p{Ll}"""
_BEFORE_NUMBERS = "no|nos|nr|č|p|pp|fig|vol|ch|art|sec|mar|ca|aprox"
# White space within a line.
_GAP = r"[^\S\n]"

ENDS = ".!?…।॥؟۔。！？"
DOUBTFUL_WORDS = (*ABBREVIATED, *_BEFORE_NUMBERS.split("|"))
"""In lower case, the words after which a full stop may not end the sentence."""


@cache
def _break_unless(continuation: str) -> regex.Pattern[str]:
    """Compiled on first use: it takes 10 ms, and many commands never split a sentence."""
    return regex.compile(
        rf"""
        (?=[{ENDS}])
        (?: (?<![.!?…।॥؟۔]) [.!?…।॥؟۔]++
            (?<!{ABBREVIATION}
              | (?:^|(?<!\b(?i:{_BEFORE_NUMBERS}))[.!?:]{_GAP}+)\d{{1,2}}\.  # a list's "1."
            )
            (?! (?<=\b(?i:{_BEFORE_NUMBERS})\.){_GAP}+\d                   # No. 5
              | (?<=\d\.){_GAP}(?:{_MONTHS})\b                             # 3. Mai
              | (?<={_GAP}\p{{Ll}}\.){_GAP}\p{{L}}\.                       # z. B.
            )
            {_CLOSERS}
            (?: (?:-{{2,}}+|—){_GAP}*+ | {_GAP}++ )
            (?! {continuation} | [.,;:!?] | ["'”’](?:\s|$) )
          | [。！？]++ (?:[”’」』）》]|"(?!\S))*+
        )
        """,
        regex.VERBOSE | regex.VERSION1 | regex.MULTILINE,
    )


sentence_break = partial(_break_unless, _LOWER_CASE)
# People type without capitals, so there lower case carries on only after a quote or an ellipsis.
_typed_break = partial(_break_unless, rf"(?<![^.][.!?]\s+){_LOWER_CASE}")
_FINISHED = regex.compile(rf"[{ENDS}]{_CLOSERS}$")
# Characters, from the middle of a text, that its layout is judged by.
_SAMPLE = 100_000
# Characters, from the end of a text being typed, that hold the longest context of any model.
_RECENT = 2_000


def _sentences(paragraph: str, usage: Usage | None) -> Iterator[str]:
    start = 0
    for match in sentence_break().finditer(paragraph):
        if not (usage and usage.goes_on(paragraph, match.start())):
            yield paragraph[start : match.end()]
            start = match.end()
    yield paragraph[start:]


def _trimmed(pieces: Iterable[str]) -> Iterator[str]:
    return filter(None, map(str.strip, pieces, repeat(ASCII_SPACE)))


def _lines(text: str) -> Iterator[str]:
    return _trimmed(text.split("\n"))


def split_text(text: str, split: str, usage: Usage | None) -> Iterator[str]:
    if split in ("lines", "paragraphs"):
        pieces = _lines(text)
    else:
        pieces = ("\n".join(_lines(block)) for block in _BLANK_LINE.split(f"\n{text}\n"))
    if split == "prose":
        pieces = (_BROKEN_AT_DASH.sub("", piece).replace("\n", " ") for piece in pieces)
    if split in ("paragraphs", "prose"):
        pieces = chain.from_iterable(map(_sentences, pieces, repeat(usage)))
    return pieces if split == "lines" else _trimmed(pieces)


SPLITTERS: dict[str, Callable[[str], Iterator[str]]] = {
    "lines": _lines,
    "paragraphs": lambda text: split_text(text, "paragraphs", learn_usage(text)),
    "prose": lambda text: split_text(text, "prose", learn_usage(text)),
    "stanzas": lambda text: split_text(text, "stanzas", None),
}


def split_document(text: str, split: str) -> list[str]:
    """The sentences of one record. Under "auto" it is judged alone, whatever stands around it."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if split == "lines" and "\n" not in text:
        return [text.strip(ASCII_SPACE)]
    if split == "auto":
        split = "prose" if "\n" in text and _is_hard_wrapped(*_sample(text)) else "paragraphs"
    return list(SPLITTERS[split](text))


def guess_split(text: str) -> str:
    """Choose among lines, paragraphs and prose."""
    lines, width = _sample(text)
    if not width:
        return "lines"
    if _is_hard_wrapped(lines, width):
        return "prose"
    lines = list(filter(None, lines))
    breaks = sum(1 for _ in split_text("\n".join(lines), "paragraphs", None)) / len(lines) - 1
    # Short lines with a second sentence in them are chat or verse, and are better left whole.
    is_written_out = width > 60 and all(map(is_finished, lines))
    enough = 0.1 if width > 250 else 0.5 if is_written_out else 1 if width > 100 else 2
    return "paragraphs" if breaks >= enough else "lines"


def _sample(text: str) -> tuple[list[str], int]:
    """Lines from the middle of a text, and the width that nine in ten keep within."""
    start = max(0, (len(text) - _SAMPLE) // 2)
    lines = [line.rstrip() for line in text[start : start + _SAMPLE].split("\n")]
    lengths = sorted(len(line) for line in lines if line) or [0]
    return lines, lengths[len(lengths) * 9 // 10]


def _is_hard_wrapped(lines: list[str], width: int) -> bool:
    """Whether lines end because the next word did not fit, rather than where a thought does."""
    inner, last = [], []
    for line, below in pairwise([*lines, ""]):
        if line and below and _indent(below) <= _indent(line):
            inner.append((line, below.split()[0]))
        elif line:
            last.append(line)
    if not inner or not 30 <= width <= 140:
        return False
    finished = fmean(is_finished(line) for line, _ in inner)
    capitalised = fmean(word.lstrip("\"'“‘(")[:1].isupper() for _, word in inner)
    # A list or a transcript has no sentence ends; joined, it would be one endless sentence.
    punctuated = fmean(
        is_finished(line) or bool(sentence_break().search(line)) for line in lines if line
    )
    if finished >= 0.5 or capitalised >= 0.6 or punctuated <= 0.05:
        return False
    full = fmean(len(line) + 1 + len(word) > 0.9 * width for line, word in inner)
    # Text out of a web page is wrapped unevenly, but still stops only where its paragraphs do.
    in_paragraphs = len(last) > 2 and fmean(map(is_finished, last)) > 0.6 and finished < 0.2
    return full > 0.6 or (width >= 50 and in_paragraphs)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def is_finished(line: str) -> bool:
    return _FINISHED.search(line) is not None


def last_sentence(text: str, stanzas: bool) -> str:
    """The sentence or stanza that is being typed at the end of `text`; "" if one just ended."""
    if stanzas:
        return _BLANK_LINE.split(text)[-1]
    line = text[max(text.rfind("\n") + 1, len(text) - _RECENT) :]
    if not any(map(line.__contains__, ENDS)):
        return line  # without waiting for the pattern to be compiled
    # With a space added, a sentence ends as soon as its full stop is typed.
    padded = f"{line} " if line.endswith((".", "!", "?")) else line
    spans = [match.span() for match in _typed_break().finditer(padded)]
    usage = learn_usage(padded) if spans else None
    ends = (end for stop, end in spans if not (usage and usage.goes_on(padded, stop)))
    return line[max(ends, default=0) :]
