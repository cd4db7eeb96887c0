"""The tokenizer that a model stores, so that training and queries split text alike.

In: a sentence. Out: its tokens, or the other way round.
Order: `Tokenizer` holds the options, and finds the markers and line breaks. Its `TokenizerKind`
normalises, splits and writes.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import islice, pairwise, product
from pathlib import Path

import regex

from ngram.corpus.sentences import ASCII_SPACE, last_sentence
from ngram.corpus.text import Text, Words
from ngram.errors import NgramError, one_of
from ngram.runtime.arrays import Int64s
from ngram.tokens import words
from ngram.tokens.subwords import Subwords, as_in_ccnet, as_typed, definition_in, load_subwords
from ngram.tokens.vocabulary import BOS, MARKERS
from ngram.tokens.words import Keeps, Spacing, Variants
from ngram.tokens.writing import writer
from ngram.tokens.writing.quotes import DASHES, MARKS
from ngram.tokens.writing.writer import DROP, KEEP, Writer, Written

NEWLINE = "\n"
REVISION = 2
_MOST_SPELLINGS = 256
# A sentence with markers, as a textbook writes it, but not HTML such as "<s>old</s> new".
_MARKED = re.compile(r"(?s)\A<s>(?:[ \n]|\S*+[ \n].*</s>\Z)|[ \n]</s>\Z")
_MARKER = re.compile(r"\s*(</?s>)(?:\s*\1)*\s*")
_PIECE = re.compile(f"[^{ASCII_SPACE}]+")
_GRAPHEME = regex.compile(words.GRAPHEME)
# The limits of two caches: a writer's forms, and the tokens of pieces up to some length.
_MOST_FORMS, _MOST_PIECES, _LONGEST_PIECE = 500_000, 1 << 15, 100
# The tokenizers that are read from a file, as in "sp:FILE".
_FROM_FILES = "hf", "sp", "ccnet"


@dataclass(frozen=True)
class Tokenizer:
    """A way to split text. It holds the options, and its `kind` does what depends on the name."""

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
    """The version of the rules. A saved model keeps the one that it was trained with."""
    variants: Variants | None = field(default=(), repr=False)
    """Also learned. None during training, when every symbol records how it was spaced."""

    def __post_init__(self) -> None:
        name, _, path = str(self.name).partition(":")
        if name in _FROM_FILES and path:
            # The contents are kept, so that the model does not need the file.
            definition = definition_in(name, Path(path).expanduser())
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
    def kind(self) -> "TokenizerKind":
        is_old = (self.name, self.revision) == ("words", 1)
        return (_WordKindV1 if is_old else _KINDS[self.name])(self)

    @cached_property
    def learner(self) -> "Tokenizer":
        """The tokenizer that training splits with, which has yet to learn the usual spacing."""
        return self if self.variants is None else replace(self, spacing=(), variants=None)

    def having_learned(self, tokens: list[str], counts: Int64s, keeps: Keeps) -> "Tokenizer":
        """The tokenizer for a model, given how often its `learner` found each token."""
        marked = [i for i, t in enumerate(tokens) if not t.isalnum()] if self.kind.habits else []
        counted = zip(map(tokens.__getitem__, marked), counts[marked].tolist(), strict=True)
        spacing, variants = words.learn_spacing(counted, keeps)
        return replace(self, spacing=spacing, variants=variants)

    @cached_property
    def subwords(self) -> Subwords:
        """The rules of a tokenizer that `is_subword`."""
        return load_subwords(self.name, self.definition, self.revision)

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
            tokens = kind.split_lines(kind.normalise(text).replace("\r\n", NEWLINE))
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
        """The tokens of a text that follows a word and `space`, which a subword may include."""
        if not isinstance(text, str):
            return self.tokens(text)
        line, newline, rest = text.partition(NEWLINE) if self.newlines else (text, "", "")
        line = line.removesuffix("\r") if newline else line
        tokens = self.kind.split_inside(self.kind.normalise(line), space)
        return self._filtered(tokens) + (self.tokens(newline + rest) if newline else [])

    def prompt_tokens(self, text: Text) -> list[str]:
        """The tokens of a text that will be continued, so its last symbol may touch what follows.

        A first word "<s>" is the marker, as it is in a list of tokens.
        """
        if not isinstance(text, str):
            return self.tokens(text)
        first, _, rest = text.partition(" ")
        start, text = ([first], rest) if first == MARKERS[BOS] else ([], text)
        above, newline, line = text.rpartition(NEWLINE) if self.newlines else ("", "", text)
        start += self.tokens(above + newline) if newline else []
        return start + self._filtered(self.kind.split_prompt(self.kind.normalise(line)))

    def phrase_tokens(self, text: Text) -> list[str]:
        """The tokens of a phrase that may stand anywhere, so its ends have their usual spacing."""
        return self.tokens(text) if self.is_subword else self.tokens_inside(text)

    def spellings(self, phrase: Iterable[str]) -> list[tuple[str, ...]]:
        """The phrases of the model's tokens that differ from this one at most in spacing."""
        return list(islice(product(*map(self.kind.spellings, phrase)), _MOST_SPELLINGS))

    def split_typing(self, text: Text) -> tuple[list[str], str]:
        """Return the finished tokens of a text's last sentence, and the word still being typed."""
        if not isinstance(text, str):
            return self.tokens(text), ""
        sentence = last_sentence(text, stanzas=self.newlines)
        is_typing = sentence and not sentence[-1].isspace() and not self.is_characters
        piece = sentence.rsplit(maxsplit=1)[-1] if is_typing else ""
        prefix = piece if self.kind.is_verbatim else words.unfinished_word(piece)
        return self.prompt_tokens(sentence.removesuffix(prefix)), prefix

    def split_normalised(self, text: str) -> list[str]:
        """The `tokens` of a line that has been through `normalise`."""
        return self._filtered(self.kind.split(text))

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


