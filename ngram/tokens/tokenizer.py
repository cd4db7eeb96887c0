"""The tokenizer that a model stores, so that training and queries split text alike.

In: a sentence. Out: its tokens, or the other way round.
Order: `Tokenizer` holds the options, and finds the markers and line breaks. Its `TokenizerKind`
normalises, splits and writes. `join_tokenizers`, at the end, combines those of several models.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from itertools import groupby, islice, pairwise, product
from pathlib import Path

import regex

from ngram.corpus.sentences import ASCII_SPACE, last_sentence
from ngram.corpus.text import Text, Words
from ngram.errors import NgramError, one_of, option
from ngram.runtime.arrays import Int64s
from ngram.tokens import words
from ngram.tokens.subwords import Subwords, as_in_ccnet, definition_in, load_subwords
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
# Spaces that WordPiece's decoder wrongly leaves: "don ' t", "well - known", "3 . 5".
_PARTED = regex.compile(
    r"(?<=\w) ?(['’]) ?(?=(?:s|t|d|m|ll|re|ve|clock)\b)|(?<=[\w-]) (-) ?|(?<=\d) ?([.,:]) (?=\d)"
)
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
        spacing, variants = self.kind.learn(tokens, counts, keeps)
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
        if text.partition(" ")[0] == MARKERS[BOS]:
            return [MARKERS[BOS], *self._typed_tokens(text.partition(" ")[2])]
        return self._typed_tokens(text)

    def _typed_tokens(self, text: str) -> list[str]:
        above, newline, line = text.rpartition(NEWLINE) if self.newlines else ("", "", text)
        tokens = self._filtered(self.kind.split_prompt(self.kind.normalise(line)))
        return self.tokens(above + newline) + tokens if newline else tokens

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
        prefix = self.kind.unfinished_word(sentence)
        return self.prompt_tokens(sentence.removesuffix(prefix)), prefix

    def split_normalised(self, text: str) -> list[str]:
        """The `tokens` of a line that has been through `normalise`."""
        return self._filtered(self.kind.split(text))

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
    style: writer.WritingStyle | None = None
    """How its tokens are written, if that goes token by token."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer, self.lowercase = tokenizer, tokenizer.lowercase
        self._writer: Writer | None = None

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

    # The next five are for tokens that record how they were typed. See `words`.

    def learn(self, tokens: list[str], counts: Int64s, keeps: Keeps) -> tuple[Spacing, Variants]:
        return (), ()

    def resolved(self, tokens: list[str]) -> list[str]:
        """Remove the signs of spacing that is usual, or that the model never saw."""
        return tokens

    def exact(self, tokens: list[str]) -> list[str]:
        """Give each symbol the signs of its spacing, which undoes `resolved`."""
        return tokens

    def plain(self, tokens: list[str]) -> list[str]:
        """The tokens with no trace of how they were typed."""
        return tokens

    def spellings(self, token: str) -> list[str]:
        """The model's tokens that differ from this one only in how they were typed, and itself."""
        return [token]

    def prepared(self, lines: bytes) -> bytes:
        """Lines of UTF-8 made ready to be cut into pieces, if it `splits_at_spaces`."""
        return lines

    def is_punctuation(self, token: str) -> bool:
        """Whether punctuation=False leaves it out."""
        return words.is_all_punctuation(token)

    def unfinished_word(self, sentence: str) -> str:
        """The end of a sentence that the next letter typed would belong to."""
        piece = _last_piece(sentence)
        # Adding a letter shows that "don'" is the start of a word, and that "yes," is not.
        prefix = piece[words.word_spans(piece.replace("’", "'") + "x")[-1][0] :]
        return "" if prefix.endswith(".") else prefix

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

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__(tokenizer)
        self.style = writer.LineStyle() if tokenizer.newlines else writer.WritingStyle()

    def normalise(self, text: str) -> str:
        return text.lower() if self.lowercase else text

    def split(self, line: str) -> list[str]:
        # str.split is the quicker, but also cuts at these four and at white space beyond ASCII.
        has_controls = "\x1c" in line or "\x1d" in line or "\x1e" in line or "\x1f" in line
        return _PIECE.findall(line) if has_controls or not line.isascii() else line.split()

    def unfinished_word(self, sentence: str) -> str:
        return _last_piece(sentence)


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

    def unfinished_word(self, sentence: str) -> str:
        return ""

    def write(self, tokens: Sequence[str], given: int, typed: str | None, strays: int) -> Written:
        start = "".join(tokens[:given]) if typed is None else typed
        return self.current_writer().mend(
            start + "".join(tokens[given:]), len(start), strays, False
        )


