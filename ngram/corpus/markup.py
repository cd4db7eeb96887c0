"""Removing markup, to leave the prose.

`html_prose` and `markdown_prose` take a whole page, and `cell_prose` a table's cell.
`without_marks` removes the marks of lyrics and some other sources, and `without_licences` removes
Project Gutenberg's header and licence from a stream of text.
"""

import html.entities
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from html.parser import HTMLParser
from itertools import chain
from typing import NamedTuple

import regex

from ngram.io import files

_OnLeftOut = Callable[[str], object]
_compiled = cache(regex.compile)  # on first use, since most commands need none of the patterns

_BLOCKS = (
    "address|article|aside|blockquote|body|caption|center|dd|details|div|dl|dt|figcaption|figure"
    "|footer|h1|h2|h3|h4|h5|h6|header|hr|li|main|ol|p|pre|section|summary|table|td|th|tr|ul"
)
_HIDDEN = "button|nav|noscript|rp|rt|script|select|style|svg|template|textarea|title"
HTML_PAGE = re.compile(r"(?is)(?><[!?](?:--.*?--|xml[^>]*)>\s*)*<(?:!doctype html|html[\s>]|head>)")
# One tag alone may be what somebody typed. A pair, or a break that touches a word, is markup.
_PAIR = r"<(%s)(?:\s+[\w-]+=[^<>]*)?>(?:(?!<\1\b).)*?</\1>"
HTML_FRAGMENT = re.compile(rf"(?is)(?=<(?:{_BLOCKS})[ >]).*?{_PAIR % _BLOCKS}")
_INLINE = "a|b|code|em|font|i|span|strong|su[bp]|u"
_HTML = re.compile(
    rf"(?is){_PAIR % f'{_BLOCKS}|{_INLINE}'}|\S<(?:br ?/?|p)>|<br ?/>\S|\A<p>|<img [^<>]*src="
)
_NEVER_CLOSED = {"br", "hr", "li", "p", "rp", "rt", "td", "th", "tr", "wbr"}
_ENTITY = re.compile(r"&(?:#\d+|#[xX][\da-fA-F]+|(\w+));")
_FRONT_MATTER = re.compile(r"(?s)\A\s*(---|\+\+\+)[ \t]*\n[\w-]+ ?[:=].*?\n\1[ \t]*\n")
# Marks that CommonMark lacks: of footnotes, of a task's box and of GitHub's alerts.
_EXTENSIONS = re.compile(r"(?m)(?<!`)\[\^\w+\]:?|(?<=[-*+] )\[[ xX]\] |(?<=^> )\[![A-Za-z]+\]")

_PART = (
    r"(?i:(?:pre|post)?[- ]?(?:chorus|refr(?:ain|en|ão)|hook|coro)|vers[eo]|couplet|bridge"
    r"|stro(?:phe|fa)|puente|pont|estribillo|ritornello|intro|outro|interlude|instrumental"
    r"|(?:\w+ )?solo|куплет|припев)"
)
_SECTION = rf"\[{_PART}[ \dx×()]*(?:[:–-][^\[\]\n]*)?\] *"
# These are marks only on a line of their own, in what is known to be a song.
_OTHER_SECTION = (
    rf"^\[(?:\w+ )?(?:{_PART}|(?i:break(?:down)?|build|coda|drop|part|produced|skit|spoken))"
    r"\b[^\[\]\n]*\] *$"
)


class _Marks(NamedTuple):
    signature: str
    """What shows that a text has them."""
    pattern: str
    split: str | None = None
    replacement: str = ""


MARKS = {
    "the lyrics' section marks": _Marks(
        rf"(?m){_SECTION}$(?<=(?:^|Lyrics)\[.*)|\[Verse (?:\d|One|I\b)",
        r"(?m)^\d+ Contributors?.*Lyrics|^You might also like(?=[\[\p{Lu}]|$)"
        rf"|(?:You might also like)?(?:\d+(?:\.\d+K)?K?|(?<! ))Embed *$"
        rf"|{_SECTION}|{_OTHER_SECTION}",
        replacement="\n",
    ),
    "Aozora's readings and notes": _Marks(
        r"［＃|《(?<=\p{Han}《)\p{Hira}+》",
        r"(?m)^-{9,}\n【テキスト中に現れる記号について】(?s:.{0,3000}?)\n-{9,}$|^\u3000"
        r"|^底本：(?s:.{0,3000}?)ボランティアの皆さんです。|※?［＃(?:[^［］\n]|［[^［］\n]*］)*］"
        r"|｜(?=[^｜《\n]*《)|(?<=[^\s\p{Hira}、。]|｜[^｜《\n]+)《[\p{Hira}\p{Kana}ー・／＼″ ]+》",
        "paragraphs",
    ),
    "WikiExtractor's tags": _Marks(r'\A<doc .*title="', r"(?m)^</?doc\b.*> *$", "paragraphs"),
    "the HTML line breaks": _Marks(r"<br ?/>(?<=\S<br ?/>)", r"<br ?/>", None, "\n"),
}