class TokenizerKind(ABC):
    """How one kind of tokenizer splits and writes. The defaults are for tokens that are words."""

    is_subword = is_characters = False
    splits_at_spaces = False
    """Whether a line's tokens are just those of its space-separated pieces."""
    is_verbatim = False
    """Whether those pieces are the tokens, as in text that was tokenised beforehand."""
    reads_markers = True
    """Whether "<s>" and "</s>" around a string are found before it is split."""
    takes_documents_whole = False
    """Whether a document is scored as one sentence, unless the user chooses a split."""
    droppable = frozenset[str]()
    """The tokens that are left out of a sample where they have no partner."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer, self.lowercase = tokenizer, tokenizer.lowercase
        self._writer: Writer | None = None

    @cached_property
    def style(self) -> writer.WritingStyle | None:
        """How its tokens are written, if that goes token by token."""
        return None

    @cached_property
    def habits(self) -> words.SpacingHabits | None:
        """How the model's text was spaced, if its tokens record that."""
        return None

    @abstractmethod
    def split(self, line: str) -> list[str]:
        """The tokens of a line that has been through `normalise`."""

    def normalise(self, text: str) -> str:
        """Make a text, or a token, ready for `split` or `resolved`."""
        return words.straightened(words.composed(self.cleaned(text)))

    def cleaned(self, text: str) -> str:
        if "\x1b" in text and self.tokenizer.revision > 1:
            text = words.without_colours(text)
        return text.lower() if self.lowercase else text

    def split_lines(self, text: str) -> list[str]:
        """`split` for several lines, with a token for each line break."""
        return [token for line in text.split(NEWLINE) for token in (NEWLINE, *self.split(line))][1:]

    def split_inside(self, line: str, space: str) -> list[str]:
        """`split` for a line that follows a word and `space`."""
        return self.split(line)

    def split_prompt(self, line: str) -> list[str]:
        """`split` for a line that is to be continued."""
        return self.split(line)

    def resolved(self, tokens: list[str]) -> list[str]:
        """Remove the signs of spacing that is usual, or that the model never saw."""
        if not self.habits or self.tokenizer.variants is None:
            return tokens
        return [token if token.isascii() else self.habits.resolve(token) for token in tokens]

    def plain(self, tokens: list[str]) -> list[str]:
        """The tokens with no trace of how they were typed."""
        return [t if t.isascii() else words.plain(t) for t in tokens] if self.habits else tokens

    def spellings(self, token: str) -> list[str]:
        """The model's tokens that differ from this one only in how they were typed, and itself."""
        return self.habits.spellings(token) if self.habits else [token]

    def is_punctuation(self, token: str) -> bool:
        """Whether punctuation=False leaves it out."""
        return words.is_all_punctuation(token)

    def write(self, tokens: Sequence[str], given: int, typed: str | None, strays: int) -> Written:
        """The text of a sentence whose first `given` tokens are the user's, perhaps as `typed`."""
        if typed is not None and given == len(tokens):
            return Written(typed)
        return self.current_writer().write(tokens, given, typed, strays)

    def write_many(self, tokens: Sequence[str], offsets: Int64s) -> list[str]:
        """The text of each tokens[offsets[i]:offsets[i + 1]], without its strays."""
        if self.style:
            return self.current_writer().write_many(tokens, offsets)
        return [self.write(tokens[a:b], 0, None, DROP).text for a, b in pairwise(offsets.tolist())]

    def write_into(
        self, typed: Sequence[str], tokens: Sequence[str], spans: Iterable[slice]
    ) -> str:
        """Write each span of the sentence's `tokens` between two neighbouring `typed` parts."""
        if self.style:
            return self.current_writer().write_into(typed, tokens, spans)
        fillings = (self.write(tokens[span], 0, None, KEEP).text for span in spans)
        return typed[0] + "".join(map(str.__add__, fillings, typed[1:]))

    def current_writer(self) -> Writer:
        """Prompts can bring any token, so a writer that has met too many is replaced."""
        if self._writer is None or len(self._writer) > _MOST_FORMS:
            self._writer = Writer(self.style or writer.ProseStyle())
        return self._writer


