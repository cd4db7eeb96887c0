"""Splitting text into sentences.

In: text, and a split: "lines", "paragraphs", "prose" or "stanzas". Out: its sentences.
Order: `guess_split` chooses the split, `learn_usage` finds the abbreviations, and `split_text`
splits. `passages`, at the end, cuts a long text where that changes none of its sentences.

English abbreviations are listed. Those of other languages are learned from the text, as in Punkt
(Kiss and Strunk, 2006): a short word that never comes without its full stop is an abbreviation.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import chain, islice, pairwise, repeat
from statistics import fmean
from typing import TypeVar

import regex

from ngram.io import files

# These are abbreviations in any letter case.
_IN_ANY_CASE = (
    "mr mrs ms dr prof st sr jr messrs mme mlle mt capt lt sgt esq etc vs viz cf approx dept "
    "inc ltd corp ph.d sra srta bzw usw"
)
# These are abbreviations only with a capital: "gen." or "rep." may end a sentence.
_WHEN_CAPITALISED = (
    "Rev Hon Gen Col Maj Adm Gov Sen Rep Pres Co Bros Ave Blvd Ft "
    "Feb Apr Aug Sep Sept Oct Nov Dec Jan"
)
ABBREVIATED = f"{_IN_ANY_CASE} {_WHEN_CAPITALISED}".lower().split()
ABBREVIATION = rf"""
    (?<![\p{{L}}\p{{N}}\p{{M}}]|\p{{L}}['’])
    (?: (?i:{"|".join(map(regex.escape, _IN_ANY_CASE.split()))})\.
      | (?:{"|".join(_WHEN_CAPITALISED.split())})\.
      | (?:[\p{{Lu}}\p{{Ll}}]\.){{2,6}}    # U.S., e.g.
      | (?:[\p{{Lu}}--I]|\p{{Lu}}\p{{M}}+)\.  # an initial; "I." is mostly the pronoun
    )
"""

# Common abbreviations of other languages, for a text too short to learn them from.
_ELSEWHERE = regex.compile(
    "evtl|inkl|exkl|insb|sog|Mio|Abb|Abs|Kap|eks|resp|[Nn]apř|popř|Ing|doc|ul|[Ee]sim|Dott|Sig|ул"
)
ENGLISH_SAMPLE = 5_000
_ENGLISH = {"the", "and", "you", "that", "with", "it", "he", "she", "they", "this", "his", "from"}
# German writes its nouns with a capital, so only an article shows that "18." is an ordinal.
_ARTICLE = r"\b(?i:d(?:e[mnrs]|ie|as)|(?<!I )am|im|vom|zu[mr]|beim|(?:[ms]?ein|ihr|jed)e?[mnrs]?)"
_STOP = regex.compile(
    rf"(?<=(?P<article>{_ARTICLE}[ \xa0])?(?<![\w.,:])(?P<number>\d{{1,3}})"
    r"|(?<![\w'’-])(?P<word>\p{LC}\p{Ll}{0,4}))\.(?=(?P<next>,|\s+\w*))"
)
_REST_OF_DATE = regex.compile(r"\. [01]?\d\. ?\d{4}")
_UNIT = regex.compile(r"\d (\p{Ll}{1,3})\. \p{Lu}")
_VOWELLESS = regex.compile(r"[^i]|[b-df-hj-np-tv-xzбвгджзк-нп-тф-щ]+")


class Usage:
    """The abbreviations and ordinals of a text that is not English, learned from that text."""

    def __init__(self, text: str) -> None:
        pieces = (text := text[: 1 << 19]).split()
        self._words = {piece.strip(',;:!?()"«»„“”') for piece in set(pieces)}
        self._words |= {*map(str.lower, pieces[:1]), *_UNIT.findall(text)}
        inner = {b for a, b in pairwise(pieces) if b.istitle() and a.islower() and a.isalpha()}
        self._nouns = {word.rstrip(".,") for word in inner}
        # What follows a stop is evidence of whether the sentence went on.
        votes, self._has_ordinals = Counter[str](), False
        for article, number, word, following in _STOP.findall(text):
            first = following.lstrip()
            self._has_ordinals |= bool(article or (number and first.islower()))
            is_likely = first[:1].isdigit() or self._is_noun(first)
            is_sure = first[:1].islower() or first == "," or _ELSEWHERE.fullmatch(word)
            votes[word.lower()] += 5 if is_sure else is_likely or -1
        self.abbreviations = {
            word
            for word, count in votes.items()
            if self._words.isdisjoint([word, word.title()]) and word
            if count > 2 or _VOWELLESS.fullmatch(word)
        }

    def _is_noun(self, word: str) -> bool:
        return word in self._nouns and word.lower() not in self._words

    def continues_past(self, text: str, stop: int) -> bool:
        """Whether a sentence goes on past the mark at `stop`."""
        if not (found := _STOP.match(text, stop, concurrent=False)):
            return False
        word, first = (found["word"] or "").lower(), found["next"].lstrip()
        if first.istitle() and first.lower() in self._words and first not in self._nouns:
            return False
        if found["number"] and _REST_OF_DATE.match(text, stop):
            return True
        if found["number"]:
            return bool(found["article"]) or (self._has_ordinals and self._is_noun(first))
        # Few sentences begin with a number.
        is_before_number = first[:1].isdigit() and len(word) < 4 and word not in self._words
        return word in self.abbreviations or is_before_number


def is_english(text: str) -> bool:
    words = text[:ENGLISH_SAMPLE].lower().replace(".", " ").split()
    return 20 * sum(map(_ENGLISH.__contains__, words)) > len(words)


def learn_usage(text: str) -> Usage | None:
    """None for English, whose abbreviations are listed, and for text with no full stops."""
    return None if "." not in text or is_english(text) else Usage(text)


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
# Typed text often lacks capitals, so lower case continues a sentence only after a quote or "...".
_typed_break = partial(_break_unless, rf"(?<![^.][.!?]\s+){_LOWER_CASE}")
_FINISHED = regex.compile(rf"[{ENDS}]{_CLOSERS}$")
# Characters, from the middle of a text, that its layout is judged by.
_SAMPLE = 100_000
# Characters, from the end of a text being typed, that hold the longest context of any model.
_RECENT = 2_000


def _sentences(paragraph: str, usage: Usage | None) -> Iterator[str]:
    start = 0
    for match in sentence_break().finditer(paragraph):
        if not (usage and usage.continues_past(paragraph, match.start())):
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
    """The sentences of one record. "auto" chooses a split from this record alone."""
    text = files.unix_line_ends(text)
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
    """Whether lines end because the next word did not fit, and not with their sentences."""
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
    ends = (end for stop, end in spans if not (usage and usage.continues_past(padded, stop)))
    return line[max(ends, default=0) :]


# Where a text can be cut, so that its pieces split into the same sentences as the whole.

_LAST_BLANK_LINE = regex.compile(r"(?r)\n[ \t]*\n")
# No abbreviation has seven letters, and no rule looks back past such a break.
_LAST_SURE_BREAK = regex.compile(
    r"(?rV1)(?:[\p{L}\p{M}]{7} ?[.!?।؟۔][ \n]{1,9}|\p{L}[。！？])(?=[\p{L}--\p{Ll}])"
)
# The places to cut for each split, best first. For the splits by line, a line end is better still.
_CUTS = {
    "lines": [],
    "paragraphs": [_LAST_SURE_BREAK],
    "prose": [_LAST_BLANK_LINE, _LAST_SURE_BREAK],
    "stanzas": [_LAST_BLANK_LINE],
}
# Bytes in which a cut is looked for.
_WINDOW = 1 << 16
_Item = TypeVar("_Item")


def _last_cut(chunk: bytes, split: str) -> int:
    """The last place at which the chunk can be cut, or 0."""
    if split in ("lines", "paragraphs") and b"\n" in chunk:
        return chunk.rfind(b"\n") + 1
    tail = chunk[-_WINDOW:].decode(errors="ignore")  # it may begin inside a character
    match = next(filter(None, (place.search(tail) for place in _CUTS[split])), None)
    return len(chunk) - len(tail[match.end() :].encode()) if match else 0


def passages(chunks: Iterable[bytes], split: str, promptly: bool = False) -> Iterator[bytes]:
    """Regroup chunks of UTF-8 into passages of about a block, each ending with a line end.

    With `promptly`, a passage is whatever has arrived.
    """
    held = bytearray()
    for chunk in chunks:
        is_enough = promptly or 2 * (len(held) + len(chunk)) >= files.BLOCK
        if cut := is_enough and _last_cut(chunk, split):
            yield _take_passage(held, memoryview(chunk)[:cut])
        held += chunk[cut:]
    if held:
        yield _take_passage(held, b"")


def _take_passage(held: bytearray, more: bytes | memoryview) -> bytes:
    passage = b"".join([held, more])
    held.clear()
    return passage if passage.endswith(b"\n") else passage + b"\n"


def lines_of(chunks: Iterable[bytes]) -> Iterator[str]:
    for passage in passages(chunks, "lines"):
        yield from passage.decode(errors="surrogateescape").split("\n")[:-1]


def in_batches(items: Iterator[_Item]) -> Iterator[list[_Item]]:
    return iter(lambda: list(islice(items, 1 << 12)), [])


def opening(
    chunks: Iterator[bytes], size: int, promptly: bool = False
) -> tuple[str, Iterator[bytes]]:
    """Return the text of the first `size` bytes, or of what has arrived, and all the chunks."""
    taken, total = [], 0
    for chunk in chunks:
        taken.append(chunk)
        if ((total := total + len(chunk)) >= size or promptly) and not chunk.isspace():
            break
    return b"".join(taken)[:size].decode(errors="ignore"), chain(iter(taken), chunks)
