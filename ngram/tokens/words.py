"""The rules of the `words` tokenizer: what a token is, and how it records its spacing.

In: a *piece*, which is text between spaces. Out: its tokens.
Order: `_token_pattern` finds the tokens, `split_exactly` marks each symbol with how it was spaced,
and `SpacingHabits`, which `learn_spacing` prepares, removes the marks where the spacing is usual.

Once a text has been through `bind_phrases`, no token, and no condition on a token, reaches across
ASCII white space. `ids` relies on that to tokenise each distinct piece only once.

Saved models depend on these rules, so a change to them is a new revision.
"""

import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain

import regex

from ngram.corpus.sentences import ABBREVIATED, ABBREVIATION

# A *variant* is a symbol between two of these signs, which say how it was spaced on each side.
# EITHER is on both sides of a straight quote that touches just one of its neighbours.
SPACED, TOUCHING, EITHER = _SIGNS = "␣", "‿", "⁓"

# Scripts written without spaces, where each character is a token.
_IDEOGRAPHIC = r"[\p{Han}\p{Hiragana}\p{Katakana}ー]"
UNSPACED = rf"[{_IDEOGRAPHIC}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}\p{{Tibetan}}]"
WIDE_STOPS, WIDE_MARKS = "。，、；：！？", "「」『』（）《》【】"
EMPHASES = frozenset(["*", "**", "***", "_", "__", "~~", "||", "`", "``"])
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

# The rules above depend on the spelling of a run of ASCII letters or digits only if it is one of
# these keywords, in any case, and touches another run or one of these marks. `ids` relies on that.
KEYWORDS = {*" ".join(ABBREVIATED).replace(".", " ").split(), *"idpons3"}
KEYWORDS |= {*f"{_ELIDED}|{_ELIDED_2}|http|https|ftp|www".split("|")}
KEYWORDS |= {f"{digit}0" for digit in range(10)}
KEYWORD_NEIGHBOURS = ".':;=-^</’"

_IDEOGRAPH = regex.compile(_IDEOGRAPHIC, regex.VERSION1)
_MOST_MARKS = 200
_MANY_MARKS = regex.compile(rf"(\P{{M}}?\p{{M}}{{{_MOST_MARKS}}})")
_CURLY_APOSTROPHE = regex.compile(rf"(?<=[\p{{L}}\p{{N}}\p{{M}}])’(?=\p{{L}})|’(?={_ELISION})")
_PUNCTUATION = regex.compile(rf"(?!{_EMOTICON})[\p{{P}}$+<=>^`|~]+", regex.VERBOSE)
# ECMA-48's control sequences, which set colours, move the cursor and mark links.
_COLOUR_CODE = re.compile(r"\x1b\[[0-?]*+[@-~]|\x1b\(B|\x1b\][^\s\a\x1b]*+(?:\a|\x1b\\)")


@cache
def _token_pattern(revision: int) -> regex.Pattern[str]:
    """Compiled on first use, since each takes some 20 ms and many commands need neither."""
    return regex.compile(_TOKEN_1 if revision == 1 else _TOKEN_2, regex.VERBOSE | regex.VERSION1)


def composed(text: str) -> str:
    """The text in NFC, without soft hyphens."""
    return text if text.isascii() else in_nfc(text.replace("\xad", ""))


def in_nfc(text: str) -> str:
    """Sorting combining marks takes quadratic time, so a very long run is done in parts."""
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
    matches = _token_pattern(1).finditer(piece, concurrent=False)  # releasing the GIL costs more
    return [sys.intern(match[0]) for match in matches]  # a long piece has many repeats


def word_spans(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in _token_pattern(1).finditer(text)]


def unfinished_word(piece: str) -> str:
    """The end of a piece that the next letter typed would belong to."""
    # Adding a letter shows that "don'" is the start of a word, and that "yes," is not.
    prefix = piece[word_spans(piece.replace("’", "'") + "x")[-1][0] :]
    return "" if prefix.endswith(".") else prefix


