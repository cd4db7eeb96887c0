"""Putting a suggestion into text at the caret. The page and `ngram shell` both go by this."""

from typing import NamedTuple

import regex

from ngram.corpus.sentences import ENDS, last_sentence
from ngram.generation.predictor import Predictor
from ngram.generation.prompt import respelled, sentence_gap
from ngram.tokens.detokenizer import detokenize
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.words import LETTER

_NOT_IN_WORD = regex.compile(rf"(?!['’]?[{LETTER}\p{{M}}])", regex.VERSION1)
_STOPS = f",;:、，；：،{ENDS}"
_CLOSERS = f" \n{_STOPS})]}}）」』'’”-–—/"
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


def continuation_edit(predictor: Predictor, before: str, added: str, after: str = "") -> Edit:
    """`added` follows what was typed, which changes only to give a name its capital."""
    tokenizer = predictor.contents.tokenizer
    text = tokenizer.split_typing(before)[1] + added
    first = _leading_letters(text)
    if (known := respelled(predictor, [first], bos=False)[0]).lower() == first:
        text = known + text.removeprefix(first)
    return _edit(tokenizer, before, text, after)


def _edit(tokenizer: Tokenizer, before: str, text: str, after: str) -> Edit:
    typed = tokenizer.split_typing(before)[1]
    rest = _replaced_rest(tokenizer, before, typed, text, after)
    following = after.removeprefix(rest).partition("\n")[0]
    # Punctuation that is there already is not written twice.
    if following.startswith(tuple(_STOPS)):
        text = text.rstrip(_STOPS)
    elif following.startswith(tuple('"”)]')):
        text = text.removesuffix(following[0])
    written = before.removesuffix(typed) + text
    line = written.rpartition("\n")[2]
    closers = _CLOSERS + '"' * (line.count('"') % 2)
    # Whether a space comes next depends on the script, so the last letter stands for the next word.
    space = _gap(tokenizer, written, next(filter(str.isalnum, reversed(text)), "a"))
    if following:
        return Edit(typed, rest, text, "" if following[0] in closers else space, "")
    return Edit(typed, rest, text, space, closers if space else "")


def _replaced_rest(tokenizer: Tokenizer, before: str, typed: str, text: str, after: str) -> str:
    """The part of the caret's word that lies after it."""
    is_in_word = before[-1:].isalnum() if tokenizer.is_characters else bool(typed)
    # What is there already is only stepped over, so taking "keeper" leaves "keeper's" whole.
    if len(text) > len(typed) and (typed + after).startswith(text):
        shared = text.removeprefix(typed)
        if is_in_word and (tokenizer.is_characters or not after[len(shared) :][:1].isalnum()):
            return shared
    return _leading_letters(after) if is_in_word else ""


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
