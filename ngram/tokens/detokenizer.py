"""Writing tokens back as a person would type them.

Each token is wrapped in signs that say which spaces around it to leave out. Joining with spaces
and deleting the signed ones is then a few passes over a string, with no Python loop.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby

import regex

from ngram.tokens.quotes import CLOSER, DASHES, MARKS, SENTENCE_ENDS, Side, match_marks
from ngram.tokens.spacing import EMOJIS, IDEOGRAPH_EDGE, IDEOGRAPHS
from ngram.tokens.tokenizer import NEWLINE, Spacing, Tokenizer
from ngram.tokens.words import EMOJI, UNSPACED, word_spans

# No space on this side; none if the neighbour is an emoji too; and a space that is a token. All
# are white space to the tokenizers, so no token has them.
_TIGHT, _EMOJI, _SPACE = "\x1c", "\x1e", "\x1d"
_SIGNS = [
    (regex.compile(pattern, regex.VERSION1).fullmatch, left, right)
    for pattern, left, right in [
        (rf"-{{2,}}|[—/\\\n。，、；：！？·་]|(?={UNSPACED})\X", _TIGHT, _TIGHT),
        (r"[.,;:!?…%‰°।॥؟،؛۔]+|(?i:n't|'s|'m|'d|'ll|'re|'ve)", _TIGHT, ""),
        (r"[¿¡#$£¥₹]", "", _TIGHT),
        (rf"(?={EMOJI})\X", _EMOJI, _EMOJI),
    ]
]
_is_emoji = regex.compile(EMOJI).match
_is_pause = regex.compile("[;:!?«»]").fullmatch
# What WordPiece parts, and would leave parted: "don ' t", "well - known", "3 . 5".
_PARTED = regex.compile(
    r"(?<=\w) ?(['’]) ?(?=(?:s|t|d|m|ll|re|ve|clock)\b)|(?<=[\w-]) (-) ?|(?<=\d) ?([.,:]) (?=\d)"
)
_OPENED_QUOTE = regex.compile(r"""(?r)(?<![^\s(\[])["']$""")
_WIDE_MARKS = frozenset("「」『』（）《》【】")
_STRAY = (Side.UNOPENED, Side.UNCLOSED)

# The Treebank rules respell quotes and cut these words in two.
_TREEBANK_QUOTES = {"``": '"', "''": '"'}
_TREEBANK_HALVES = {("can", "not"), ("gon", "na"), ("wan", "na"), ("got", "ta")}
_TREEBANK_HALVES |= {("gim", "me"), ("lem", "me"), ("'t", "is"), ("'t", "was")}


def detokenize(
    tokenizer: Tokenizer, tokens: Sequence[str], given: int = 0, typed: str | None = None
) -> str:
    """Return the text of `tokens`.

    The first `given` are the user's, and none of them is dropped. `typed` is how the user wrote
    them, if not as tokens.
    """
    if tokenizer.name == "chars":
        prompt = "".join(tokens[:given]) if typed is None else typed
        return _without_strays(prompt + "".join(tokens[given:]), len(prompt))
    if typed is not None and given == len(tokens):
        return typed
    if tokenizer.name == "hf":
        return _from_subwords(tokenizer, tokens, given, typed)
    if tokenizer.name == "whitespace":
        forms = list(tokens)
    else:
        opened = given - 1 if typed and _OPENED_QUOTE.match(typed) else None
        forms = _signed_forms(tokenizer, tokens, given, opened)
    if typed and given:
        kept = typed if tokens[given - 1] == NEWLINE else typed.rstrip()
        # The prompt's last token is written again, to settle the space after it, and cut off.
        overlap = len(joined(tokenizer, forms[given - 1 : given]))
        return kept + joined(tokenizer, filter(None, forms[given - 1 :]))[overlap:]
    return joined(tokenizer, filter(None, forms))


def write_into(
    tokenizer: Tokenizer, typed: Sequence[str], tokens: Sequence[str], spans: Iterable[slice]
) -> str:
    """Write each span of the sentence's `tokens` between two neighbouring `typed` parts."""
    if tokenizer.name == "hf":
        words = (detokenize(tokenizer, tokens[span]) for span in spans)
        return typed[0] + "".join(map(str.__add__, words, typed[1:]))
    if tokenizer.name in ("chars", "whitespace"):
        forms = list(tokens)
    else:
        forms = _signed_forms(tokenizer, tokens, 0, None)
    text = typed[0]
    for span, after in zip(spans, typed[1:], strict=True):
        if forms[span.start].startswith(_TIGHT):
            text = text.rstrip(" ")
        if forms[span.stop - 1].endswith(_TIGHT) or not any(forms[span]):
            after = after.lstrip(" ")
        kept = filter(None, forms[span])
        text += ("".join(kept) if tokenizer.name == "chars" else joined(tokenizer, kept)) + after
    return text


def may_drop(tokenizer: Tokenizer, token: str) -> bool:
    """Whether the token is one that is left out, as it stands, where it would be a stray."""
    return tokenizer.name in ("words", "chars") and (token in MARKS or token in DASHES)


def joined(tokenizer: Tokenizer, forms: Iterable[str]) -> str:
    text = " ".join(forms)
    if tokenizer.name == "whitespace":
        return text.replace(" \n", NEWLINE).replace("\n ", NEWLINE) if tokenizer.newlines else text
    text = text.replace(f" {_TIGHT}", "").replace(f"{_TIGHT} ", "").replace(_TIGHT, "")
    if _EMOJI in text:
        text = text.replace(f"{_EMOJI} {_EMOJI}", "").replace(_EMOJI, "")
    if signed_tokens(tokenizer.spacing).parts_ideographs:
        text = IDEOGRAPH_EDGE.sub(" ", text)
    return text.replace(_SPACE, " ")


def _from_subwords(
    tokenizer: Tokenizer, tokens: Sequence[str], given: int, typed: str | None
) -> str:
    start, text = _decoded(tokenizer, tokens[:given]), _decoded(tokenizer, tokens)
    if tokenizer.subwords.keeps_spaces:
        text = _without_strays(text, len(start), close=True)
    else:
        words = Tokenizer(newlines=tokenizer.newlines)
        start, text = _PARTED.sub(r"\1\2\3", start), _PARTED.sub(r"\1\2\3", text)
        text = detokenize(words, words.tokens(text), len(words.tokens(start)))
    if not typed:
        return text
    # The prompt may have lost its capitals and spaces, but has as many other characters as before.
    ends = [0, *(i + 1 for i, character in enumerate(text) if not character.isspace())]
    return typed.rstrip() + text[ends[min(len("".join(start.split())), len(ends) - 1)] :]


def _decoded(tokenizer: Tokenizer, tokens: Sequence[str]) -> str:
    lines = groupby(tokens, NEWLINE.__eq__) if tokenizer.newlines else [(False, tokens)]
    join = tokenizer.subwords.join
    return "".join("".join(run) if ends else join(list(run)).strip() for ends, run in lines)


class _Signed(dict[str, str]):
    """Each token with its signs: as the corpus spaced it if that is known, else by custom."""

    def __init__(self, spacing: Spacing) -> None:
        lefts = {symbol: left for symbol, left, _ in spacing}
        self.parts_ideographs = lefts.get(IDEOGRAPHS, 1) <= 0
        emoji = _EMOJI if lefts.get(EMOJIS, 1) > 0 else ""
        # Tokenised text spaces all its punctuation, which no one wants back.
        is_tokenised = lefts.get(".", 0) < 0
        self[" "] = _TIGHT + _SPACE + _TIGHT
        for symbol, left, right in spacing:
            if symbol != "." and not (is_tokenised and _is_pause(symbol)):
                loose = emoji if _is_emoji(symbol) else ""
                before, after = (_TIGHT if votes > 0 else loose for votes in (left, right))
                self[symbol] = before + symbol + after
        self.roomy_marks = {
            symbol
            for symbol, left, right in spacing
            if not is_tokenised and {"«": right, "»": left}.get(symbol, 0) < 0
        }

    def __missing__(self, token: str) -> str:
        signed = (left + token + right for matches, left, right in _SIGNS if matches(token))
        self[token] = form = next(signed, token)
        return form


@lru_cache(8)
def signed_tokens(spacing: Spacing) -> _Signed:
    return _Signed(spacing)


def _signed_forms(
    tokenizer: Tokenizer, tokens: Sequence[str], given: int, opened: int | None
) -> list[str]:
    """A form for each token, "" if it is dropped, then any marks that close the prompt's."""
    signed = signed_tokens(tokenizer.spacing)
    forms = list(map(signed.__getitem__, tokens))
    treebank = tokenizer.name == "nltk"
    if len(tokens) > max(2, given) and tokens[-1] in DASHES:
        before = tokens[-3] if tokens[-2] in MARKS else tokens[-2]
        if before in SENTENCE_ENDS:
            forms[-1] = ""  # the dash led on to a sentence that is not here
    if treebank:
        for i in range(1, len(tokens)):
            if (tokens[i - 1].lower(), tokens[i]) in _TREEBANK_HALVES:
                forms[i] = _TIGHT + forms[i]
    if MARKS.isdisjoint(tokens):
        return forms
    spelling = _TREEBANK_QUOTES if treebank else {}
    for i, side in match_marks(tokens, opened).items():
        mark = spelling.get(tokens[i], tokens[i])
        if i >= given and side in _STRAY:
            forms[i] = ""
        elif mark in _WIDE_MARKS:
            forms[i] = _TIGHT + mark + _TIGHT
        elif side in (Side.OPENS, Side.UNCLOSED):
            forms[i] = mark if mark == "«" and mark in signed.roomy_marks else mark + _TIGHT
        else:
            forms[i] = mark if mark == "»" and mark in signed.roomy_marks else _TIGHT + mark
        if i < given and side is Side.UNCLOSED:
            # The prompt is kept as given, so what it opened is closed instead of dropped.
            closer = CLOSER[tokens[i]]
            sign = "" if closer == "»" and closer in signed.roomy_marks else _TIGHT
            forms.insert(len(tokens), sign + spelling.get(closer, closer))
    return forms


def _without_strays(text: str, kept: int, close: bool = False) -> str:
    """Drop the unmatched quotes and brackets that come after the first `kept` characters.

    With `close`, those that the kept characters leave open are closed at the end.
    """
    if MARKS.isdisjoint(text):
        return text
    spans = word_spans(text)
    characters = list(text)
    for i, side in match_marks([text[start:stop] for start, stop in spans]).items():
        start, stop = spans[i]
        if start >= kept and side in _STRAY:
            characters[start:stop] = [""] * (stop - start)
        elif close and side is Side.UNCLOSED:
            characters.insert(len(text), CLOSER[text[start:stop]])
    return "".join(characters)
