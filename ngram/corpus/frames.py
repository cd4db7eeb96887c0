"""Refusing to train on logs and lists of counts.

In: the start of a file. Out: nothing, or an error that suggests a `pattern` for the text.
A *frame* is what most lines have around their text: a time stamp, named values or a count.
"""

import re
from collections import Counter
from itertools import pairwise
from statistics import fmean

from ngram.errors import NgramError, option

# How many lines are sampled, and the fewest in which a frame is looked for.
_JUDGED, _FEWEST = 100, 3
_DAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_TIME = (
    r"(?:[0-2]?\d:[0-5]\d(?::\d\d)?(?:[.,]\d+)?(?: ?[AaPp][Mm]\b|Z| ?[+-]\d\d:?\d\d)?"
    r"|\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.](?:\d\d?|[A-Z][a-z]{2})[-/.](?:\d\d){1,2}"
    rf"|(?:\d\d? {_DAY}|{_DAY} \d\d?),? \d{{4}}(?=\s?[\t:|–\])-]|,? \d\d?:)"
    r"|1\d{9}(?:\d{3}|\.\d+)?)(?!\d)"
)
# A time within a sentence is no stamp. A stamp begins the line, or is set apart by a mark.
_STAMP = re.compile(
    r"(?P<lead>\W*(?:(?:[A-Z]{3,}|[A-Z]?\d+(?:/\d+)?)\W+)??|.{0,280}?(?:[\[(\t|]|[—–| -] |day at ))"
    rf"(?P<stamp>(?:{_DAY}\W+(?:\d+\W+){{0,2}}?){{0,2}}{_TIME}(?:[ ,T:>-]{{1,5}}{_TIME})*"
    r"(?: \d{4}(?=\]))?[\])]?)"
)
# What may stand between a stamp and the text, and in what share of the lines it must.
_AFTER_STAMP = {
    r"[^<]*<(?P<sender>[^>]+)> ": 0.3,  # the rest are notices
    r"\t(?P<sender>[^\t]*)\t": 0.8,
    r"\W+(?P<sender>[^:]{1,40}): ": 0.6,
    r"\W+(?P<level>[A-Z]{4,8})\b\W+": 0.8,
    r"[-–|:,;\s]*": -1,
}
_VERSE_NUMBER = re.compile(r"\W*(?:\w+\W+)?\d+:(?:\d|[6-9]\d|\d{3})\b(?![.:]\d)")
_MAY_BE_VERSE = re.compile(r"[1-9]\d?:[1-5]\d(?: +[(\w]|$)")
_SPEAKER = re.compile(r"\W*(?:\w+\b[^\w:]*){0,4}|.{0,40}:")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_SIGN = re.compile(r"[0-9=:]")
_PAIR = re.compile(
    r"""(?:^|[\s,;{])(["'][\w.-]+["'] ?: ?(?=["'\d\[{-]|true|false|null)|[^\W\d][\w.-]*=(?!=))"""
    r"""(["']?)([^"=,;]*)"""
)
_COUNTS = {
    r"^(?P<text>.*[^\s,;:|])[\s,;:|]+(?P<count>\d+(?:[.,]\d+)?)$": "end with a number",
    # Only padded counts, or those of single words. A recipe's lines also begin with numbers.
    r"^(?=\s|\d+(?:\t| \S+$))\s*(?P<count>\d+)\s+(?P<text>.*)": "begin with a count",
}
# A few such as "Apollo 11", or any number of films and their years, are a list of names.
_NUMBERED_NAME = re.compile(r" ?\S*[A-Z].*\w \d{1,4}$")

_Frame = tuple[str, str, str] | None
"""What the lines have, one such line, and a pattern for their text."""