class _WhitespaceKind(TokenizerKind):
    splits_at_spaces = is_verbatim = True
    reads_markers = False  # they are pieces like any other

    @cached_property
    def style(self) -> writer.WritingStyle:
        return writer.LineStyle() if self.tokenizer.newlines else writer.WritingStyle()

    def normalise(self, text: str) -> str:
        return text.lower() if self.lowercase else text

    def split(self, line: str) -> list[str]:
        # str.split is the quicker, but also cuts at these four and at white space beyond ASCII.
        has_controls = "\x1c" in line or "\x1d" in line or "\x1e" in line or "\x1f" in line
        return _PIECE.findall(line) if has_controls or not line.isascii() else line.split()


class _TreebankKind(TokenizerKind):
    style = writer.TreebankStyle()

    @cached_property
    def _tokenize(self) -> Callable[[str], list[str]]:
        from nltk.tokenize import NLTKWordTokenizer

        tokenize: Callable[[str], list[str]] = NLTKWordTokenizer().tokenize
        return tokenize

    def split(self, line: str) -> list[str]:
        return self._tokenize(line)


class _CharacterKind(TokenizerKind):
    is_characters, droppable = True, MARKS | DASHES

    def normalise(self, text: str) -> str:
        return words.in_nfc(self.cleaned(text))

    def split(self, line: str) -> list[str]:
        return list(line) if line.isascii() else _GRAPHEME.findall(line)

    def write(self, tokens: Sequence[str], given: int, typed: str | None, strays: int) -> Written:
        start = "".join(tokens[:given]) if typed is None else typed
        text = start + "".join(tokens[given:])
        return self.current_writer().mend(text, len(start), strays, False)