LICENCE = "Project Gutenberg's header and licence"
# How many bytes around a marker line are searched. The longest licence has about 20,000.
REACH = 1 << 15
LICENCE_SIGNS = [b"PROJECT GUTENBERG", b"SMALL PRINT"]
# A long title carries a marker over to the next lines.
_BOOK = (
    r"OF (?:THE |THIS )?(?:COPYRIGHTED )?PROJECT GUTENBERG(?:[^\n*]*+(?:\n[^\n*]++){0,2}?\*++)?.*+"
)
_START, _END = rf"\*\*\*+ ?START {_BOOK}", rf"\*\*\*+ ?END {_BOOK}"
_SMALL_PRINT_END = r'\*+ ?END[* ]+THE SMALL PRINT.*|\*+ +SMALL PRINT! FOR __.*(?:\n\["Small.*)?'
_FIRST_OF_HEADER = (
    r"[* \xef\xbb\xbf]*(?i:(?:The )?Project Gutenberg(?:'s .*, by |(?:'s)? E-?text\b"
    r"|(?:'s)? E-?book(?:[,:]| of| #))|This is (?:an|the \w+) Etext .*Project Gutenberg"
    r"|START\*+THE SMALL PRINT)"
)
_LAST_OF_LICENCE = r"(?:hear\s+about\s+new\s+eBooks\.|\*\*\* ?END: FULL LICENSE|/GUTINDEX\.ALL).*"
# A credit goes on while its lines are full, or the next does not begin as a sentence does.
_CREDITS = (
    r"(?:\s*\n[ \t]*(?i:(?:th(?:is|e) )?(?:project gutenberg )?(?:(?:e-?text|e-?book|file|text) )?"
    r"(?:was )?(?:produced|prepared|scanned|transcribed|digitized|proofread|proofed|typed) "
    r"(?:(?:and \w+ )?by\s+(?:the |an? )?(?:anonym|(?-i:[A-Z\xc3]))|from .*(?:images|scans|edition)"
    r"|for project)|note: project gutenberg|credits:)"
    r".{0,300}(?:(?:(?<=.{40}[^.\n])\n[ \t]*\S|\n[ \t]*[a-z(]).{0,99}){0,8}(?=\n|\Z)){0,4}"
)
_STEP = rf"(?:(?!\n[ \t]*(?:{_START}|{_END}|%s))[\s\S]){{0,{REACH - 4_000}}}"
# Text is removed only if it lies between two lines that are certainly Project Gutenberg's.
_BOILERPLATE = (
    rf"\n[ \t]*+(?:(?:{_FIRST_OF_HEADER}{_STEP % _FIRST_OF_HEADER}?\n[ \t]*)?{_START}{_CREDITS}"
    rf"|(?:{_FIRST_OF_HEADER}{_STEP % _END}?\n[ \t]*)?(?:{_SMALL_PRINT_END}){_CREDITS}"
    rf"|{_END}\s+[* ]*This file should be named{_STEP % _END}?\n[ \t]*(?:{_SMALL_PRINT_END})"
    rf"|{_END}(?:{_STEP % _FIRST_OF_HEADER}{_LAST_OF_LICENCE})?"
    r"|\**(?i:End of (?:(?:the |this )?Project Gutenberg|this Etext of )).*(?:\n.+)??"
    rf"(?=\s*(?:\Z|\n(?:{_END}|{_START}|{_FIRST_OF_HEADER})))"
    r"|<<THIS ELECTRONIC VERSION [^>]{0,999}>>.*)"
).encode()


class _Prose(HTMLParser):
    def __init__(self, hidden: Collection[str], keeps_lines: bool) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._hidden, self._blocks = {*_HIDDEN.split("|"), *hidden}, set(_BLOCKS.split("|"))
        self._open_hidden: list[str] = []
        self._keeps_lines, self._is_in_pre = keeps_lines, False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in self._hidden or (tag == "code" and self._is_in_pre):
            self._open_hidden.append(tag)
        self._is_in_pre |= tag == "pre"
        self.pieces.append("\n\n" if tag in self._blocks else "\n" if tag == "br" else "")

    def handle_endtag(self, tag: str) -> None:
        if (opened := "rt" if tag == "ruby" else tag) in self._open_hidden:  # </rt> is optional
            del self._open_hidden[-1 - self._open_hidden[::-1].index(opened) :]
        self._is_in_pre &= tag != "pre"
        self.pieces.append("\n\n" if tag in self._blocks else "")

    def handle_data(self, data: str) -> None:
        if not self._open_hidden:
            self.pieces.append(data if self._keeps_lines or self._is_in_pre else unwrapped(data))