def refuse_frame(name: str, head: str) -> None:
    lines = [line for line in _COLOUR.sub("", head).split("\n") if line.strip(" \t{}[],")]
    # The step is odd, since lines of stamps and lines of text may alternate.
    lines = [line.rstrip()[:500] for line in lines[:: (len(lines) // _JUDGED + 1) | 1]]
    # Most text has too few digits and signs to be worth a closer look.
    if len(lines) < _FEWEST or 5 * sum(map(bool, map(_SIGN.search, lines))) <= len(lines):
        return
    lines[0] = f" {lines[0]}"  # its leading spaces were stripped, and `uniq -c` has some
    bare = list(map(str.lstrip, lines))
    if frame := _named_values(bare) or _stamps(bare) or _counts(lines):
        what, example, pattern = frame[0], frame[1], re.compile(frame[2])
        is_list = what in _COUNTS.values() or example.startswith("word=")
        raise NgramError(
            f"most lines of {name} {what}, as in {example.strip()[:80]!r}, and the model would "
            f"learn that too. Say where the text is, as with {option('pattern', pattern)}, or "
            f"keep it all with {option('verbatim', True)}"
            + is_list
            * ". To use the counts, run `ngram from-counts`, or call ngram.from_counts"
        )


def _stamps(lines: list[str]) -> _Frame:
    stamps = list(filter(None, map(_STAMP.match, lines)))
    if len(stamps) < _FEWEST or any(map(_VERSE_NUMBER.match, lines)):
        return None
    if all(_MAY_BE_VERSE.match(stamp.string) for stamp in stamps):
        return None
    [(shape, _)] = Counter(_shape(stamp["stamp"]) for stamp in stamps).most_common(1)
    example, rest = stamps[0].string, len(lines) - len(stamps)
    # Transcripts and chats may have the time, and perhaps a name, on a line above what was said.
    if len(stamps) / 2 <= rest < 4 * len(stamps) and _are_headings(stamps):
        lead = ".{0,60}" if any(_words(stamp["lead"])[0] for stamp in stamps) else r"\W*"
        return "stand below a time stamp", example, f"^(?!{lead}{shape})(?P<text>.*)"
    if len(stamps) <= rest:
        return None
    if 2 * sum(stamp.end() == len(stamp.string) for stamp in stamps) > len(stamps):
        return "end with a time stamp", example, rf"(?P<text>.*?)[-–|,;\s(\[]*{shape}$"
    tails = [stamp.string[stamp.end() :] for stamp in stamps]
    shares = {it: fmean(bool(re.match(it, tail)) for tail in tails) for it in _AFTER_STAMP}
    after = next(it for it, least in _AFTER_STAMP.items() if shares[it] > least)
    return "have a time stamp", example, f"{shape}{after}(?P<text>.*)"


def _are_headings(stamps: list[re.Match[str]]) -> bool:
    """Whether they have a time of day, and else only a speaker or a "From Ann to All:"."""
    labels = [stamp["lead"] + stamp.string[stamp.end() :] for stamp in stamps]
    fits = fmean(bool(_SPEAKER.fullmatch(label)) for label in labels) > 0.9
    # Speakers recur, and the items of a timetable do not.
    recurs = len(set(labels)) < len(labels)
    return fits and recurs and all(":" in stamp["stamp"] for stamp in stamps)


def _shape(stamp: str) -> str:
    """A pattern for the stamp, whatever its numbers and names are."""
    shape = re.sub(r"([.+\])])", r"\\\1", re.sub(r"[^\W\d]{2,}", "W", stamp))
    return re.sub(r"\s+", r"\\s+", re.sub(r"\d+", r"\\d+", shape)).replace("W", r"\w+")


def _named_values(lines: list[str]) -> _Frame:
    """JSON, or key=value. The text is taken to be the value with the most different words."""
    found = [
        pairs
        for line in lines
        if (pairs := _PAIR.findall(line))
        and (pairs[1:] or "{" in line or (line.startswith(pairs[0][0]) and pairs[0][0][3:]))
    ]
    if 2 * len(found) <= len(lines):
        return None
    words = {(*it, word) for pairs in found for *it, value in pairs for word in _words(value)}
    [((key, quote), _)] = Counter(each[:2] for each in sorted(words)).most_common(1)
    text = rf"{quote}(?P<text>[^{quote}]*)" if quote else r"(?P<text>.*?)(?:[\s,;]+[\w.]+=|$)"
    example = next(line for line in lines if key in line)
    if not key.endswith("="):
        return "hold JSON", example, key + text
    is_shared = 2 * sum(key in line for line in lines) > len(found)
    return "hold key=value pairs", example, (rf"\b{key}" if is_shared else "=") + text


def _words(value: str) -> list[str]:
    return re.findall(r"[^\W\d]+|$", value)


def _counts(lines: list[str]) -> _Frame:
    lines = list({line.strip(): line for line in lines}.values())
    for pattern, what in _COUNTS.items():
        found = filter(None, map(re.compile(pattern).match, lines))
        worded = [match for match in found if _words(match["text"].split()[-1])[0]]
        counts = [float(match["count"].replace(",", ".")) for match in worded]
        # Numbers that rise are those of verses, chapters or pages, and a song may count down.
        rises = counts == sorted(counts) and 2 * len(set(counts)) > len(counts)
        falls = counts == sorted(counts, reverse=True) and len(set(counts)) > _FEWEST
        falls &= "end" in what or {a - b for a, b in pairwise(counts)} != {1}
        is_usual = len(counts) >= max(_FEWEST, min(len(lines), 5), 0.9 * len(lines) - 1)
        are_names = all(map(_NUMBERED_NAME.match, lines)) and (
            len(lines) < 20 or min(counts, default=0) > 1500
        )
        if is_usual and (falls or ("end" in what and not rises and not are_names)):
            return what, worded[0].string, pattern
    return None
