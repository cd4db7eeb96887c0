"""The words that people said, without their times and names: in chats, mail and subtitles.

In: the lines of a file. Out: a record for each message, or the sentences of subtitles.
Order: `is_whatsapp`, `is_irc`, `MAIL` and `are_subtitles` detect a format from the file's start.
`READERS` has the readers of messages, and `speech` reads subtitles.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice
from typing import cast

import regex

from ngram.corpus.markup import html_prose, unescaped, unwrapped
from ngram.corpus.records import Fields, Picker, Record
from ngram.corpus.sentences import SPLITTERS, in_batches, is_finished, lines_of, passages
from ngram.errors import option

# WhatsApp writes dates and times as the phone's locale does. These may stand between the numbers:
# a comma, "à", "klo", "p. m.", "오후" and marks of direction. A line that was copied has no year.
_DAY = r"\d{1,4}[\u200e\u200f]?[./年년-] ?\d\d?"
_DATE = rf"{_DAY}[\u200e\u200f]?[./月월-] ?\d{{1,4}}"
_WORDS = r"[^\d\[\]:\n-]{0,16}?"
_CLOCK = r"\d\d?(?:[:.]| h )\d\d"
_STAMP = re.compile(
    rf"[\ufeff\u200e\u200f]*(?:(?P<ios>\[)\u200f?(?:(?:{_DATE}|{_DAY})(?=\D){_WORDS}{_CLOCK}"
    rf"(?:[:.]\d\d)?|{_CLOCK}(?:[:.]\d\d)?(?=\D){_WORDS}{_DATE}){_WORDS}\]\s"
    rf"|(?:{_DATE}(?=\D){_WORDS}{_CLOCK}|{_CLOCK}(?=\D){_WORDS}{_DATE}){_WORDS}\s[-–]\s"
    rf"|\d\d?[./]\d\d?[./]\d\d(?:\d\d)?, {_CLOCK}:\d\d(?:\s[AP]M)?: )"  # older iOS
    # A quotation mark shows a notice, such as: Ann changed the subject to "Plan: Sunday".
    r'(?:[\u202a~\s]*(?P<sender>(?:[^:"“„«\n]|"[^":]*"){1,60}?)\u202c?\s?:(?:\s|$))?'
)
_LOG = re.compile(
    r"\b(?:TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|CRITICAL|FATAL)\b|\[\d+\]"
    r"|\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\]"
)
# On iOS this mark comes before whatever the app wrote, in any language.
_APP_MARK = "\u200e"
# <Media omitted>, in the phone's language.
_MEDIA = r"<(?:[^<>]*\b(?i:(?:multi)?m[eéí]d[iy][ae])[^<>]*|[^\W\0-\u036f][^<>A-Za-z]+)>"
_ENCRYPTED = "end-to-end|Ende-zu-Ende|extremo a extremo|bout en bout|ponta a ponta"
_BY_THE_APP = re.compile(rf"{_APP_MARK}|: {_MEDIA}$|- [^:]*(?:{_ENCRYPTED})")
_NOTICE = re.compile(
    r"(?!I )[^.]+ (?:left|(?:added|removed) (?:you|[A-Z+~][^.]*)|joined using .*|created group .*"
    r"|changed (?:the subject|th(?:e|is) group|their phone number).*)"
)
_PLACEHOLDER = re.compile(
    rf"{_MEDIA}|<(?:attached: .*|.* omitted)>|null|(?:live )?location(?:: https?:.*| shared)"
    r"|POLL:|Waiting for this message(?:\. This may take a while)?\.?"
    r"|(?:image|video|audio|sticker|GIF|document|Contact card) omitted"
    r"|Missed (?:group )?(?:voice|video) call|[A-Z]{3}-\d{8}-WA\d+\.\w+ \(.*\)"
    r"|.*\.\w+ \((?:file attached|Datei angehängt|archivo adjunto|fichier joint|arquivo anexado"
    r"|file allegato|bestand bijgevoegd|файл добавлен)\)"
    r"|(?:This message was deleted|You deleted this message"
    r"|Diese Nachricht wurde gelöscht|Du hast diese Nachricht gelöscht"
    r"|Se eliminó este mensaje|Eliminaste este mensaje|Este mensaje fue eliminado"
    r"|Ce message a été supprimé|Vous avez supprimé ce message"
    r"|Mensagem apagada|Es[st]a mensagem foi apagada|Você apagou es[st]a mensagem"
    r"|Questo messaggio è stato eliminato|Hai eliminato questo messaggio"
    r"|Dit bericht is verwijderd|(?:Je hebt|U hebt) dit bericht verwijderd"
    r"|Данное сообщение удалено|Вы удалили данное сообщение)\.?"
)
# "<This message was edited>", and the marks around a name that is mentioned.
_ADDED = re.compile(
    r" (?:\u200e<|<(?=[^<>]+ (?:edit[eóa]|bearbeitet|modifi|bewerkt|изменено)))[^<>]+>$"
    r"|[\u200e\u2068\u2069]"
)
# A time, and then a nick in angle brackets or else the symbols that begin a notice.
_IRC = re.compile(
    r"^\[?(?:[\d/.-]+[ T]|\w{3} \d\d )?\d\d?:\d\d[\d:.Z+-]*(?: [AP]M)?\]?\s+"
    r"(?:<[ @+%&~]?(?P<sender>[^\s<>]+)>\s(?P<text>.*)|[-*=<>!]+\s.*)"
)
_IRC_STYLE = re.compile(r"\x03(?:\d\d?(?:,\d\d?)?)?|[\x02\x0f\x16\x1d\x1f]")
_FROM_LINE = re.compile(r"From \S+ +\w{3},? (?:\w{3} +\d+|\d+ \w{3} \d{4}) \d\d:\d\d")
_HEADERS = r"(?:(?:[\w-]+:|[ \t]).*\n)*?"
MAIL = re.compile(
    rf"{_FROM_LINE.pattern}.*\n[\w-]+:"
    rf"|(?={_HEADERS}From: .*@){_HEADERS}(?i:Subject|Date|Message-ID): "
)
# The line that says whose words are quoted. It may be wrapped before or within the address.
_ATTRIBUTION = r"(?:(?=.*(?:@|\d:\d\d|\d{4})).*(?:\n(?:.*@.*|wrote))?|.* wr(?:ote|ites)): ?\n\s*"
_NOT_WRITTEN = re.compile(
    rf"(?m)^(?:{_ATTRIBUTION})?>.*\n?"
    # Outlook does not mark a quotation, but puts it last, below its headers.
    r"|^(?:[-_]{5}.*\n\s*)?(?:From|Von|De|Da|Fra|Van|Od) ?: .*\n(?:\w+ ?: .*\n){2}(?s:.*)"
    r"|^-- \n(?:.*\n){0,9}.*\Z"  # a signature
)
# How many lines are read to detect a format, and how many of them may be a chat's title.
_JUDGED, _TITLE = 200, 5


def is_app_notice(record: Fields) -> bool:
    """Whether Slack or DiscordChatExporter wrote the text, as when somebody joins."""
    if "ts" in record:
        return str(record.get("subtype")).startswith(("channel_", "group_", "pinned_", "bot_add"))
    notices = "Recipient", "Call", "Channel", "GuildMemberJoin", "ThreadCreated"
    return "author" in record and str(record.get("type")).startswith(notices)


def is_whatsapp(head: str) -> bool:
    """Whether each line with a stamp is somebody's message, or is surely a notice of the app's."""
    lines = list(filter(None, head.split("\n", _JUDGED)[:_JUDGED]))
    if not any(map(_STAMP.match, lines[:_TITLE])):
        return False
    stamps = list(filter(None, map(_STAMP.match, lines)))
    # A title may stand above the first stamp, but a story that quotes a chat is no export.
    if not _STAMP.match(head) and 2 * len(stamps) <= len(lines):
        return False
    senders = {stamp["sender"] for stamp in stamps} - {None}
    if senders and any(_BY_THE_APP.search(stamp.string) for stamp in stamps):
        return True
    notices = [stamp.string[stamp.end() :] for stamp in stamps if not stamp["sender"]]
    is_log = 2 * sum(bool(_LOG.search(stamp[0])) for stamp in stamps) >= len(stamps)
    return bool(senders) and not is_log and all(map(_NOTICE.fullmatch, notices))


def _whatsapp_messages(lines: Iterator[str], picker: Picker) -> Iterator[Record]:
    """A message ends at the next time stamp. A pasted message keeps its original sender."""
    message: list[str] = []
    sender = None  # what stands above the first stamp is a title
    for line in chain(lines, ["[1/1 0:00] "]):  # one more stamp ends the last message
        while stamp := _STAMP.match(line):
            if text := "\n".join(message):
                yield from picker.flat_records({"sender": sender, "text": text}, text)
            message, text = [], line[stamp.end() :]
            sender = stamp["sender"] if text.lstrip(_APP_MARK) != "POLL:" else None
            if stamp["ios"] and (text.startswith(_APP_MARK) or line.startswith(_APP_MARK)):
                text = _caption(text)
            line = "" if _PLACEHOLDER.fullmatch(text.strip(f"{_APP_MARK} ")) else text
        if sender and not line.startswith(_APP_MARK) and (line := _ADDED.sub("", line)).strip():
            message.append(line)


def _caption(text: str) -> str:
    """What a person wrote before an attachment. A document has its file's name there instead."""
    caption, _, rest = map(str.strip, text.partition(_APP_MARK))
    is_name = "." in caption and (caption.endswith("•") or caption in rest or "ocument" in rest)
    return "" if is_name else caption


