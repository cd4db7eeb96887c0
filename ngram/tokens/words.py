"""What the `words` tokenizer takes for a word, an abbreviation and punctuation.

Once a text has been through `bind_phrases`, no token, and no condition on a token, reaches across
ASCII white space. Encoding relies on that to tokenise each distinct piece only once.
"""

import re
import sys
import unicodedata
from functools import lru_cache

import regex

from ngram.corpus.abbreviations import ABBREVIATED, ABBREVIATION

# Scripts written without spaces, where each character is a token.
IDEOGRAPH = r"[\p{Han}\p{Hiragana}\p{Katakana}ー]"
UNSPACED = rf"[{IDEOGRAPH}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}\p{{Tibetan}}]"
EMOJI = r"[\p{Extended_Pictographic}\p{Regional_Indicator}]"
# In Thai, Lao, Tibetan, Burmese and Khmer a space ends a phrase, like a comma, so it is a token.
_PHRASED = "[\u0e00-\u109f\u1780-\u17ff]"
_PHRASE_GAP = regex.compile(rf"(?<={_PHRASED})[^\S\n]++(?=\S)|(?<=\S)[^\S\n]++(?={_PHRASED})")
_has_phrases = re.compile(_PHRASED).search
_may_have_phrases = re.compile(rb"\xe0[\xb8-\xbf]|\xe1[\x80-\x82\x9e\x9f]").search

_EMOTICON = r"""
    (?: (?<![^\s\p{Cc}]) (?: [:;=][-'^]?(?:\)+|\(+|[DdPpOo/|\]\[*]) | </?3 | \^_*\^ | -_- )
      | :-?[)(]
    ) (?![\p{L}\p{N}/])
"""
_ELIDED = "tis|twas|twere|twill|twould|em|til"
_ELISION = rf"(?i:{_ELIDED}|n'|\d0s)(?![\p{{L}}\p{{N}}])"
_URL_PART = rf"""[^\s\p{{C}}<>"“”()。，！？{UNSPACED}]"""
_URL = rf"""
    (?i:(?:https?|ftp)://|www\.) (?:{_URL_PART}|\({_URL_PART}*\))+ (?<![.,;:!?'’\]}}])
"""
LETTER = rf"[[\p{{L}}\p{{N}}]--{UNSPACED}]"
_RUN = rf"{LETTER}[{LETTER}\p{{M}}\u200c\u200d\u180e]*+"
_WORD = rf"{_RUN}(?:(?: ['\-‐‑&@] | _++ | \.(?=\p{{Ll}}) | (?<=\d)[.,:/–](?=\d) ){_RUN})*+"

_TOKEN = regex.compile(
    rf"""
      [A-Za-z]++(?![^\s,;!?"])          # the common case, tried first for speed
    | [\u4e00-\u9fff](?=[\u4e00-\u9fff])    # and that of Chinese
    | {_URL} | {ABBREVIATION}(?!\p{{Ll}}) | {_WORD} | {_EMOTICON}
    | (?<![\p{{L}}\p{{N}}]) (?: [@\#]{_WORD} | '{_ELISION} )
    | (?<![^\s\p{{Cc}}(\[=]) (?:[-+−]\.?|\.)(?=\d){_WORD}      # -5, .5
    | __{_WORD}__ | _{_WORD}_ | \*\*{_WORD}\*\* | \*{_WORD}\*   # _very_, *sigh*
    | \.{{2,}} | -{{2,}} | _{{2,}} | \*{{2,}} | `` | ''
    | (?![\s\p{{Cc}}\p{{Cf}}])\X
    """,
    regex.VERBOSE | regex.VERSION1,
)
# Where the rules above depend on how a run of ASCII letters or digits is spelled, it is one of
# these in some letter case, and touches another run or one of these marks. `shapes` relies on that.
TELLING_RUNS = {*" ".join(ABBREVIATED).replace(".", " ").split(), *_ELIDED.split("|"), *"idpons3"}
TELLING_RUNS |= {"http", "https", "ftp", "www", *(f"{digit}0" for digit in range(10))}
TELLING_NEIGHBOURS = ".':;=-^</"
_SHORT, _LONG = 1_000, 100_000
_CURLY_APOSTROPHE = regex.compile(rf"(?<=[\p{{L}}\p{{N}}\p{{M}}])’(?=\p{{L}})|’(?={_ELISION})")
_PUNCTUATION = regex.compile(rf"(?!{_EMOTICON})[\p{{P}}$+<=>^`|~]+", regex.VERBOSE)


def normalise(text: str) -> str:
    """Spell alike what reads alike: accents composed, apostrophes straight, no soft hyphens."""
    if text.isascii():
        return text
    return _CURLY_APOSTROPHE.sub("'", unicodedata.normalize("NFC", text.replace("\xad", "")))


def bind_phrases(lines: bytes) -> bytes:
    """Make the spaces that are tokens non-breaking, so that they stay inside a piece."""
    if (b"\xe0" not in lines and b"\xe1" not in lines) or not _may_have_phrases(lines):
        return lines
    text = _PHRASE_GAP.sub("\xa0", lines.decode(errors="surrogatepass"))
    return text.encode(errors="surrogatepass")


def split_words(text: str) -> list[str]:
    if len(text) > _SHORT or not text.isascii():
        return _split_by_rules(text)
    tokens: list[str] = []
    for piece in text.split():
        tokens += (piece,) if piece.isalnum() else _recall_tokens(piece)
    return tokens


@lru_cache(1 << 14)
def _recall_tokens(piece: str) -> list[str]:
    """Pieces such as "said," come again and again."""
    return _find_tokens(piece)


def _split_by_rules(text: str) -> list[str]:
    if not _has_phrases(text):
        return _find_tokens(text)
    phrases = _PHRASE_GAP.split(text.replace("\n", " "))
    return [token for phrase in phrases for token in (" ", *_find_tokens(phrase))][1:]


def _find_tokens(text: str) -> list[str]:
    if len(text) < _LONG:
        return _TOKEN.findall(text, concurrent=False)  # handing the GIL over costs more
    return [sys.intern(match[0]) for match in _TOKEN.finditer(text)]  # a tenth of the memory


def word_spans(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in _TOKEN.finditer(text)]


def is_punctuation(token: str) -> bool:
    return not token.isalnum() and _PUNCTUATION.fullmatch(token) is not None
