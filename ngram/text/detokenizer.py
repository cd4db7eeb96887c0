"""Writing tokens back as a person would type them."""

from collections.abc import Sequence
from functools import lru_cache

import regex

from ngram.text.quotes import CLOSER, MARKS, SENTENCE_ENDS, Side, match_marks
from ngram.text.tokenizer import NEWLINE, Tokenizer
from ngram.text.words import UNSPACED, word_spans

# How a token sits: against the one before, against the one after, or against its own kind.
_LEFT, _RIGHT, _UNSPACED, _EMOJI = 1, 2, 4, 8
_SPACING = regex.compile(
    rf"""
      (?P<both> -{{2,}} | [—–/\\\n。，、；：！？·་] )
    | (?P<left> [.,;:!?…%‰°।॥؟،؛۔]+ | (?i:n't|'s|'m|'d|'ll|'re|'ve) )
    | (?P<right> [¿¡\#$£¥₹] )
    | (?P<unspaced> (?={UNSPACED})\X )
    | (?P<emoji> (?=[\p{{Extended_Pictographic}}\p{{Regional_Indicator}}])\X )
    """,
    regex.VERBOSE,
)
_HABITS = {"both": _LEFT | _RIGHT, "left": _LEFT, "right": _RIGHT}
_HABITS |= {"unspaced": _UNSPACED, "emoji": _EMOJI}
_WIDE_MARKS = frozenset("「」『』（）《》【】")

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
    prompt, start = (typed, given) if typed and given else ("", 0)
    if start and tokens[start - 1] != NEWLINE:
        prompt = prompt.rstrip()
    if tokenizer.name == "whitespace":
        text = " ".join([prompt, *tokens[start:]] if start else tokens)
        return text.replace(" \n", NEWLINE).replace("\n ", NEWLINE) if tokenizer.newlines else text
    spelled, habits = _spell(tokens, given, treebank=tokenizer.name == "nltk")
    return prompt + _join(spelled[start:], habits[start:], habits[start - 1] if start else _RIGHT)


def joins_previous(token: str) -> bool:
    """Whether no space is typed before the token."""
    return bool(_habit(token) & _LEFT)


@lru_cache(1 << 17)
def _habit(token: str) -> int:
    match = _SPACING.fullmatch(token)
    return _HABITS[match.lastgroup] if match and match.lastgroup else 0


def _spell(tokens: Sequence[str], given: int, treebank: bool) -> tuple[list[str], list[int]]:
    """How to write each token, "" for one to drop, and how each sits among its neighbours."""
    spelled, habits = list(tokens), list(map(_habit, tokens))
    if not MARKS.isdisjoint(tokens):
        for i, side in match_marks(tokens).items():
            opens = side in (Side.OPENS, Side.UNCLOSED)
            habits[i] = _LEFT | _RIGHT if tokens[i] in _WIDE_MARKS else _RIGHT if opens else _LEFT
            habits[i] |= _UNSPACED
            if i >= given and side in (Side.UNOPENED, Side.UNCLOSED):
                spelled[i] = ""
            elif side is Side.UNCLOSED:
                # The prompt is kept as given, so what it opened is closed instead of dropped.
                spelled.insert(len(tokens), CLOSER[tokens[i]])
                habits.append(_LEFT)
    if len(tokens) > max(2, given) and tokens[-1] in ("--", "—"):
        before = tokens[-3] if tokens[-2] in MARKS else tokens[-2]
        if before in SENTENCE_ENDS:  # the dash led on to a sentence that is not here
            spelled[len(tokens) - 1] = ""
    if treebank:
        spelled = [_TREEBANK_QUOTES.get(token, token) for token in spelled]
        for i in range(1, len(tokens)):
            habits[i] |= _LEFT * ((tokens[i - 1].lower(), tokens[i]) in _TREEBANK_HALVES)
    return spelled, habits


def _join(tokens: list[str], habits: list[int], previous: int) -> str:
    parts = []
    for token, habit in zip(tokens, habits, strict=True):
        if token:
            if not (habit & _LEFT or previous & _RIGHT or habit & previous & (_UNSPACED | _EMOJI)):
                parts.append(" ")
            parts.append(token)
            previous = habit
    return "".join(parts)


def _without_strays(text: str, kept: int) -> str:
    """Drop the unmatched quotes and brackets that come after the first `kept` characters."""
    if MARKS.isdisjoint(text):
        return text
    spans = word_spans(text)
    characters = list(text)
    for i, side in match_marks([text[start:stop] for start, stop in spans]).items():
        start, stop = spans[i]
        if start >= kept and side in (Side.UNOPENED, Side.UNCLOSED):
            characters[start:stop] = [""] * (stop - start)
    return "".join(characters)