def _last_piece(sentence: str) -> str:
    return sentence.rsplit(maxsplit=1)[-1] if sentence and not sentence[-1].isspace() else ""


class _RecentPieces(dict[str, list[str]]):
    """The tokens of recent pieces, since those such as "said," come again and again."""

    def __init__(self, split: Callable[[str], list[str]]) -> None:
        self._split = split

    def __missing__(self, piece: str) -> list[str]:
        tokens = [piece] if piece == " " else self._split(piece)
        if len(piece) <= _LONGEST_PIECE:
            if len(self) >= _MOST_PIECES:
                self.clear()
            self[piece] = tokens
        return tokens


class _WordKindV1(TokenizerKind):
    """Revision 1, which models saved by version 0.2 keep. Its tokens do not record spacing."""

    splits_at_spaces, droppable = True, MARKS | DASHES

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__(tokenizer)
        self.style = writer.ProseStyle(tokenizer.spacing)
        self._recent = _RecentPieces(self._split_piece)

    def split(self, line: str) -> list[str]:
        tokens: list[str] = []
        recent, is_ascii = self._recent, line.isascii()
        for piece in line.split() if is_ascii else words.pieces_of(line):
            is_word = piece.isalnum() and (is_ascii or piece.isascii())
            tokens += (piece,) if is_word else recent[piece]
        return tokens

    def prepared(self, lines: bytes) -> bytes:
        return words.bind_phrases(lines)

    def _split_piece(self, piece: str) -> list[str]:
        return words.split_piece(piece)


