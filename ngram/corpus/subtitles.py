"""The speech in subtitles: SubRip (.srt), WebVTT (.vtt), .sbv and SubStation Alpha (.ass, .ssa)."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import regex

from ngram.corpus.markup import unescaped, unwrapped
from ngram.corpus.sentences import SPLITTERS, is_finished

_TIME = r"(?:\d+:)?\d\d?:\d\d?[,.:]\d{1,3}"
_SBV_TIME = r"\d:\d\d:\d\d\.\d{3}"
_TIMING = re.compile(rf"[ \t]*{_TIME}[ \t]*--?>[ \t]*{_TIME}|{_SBV_TIME},{_SBV_TIME}$")
_WEBVTT = re.compile(r"WEBVTT(?:[ \t\n]|\Z)")
_SUBSTATION = re.compile(r"\[Script Info\]", re.IGNORECASE)

# The tags that the formats define, with the reading that <rt> sets above characters, where </rt> is
# optional, and the shapes that {\p1} draws. Any other "<" or "{" was said.
_MARKUP = re.compile(
    r"(?is)<r[tp](?:\.[^<>]*)?>.*?(?:</r[tp]>|(?=</ruby>)|\Z)|<\d+:[\d:.]+>"
    r"|</?(?:[bcisuv]|ruby|lang|font|span)(?:\.[^\s<>]*)?>|<(?:lang |(?:font|span) [\w-]+=)[^<>]*>"
    r"|\{[^{}]*\\p[1-9][^{}]*\}[^{]*|\{(?:[^{}]*\\|\w:)[^{}]*\}"
)
# What is there for those who cannot hear: sounds, and who is speaking. Round brackets within a
# sentence may be an aside, and capitals are a name only before a sentence in ordinary case.
_SOUND = regex.compile(
    r"(?m)\[[^\[\]]*\]|（[^（）]*）|\([\p{Lu} ]+\)|(?<=^[-–— ]*|[.!?:] +)\([^()]*\)"
)
_LABEL = (
    r"(?!(?:WARNING|CAUTION|DANGER|ATTENTION|NOTE|NOTICE|REMEMBER|LISTEN|LOOK|RULE|STEP|OK)\b)"
    r"(?:\p{Lu}+\. )?\p{Lu}[\p{Lu}.]+(?: #?\d+)? ?:"
)
_NAMED = regex.compile(rf"(?m)^(?:[-–—] *)?{_LABEL}(?=\s\P{{Ll}}.*\p{{Ll}})")
_SPEAKER = regex.compile(rf">>+\s*(?:{_LABEL})?|[-–—](?![-\d])|:(?!\S)")
_NAME = re.compile(r"[^\W\d][^:\n!?]{0,50}: ")
# A note of music or a WebVTT voice tag begins another's turn, as a dash does.
_TURN = re.compile(r"[♪♫]|<v[ .][^<>]*>")
_ELLIPSIS = ("...", "…")
# How many lines are read to recognise subtitles, and to see whether they are punctuated.
_SAMPLE = 200


def are_subtitles(head: str) -> bool:
    """SubRip has no heading. It is known by a timing near the top, or many below a title."""
    if _WEBVTT.match(head) or _SUBSTATION.match(head):
        return True
    lines = list(filter(str.strip, head.split("\n", _SAMPLE)[:_SAMPLE]))
    timings = [number for number, line in enumerate(lines) if _TIMING.match(line)]
    return bool(timings) and (timings[0] < 2 or (timings[0] < 7 and 5 * len(timings) > len(lines)))


def speech(lines: Iterator[str], head: str) -> Iterator[str]:
    """Yield each sentence, joined up if it was spread over lines or cues."""
    if _SUBSTATION.match(head):
        cues = _substation_cues(lines)
    else:
        # WebVTT has notes between its cues. In SubRip a stray blank line ends nothing.
        cues = _timed_cues(lines if _WEBVTT.match(head) else filter(str.strip, lines))
    spoken = _spoken_lines(_without_names(cues))
    sample = list(islice(spoken, _SAMPLE))
    # Automatic captions have no full stops. Joined, they would be one endless sentence.
    is_punctuated = 10 * sum(is_finished(text) for text, _, _ in sample) > len(sample)
    said: list[str] = []
    for text, starts_turn, starts_cue in chain(sample, spoken):
        if said and not starts_turn and said[-1].endswith(_ELLIPSIS) and text.startswith(_ELLIPSIS):
            said[-1], text = said[-1].rstrip(".… "), text.lstrip(".… ")
        elif said and (
            starts_turn or (starts_cue and (is_finished(said[-1]) or not is_punctuated))
        ):
            yield from _sentences(said)
            said = []
        said.append(text)
    yield from _sentences(said)


def _without_names(cues: Iterator[str]) -> Iterator[str]:
    """A meeting's transcript begins nearly every cue with the speaker's name, in any case."""
    sample = list(islice(cues, _SAMPLE))
    names = [name[0] for name in map(_NAME.match, sample) if name]
    are_names = len(set(names)) < len(names) or all(map(str.istitle, names))
    if len(sample) < 2 or 4 * len(names) < 3 * len(sample) or not are_names:
        yield from chain(sample, cues)
        return
    speaker = None
    for cue in chain(sample, cues):
        if name := _NAME.match(cue):
            turn = "" if name[0] == speaker else ">> "
            cue, speaker = turn + cue[name.end() :], name[0]
        yield cue


def _sentences(lines: list[str]) -> Iterator[str]:
    return SPLITTERS["paragraphs"](unwrapped("\n".join(lines)))


def _spoken_lines(cues: Iterable[str]) -> Iterator[tuple[str, bool, bool]]:
    """Each line's words, whether another speaker begins with it, and whether its cue does."""
    previous: list[str] = []
    starts_turn = False
    for cue in cues:
        plain = _SOUND.sub("", unescaped(_MARKUP.sub("", _TURN.sub("\n- ", cue))))
        plain = "\n".join(filter(None, (" ".join(line.split()) for line in plain.split("\n"))))
        lines = _NAMED.sub(">>", plain).splitlines()
        # Captions that scroll show the last line again, above the new one.
        is_scrolled = "\n" in cue and lines[:1] == previous[-1:]
        fresh, previous = lines[1:] if is_scrolled else lines, lines or previous
        starts_cue = True
        for line in fresh:
            speaker = _SPEAKER.match(line)
            text = line[speaker.end() if speaker else 0 :].strip()
            starts_turn = starts_turn or bool(speaker)
            if any(map(str.isalnum, text)):
                yield text, starts_turn, starts_cue
                starts_turn = starts_cue = False


def _timed_cues(lines: Iterator[str]) -> Iterator[str]:
    """A cue's text runs from its timing to a blank line. Its number or name is above the timing."""
    cue: list[str] | None = None
    for line in lines:
        if _TIMING.match(line):
            if cue:  # no blank line came before this cue's number
                yield "\n".join(cue[:-1] if cue[-1].strip("\ufeff \t").isdecimal() else cue)
            cue = []
        elif line and cue is not None:
            cue.append(line)
        elif cue is not None:
            yield "\n".join(cue)
            cue = None
    if cue:
        yield "\n".join(cue)


def _substation_cues(lines: Iterator[str]) -> Iterator[str]:
    """The text is the last of an event's fields, of which the Format line gives the number."""
    commas = 9
    for line in lines:
        kind, _, fields = line.partition(":")
        if kind == "Format":
            commas = fields.count(",") if fields.strip().lower().endswith("text") else 9
        elif kind == "Dialogue":
            text = fields.split(",", commas)[-1]
            text = re.sub(r"\{[^{}\\]*\}", "", text)  # a comment
            yield text.replace("\\N", "\n").replace("\\n", "\n").replace("\\h", " ")