def is_punctuation(token: str) -> bool:
    """Whether a token is punctuation, a variant or a link's target, and so never suggested."""
    return not token.isalnum() and (
        is_variant(token) or token.startswith("](") or is_all_punctuation(token)
    )


def is_all_punctuation(text: str) -> bool:
    return not text.isalnum() and _PUNCTUATION.fullmatch(text) is not None


def is_variant(token: str) -> bool:
    return len(token) > 2 and token[0] in _SIGNS and token[-1] in _SIGNS


def bare(token: str) -> str:
    """The token without any signs of its spacing."""
    return token[1:-1] if is_variant(token) else token


def plain(token: str) -> str:
    """The token with no trace of how it was typed."""
    return token[1:-1] if is_variant(token) else straightened(token)


# Splitting a piece of text so that its tokens say exactly how it was spaced.
#
# Every symbol comes out as a variant: `␣(‿` has a space before it and touches what follows. Two
# tokens touch if either says so. The sign goes on the token that usually has it, so a comma is
# `‿,␣` in both `yes, I` and `yes," I`, and ordinary prose has one variant for each symbol.

_STOPS = frozenset([*".,;:!?…%।॥؟،؛۔", "..."])
_CLOSING_BRACKETS = frozenset(")]}")
_OPENERS = frozenset("([{¿¡$£#")
_STRAIGHT_QUOTES = frozenset("\"'")
_TWO_SIDED = _STRAIGHT_QUOTES.union("“”‘’«»‹›„‚", ["''"], EMPHASES)
# The symbols that a quotation in prose may begin with, and end with.
_FIRST = frozenset([*"\"'“‘`_([¿¡$£—…", "--", "..."])
_LAST = _STOPS.union("\"'”’_)]—", ["--"])
_ONE_GRAPHEME = regex.compile(r"\X")
_has_latin = re.compile("[A-Za-z0-9]").search
# Longer runs are taken in parts, and their tokens interned, to save memory.
_LONGEST_RUN = 1_000

_Token = tuple[str, str]
"""Its text, and its group in the pattern."""


def split_exactly(piece: str) -> list[str]:
    """The tokens of a piece, by revision 2."""
    spelled = chain.from_iterable(_with_signs(_words_joined(run)) for run in _runs(piece))
    tokens = list(map(sys.intern, spelled) if len(piece) > _LONGEST_RUN else spelled)
    # One ideograph records for `learn_spacing` whether the piece has ideographs that touch Latin
    # letters. No model keeps such a variant.
    if not piece.isascii() and (found := _IDEOGRAPH.search(piece)) and found[0] in tokens:
        sign = TOUCHING if _has_latin(piece) and IDEOGRAPH_EDGE.search(piece) else SPACED
        tokens[tokens.index(found[0])] = sign + found[0] + sign
    return tokens


def _runs(piece: str) -> Iterator[list[_Token]]:
    """The tokens, in runs that touch. An invisible character parts two runs, as a space would."""
    run: list[_Token] = []
    end = 0
    for match in _token_pattern(2).finditer(piece, concurrent=False):
        if match.start() > end and run:
            yield run
            run = []
        end, text, group = match.end(), match[0], match.lastgroup or ""
        if len(run) > _LONGEST_RUN and group != "word" and run[-1][1] != "symbol":
            yield run
            run = [("", "characters")]  # an empty token, so that the next one has a left neighbour
        run.append((text, group))
    if run:
        yield run


def _words_joined(run: list[_Token]) -> list[_Token]:
    """Make one token of words that touch, as in `#a#b`, since words do not record spacing."""
    parts: list[tuple[list[str], str]] = []
    for text, group in run:
        if group == "word" and parts and parts[-1][1] in ("word", "link"):
            parts[-1][0].append(text)
        else:
            parts.append(([text], group))
    return [("".join(texts), group) for texts, group in parts]


