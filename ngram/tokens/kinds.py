"""The kinds of tokenizer that need no file: words, whitespace, characters and NLTK's."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import regex

from ngram.corpus.sentences import ASCII_SPACE
from ngram.runtime.arrays import Int64s
from ngram.tokens import spacing, words
from ngram.tokens.spacing import EMPHASES, Keeps, Spacing, SpacingHabits, Variants, split_exactly
from ngram.tokens.writing import quotes, writer
from ngram.tokens.writing.forms import (
    LineStyle,
    ProseStyle,
    TreebankStyle,
    TypedStyle,
    WritingStyle,
)
from ngram.tokens.writing.quotes import DASHES, MARKS, PAIRED, UNCLOSED, UNOPENED
from ngram.tokens.writing.writer import COMPLETE, KEEP, FormRows, Prompted

# One class for each kind of tokenizer: how it splits, joins, and finds an unfinished word.
#
# The two larger kinds are in `word_kinds` and `subwords`.

NEWLINE = "\n"

_PIECE = re.compile(f"[^{ASCII_SPACE}]+")
_GRAPHEME = regex.compile(words.GRAPHEME)
_OPENED_QUOTE = regex.compile(r"""(?r)(?<![^\s(\[])["']$""")
# Prompts can bring any token, so the forms that are kept start afresh past this many.
_MOST_FORMS = 500_000


class KindSettings(NamedTuple):
    """What a kind needs of its `Tokenizer`, whose fields these are."""

    lowercase: bool = False
    newlines: bool = False
    spacing: Spacing = ()
    definition: str = ""
    revision: int = 1
    variants: Variants | None = ()


class Written(NamedTuple):
    text: str
    added: int = 0
    """How many marks were added to balance it."""
    guessed: int = 0
    """How many strays had no natural place for a partner. Such a sentence may read badly."""


class TokenizerKind(ABC):
    """The defaults are for tokens that are words."""

    is_subword = is_characters = False
    splits_at_spaces = False
    """Whether a line's tokens are just those of its space-separated pieces."""
    is_verbatim = False
    """Whether those pieces are the tokens, as in text that was tokenised beforehand."""
    reads_markers = True
    """Whether "<s>" and "</s>" around a string are found before it is split."""
    takes_documents_whole = False
    """Whether a document is scored as one sentence, unless the user chooses a split."""
    style: WritingStyle | None = None
    """How its tokens are written, if that goes token by token."""

    def __init__(self, settings: KindSettings) -> None:
        self.settings, self.lowercase = settings, settings.lowercase
        self._rows: FormRows | None = None

    @abstractmethod
    def split(self, line: str) -> list[str]:
        """The tokens of a line that has been through `normalise`."""

    def normalise(self, text: str) -> str:
        """Make a text, or a token, ready for `split` or `resolved`."""
        return words.straightened(words.composed(self.cleaned(text)))

    def cleaned(self, text: str) -> str:
        if "\x1b" in text and self.settings.revision > 1:
            text = words.without_colours(text)
        return text.lower() if self.lowercase else text

    def split_inside(self, line: str, space: str) -> list[str]:
        """`split` for a line that follows a word and `space`."""
        return self.split(line)

    def split_prompt(self, line: str) -> list[str]:
        """`split` for a line that is to be carried on."""
        return self.split(line)

    # The next five are for tokens that record how they were typed. See `spacing`.

    def learn(self, tokens: list[str], counts: Int64s, keeps: Keeps) -> tuple[Spacing, Variants]:
        return (), ()

    def resolved(self, tokens: list[str]) -> list[str]:
        """A learner's tokens as the model has them."""
        return tokens

    def exact(self, tokens: list[str]) -> list[str]:
        """The model's tokens as a learner has them, which undoes `resolved`."""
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
        # With one more letter "don'" is a word, and a closing bracket or a comma is still none.
        prefix = piece[words.word_spans(piece.replace("’", "'") + "x")[-1][0] :]
        return "" if prefix.endswith(".") else prefix

    def may_drop(self, token: str) -> bool:
        return False

    def write(self, tokens: Sequence[str], given: int, typed: str | None, strays: int) -> Written:
        """The text of a sentence whose first `given` tokens are the user's, perhaps as `typed`."""
        if typed is not None and given == len(tokens):
            return Written(typed)
        start, prompt = "", Prompted(given)
        if typed and given:
            start = typed if tokens[given - 1] == NEWLINE else typed.rstrip()
            prompt = Prompted(given, given, given - 1 if _OPENED_QUOTE.match(typed) else -1)
        rows = self.rows()
        written = rows.writer.write(rows.of(tokens), np.array([0, len(tokens)]), strays, prompt)
        assert written and self.style
        (text,), report = written
        if start:  # the style may part the prompt's last character from what follows
            text = self.style.finished([start[-1] + text])[0][1:]
        return Written(start + text, *report[1:, 1].tolist())

    def write_into(
        self, typed: Sequence[str], tokens: Sequence[str], spans: Iterable[slice]
    ) -> str:
        """Write each span of the sentence's `tokens` between two neighbouring `typed` parts."""
        assert self.style
        rows = self.rows()
        spelled, work, _ = rows.writer.analyse(rows.of(tokens), KEEP)
        traits, begins, ends = work[writer.TRAITS], work[writer.BEGINS], work[writer.ENDS]
        text = typed[0]
        for span, after in zip(spans, typed[1:], strict=True):
            first, last = span.start, span.stop - 1
            filling = spelled[begins[first] : ends[last]].decode("utf-8", "surrogatepass")
            if begins[first] < ends[first] and traits[first] & quotes.TIGHT_LEFT:
                text = text.rstrip(" ")
            else:
                filling = filling.removeprefix(" ")
            if not filling or (begins[last] < ends[last] and traits[last] & quotes.TIGHT_RIGHT):
                after = after.lstrip(" ")
            text += self.style.finished([filling])[0] + after
        return text

    def rows(self) -> FormRows:
        """The forms of the tokens written so far."""
        rows = self._rows
        if rows is None or len(rows) > _MOST_FORMS:
            self._rows = rows = FormRows(self.style or ProseStyle())
        return rows


class WhitespaceKind(TokenizerKind):
    splits_at_spaces = is_verbatim = True
    reads_markers = False  # they are pieces like any other

    def __init__(self, settings: KindSettings) -> None:
        super().__init__(settings)
        self.style = LineStyle() if settings.newlines else WritingStyle()

    def normalise(self, text: str) -> str:
        return text.lower() if self.lowercase else text

    def split(self, line: str) -> list[str]:
        # str.split is the quicker, but also cuts at these four and at white space beyond ASCII.
        if (
            not line.isascii()
            or "\x1c" in line
            or "\x1d" in line
            or "\x1e" in line
            or "\x1f" in line
        ):
            return _PIECE.findall(line)
        return line.split()

    def unfinished_word(self, sentence: str) -> str:
        return _last_piece(sentence)


class TreebankKind(TokenizerKind):
    style = TreebankStyle()

    def split(self, line: str) -> list[str]:
        return _treebank()(line)


class CharacterKind(TokenizerKind):
    is_characters = True

    def normalise(self, text: str) -> str:
        return words.in_nfc(self.cleaned(text))

    def split(self, line: str) -> list[str]:
        return list(line) if line.isascii() else _GRAPHEME.findall(line)

    def unfinished_word(self, sentence: str) -> str:
        return ""

    def may_drop(self, token: str) -> bool:
        return token in MARKS or token in DASHES

    def write(self, tokens: Sequence[str], given: int, typed: str | None, strays: int) -> Written:
        start = "".join(tokens[:given]) if typed is None else typed
        return settle_strays(
            self.rows(), start + "".join(tokens[given:]), len(start), strays, False
        )

    def write_into(
        self, typed: Sequence[str], tokens: Sequence[str], spans: Iterable[slice]
    ) -> str:
        fillings = ("".join(tokens[span]) for span in spans)
        return typed[0] + "".join(map(str.__add__, fillings, typed[1:]))


def settle_strays(
    rows: FormRows, text: str, kept: int, strays: int, closes_prompt: bool
) -> Written:
    """Deal with the stray marks of a text that is already spaced, after `kept` characters.

    With `closes_prompt`, what the kept characters leave open is closed even under DROP.
    """
    if strays == KEEP or MARKS.isdisjoint(text):
        return Written(text)
    spans = words.word_spans(text)
    given = sum(start < kept for start, _ in spans)
    tokens = rows.of([text[start:stop] for start, stop in spans])
    _, work, guessed = rows.writer.analyse(tokens, strays, Prompted(given, given))
    characters, added = [*text, ""], 0
    closers, openers = [""] * len(characters), [""] * len(characters)
    for i, side in enumerate(work[writer.SIDES]):
        if side not in (UNCLOSED, UNOPENED):
            continue
        gap, traits = work[writer.PLACES][i], work[writer.TRAITS][i]
        if gap < 0 and i >= given:
            characters[slice(*spans[i])] = [""] * (spans[i][1] - spans[i][0])
        elif gap >= 0 and (strays == COMPLETE or closes_prompt):
            added += 1
            if side == UNOPENED:
                place = spans[gap][0]
                openers[place] = (
                    PAIRED[traits >> quotes.OPENER_NUMBER & quotes.FIELD] + openers[place]
                )
            else:
                place = spans[gap - 1][1] if strays == COMPLETE else len(text)
                closers[place] = (
                    PAIRED[traits >> quotes.CLOSER_NUMBER & quotes.FIELD] + closers[place]
                )
    return Written(
        "".join(map("".join, zip(closers, openers, characters, strict=True))), added, guessed
    )


def _last_piece(sentence: str) -> str:
    return sentence.rsplit(maxsplit=1)[-1] if sentence and not sentence[-1].isspace() else ""


@cache
def _treebank() -> Callable[[str], list[str]]:
    from nltk.tokenize import NLTKWordTokenizer

    tokenize: Callable[[str], list[str]] = NLTKWordTokenizer().tokenize
    return tokenize


# The `words` tokenizer, in its two revisions.

# How many pieces are remembered, and how long one may be.
_MOST_PIECES, _LONGEST_PIECE = 1 << 15, 100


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


class WordKindV1(TokenizerKind):
    """Revision 1, which models saved by version 0.2 keep. Its tokens do not record spacing."""

    splits_at_spaces = True

    def __init__(self, settings: KindSettings) -> None:
        super().__init__(settings)
        self.style = ProseStyle(settings.spacing)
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

    def may_drop(self, token: str) -> bool:
        return token in MARKS or token in DASHES

    def _split_piece(self, piece: str) -> list[str]:
        return words.split_piece(piece)


class WordKind(WordKindV1):
    """Revision 2: a symbol that is not spaced as the corpus usually spaces it is another token."""

    def __init__(self, settings: KindSettings) -> None:
        super().__init__(settings)
        self._is_learning = settings.variants is None
        self._habits = SpacingHabits(settings.variants or ())
        self.style = TypedStyle(settings.spacing, self._habits)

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

    def may_drop(self, token: str) -> bool:
        return super().may_drop(token) or token in EMPHASES

    def learn(self, tokens: list[str], counts: Int64s, keeps: Keeps) -> tuple[Spacing, Variants]:
        others = [i for i, token in enumerate(tokens) if not token.isalnum()]
        counted = zip(map(tokens.__getitem__, others), counts[others].tolist(), strict=True)
        return spacing.learn(counted, keeps)

    def resolved(self, tokens: list[str]) -> list[str]:
        if self._is_learning:
            return tokens
        return [token if token.isascii() else self._habits.resolve(token) for token in tokens]

    def exact(self, tokens: list[str]) -> list[str]:
        return list(map(self._habits.usual.get, tokens, tokens))

    def plain(self, tokens: list[str]) -> list[str]:
        return [token if token.isascii() else spacing.plain(token) for token in tokens]

    def spellings(self, token: str) -> list[str]:
        return self._habits.spellings(token)

    def _split_piece(self, piece: str) -> list[str]:
        return self.resolved(split_exactly(piece))

    def _split_open(self, line: str, knows_start: bool) -> list[str]:
        """`split`, where more may touch the line's end, and perhaps its start."""
        tokens, pieces = self.split(line), line.split()
        knows_end = line[-1:].isspace()
        for edge, is_known in (0, knows_start), (-1, knows_end):
            if tokens and not is_known and not pieces[edge].isalnum():
                for exact in split_exactly(pieces[edge])[edge:][:1]:
                    is_alone = len(tokens) == 1
                    knows_left = knows_start if is_alone else edge == -1
                    knows_right = knows_end if is_alone else edge == 0
                    tokens[edge] = self._habits.resolve_at_edge(exact, knows_left, knows_right)
        return tokens
