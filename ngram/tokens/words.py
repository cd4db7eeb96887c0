"""What the `words` tokenizer takes for a word, an abbreviation and punctuation.

Once a text has been through `bind_phrases`, no token, and no condition on a token, reaches across
ASCII white space. Encoding relies on that to tokenise each distinct piece only once.

Saved models depend on these rules, so a change to them is a new revision.
"""

import re
import sys
import unicodedata
from functools import cache

import regex

from ngram.corpus.sentences import ABBREVIATED, ABBREVIATION

# Scripts written without spaces, where each character is a token.
IDEOGRAPH = r"[\p{Han}\p{Hiragana}\p{Katakana}ー]"
UNSPACED = rf"[{IDEOGRAPH}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}\p{{Tibetan}}]"
WIDE_STOPS, WIDE_MARKS = "。，、；：！？", "「」『』（）《》【】"
EMOJI = r"[\p{Extended_Pictographic}\p{Regional_Indicator}]"
LETTER = rf"[[\p{{L}}\p{{N}}]--{UNSPACED}]"
# \X alone would do, but it counts back through a whole run of flags to find where each one ends.
GRAPHEME = r"(?:\p{Regional_Indicator}{1,2}[\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}]*+|\X)"

# In Thai, Lao, Tibetan, Burmese and Khmer a space ends a phrase, like a comma, so it is a token.
_PHRASED = "[\u0e00-\u109f\u1780-\u17ff]"
_PHRASE_GAP = regex.compile(rf"(?<={_PHRASED})[^\S\n]++(?=\S)|(?<=\S)[^\S\n]++(?={_PHRASED})")
_has_phrases = re.compile(_PHRASED).search
_may_have_phrases = re.compile(rb"\xe0[\xb8-\xbf]|\xe1[\x80-\x82\x9e\x9f]").search

# What both revisions share.
_EMOTICON = r"""
    (?: (?<![^\s\p{Cc}]) (?: [:;=][-'^]?(?:\)+|\(+|[DdPpOo/|\]\[*]) | </?3 | \^_*\^ | -_- )
      | :-?[)(]
    ) (?![\p{L}\p{N}/])
"""
_ELIDED = "tis|twas|twere|twill|twould|em|til"
_ELISION = rf"(?i:{_ELIDED}|n'|\d0s)(?![\p{{L}}\p{{N}}])"
_URL_START = r"(?i:(?:https?|ftp)://|www\.)"
_URL_PART = rf"""[^\s\p{{C}}<>"“”()。，！？{UNSPACED}]"""
_RUN = rf"{LETTER}[{LETTER}\p{{M}}\u200c\u200d\u180e]*+"
_JOINER = r"['\-‐‑&@] | _++ | \.(?=\p{Ll}) | (?<=\d)[.,:/–](?=\d)"
_PLAIN_WORD = r"""[A-Za-z]++(?![^\s,;!?"])"""  # the common case, tried first for speed
_RUN_OF_SYMBOLS = r"\.{2,} | -{2,} | _{2,} | \*{2,} | ''"
_ANY_OTHER = rf"(?![\s\p{{Cc}}\p{{Cf}}]){GRAPHEME}"


def _words(url: str, word: str, elision: str) -> str:
    return rf"""
          {url} | {ABBREVIATION}(?!\p{{Ll}}) | {word}
        | (?<![\p{{L}}\p{{N}}]) (?: [@\#]{word} | {elision} )
        | (?<![^\s\p{{Cc}}(\[=]) (?:[-+−]\.?|\.)(?=\d){word}      # -5, .5
        | __{word}__ | _{word}_ | \*\*{word}\*\* | \*{word}\*   # _very_, *sigh*
    """


