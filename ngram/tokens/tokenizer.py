"""The `Tokenizer` that a model stores, and joining those of several models."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from itertools import islice, product
from pathlib import Path

from ngram.corpus.sentences import last_sentence
from ngram.corpus.text import Text, Words
from ngram.errors import NgramError, one_of, option
from ngram.runtime.arrays import Int64s
from ngram.tokens import kinds
from ngram.tokens.kinds import KindSettings, TokenizerKind, WordKind, WordKindV1
from ngram.tokens.spacing import Keeps, Spacing, Variants, add_variants, add_votes
from ngram.tokens.subwords import CCNetKind, SentencePieceKind, SubwordKind, Subwords
from ngram.tokens.vocabulary import BOS, MARKERS
from ngram.tokens.writing.writer import KEEP

# A model's way of turning a sentence into tokens, and tokens into a sentence.

NEWLINE = kinds.NEWLINE
REVISION = 2
_MOST_SPELLINGS = 256
# As a textbook writes a sentence. "<s>old</s> new" is HTML.
_MARKED = re.compile(r"(?s)\A<s>(?:[ \n]|\S*+[ \n].*</s>\Z)|[ \n]</s>\Z")
_MARKER = re.compile(r"\s*(</?s>)(?:\s*\1)*\s*")

_FROM_FILES: dict[str, type[SubwordKind]] = {
    "hf": SubwordKind,
    "sp": SentencePieceKind,
    "ccnet": CCNetKind,
}
_KINDS: dict[str, type[TokenizerKind]] = {
    "words": WordKind,
    "whitespace": kinds.WhitespaceKind,
    "chars": kinds.CharacterKind,
    "nltk": kinds.TreebankKind,
    **_FROM_FILES,
}


@dataclass(frozen=True)
class Tokenizer:
    """A way to split text. A model stores its own, so that training and queries agree.

    It holds the options, and its `kind` does whatever depends on the name.
    """

    name: str = "words"
    lowercase: bool = False
    punctuation: bool = True
    newlines: bool = False
    """Whether a line break is a token, as in a model of stanzas."""
    spacing: Spacing = field(default=(), repr=False)
    """Learned from the training text, for writing tokens back."""
    definition: str = field(default="", repr=False)
    """A subword model's tokenizer.json, or its SentencePiece file in Base64."""
    revision: int = field(default=REVISION, repr=False)
    """Of the rules. A saved model keeps the one that it was trained with."""
    variants: Variants | None = field(default=(), repr=False)
    """Learned too. None while learning, when every token says exactly how it was typed."""

    def __post_init__(self) -> None:
        name, _, path = str(self.name).partition(":")
        if name in _FROM_FILES and path:
            # A model does not depend on where its files were.
            definition = _FROM_FILES[name].definition_in(Path(path).expanduser())
            object.__setattr__(self, "name", name)
            object.__setattr__(self, "definition", definition)
            try:
                self.tokens("")  # a file that is no tokenizer is refused now
            except NgramError as error:
                raise NgramError(f"{path}: {error.template}") from None
        if not (name in _FROM_FILES and self.definition):
            names = [f"{each}:FILE" if each in _FROM_FILES else each for each in _KINDS]
            one_of("tokenizer", self.name, names)

    def __reduce__(self) -> tuple[object, ...]:
        return Tokenizer, astuple(self)

    @cached_property
    def kind(self) -> TokenizerKind:
        kind = WordKindV1 if (self.name, self.revision) == ("words", 1) else _KINDS[self.name]
        return kind(KindSettings(*(getattr(self, name) for name in KindSettings._fields)))

    @cached_property
    def learner(self) -> "Tokenizer":
        """The tokenizer that training splits with."""
        return self if self.variants is None else replace(self, spacing=(), variants=None)

    def having_learned(self, tokens: list[str], counts: Int64s, keeps: Keeps) -> "Tokenizer":
        """The tokenizer for a model, given how often its `learner` found each token."""
        spacing, variants = self.kind.learn(tokens, counts, keeps)
        return replace(self, spacing=spacing, variants=variants)

    @property
    def subwords(self) -> Subwords:
        """The rules of a tokenizer that `is_subword`."""
        assert isinstance(self.kind, SubwordKind)
        return self.kind.subwords

    @property
    def is_subword(self) -> bool:
        return self.kind.is_subword

    @property
    def is_characters(self) -> bool:
        return self.kind.is_characters

    @property
    def has_word_tokens(self) -> bool:
        return not (self.is_subword or self.is_characters)

    @property
    def auto_split(self) -> str | None:
        """What split="auto" means to this tokenizer; None if it leaves the choice to each file."""
        if self.newlines:
            return "stanzas"
        return "lines" if self.kind.is_verbatim else None

    @property
    def typed_split(self) -> str:
        """How to cut into sentences a string that someone typed."""
        return self.auto_split or "paragraphs"

    @property
    def splits_at_spaces(self) -> bool:
        """Whether a text's tokens are just those of its space-separated pieces."""
        return self.kind.splits_at_spaces and not self.newlines

    @property
    def keeps_pieces(self) -> bool:
        """Whether each of those pieces is a token just as it stands."""
        return self.kind.is_verbatim and self.punctuation and not self.lowercase

    def tokens(self, text: Text) -> list[str]:
        """Return the tokens of a string. A list of tokens is only normalised and filtered.

        In a string that begins with the word "<s>" or ends with "</s>", those are the markers.

        >>> Tokenizer(lowercase=True).tokens("Well, it's late.")
        ['well', ',', "it's", 'late', '.']
        """
        kind = self.kind
        if type(text) is Words and not self.has_word_tokens:
            text = " ".join(text)
        if not isinstance(text, str):
            tokens = kind.resolved([*filter(None, map(kind.normalise, _checked(text)))])
        elif "s>" in text and kind.reads_markers and _MARKED.search(text.strip()):
            parts = _MARKER.split(text)
            return [
                t
                for part in parts
                for t in ([part] if part in MARKERS[BOS:] else self.tokens(part))
            ]
        elif self.newlines:
            lines = kind.normalise(text).replace("\r\n", NEWLINE).split(NEWLINE)
            tokens = [token for line in lines for token in (NEWLINE, *kind.split(line))][1:]
        else:
            tokens = kind.split(kind.normalise(text))
        return tokens if self.punctuation else self._filtered(tokens)

    def join(self, tokens: Iterable[str]) -> str:
        """Write tokens back as text, with nothing added and nothing left out.

        >>> Tokenizer().join(["Well", ",", "it's", "(", "very", "late", "."])
        "Well, it's (very late."
        """
        if isinstance(tokens, str):
            raise NgramError(f"join takes a list of tokens, not the string {tokens!r:.60}")
        return self.kind.write(_checked(tokens), 0, None, KEEP).text

    def tokens_inside(self, text: Text, space: str = " ") -> list[str]:
        """The tokens of a text that follows a word and `space`, which a subword may take in."""
        if not isinstance(text, str):
            return self.tokens(text)
        line, newline, rest = text.partition(NEWLINE) if self.newlines else (text, "", "")
        line = line.removesuffix("\r") if newline else line
        tokens = self.kind.split_inside(self.kind.normalise(line), space)
        return self._filtered(tokens) + (self.tokens(newline + rest) if newline else [])

    def prompt_tokens(self, text: Text) -> list[str]:
        """The tokens of a text that will go on, so that its last symbol may touch what follows.

        A first word "<s>" is the marker, as it is in a list of tokens.
        """
        if not isinstance(text, str):
            return self.tokens(text)
        if text.partition(" ")[0] == MARKERS[BOS]:
            return [MARKERS[BOS], *self._typed_tokens(text.partition(" ")[2])]
        return self._typed_tokens(text)

    def _typed_tokens(self, text: str) -> list[str]:
        above, newline, line = text.rpartition(NEWLINE) if self.newlines else ("", "", text)
        tokens = self._filtered(self.kind.split_prompt(self.kind.normalise(line)))
        return self.tokens(above + newline) + tokens if newline else tokens

    def phrase_tokens(self, text: Text) -> list[str]:
        """The tokens of a phrase that may stand anywhere, so that "!" is the usual "!"."""
        return self.tokens(text) if self.is_subword else self.tokens_inside(text)

    def spellings(self, phrase: Iterable[str]) -> list[tuple[str, ...]]:
        """Each phrase of the model's tokens that is this one but for its spacing."""
        return list(islice(product(*map(self.kind.spellings, phrase)), _MOST_SPELLINGS))

    def unfinished_word(self, sentence: str) -> str:
        """The end of a sentence that the next letter typed would belong to; "" if there is none."""
        return self.kind.unfinished_word(sentence)

    def split_typing(self, text: Text) -> tuple[list[str], str]:
        """Return the finished tokens of a text's last sentence, and the word still being typed."""
        if not isinstance(text, str):
            return self.tokens(text), ""
        sentence = last_sentence(text, stanzas=self.newlines)
        prefix = self.unfinished_word(sentence)
        return self.prompt_tokens(sentence.removesuffix(prefix)), prefix

    def split_normalised(self, text: str) -> list[str]:
        """The `tokens` of a line that has been through `normalise`."""
        return self._filtered(self.kind.split(text))

    def prepared(self, lines: bytes) -> bytes:
        """Lines of UTF-8 made ready to be cut into pieces, if the tokenizer `splits_at_spaces`."""
        return lines if self.may_have_markers(lines) else self.kind.prepared(lines)

    def may_have_markers(self, lines: bytes) -> bool:
        """Whether a piece's tokens may depend on its whole line, as those of "<s>" do."""
        return self.kind.reads_markers and b"<" in lines and bool(re.search(rb"</?s>", lines))

    def cased(self, tokens: Iterable[str]) -> Iterable[str]:
        return map(str.lower, tokens) if self.lowercase else tokens

    def normalise(self, text: str) -> str:
        """Spell a token, or the start of one, as the model would have it."""
        text = self.kind.normalise(text)
        return text if text.isascii() else self.kind.resolved([text])[0]

    def _filtered(self, tokens: list[str]) -> list[str]:
        if self.punctuation:
            return tokens
        return [token for token in tokens if not self.kind.is_punctuation(token)]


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