def _with_signs(run: list[_Token]) -> list[str]:
    touches_left, touches_right = _touches(run)
    tokens: list[str] = []
    for i, (text, group) in enumerate(run):
        left, right = touches_left[i], touches_right[i]
        if group == "characters":
            tokens += text
        elif group == "graphemes":
            tokens += _ONE_GRAPHEME.findall(text, concurrent=False)
        elif group != "symbol":
            tokens.append(text)
        elif text in _STRAIGHT_QUOTES and left != right and _is_ordinary(run, i, right):
            tokens.append(EITHER + text + EITHER)
        else:
            tokens.append((TOUCHING if left else SPACED) + text + (TOUCHING if right else SPACED))
    return tokens


def _is_ordinary(run: list[_Token], i: int, opens: bool) -> bool:
    """Whether a quote stands as in prose, so that `quotes` can tell if it opens or closes."""
    text, group = run[i + 1 if opens else i - 1]
    return group != "symbol" or (text != run[i][0] and text in (_FIRST if opens else _LAST))


def _touches(run: list[_Token]) -> tuple[list[bool], list[bool]]:
    """For each token of a run, whether it gets the sign TOUCHING on its left, and on its right."""
    left, right = [False] * len(run), [False] * len(run)
    opened: set[str] = set()
    follows_word = False
    for i, (text, group) in enumerate(run):
        has_left, has_right = i > 0, i + 1 < len(run)
        if group != "symbol":
            follows_word, left[i] = True, group == "link"
        elif text in _TWO_SIDED and has_left and has_right:
            before, after = run[i - 1], run[i + 1]
            ends_text = before[1] != "symbol" or before[0] in _CLOSING_BRACKETS
            ends_text |= before[0] in _TWO_SIDED and not right[i - 1]
            if after[1] not in ("symbol", "link") or after[0] in _OPENERS:
                left[i], right[i] = ends_text or before[0] in _STOPS or text in opened, True
            else:
                left[i] = ends_text or follows_word or text in opened
                right[i] = not left[i]
        elif text in _TWO_SIDED:
            left[i], right[i] = has_left, has_right
        else:
            left[i] = has_left and (text in _STOPS or text in _CLOSING_BRACKETS)
            right[i] = has_right and text in _OPENERS
        if text in _TWO_SIDED:
            (opened.add if right[i] and not left[i] else opened.discard)(text)
    for i in range(1, len(run)):
        if left[i] or right[i - 1]:
            continue
        text, group = run[i]
        leans_right = text in _TWO_SIDED or (text in _OPENERS and run[i - 1][0] not in _STOPS)
        if group == "symbol" and not (leans_right and run[i - 1][1] == "symbol"):
            left[i] = True
        else:
            right[i - 1] = True
    return left, right


# What a model learns of how its text was typed: "so—then" or "so — then", "Oui !" or "Oui!".
#
# Training counts every variant of every symbol. The commonest is then stored as the bare symbol, so
# evenly spaced text has ordinary tokens. The other variants stay tokens of their own.

Variants = tuple[tuple[str, int], ...]
"""The variants that a model knows, the commonest of each symbol too, and how often each came.

A word with a ’ in it is also a variant, of the word with a '.
"""

Spacing = tuple[tuple[str, int, int], ...]
"""Named pairs of counts, called votes, which can be summed over texts.

In revision 1, a symbol's pair is the evidence that it has no space on its left, and on its right.
"""

Keeps = Callable[[str, int], bool]
"""Whether a token with this count may be in the vocabulary."""

# The names of three more votes: whether ideographs touch Latin letters and digits, whether emoji
# touch each other, and whether apostrophes are curly or straight. No token has these names.
IDEOGRAPHS, EMOJIS, APOSTROPHES = "<ideographs>", "<emoji>", "<apostrophes>"

IDEOGRAPH_EDGE = regex.compile(
    rf"(?<={_IDEOGRAPHIC})(?=[A-Za-z0-9])|(?<=[A-Za-z0-9])(?={_IDEOGRAPHIC})", regex.VERSION1
)
# Most pieces have no Latin letter to touch, so one that touches counts for this many that do not.
_TOUCH_WEIGHT = 20
# Past this share of the apostrophes, keeping ’ apart would split the counts of common words.
_RARELY_CURLY = 0.1