# Revision 1.
_URL_1 = rf"{_URL_START} (?:{_URL_PART}|\({_URL_PART}*\))+ (?<![.,;:!?'’\]}}])"
_WORD_1 = rf"{_RUN}(?:(?:{_JOINER}){_RUN})*+"
_TOKEN_1 = rf"""
      {_PLAIN_WORD} | [\u4e00-\u9fff](?=[\u4e00-\u9fff])
    | {_words(_URL_1, _WORD_1, "'" + _ELISION)}
    | {_EMOTICON} | {_RUN_OF_SYMBOLS} | `` | {_ANY_OTHER}
"""

# Revision 2 also keeps whole the markup of chat, HTML and Markdown, and says what each token is.
_ENTITY = r"&(?:\p{Ll}[A-Za-z]|\#)\w*+;"
_URL_2 = rf"{_URL_START} (?:(?!\]\(){_URL_PART}|\({_URL_PART}*\))+ (?<![.,;:!?'’\]}}*`])"
_JOINER_2 = rf"{_ENTITY} | (?:’|`|'')(?=\p{{L}}) | (?!{_ENTITY})(?:{_JOINER})"
_WORD_2 = rf"{_RUN}(?:(?:{_JOINER_2}){_RUN})*+"
_ELIDED_2 = "cause|cuz|bout"
_ELISION_2 = rf"['’]{_ELISION} | '(?i:{_ELIDED_2})(?![\p{{L}}\p{{N}}])"
# The common characters of Chinese and Japanese, which are tried first for speed.
_SINGLE = rf"[\u4e00-\u9fff\u3041-\u3096\u30a1-\u30faー{WIDE_STOPS}{WIDE_MARKS}]"
_LINK_TARGET = r"(?<=\S)\]\([^\s()]*+(?:\([^\s()]*+\)[^\s()]*+)*+\)"
_EMOTICON_2 = rf"""
      (?: [:;]['-]?(?:\)++|\(++) | (?<!\S)(?:\(-?[:;]|\)-?:) ) (?![^\s.!?\P{{ASCII}}])
    | {_EMOTICON}
"""
_TOKEN_2 = rf"""
      (?P<characters> {_SINGLE}{{1,500}}(?![\p{{GCB=Extend}}\p{{GCB=ZWJ}}\p{{GCB=SpacingMark}}]) )
    | (?P<word>
          {_PLAIN_WORD} | (?<![\p{{L}}\p{{N}}_])@_*+{_WORD_2}_*+
        | {_words(_URL_2, _WORD_2, _ELISION_2)}
        | `{_WORD_2}` | (?<!\S)\*\.{_WORD_2} | <{_URL_2}>
        | <(?:[@\#][!&]?\w++|\p{{Ll}}?:\w++(?::\w++)?)>      # <@123>, <:owl:123>
        | (?<![\p{{L}}\p{{N}}:]):\p{{Ll}}[A-Za-z]\w*+:(?![\p{{L}}\p{{N}}])  # :owl:
      )
    | (?P<link> {_LINK_TARGET} )
    | (?P<graphemes> (?:(?=[{UNSPACED}{WIDE_STOPS}{WIDE_MARKS}])\X){{1,500}}+ )
    | (?P<symbol>
          (?<!\S)(?=[^\s*_]*+[*_])[!-/:-@\[-_{{-~]{{3,}}+(?!\S)  # ;_;
        | "{{2,}} | {_EMOTICON_2} | {_ENTITY}(?:3(?!\w))? | {_RUN_OF_SYMBOLS}
        | `{{2,}} | ~{{2,}} | \#{{2,}} | ={{2,}} | \|\| | {_ANY_OTHER}
      )
"""

# Where the rules above depend on how a run of ASCII letters or digits is spelled, it is one of
# these keywords in some letter case, and touches another run or one of these marks. `shapes` relies
# on that.
KEYWORDS = {*" ".join(ABBREVIATED).replace(".", " ").split(), *"idpons3"}
KEYWORDS |= {*f"{_ELIDED}|{_ELIDED_2}|http|https|ftp|www".split("|")}
KEYWORDS |= {f"{digit}0" for digit in range(10)}
KEYWORD_NEIGHBOURS = ".':;=-^</’"

