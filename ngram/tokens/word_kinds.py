"""The `words` tokenizer, in its two revisions."""

from collections.abc import Callable

from ngram.runtime.arrays import Int64s
from ngram.tokens import spacing, words
from ngram.tokens.kinds import KindSettings, TokenizerKind
from ngram.tokens.spacing import EMPHASES, Keeps, Spacing, SpacingHabits, Variants
from ngram.tokens.touching import split_exactly
from ngram.tokens.writing.forms import ProseStyle
from ngram.tokens.writing.quotes import DASHES, MARKS
from ngram.tokens.writing.typed_forms import TypedStyle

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