class _WordKind(_WordKindV1):
    """Revision 2: a symbol that is not spaced as the corpus usually spaces it is another token."""

    droppable = MARKS | DASHES | words.EMPHASES

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__(tokenizer)
        self._is_learning = tokenizer.variants is None
        self._habits = words.SpacingHabits(tokenizer.variants or ())
        self.style = writer.TypedStyle(tokenizer.spacing, self._habits)

    def normalise(self, text: str) -> str:
        if text.isascii() and not self.lowercase and "\x1b" not in text:
            return text
        return words.composed(self.cleaned(text))

    def split_inside(self, line: str, space: str) -> list[str]:
        return self._split_open(line, knows_start=line[:1].isspace())

    def split_prompt(self, line: str) -> list[str]:
        # A rare spelling would be a poor context, and the prompt is kept as typed in any case.
        return self._split_open(words.straightened(line), knows_start=True)

    def is_punctuation(self, token: str) -> bool:
        return words.is_all_punctuation(words.bare(token))

    def learn(self, tokens: list[str], counts: Int64s, keeps: Keeps) -> tuple[Spacing, Variants]:
        others = [i for i, token in enumerate(tokens) if not token.isalnum()]
        counted = zip(map(tokens.__getitem__, others), counts[others].tolist(), strict=True)
        return words.learn_spacing(counted, keeps)

    def resolved(self, tokens: list[str]) -> list[str]:
        if self._is_learning:
            return tokens
        return [token if token.isascii() else self._habits.resolve(token) for token in tokens]

    def exact(self, tokens: list[str]) -> list[str]:
        return list(map(self._habits.usual.get, tokens, tokens))

    def plain(self, tokens: list[str]) -> list[str]:
        return [token if token.isascii() else words.plain(token) for token in tokens]

    def spellings(self, token: str) -> list[str]:
        return self._habits.spellings(token)

    def _split_piece(self, piece: str) -> list[str]:
        return self.resolved(words.split_exactly(piece))

    def _split_open(self, line: str, knows_start: bool) -> list[str]:
        """`split` for part of a text, whose spacing is unknown at its end and perhaps its start."""
        tokens, pieces = self.split(line), line.split()
        knows_end = line[-1:].isspace()
        for edge, is_known in (0, knows_start), (-1, knows_end):
            if tokens and not is_known and not pieces[edge].isalnum():
                for exact in words.split_exactly(pieces[edge])[edge:][:1]:
                    is_alone = len(tokens) == 1
                    knows_left = knows_start if is_alone else edge == -1
                    knows_right = knows_end if is_alone else edge == 0
                    tokens[edge] = self._habits.resolve_at_edge(exact, knows_left, knows_right)
        return tokens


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
        start, text = self._decoded(tokens[:given]), self._decoded(tokens)
        if self.tokenizer.subwords.keeps_spaces:
            written = self.current_writer().mend(text, len(start), strays, True)
        else:  # the text is split into words, and spaced as those are
            start, text = _PARTED.sub(r"\1\2\3", start), _PARTED.sub(r"\1\2\3", text)
            first, whole = map(self._words.split_lines, map(self._words.normalise, (start, text)))
            written = self._words.write(whole, len(first), None, strays)
        if not typed:
            return written
        # The prompt may have lost its capitals and spaces, but has as many other characters.
        ends = [0, *(i + 1 for i, character in enumerate(written.text) if not character.isspace())]
        end = ends[min(len("".join(start.split())), len(ends) - 1)]
        return written._replace(text=typed.rstrip() + written.text[end:])

    def _decoded(self, tokens: Sequence[str]) -> str:
        lines = groupby(tokens, NEWLINE.__eq__) if self.tokenizer.newlines else [(False, tokens)]
        join = self.tokenizer.subwords.join
        return "".join("".join(run) if ends else join(list(run)).strip() for ends, run in lines)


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


def join_tokenizers(
    parts: Sequence[tuple[Tokenizer, Sequence[str]]], verb: str
) -> tuple[Tokenizer, list[list[str]]]:
    """Given each model's tokenizer and words, return the joint tokenizer and its spelling of them.

    A bare symbol stands for its commonest variant, which may be another in the joined text.
    """
    tokenizers = [tokenizer for tokenizer, _ in parts]
    for name in "name", "lowercase", "punctuation", "newlines", "definition":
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
        spacing=words.add_votes(tokenizer.spacing for tokenizer in oldest),
        variants=words.add_variants(tokenizer.variants or () for tokenizer in oldest),
    )
    respelled = []
    for tokenizer, tokens in parts:
        if tokenizer.revision == revision:
            respelled.append(joint.kind.resolved(tokenizer.kind.exact(list(tokens))))
        else:
            respelled.append(list(tokens))
    return joint, respelled


def repeated(tokenizer: Tokenizer, times: int) -> Tokenizer:
    """What the tokenizer would have learned from its text, repeated that many times."""
    spacing = tuple((name, one * times, other * times) for name, one, other in tokenizer.spacing)
    variants = tuple((variant, count * times) for variant, count in tokenizer.variants or ())
    return replace(tokenizer, spacing=spacing, variants=variants)


def newer_token(parts: Sequence[tuple[Tokenizer, Sequence[str]]]) -> str | None:
    """A token of one of the models that the rules of the oldest could not have made."""
    oldest = min((tokenizer for tokenizer, _ in parts), key=lambda each: each.revision)
    for tokenizer, tokens in parts:
        if tokenizer.name == oldest.name and type(tokenizer.kind) is not type(oldest.kind):
            for word in tokens[len(MARKERS) :]:
                if not word.isalnum() and not word.isspace() and oldest.tokens(word) != [word]:
                    return word
    return None
