"""The text of a CSV file, as people save it -> a rectangle of trimmed cells."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from ngram.errors import NgramError, one_of
from ngram.io.tables import find_separator, first_lines

_HINT = re.compile(r'\A"?sep=(.)"?.*')  # a first line that tells Excel the separator
_DECORATION = re.compile(r"^(```.*|# .*|\|[-:| ]*-[-:| ]*)$", re.MULTILINE)


def tidy(text: str) -> str:
    """Blank out comments and Markdown's fences and rules. Every line keeps its number."""
    return _DECORATION.sub("", _HINT.sub("", unicodedata.normalize("NFC", text)))


class Table:
    """The rows and columns that are not empty. `lines` has each row's line in the file."""

    def __init__(self, text: str, separator: str | None = None, decimal: str | None = None) -> None:
        self.decimal = None if decimal is None else one_of("decimal", decimal, (".", ","))
        text = tidy(text)
        self.separator = separator or find_separator(first_lines(text))
        self.rows: list[list[str]] = []
        self.lines: list[int] = []
        reader = csv.reader(
            io.StringIO(text), delimiter=self.separator, skipinitialspace=True, strict=True
        )
        line = 1
        try:
            for row in reader:
                if any(cells := list(map(str.strip, row))):
                    self.rows.append(cells)
                    self.lines.append(line)
                line = reader.line_num + 1
        except csv.Error as error:
            raise NgramError(f"line {line} is not CSV ({error}); check its quotes") from None
        if not self.rows:
            raise NgramError("the file is empty; export it again")

    def squared(self) -> "Table":
        """Give every row the same cells, dropping the columns that hold nothing."""
        width = max(map(len, self.rows))
        if width * len(self.rows) > 1_000_000 + 4 * sum(map(len, self.rows)):
            line = self.lines[[len(row) for row in self.rows].index(width)]
            raise NgramError(f"line {line} has {width:,} cells, far more than the others; mend it")
        for row in self.rows:
            row.extend([""] * (width - len(row)))
        used = [column for column in range(width) if any(row[column] for row in self.rows)]
        if len(used) < width:
            self.rows = [[row[column] for column in used] for row in self.rows]
        return self

    def below(self, header: int) -> tuple[list[list[str]], list[int]]:
        """Return the rows under a header, less any repeat of it, and their lines."""
        names = self.rows[header]
        kept = [row for row in range(header + 1, len(self.rows)) if self.rows[row] != names]
        if not kept:
            raise NgramError("there are no rows below the header; export the data again")
        return [self.rows[row] for row in kept], [self.lines[row] for row in kept]


def unpadded(cells: list[str]) -> list[str]:
    """Drop the blank cells at both ends."""
    filled = [index for index, cell in enumerate(cells) if cell]
    return cells[filled[0] : filled[-1] + 1] if filled else []


def words(name: str) -> list[str]:
    """Split a column's name, such as userId or "Time (UTC)", into lower-case words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def best_columns(header: Sequence[str], *ranks: str) -> list[int]:
    """Return the columns named by the first rank of words to name any, whole names first."""
    named = [words(name) for name in header]
    for rank in map(str.split, ranks):
        whole = [column for column, name in enumerate(named) if "".join(name) in rank]
        partly = [column for column, name in enumerate(named) if set(name) & set(rank)]
        if whole or partly:
            return whole or partly
    return []


def spellings(names: Iterable[str], case: str | None, kind: str = "state") -> dict[str, str]:
    """Map each name to its state. Names that differ only in case or a last dot are ambiguous."""
    if case is not None:
        one_of("case", case, ("keep", "fold"))
    usual: dict[str, str] = {}
    states = {}
    for name, _ in Counter(names).most_common():
        first = usual.setdefault(folded(name), name)
        # Short names are told apart by case on purpose, as the genotypes AA, Aa and aa are.
        meant = len(name) <= 2 and first.casefold() == name.casefold()
        if first != name and case is None and not meant:
            raise NgramError(
                f"{first!r} and {name!r} may be one {kind} spelled two ways. "
                "Pass --case fold to merge such names, or --case keep to tell them apart"
            )
        states[name] = first if case == "fold" else name
    return states


def folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().removesuffix(".")