def is_irc(head: str) -> bool:
    """Whether all lines are messages or notices, but for those that open and close a session."""
    lines = head.split("\n", _JUDGED)[:_JUDGED]
    sessions = "--- ", "=== ", "**** ", "Session "
    found = [_IRC.match(line) for line in lines if line.strip() and not line.startswith(sessions)]
    return all(found) and any(each and each["sender"] for each in found)


def _matching_lines(chunks: Iterator[bytes], picker: Picker) -> Iterator[list[Record]]:
    """A record of its groups for each line that matches the user's pattern, or else IRC's."""
    pattern = picker.options.pattern or _IRC
    for passage in passages(chunks, "lines", promptly=True):
        records: list[Record] = []
        for line in filter(str.strip, passage.decode().split("\n")):
            if not (match := pattern.search(_IRC_STYLE.sub("", line) if pattern is _IRC else line)):
                picker.left_out["line{s} not matching the pattern"] += 1
            elif pattern is not _IRC or match["sender"]:
                fields = match.groupdict("") or {"text": " ".join(match.groups("")) or line}
                records += picker.flat_records(fields, line)
        yield records


def _mail_messages(lines: Iterator[str], picker: Picker) -> Iterator[Record]:
    """`mailbox` opens only a plain file by its name, so the messages of an mbox are split here."""
    for is_between, message in groupby(lines, lambda line: bool(_FROM_LINE.match(line))):
        if not is_between:
            raw = re.sub(r"\n>(?=>*From )", "\n", "\n".join(message))
            try:
                fields = _mail_fields(raw, picker.options.encoding or "utf-8")
            except (LookupError, ValueError, AttributeError) as error:  # also from a bad header
                picker.skip(f"a message cannot be decoded ({error}); name its {option('encoding')}")
            else:
                yield from picker.flat_records(fields, str(fields["text"]))


