"""What the `words` tokenizer takes for a word, an abbreviation and punctuation.

No token, and no condition on a token, reaches across white space. Encoding relies on that to
tokenise each distinct run of non-space characters only once.
"""

import unicodedata

import regex

# Scripts written without spaces, where each character is a token.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]"

_NEVER_WORDS = (
    "mr mrs ms dr prof st sr jr messrs mme mlle mt capt lt sgt esq etc vs viz cf approx dept "
    "inc ltd corp ph.d sra srta bzw usw"
)
_WORDS_IN_LOWER_CASE = (
    "Rev Hon Gen Col Maj Adm Gov Sen Rep Pres Co Bros Ave Blvd Ft "
    "Feb Apr Aug Sep Sept Oct Nov Dec Jan"
)
ABBREVIATION = rf"""
    (?<![\p{{L}}\p{{N}}\p{{M}}]|\p{{L}}')
    (?: (?i:{"|".join(map(regex.escape, _NEVER_WORDS.split()))})\.
      | (?:{"|".join(_WORDS_IN_LOWER_CASE.split())})\.
      | (?:[\p{{Lu}}\p{{Ll}}]\.){{2,6}}    # U.S., e.g.
      | [\p{{Lu}}--I]\.                    # an initial; "I." is more often the pronoun
    )
"""

_EMOTICON = r"""
    (?: (?<![^\s\p{Cc}]) (?: [:;=][-'^]?(?:\)+|\(+|[DdPpOo/|\]\[*]) | </?3 | \^_*\^ | -_- )
      | :-?[)(]
    ) (?![\p{L}\p{N}/])
"""
_ELISION = r"(?i:tis|twas|twere|twill|twould|em|til|n'|\d0s)(?![\p{L}\p{N}])"
_URL_PART = rf"""[^\s\p{{C}}<>"“”()。，！？{UNSPACED}]"""
_URL = rf"""
    (?i:(?:https?|ftp)://|www\.) (?:{_URL_PART}|\({_URL_PART}*\))+ (?<![.,;:!?'’\]}}])
"""
LETTER = rf"[[\p{{L}}\p{{N}}]--{UNSPACED}]"
_RUN = rf"{LETTER}[{LETTER}\p{{M}}\u200c\u200d]*+"
_WORD = rf"{_RUN}(?:(?: ['\-‐‑&@] | _++ | \.(?=\p{{Ll}}) | (?<=\d)[.,:/–](?=\d) ){_RUN})*+"

_TOKEN = regex.compile(
    rf"""
      [A-Za-z]++(?![^\s,;!?"])          # the common case, tried first for speed
    | {_URL} | {ABBREVIATION}(?!\p{{Ll}}) | {_WORD} | {_EMOTICON}
    | (?<![\p{{L}}\p{{N}}]) (?: [@\#]{_WORD} | '{_ELISION} )
    | (?<![^\s\p{{Cc}}(\[=]) (?:[-+−]\.?|\.)(?=\d){_WORD}      # -5, .5
    | (?P<stress>_{{1,2}}|\*{{1,2}}){_WORD}(?P=stress)         # _very_, *sigh*
    | \.{{2,}} | -{{2,}} | _{{2,}} | \*{{2,}} | `` | ''
    | (?![\s\p{{Cc}}\p{{Cf}}])\X
    """,
    regex.VERBOSE | regex.VERSION1,
)
_CURLY_APOSTROPHE = regex.compile(rf"(?<=[\p{{L}}\p{{N}}\p{{M}}])’(?=\p{{L}})|’(?={_ELISION})")
_PUNCTUATION = regex.compile(rf"(?!{_EMOTICON})[\p{{P}}$+<=>^`|~]+", regex.VERBOSE)


def normalise(text: str) -> str:
    """Spell alike what reads alike: accents composed, apostrophes straight, no soft hyphens."""
    if text.isascii():
        return text
    return _CURLY_APOSTROPHE.sub("'", unicodedata.normalize("NFC", text.replace("\xad", "")))


def split_words(text: str) -> list[str]:
    return [match[0] for match in _TOKEN.finditer(text)]


def word_spans(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in _TOKEN.finditer(text)]


def is_punctuation(token: str) -> bool:
    return not token.isalnum() and _PUNCTUATION.fullmatch(token) is not None
