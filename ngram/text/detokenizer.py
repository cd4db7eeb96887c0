"""Writing tokens back as a person would type them.

Each token is wrapped in signs that say which spaces around it to leave out. Joining with spaces
and deleting the signed ones is then a few passes over a string, with no Python loop.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat

import numpy as np
import regex

from ngram.arrays import Int32s, Int64s
from ngram.text.quotes import CLOSER, MARKS, SENTENCE_ENDS, Side, match_marks
from ngram.text.tokenizer import NEWLINE, Tokenizer
from ngram.text.vocabulary import EOS, Vocabulary
from ngram.text.words import UNSPACED, word_spans

# No space on this side; none if the neighbour has the same sign, for two kinds of token. All three
# are white space to the tokenizers, so no token has them.
_TIGHT, _SCRIPT, _EMOJI = "\x1c", "\x1d", "\x1e"
_SIGNS = [
    (regex.compile(pattern).fullmatch, left, right)
    for pattern, left, right in [
        (r"-{2,}|[—–/\\\n。，、；：！？·་]", _TIGHT, _TIGHT),
        (r"[.,;:!?…%‰°।॥؟،؛۔]+|(?i:n't|'s|'m|'d|'ll|'re|'ve)", _TIGHT, ""),
        (r"[¿¡#$£¥₹]", "", _TIGHT),
        (rf"(?={UNSPACED})\X", _SCRIPT, _SCRIPT),
        (r"(?=[\p{Extended_Pictographic}\p{Regional_Indicator}])\X", _EMOJI, _EMOJI),
    ]
]
_WIDE_MARKS = frozenset("「」『』（）《》【】")
_DASHES = ("--", "—")
_SEPARATOR = "\r"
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
    if tokenizer.name == "whitespace":
        forms = tokens
    else:
        forms = _signed_forms(tokens, given, treebank=tokenizer.name == "nltk")
    if typed and given:
        kept = typed if tokens[given - 1] == NEWLINE else typed.rstrip()
        # The prompt's last token is written again, to settle the space after it, and cut off.
        overlap = len(_joined(tokenizer, forms[given - 1 : given]))
        return kept + _joined(tokenizer, forms[given - 1 :])[overlap:]
    return _joined(tokenizer, forms)


class Typesetter:
    """Writes many sentences in one go, handing only the awkward ones to `detokenize`."""

    def __init__(self, tokenizer: Tokenizer, vocabulary: Vocabulary) -> None:
        self._tokenizer, self._vocabulary = tokenizer, vocabulary
        forms = vocabulary if tokenizer.name == "whitespace" else map(_signed, vocabulary)
        self._forms = np.fromiter(forms, object)
        self._is_awkward = np.fromiter(map(self._needs_care, vocabulary), np.bool_)
        self._forms[self._is_awkward] = ""
        self._forms[EOS] = _SEPARATOR

    def texts(self, words: Int32s, offsets: Int64s) -> list[str]:
        forms = self._forms.take(np.insert(words, offsets[1:], EOS)).tolist()
        texts = list(map(str.strip, _joined(self._tokenizer, forms).split(_SEPARATOR), repeat(" ")))
        awkward = offsets.searchsorted(np.flatnonzero(self._is_awkward[words]), side="right") - 1
        for i in set(awkward.tolist()):
            tokens = self._vocabulary.spell(words[offsets[i] : offsets[i + 1]])
            texts[i] = detokenize(self._tokenizer, tokens)
        return texts[:-1]

    def _needs_care(self, token: str) -> bool:
        if self._tokenizer.name == "words" and (token in MARKS or token in _DASHES):
            return True
        return (
            self._tokenizer.name not in ("words", "whitespace")
            or " " in token
            or _SEPARATOR in token
        )


def joins_previous(token: str) -> bool:
    """Whether no space is typed before the token."""
    return _signed(token).startswith(_TIGHT)


def _joined(tokenizer: Tokenizer, forms: Sequence[str]) -> str:
    text = " ".join(forms)
    if tokenizer.name == "whitespace":
        return text.replace(" \n", NEWLINE).replace("\n ", NEWLINE) if tokenizer.newlines else text
    text = text.replace(f" {_TIGHT}", "").replace(f"{_TIGHT} ", "").replace(_TIGHT, "")
    for sign in _SCRIPT, _EMOJI:
        if sign in text:
            text = text.replace(f"{sign} {sign}", "").replace(sign, "")
    return text


@lru_cache(1 << 18)
def _signed(token: str) -> str:
    for matches, left, right in _SIGNS:
        if matches(token):
            return left + token + right
    return token


def _signed_forms(tokens: Sequence[str], given: int, treebank: bool) -> list[str]:
    forms = list(map(_signed, tokens))
    if len(tokens) > max(2, given) and tokens[-1] in _DASHES:
        before = tokens[-3] if tokens[-2] in MARKS else tokens[-2]
        if before in SENTENCE_ENDS:
            forms[-1] = _TIGHT  # the dash led on to a sentence that is not here
    if treebank:
        for i in range(1, len(tokens)):
            if (tokens[i - 1].lower(), tokens[i]) in _TREEBANK_HALVES:
                forms[i] = _TIGHT + forms[i]
    if MARKS.isdisjoint(tokens):
        return forms
    spelling = _TREEBANK_QUOTES if treebank else {}
    for i, side in match_marks(tokens).items():
        mark = spelling.get(tokens[i], tokens[i])
        if i >= given and side in _STRAY:
            forms[i] = ""
        elif mark in _WIDE_MARKS:
            forms[i] = _TIGHT + mark + _TIGHT
        elif side in (Side.OPENS, Side.UNCLOSED):
            forms[i] = _SCRIPT + mark + _TIGHT
        else:
            forms[i] = _TIGHT + mark + _SCRIPT
        if i < given and side is Side.UNCLOSED:
            # The prompt is kept as given, so what it opened is closed instead of dropped.
            closer = CLOSER[tokens[i]]
            forms.insert(len(tokens), _TIGHT + spelling.get(closer, closer))
    return list(filter(None, forms))


def _without_strays(text: str, kept: int) -> str:
    """Drop the unmatched quotes and brackets that come after the first `kept` characters."""
    if MARKS.isdisjoint(text):
        return text
    spans = word_spans(text)
    characters = list(text)
    for i, side in match_marks([text[start:stop] for start, stop in spans]).items():
        start, stop = spans[i]
        if start >= kept and side in _STRAY:
            characters[start:stop] = [""] * (stop - start)
    return "".join(characters)