def _mail_fields(raw: str, encoding: str) -> Fields:
    import email.policy

    data, text = raw.encode(errors="surrogateescape"), ""
    mail = email.message_from_bytes(data, policy=email.policy.default)
    if (body := mail.get_body(("plain", "html"))) is not None:
        # Mailers write "us-ascii" when they do not know.
        charset = body.get_content_charset(encoding).replace("us-ascii", encoding)
        text = cast(bytes, body.get_payload(decode=True)).decode(charset)
        if body.get_content_subtype() == "html":
            text = html_prose(re.sub(r"(?i)(?=<blockquote)", "<p>&gt;</p>", text), ["blockquote"])
    fields: dict[str, object] = {name: str(mail[name] or "") for name in ("subject", "date")}
    for name, header in ("sender", "from"), ("from", "from"), ("to", "to"):
        people = getattr(mail[header], "addresses", ())
        names = (each for it in people for each in (str(it), it.addr_spec, it.display_name))
        fields[name] = [
            it.encode(errors="surrogateescape").decode(errors="replace") for it in names
        ]
    return fields | {"text": _NOT_WRITTEN.sub("", text.replace("\r\n", "\n")).strip()}


READERS: dict[str, Callable[[Iterator[bytes], Picker], Iterator[list[Record]]]] = {
    "whatsapp": lambda chunks, picker: in_batches(_whatsapp_messages(lines_of(chunks), picker)),
    "mail": lambda chunks, picker: in_batches(_mail_messages(lines_of(chunks), picker)),
    "irc": _matching_lines,
    "pattern": _matching_lines,
}


# The speech in subtitles: SubRip (.srt), WebVTT (.vtt), .sbv and SubStation Alpha (.ass, .ssa).

_TIME = r"(?:\d+:)?\d\d?:\d\d?[,.:]\d{1,3}"
_SBV_TIME = r"\d:\d\d:\d\d\.\d{3}"
_TIMING = re.compile(rf"[ \t]*{_TIME}[ \t]*--?>[ \t]*{_TIME}|{_SBV_TIME},{_SBV_TIME}$")
_WEBVTT = re.compile(r"WEBVTT(?:[ \t\n]|\Z)")
_SUBSTATION = re.compile(r"\[Script Info\]", re.IGNORECASE)

# The tags that the formats define, ruby readings in <rt>, whose </rt> is optional, and drawings
# after {\p1}. Any other "<" or "{" is part of the speech.
_MARKUP = re.compile(
    r"(?is)<r[tp](?:\.[^<>]*)?>.*?(?:</r[tp]>|(?=</ruby>)|\Z)|<\d+:[\d:.]+>"
    r"|</?(?:[bcisuv]|ruby|lang|font|span)(?:\.[^\s<>]*)?>|<(?:lang |(?:font|span) [\w-]+=)[^<>]*>"
    r"|\{[^{}]*\\p[1-9][^{}]*\}[^{]*|\{(?:[^{}]*\\|\w:)[^{}]*\}"
)
# Captions for the deaf: sounds, and who is speaking. Round brackets within a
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
# A musical note or a WebVTT voice tag marks a new speaker, as a dash does.
_TURN = re.compile(r"[♪♫]|<v[ .][^<>]*>")
_ELLIPSIS = ("...", "…")


def are_subtitles(head: str) -> bool:
    """SubRip has no heading. It is known by a timing near the top, or many below a title."""
    if _WEBVTT.match(head) or _SUBSTATION.match(head):
        return True
    lines = list(filter(str.strip, head.split("\n", _JUDGED)[:_JUDGED]))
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
    sample = list(islice(spoken, _JUDGED))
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
    sample = list(islice(cues, _JUDGED))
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