_LONG = 100_000
_MOST_MARKS = 200
_MANY_MARKS = regex.compile(rf"(\P{{M}}?\p{{M}}{{{_MOST_MARKS}}})")
_CURLY_APOSTROPHE = regex.compile(rf"(?<=[\p{{L}}\p{{N}}\p{{M}}])’(?=\p{{L}})|’(?={_ELISION})")
_PUNCTUATION = regex.compile(rf"(?!{_EMOTICON})[\p{{P}}$+<=>^`|~]+", regex.VERBOSE)
# ECMA-48's control sequences, which set colours, move the cursor and mark links.
_COLOUR_CODE = re.compile(r"\x1b\[[0-?]*+[@-~]|\x1b\(B|\x1b\][^\s\a\x1b]*+(?:\a|\x1b\\)")


@cache
def token_pattern(revision: int) -> regex.Pattern[str]:
    """Compiled on first use, since each takes some 20 ms and many commands need neither."""
    return regex.compile(_TOKEN_1 if revision == 1 else _TOKEN_2, regex.VERBOSE | regex.VERSION1)


def composed(text: str) -> str:
    """The text in NFC, without soft hyphens."""
    return text if text.isascii() else in_nfc(text.replace("\xad", ""))


def in_nfc(text: str) -> str:
    """Sorting a run of combining marks takes quadratic time, so an absurd one is done in parts."""
    if len(text) < _MOST_MARKS:
        return unicodedata.normalize("NFC", text)
    if unicodedata.is_normalized("NFC", text):
        return text
    return "".join([unicodedata.normalize("NFC", part) for part in _MANY_MARKS.split(text)])


def straightened(text: str) -> str:
    """The text with each ’ that is inside a word as '."""
    return _CURLY_APOSTROPHE.sub("'", text) if "’" in text else text


def without_colours(text: str) -> str:
    return _COLOUR_CODE.sub("", text) if "\x1b" in text else text


def bind_phrases(lines: bytes) -> bytes:
    """Make the spaces that are tokens non-breaking, so that they stay inside a piece."""
    if (b"\xe0" not in lines and b"\xe1" not in lines) or not _may_have_phrases(lines):
        return lines
    text = _PHRASE_GAP.sub("\xa0", lines.decode(errors="surrogatepass"))
    return text.encode(errors="surrogatepass")


def pieces_of(line: str) -> list[str]:
    """What white space separates, with a piece " " for each space that is a token."""
    if line.isascii() or not _has_phrases(line):
        return line.split()
    phrases = _PHRASE_GAP.split(line.replace("\n", " "))
    return [piece for phrase in phrases for piece in (" ", *phrase.split())][1:]


def split_piece(piece: str) -> list[str]:
    """The tokens of a piece, by revision 1."""
    if len(piece) < _LONG:
        return token_pattern(1).findall(piece, concurrent=False)  # handing the GIL over costs more
    # Interned, the tokens take a tenth of the memory.
    return [sys.intern(match[0]) for match in token_pattern(1).finditer(piece)]


def word_spans(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in token_pattern(1).finditer(text)]


def is_punctuation(token: str) -> bool:
    """Whether a token is no word to offer anyone. A variant or a link's target is none either."""
    return not token.isalnum() and (
        is_variant(token) or token.startswith("](") or is_all_punctuation(token)
    )


def is_all_punctuation(text: str) -> bool:
    return not text.isalnum() and _PUNCTUATION.fullmatch(text) is not None


# A *variant* is a symbol between two of these signs, which say how it was spaced on each side.
# EITHER is on both sides of a straight quote that touches just one of its neighbours.
SPACED, TOUCHING, EITHER = _SIGNS = "␣", "‿", "⁓"


def is_variant(token: str) -> bool:
    return len(token) > 2 and token[0] in _SIGNS and token[-1] in _SIGNS


def bare(token: str) -> str:
    """The token without any signs of its spacing."""
    return token[1:-1] if is_variant(token) else token