class _WordKindV1(TokenizerKind):
    """Revision 1, which models saved by version 0.2 keep. Its tokens do not record spacing."""

    splits_at_spaces, droppable = True, MARKS | DASHES

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__(tokenizer)
        # Pieces such as "said," come again and again.
        self._recent = lru_cache(_MOST_PIECES)(self._split_piece)

    @cached_property
    def style(self) -> writer.WritingStyle:
        return writer.ProseStyle(self.tokenizer.spacing)

    def split(self, line: str) -> list[str]:
        tokens: list[str] = []
        recent, is_ascii = self._recent, line.isascii()
        for piece in line.split() if is_ascii else words.pieces_of(line):
            if (piece.isalnum() and (is_ascii or piece.isascii())) or piece == " ":
                tokens.append(piece)
            else:
                tokens += recent(piece) if len(piece) < _LONGEST_PIECE else self._split_piece(piece)
        return tokens

    def _split_piece(self, piece: str) -> list[str]:
        return words.split_piece(piece)


class _WordKind(_WordKindV1):
    """Revision 2: a symbol that is not spaced as the corpus usually spaces it is another token."""

    droppable = MARKS | DASHES | words.EMPHASES

    @cached_property
    def habits(self) -> words.SpacingHabits:
        return words.SpacingHabits(self.tokenizer.variants or ())

    @cached_property
    def style(self) -> writer.WritingStyle:
        return writer.TypedStyle(self.tokenizer.spacing, self.habits)

    def normalise(self, text: str) -> str:
        if text.isascii() and not self.lowercase and "\x1b" not in text:
            return text
        return words.composed(self.cleaned(text))

    def split_inside(self, line: str, space: str) -> list[str]:
        return self.habits.with_open_ends(self.split(line), line, knows_start=line[:1].isspace())

    def split_prompt(self, line: str) -> list[str]:
        # A rare spelling would be a poor context, and the prompt is kept as typed in any case.
        line = words.straightened(line)
        return self.habits.with_open_ends(self.split(line), line, knows_start=True)

    def is_punctuation(self, token: str) -> bool:
        return words.is_all_punctuation(words.bare(token))

    def _split_piece(self, piece: str) -> list[str]:
        return self.resolved(words.split_exactly(piece))


class _SubwordKind(TokenizerKind):
    is_subword = True

    @cached_property
    def _words(self) -> TokenizerKind:
        return Tokenizer(revision=1).kind

    def normalise(self, text: str) -> str:
        return text  # lower case would change a subword's signs, such as Ġ

    def split(self, line: str) -> list[str]:
        return self.tokenizer.subwords.split(self._before_splitting(line))

    def split_inside(self, line: str, space: str) -> list[str]:
        return self.tokenizer.subwords.split_inside(space + self._before_splitting(line))

    def _before_splitting(self, line: str) -> str:
        return line.lower() if self.lowercase else line

    def is_punctuation(self, token: str) -> bool:
        return words.is_all_punctuation(self.tokenizer.subwords.join([token]).strip())

    def write(self, tokens: Sequence[str], given: int, typed: str | None, strays: int) -> Written:
        if typed is not None and given == len(tokens):
            return Written(typed)
        subwords, newlines = self.tokenizer.subwords, self.tokenizer.newlines
        start, text = subwords.text(tokens[:given], newlines), subwords.text(tokens, newlines)
        if subwords.keeps_spaces:
            written = self.current_writer().mend(text, len(start), strays, True)
        else:  # the text is split into words, and spaced as those are
            first, whole = map(self._words.split_lines, map(self._words.normalise, (start, text)))
            written = self._words.write(whole, len(first), None, strays)
        return written._replace(text=as_typed(written.text, start, typed)) if typed else written


class _CCNetKind(_SubwordKind):
    """SentencePiece as in CCNet's pipeline (Wenzek and others, 2020).

    That normalises a whole document, which deletes its line breaks, and scores it as one sentence.
    """

    takes_documents_whole, reads_markers = True, False

    def _before_splitting(self, line: str) -> str:
        return "".join(map(as_in_ccnet, line.strip().lower()))


_KINDS: dict[str, type[TokenizerKind]] = {
    "words": _WordKind,
    "whitespace": _WhitespaceKind,
    "chars": _CharacterKind,
    "nltk": _TreebankKind,
    "hf": _SubwordKind,
    "sp": _SubwordKind,
    "ccnet": _CCNetKind,
}