def learn_spacing(counted: Iterable[tuple[str, int]], keeps: Keeps) -> tuple[Spacing, Variants]:
    """From a text's exact tokens and their counts. A variant that is not kept is left out."""
    symbols, curly = {}, {}
    straight = ideographs = 0
    for token, count in counted:
        if not is_variant(token):
            if "’" in token and straightened(token) != token:
                curly[token] = count
            elif "'" in token[:-1]:
                straight += count
        elif _IDEOGRAPH.fullmatch(token[1:-1]):
            ideographs += count * (_TOUCH_WEIGHT if token[0] == TOUCHING else -1)
        else:
            symbols[token] = count
    votes = [(APOSTROPHES, sum(curly.values()), straight), (IDEOGRAPHS, ideographs, 0)]
    is_rare = sum(curly.values()) < _RARELY_CURLY * (sum(curly.values()) + straight)
    totals = Counter[str]()
    for variant, count in symbols.items():
        totals[bare(variant)] += count
    habits = SpacingHabits(tuple(symbols.items()))
    usual = {variant for symbol, variant in habits.usual.items() if keeps(symbol, totals[symbol])}
    variants = (symbols | curly if is_rare else symbols).items()
    kept = (row for row in variants if row[0] in usual or keeps(*row))
    return add_votes([votes]), tuple(sorted(kept))


def add_votes(parts: Iterable[Iterable[tuple[str, int, int]]]) -> Spacing:
    lefts, rights = Counter[str](), Counter[str]()
    for part in parts:
        for name, left, right in part:
            lefts[name] += left
            rights[name] += right
    return tuple(
        (name, lefts[name], rights[name]) for name in sorted(lefts) if lefts[name] or rights[name]
    )


def add_variants(parts: Iterable[Variants]) -> Variants:
    counts = Counter[str]()
    for part in parts:
        counts.update(dict(part))
    return tuple(sorted(counts.items()))


class SpacingHabits:
    """Maps a token as it was typed, with its spacing, to the token that the model has for it."""

    def __init__(self, variants: Variants) -> None:
        self.counts = dict(variants)
        self._forms: dict[str, list[str]] = {}
        for variant in sorted(self.counts, key=lambda variant: (-self.counts[variant], variant)):
            self._forms.setdefault(plain(variant), []).append(variant)
        self.usual = {
            symbol: forms[0] for symbol, forms in self._forms.items() if is_variant(forms[0])
        }
        """The variant that each bare symbol stands for."""
        self._own = self.counts.keys() - self.usual.values()

    def resolve(self, token: str) -> str:
        """A variant that the model never saw is taken for the usual one."""
        return token if token in self._own else plain(token)

    def with_open_ends(self, tokens: list[str], line: str, knows_start: bool) -> list[str]:
        """Mend the tokens of part of a text, whose spacing may be unknown at its ends."""
        pieces, knows_end = line.split(), line[-1:].isspace()
        for edge, is_known in (0, knows_start), (-1, knows_end):
            if tokens and not is_known and not pieces[edge].isalnum():
                for exact in split_exactly(pieces[edge])[edge:][:1]:
                    is_alone = len(tokens) == 1
                    knows_left = knows_start if is_alone else edge == -1
                    knows_right = knows_end if is_alone else edge == 0
                    tokens[edge] = self._resolve_at_edge(exact, knows_left, knows_right)
        return tokens

    def _resolve_at_edge(self, token: str, knows_left: bool, knows_right: bool) -> str:
        if not is_variant(token):
            return self.resolve(token)
        for form in self._forms.get(bare(token), []):
            fits_left = not knows_left or form[0] == token[0]
            fits_right = not knows_right or form[-1] == token[-1]
            if form[0] == EITHER or (fits_left and fits_right):
                return self.resolve(form)
        return bare(token)

    def spellings(self, token: str) -> list[str]:
        """Each token of the model that differs from this one only in how it was typed."""
        forms = map(self.resolve, self._forms.get(plain(token), []))
        return list(dict.fromkeys([plain(token), *forms]))

    @property
    def is_tokenised(self) -> bool:
        """Whether the text came tokenised, as shown by spaces before its full stops."""
        return self.usual.get(".") == f"{SPACED}.{SPACED}"
