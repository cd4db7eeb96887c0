"""Putting a suggestion into text at the caret. The page and `ngram shell` both go by this."""

from collections.abc import Iterable
from typing import NamedTuple

import regex

from ngram.corpus.sentences import ENDS, last_sentence
from ngram.generation.prompt import sentence_gap
from ngram.tokens.detokenizer import detokenize
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.words import LETTER

_NOT_IN_WORD = regex.compile(rf"(?!['’]?[{LETTER}\p{{M}}])", regex.VERSION1)
_CLOSERS = f" \n,;:)]}}'’”-–—/、，；：）」』،{ENDS}"
_PROSE = Tokenizer()


class Edit(NamedTuple):
    """`text` and `space` take the place of `typed` and `rest`, which lie either side of the caret.

    These are strings and not offsets, since languages differ in how they count characters.
    """

    typed: str
    rest: str
    text: str
    space: str
    closers: str
    """If there are any, the caret goes after `space`, and typing one of them removes the space.
    Otherwise the caret goes before it."""


def word_edit(tokenizer: Tokenizer, before: str, word: str, after: str = "") -> Edit:
    """A word replaces the one that is being typed, however unlike the two are."""
    typed = tokenizer.split_typing(before)[1]
    return _edit(tokenizer, before, word if typed else _gap(tokenizer, before, word) + word, after)


def continuation_edit(
    tokenizer: Tokenizer, before: str, added: str, after: str = "", words: Iterable[str] = ()
) -> Edit:
    """`added` follows what was typed, which takes its capitals from the suggested `words`."""
    text = tokenizer.split_typing(before)[1] + added
    first = _leading_letters(text)
    spelled = next((word for word in words if word.lower() == first.lower()), first)
    return _edit(tokenizer, before, spelled + text.removeprefix(first), after)


def _edit(tokenizer: Tokenizer, before: str, text: str, after: str) -> Edit:
    typed = tokenizer.split_typing(before)[1]
    # A word that is there already is kept whole, as "keeper" is in "keeper's".
    shared = len(text) - len(typed) if (typed + after).startswith(text) else 0
    is_there = shared > 0 and not after[shared : shared + 1].isalnum()
    end = shared if is_there else len(_leading_letters(after)) if typed else 0
    if text.endswith(tuple(ENDS)) and after.startswith(tuple(ENDS), end):
        text = text.rstrip(ENDS)  # the sentence has its full stop
    written = before.removesuffix(typed) + text
    line = written.rpartition("\n")[2]
    closers = _CLOSERS + '"' * (line.count('"') % 2)
    # Whether a space comes next depends on the script, so the last letter stands for the next word.
    space = _gap(tokenizer, written, next(filter(str.isalnum, reversed(text)), "a"))
    if following := after[end:].partition("\n")[0]:
        return Edit(typed, after[:end], text, "" if following[0] in closers else space, "")
    return Edit(typed, after[:end], text, space, closers if space else "")


def _leading_letters(text: str) -> str:
    return _NOT_IN_WORD.split(text, maxsplit=1)[0]


def _gap(tokenizer: Tokenizer, before: str, word: str) -> str:
    """The space, if any, that the model's own writing would put before the word."""
    sentence = last_sentence(before, tokenizer.newlines)
    if not sentence or sentence[-1].isspace():
        return sentence_gap(before)
    if tokenizer.is_characters:
        return ""
    writer = tokenizer if tokenizer.has_word_tokens and tokenizer.punctuation else _PROSE
    tokens = writer.prompt_tokens(sentence)
    written = detokenize(writer, [*tokens, word], len(tokens), sentence)
    return " " if written.startswith(f"{sentence} ") else ""
