"""Turning a sentence into tokens."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import astuple, dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import regex

from ngram.corpus.sentences import ASCII_SPACE
from ngram.corpus.text import Text, Words
from ngram.errors import NgramError, one_of
from ngram.io.files import read_text
from ngram.tokens.subwords import Subwords, load_subwords
from ngram.tokens.words import bind_phrases, is_punctuation, normalise, split_words

Spacing = tuple[tuple[str, int, int], ...]
"""Symbols, each with the votes for leaving out the space on its left and on its right."""

NEWLINE = "\n"


_PIECE = re.compile(f"[^{ASCII_SPACE}]+")
_GRAPHEME = regex.compile(r"\X")


def _split_characters(text: str) -> list[str]:
    return list(text) if text.isascii() else _GRAPHEME.findall(text)


def _split_at_spaces(text: str) -> list[str]:
    # str.split is the quicker, but also cuts at these four and at white space beyond ASCII.
    if not text.isascii() or "\x1c" in text or "\x1d" in text or "\x1e" in text or "\x1f" in text:
        return _PIECE.findall(text)
    return text.split()


@cache
def _treebank() -> Callable[[str], list[str]]:
    from nltk.tokenize import NLTKWordTokenizer

    tokenize: Callable[[str], list[str]] = NLTKWordTokenizer().tokenize
    return tokenize


class _Rules(NamedTuple):
    normalise: Callable[[str], str]
    split: Callable[[str], list[str]]


_RULES = {
    "words": _Rules(normalise, split_words),
    "whitespace": _Rules(str, _split_at_spaces),
    "chars": _Rules(lambda text: unicodedata.normalize("NFC", text), _split_characters),
    "nltk": _Rules(normalise, lambda text: _treebank()(text)),
}


@dataclass(frozen=True)
class Tokenizer:
    """A way to split text. A model stores its own, so that training and queries agree."""

    name: str = "words"
    lowercase: bool = False
    punctuation: bool = True
    newlines: bool = False
    """Whether a line break is a token, as in a model of stanzas."""
    spacing: Spacing = field(default=(), repr=False)
    """Learned from the training text, for writing tokens back."""
    definition: str = field(default="", repr=False)
    """The text of a subword model's tokenizer.json."""

    def __post_init__(self) -> None:
        if isinstance(self.name, str) and self.name.startswith("hf:") and (path := self.name[3:]):
            definition = read_text(Path(path).expanduser(), "utf-8")
            try:
                load_subwords(definition)
            except NgramError as error:
                raise NgramError(f"{path}: {error}") from None
            # A model does not depend on where its files were.
            object.__setattr__(self, "name", "hf")
            object.__setattr__(self, "definition", definition)
        if not (self.name == "hf" and self.definition):
            one_of("tokenizer", self.name, [*_RULES, "hf:FILE"])

    @cached_property
    def subwords(self) -> Subwords:
        """The rules of the tokenizer named "hf"."""
        return load_subwords(self.definition)

    @cached_property
    def _plain_rules(self) -> _Rules | None:
        """The rules, if they are all that a string needs. Scoring one sentence is mostly calls."""
        return _RULES.get(self.name) if self.punctuation and not self.newlines else None

    def __reduce__(self) -> tuple[object, ...]:
        return Tokenizer, astuple(self)

    @property
    def auto_split(self) -> str | None:
        """What split="auto" means to this tokenizer; None if it leaves the choice to each file."""
        if self.newlines:
            return "stanzas"
        return "lines" if self.name == "whitespace" else None

    @property
    def splits_at_spaces(self) -> bool:
        """Whether a text's tokens are just those of its space-separated pieces."""
        return self.name in ("words", "whitespace") and not self.newlines

    @property
    def keeps_pieces(self) -> bool:
        """Whether each of those pieces is a token just as it stands."""
        return self.name == "whitespace" and self.punctuation and not self.lowercase

    def tokens(self, text: Text) -> list[str]:
        """Return the tokens of a string. A list of tokens is only normalised and filtered."""
        if type(text) is str and (plain := self._plain_rules):
            return plain.split(plain.normalise(text.lower() if self.lowercase else text))
        if type(text) is Words and self.name in ("chars", "hf"):
            text = " ".join(text)
        if not isinstance(text, str):
            tokens = [self.normalise(token) for token in _checked(text) if token]
        elif self.newlines:
            lines = self.normalise(text).replace("\r\n", NEWLINE).split(NEWLINE)
            tokens = [token for line in lines for token in (NEWLINE, *self._split(line))][1:]
        else:
            tokens = self._split(self.normalise(text))
        return self._filtered(tokens)

    def tokens_inside(self, text: Text, space: str = " ") -> list[str]:
        """The tokens of a text that follows a word and `space`, which a subword may take in."""
        if self.name != "hf" or not isinstance(text, str):
            return self.tokens(text)
        line, newline, rest = text.partition(NEWLINE) if self.newlines else (text, "", "")
        tokens = self.subwords.split_inside(space + (line.lower() if self.lowercase else line))
        return self._filtered(tokens) + self.tokens(newline + rest)

    def split_normalised(self, text: str) -> list[str]:
        """The `tokens` of a line that has been through `normalise`."""
        return self._filtered(self._split(text))

    def prepared(self, lines: bytes) -> bytes:
        """Lines of UTF-8 made ready to be cut into pieces, if the tokenizer `splits_at_spaces`."""
        return bind_phrases(lines) if self.name == "words" else lines

    def cased(self, tokens: Iterable[str]) -> Iterable[str]:
        return map(str.lower, tokens) if self.lowercase else tokens

    def normalise(self, text: str) -> str:
        if self.name == "hf":  # lowering a subword would change its signs, such as Ġ
            return text
        return _RULES[self.name].normalise(text.lower() if self.lowercase else text)

    def _split(self, text: str) -> list[str]:
        if self.name == "hf":
            return self.subwords.split(text.lower() if self.lowercase else text)
        return _RULES[self.name].split(text)

    def _filtered(self, tokens: list[str]) -> list[str]:
        if self.punctuation:
            return tokens
        if self.name == "hf":
            return [t for t in tokens if not is_punctuation(self.subwords.join([t]).strip())]
        return [token for token in tokens if not is_punctuation(token)]


def _checked(tokens: object) -> list[str]:
    if not isinstance(tokens, Iterable) or isinstance(tokens, bytes | Mapping):
        raise NgramError(f"a sentence is a string or a list of strings, not {tokens!r:.60}")
    listed = list(tokens)
    for token in listed:
        if not isinstance(token, str):
            raise NgramError(
                f"tokens must be strings, not {token!r:.60}; "
                "convert them with str(), or use Chain.fit for other states"
            )
    return listed