# The tokenizer of a model that is made from several others.

_OPTIONS = "name", "lowercase", "punctuation", "newlines", "definition"


def join_tokenizers(
    parts: Sequence[tuple[Tokenizer, Sequence[str]]], verb: str
) -> tuple[Tokenizer, list[list[str]]]:
    """Given each model's tokenizer and words, return the joint one and the words as it has them.

    A bare symbol stands for its commonest variant, which may be another in the joined text.
    """
    tokenizers = [tokenizer for tokenizer, _ in parts]
    for name in _OPTIONS:
        values = list(dict.fromkeys(getattr(tokenizer, name) for tokenizer in tokenizers))
        if len(values) > 1:
            setting = "tokenizer" if name == "name" else name
            raise NgramError(
                f"cannot {verb} models that split text differently ({option(setting)} is "
                f"{values[0]!r:.30} in one and {values[1]!r:.30} in another); "
                "train or load them with the same options"
            )
    if (token := newer_token(parts)) is not None:
        raise NgramError(
            f"cannot {verb} these models, as one was saved by an earlier ngram, whose rules "
            f"have no such token as {token!r:.40}; train that one again, update it with "
            "the other's text, or use mix"
        )
    revision = min(tokenizer.revision for tokenizer in tokenizers)
    oldest = [tokenizer for tokenizer in tokenizers if tokenizer.revision == revision]
    joint = replace(
        oldest[0],
        spacing=add_votes(tokenizer.spacing for tokenizer in oldest),
        variants=add_variants(tokenizer.variants or () for tokenizer in oldest),
    )
    respelled = []
    for tokenizer, words in parts:
        if tokenizer.revision == revision:
            respelled.append(joint.kind.resolved(tokenizer.kind.exact(list(words))))
        else:
            respelled.append(list(words))
    return joint, respelled


def repeated(tokenizer: Tokenizer, times: int) -> Tokenizer:
    """What the tokenizer would have learned from its text, repeated that many times."""
    spacing = tuple((name, one * times, other * times) for name, one, other in tokenizer.spacing)
    variants = tuple((variant, count * times) for variant, count in tokenizer.variants or ())
    return replace(tokenizer, spacing=spacing, variants=variants)


def newer_token(parts: Sequence[tuple[Tokenizer, Sequence[str]]]) -> str | None:
    """A token of one of the models that the rules of the oldest could not have made."""
    oldest = min((tokenizer for tokenizer, _ in parts), key=lambda each: each.revision)
    for tokenizer, words in parts:
        if tokenizer.name == oldest.name and type(tokenizer.kind) is not type(oldest.kind):
            for word in words[len(MARKERS) :]:
                if not word.isalnum() and not word.isspace() and oldest.tokens(word) != [word]:
                    return word
    return None