def html_prose(markup: str, hidden: Collection[str] = (), keeps_lines: bool = False) -> str:
    """What a browser shows, less menus and code, with blank lines between the paragraphs."""
    parser = _Prose(hidden, keeps_lines)
    parser.feed(markup.replace("<![", "<!-["))  # older Pythons fail on an unknown <![section
    parser.close()
    return re.sub(r"[ \t]{2,}", " ", "".join(parser.pieces))


def markdown_prose(text: str) -> str:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    text = _EXTENSIONS.sub("", _FRONT_MATTER.sub("", text))
    return html_prose(_with_non_tags_escaped(parser.render(text)))


def _with_non_tags_escaped(text: str) -> str:
    """Escape the "<" of List<T> or "a<b". A real tag is closed later, or has attributes."""
    names = _NEVER_CLOSED.union(re.findall(r"</([\w-]+)", text.lower()))

    def escaped(tag: re.Match[str]) -> str:
        name, rest = tag[1].lower(), tag[2] or ""
        is_tag = "=" in rest or (name in names and rest.strip("/ ") in (">", "open>"))
        return tag[0] if is_tag else f"&lt;{tag[0][1:]}"

    return re.sub(r"<([A-Za-z][\w-]*)([^<>]*>)?", escaped, text)


def unwrapped(text: str) -> str:
    """Chinese and Japanese have no space where a line was broken."""
    if "\n" in text and not text.isascii():
        text = regex.sub(
            r"(?<=[\p{Han}\p{Hira}\p{Kana}，、。])\n(?=[\p{Han}\p{Hira}\p{Kana}])", "", text
        )
    return text.replace("\n", " ")


def unescaped(text: str) -> str:
    """`html.unescape` alone would also find an entity in "cut&notice"."""
    known = html.entities.html5
    return _ENTITY.sub(
        lambda it: it[0] if it[1] and f"{it[1]};" not in known else html.unescape(it[0]), text
    )


def cell_prose(text: str, on_left_out: _OnLeftOut) -> str:
    """The text of a table's cell without its markup. Tags in backticks are somebody's example."""
    if "<" in text and _HTML.search(re.sub(r"`+[^`]*`+", "", text)):
        on_left_out("the HTML tags")
        has_breaks = re.search(r"(?i)<(?:p|br|div)\b", text)
        text = html_prose(_with_non_tags_escaped(text), keeps_lines=not has_breaks)
    elif "&" in text:
        text = unescaped(text)
    if "[" in text or "《" in text or "［" in text:
        text = text.replace("\r\n", "\n")
        text = without_marks(text, marks_in(text), on_left_out)
    return text


def marks_in(head: str) -> list[str]:
    return [kind for kind, marks in MARKS.items() if _compiled(marks.signature).search(head)]


def without_marks(text: str, kinds: list[str], on_left_out: _OnLeftOut) -> str:
    for kind in kinds:
        on_left_out(kind)
        text = _compiled(MARKS[kind].pattern).sub(MARKS[kind].replacement, text)
    return text


def _boilerplate_in(text: bytes, has_book: bool) -> Iterator[re.Match[bytes]]:
    """The pattern is slow, so it is tried only near where Project Gutenberg is named."""
    names = [*LICENCE_SIGNS, b"Project Gutenberg"] if has_book else LICENCE_SIGNS
    if not (firsts := {name: at for name in names if (at := text.find(name)) >= 0}):
        return iter(())
    start, stop = min(firsts.values()) - REACH, max(map(text.rfind, firsts)) + REACH
    return re.compile(_BOILERPLATE).finditer(text, max(start, 0), stop)


def without_licences(chunks: Iterable[bytes], on_left_out: _OnLeftOut) -> Iterator[bytes]:
    """Pass on chunks of UTF-8, with a blank line in place of each header and licence."""
    held, has_book = b"\n", False  # the byte before the text is kept, as a match begins a line
    for chunk in chain(chunks, [b""]):
        held += chunk
        if chunk and len(held) < REACH + files.BLOCK // 2:
            continue
        # What begins nearer to the end than this may depend on text yet to come.
        stop, done, pieces = len(held) - (REACH if chunk else 0), 0, []
        for match in _boilerplate_in(held, has_book):
            if match.start() < stop:
                on_left_out(LICENCE)
                pieces += [held[done + 1 : match.start() + 1], b"\n"]
                done, has_book = match.end(), True
        stop = max(stop, done + 1)
        while stop < len(held) and held[stop] >> 6 == 2:  # within a character
            stop += 1
        yield from filter(None, [*pieces, held[done + 1 : stop]])
        held = held[stop - 1 :]
