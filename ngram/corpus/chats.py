"""What people wrote in an exported chat, without what the app put around it."""

import re
from collections.abc import Iterator, Mapping

# WhatsApp writes dates and times as the phone's locale does. These may stand between the numbers:
# a comma, "à", "klo", "p. m.", "오후" and marks of direction.
_DATE = r"\d{1,4}[\u200e\u200f]?[./年년-] ?\d\d?[\u200e\u200f]?[./月월-] ?\d{1,4}"
_WORDS = r"[^\d\[\]:\n-]{0,16}?"
_CLOCK = r"\d\d?(?:[:.]| h )\d\d"
_STAMP = re.compile(
    rf"[\ufeff\u200e\u200f]*(?:(?P<ios>\[)\u200f?(?:{_DATE}(?=\D){_WORDS}{_CLOCK}(?:[:.]\d\d)?"
    rf"|{_CLOCK}(?:[:.]\d\d)?(?=\D){_WORDS}{_DATE}){_WORDS}\]\s"
    rf"|(?:{_DATE}(?=\D){_WORDS}{_CLOCK}|{_CLOCK}(?=\D){_WORDS}{_DATE}){_WORDS}\s[-–]\s"
    rf"|\d\d?[./]\d\d?[./]\d\d(?:\d\d)?, {_CLOCK}:\d\d(?:\s[AP]M)?: )"  # older iOS
)
# A quotation mark shows a notice, such as: Ann changed the subject to "Plan: Sunday".
_SENDER = re.compile(r'((?:[^:"“„«\n]|"[^":]*"){1,60}?)\s?:(?:\s|$)')
_LOG_LEVEL = re.compile(
    r"\b(?:TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|CRITICAL|FATAL)\b|\[\d+\]"
)
_LOG_STAMP = re.compile(r"\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\]")

# How many lines are read to recognise an export.
_JUDGED = 200

# On iOS this mark comes before whatever the app wrote, in any language.
_APP_MARK = "\u200e"
_PLACEHOLDER = re.compile(
    r"<[^\W\d][^<>]*>|null|(?:live )?location(?:: https?:.*| shared)"
    r"|POLL:|Waiting for this message.*"
    r"|(?:image|video|audio|sticker|GIF|document|Contact card) omitted"
    r"|Missed (?:group )?(?:voice|video) call"
    r"|.*\.(?:jpe?g|png|webp|gif|mp[34]|opus|m4a|pdf|vcf|docx?|xlsx?|pptx?|zip) \(\D+\)"
    r"|[A-Z]{3}-\d{8}-WA\d+\.\w+ \(.*\)"
    r"|(?:This message was deleted|You deleted this message"
    r"|Diese Nachricht wurde gelöscht|Du hast diese Nachricht gelöscht"
    r"|Se eliminó este mensaje|Eliminaste este mensaje|Este mensaje fue eliminado"
    r"|Ce message a été supprimé|Vous avez supprimé ce message"
    r"|Mensagem apagada|Es[st]a mensagem foi apagada|Você apagou es[st]a mensagem"
    r"|Questo messaggio è stato eliminato|Hai eliminato questo messaggio"
    r"|Dit bericht is verwijderd|(?:Je hebt|U hebt) dit bericht verwijderd"
    r"|Данное сообщение удалено|Вы удалили данное сообщение)\.?"
)
# "<This message was edited>" in any language, and the marks around a name that is mentioned.
_ADDED = re.compile(r" \u200e?<[^\W\d]+(?: [^\W\d]+){2,6}\.?>$|[\u200e\u2068\u2069]")

# The types that DiscordChatExporter gives to messages whose text it writes itself.
_DISCORD_NOTICES = (
    "RecipientAdd",
    "RecipientRemove",
    "Call",
    "ChannelNameChange",
    "ChannelIconChange",
    "ChannelPinnedMessage",
    "GuildMemberJoin",
    "ThreadCreated",
)


def is_app_notice(record: Mapping[str, object]) -> bool:
    return "author" in record and record.get("type") in _DISCORD_NOTICES


def looks_like_whatsapp(head: str) -> bool:
    """Whether lines begin with a time stamp and a sender. In a log, a level follows the stamp."""
    lines = head.split("\n", _JUDGED)[:_JUDGED]
    stamps = list(filter(None, map(_STAMP.match, lines)))
    # A title may stand above the first stamp, but a story that quotes a chat is no export.
    if not _STAMP.match(head) and 2 * len(stamps) <= sum(map(bool, lines)):
        return False
    if _LOG_STAMP.match(stamps[0].string) and _APP_MARK not in head:
        return False
    senders = [found[1] for each in stamps if (found := _SENDER.match(each.string, each.end()))]
    people = [name for name in senders if not _LOG_LEVEL.search(name)]
    return 2 * len(people) > len(senders) and 4 * len(people) >= len(stamps)


def messages(lines: Iterator[str]) -> Iterator[str]:
    """Yield each message of a WhatsApp export, which runs on until the next stamp."""
    message: list[str] = []
    is_wanted = False  # what stands above the first stamp is a title
    for line in lines:
        if stamp := _STAMP.match(line):
            if message:
                yield "\n".join(message)
            sender = _SENDER.match(line, stamp.end())
            message, text = [], line[sender.end() :] if sender else ""
            is_wanted = bool(sender) and text.lstrip(_APP_MARK) != "POLL:"
            if stamp["ios"] and (text.startswith(_APP_MARK) or line.startswith(_APP_MARK)):
                text = _caption(text)
            line = "" if _PLACEHOLDER.fullmatch(text.strip(f"{_APP_MARK} ")) else text
        if is_wanted and not line.startswith(_APP_MARK) and (line := _ADDED.sub("", line)).strip():
            message.append(line)
    if message:
        yield "\n".join(message)


def _caption(text: str) -> str:
    """What a person wrote before an attachment. A document has its file's name there instead."""
    caption = text.partition(_APP_MARK)[0].strip()
    return "" if re.search(r"\.\w{2,4}(?: •)?$", caption) else caption
