"""Reading a sequence from each line, or from each record of a FASTA file."""

import logging
import re
from itertools import chain, islice, takewhile
from operator import methodcaller

from ngram.chain.formats.numbers import is_number
from ngram.chain.formats.reading import Reading
from ngram.chain.formats.sheets import Batch, Sheet, tidy, unpadded
from ngram.chain.formats.times import looks_like_time
from ngram.errors import NgramError, notify, option
from ngram.io.tables import PREAMBLE, first_lines

ARROW = re.compile(r" >{1,3} |[-=]{1,3}>|[→⇒⟶➔]|(?<=\w)>{1,3}(?=\w)")
_FASTA = re.compile(r"\s*(;.*\n)*>.*\n\s*[A-Za-z*-]+ *(\n|\Z)")


def has_arrows(lines: list[str]) -> bool:
    spaced = [line for line in lines if len(line.split()) > 1 or ARROW.search(line)]
    return 2 * sum(bool(ARROW.search(line)) for line in spaced) > len(spaced)


def read_fasta(text: str, reading: Reading) -> Batch | None:
    """Each letter is a state. Lower case only marks repeats, and N, X and - are unknown."""
    if not _FASTA.match(text):
        return None
    records: list[list[str]] = []
    lines = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line.startswith(">"):
            records.append([])
            lines.append(number)
        elif re.fullmatch(r"[A-Za-z* -]+", line):
            records[-1].append(line.replace(" ", ""))
        elif line and not line.startswith(";"):
            raise NgramError(f"line {number} of this FASTA file holds more than letters; mend it")
    letters = ["".join(record).removesuffix("*") for record in records]
    if reading.case != "keep":
        letters = [record.upper() for record in letters]
    is_protein = any(re.search("[EFILPQ]", record, re.IGNORECASE) for record in letters)
    unknown = dict.fromkeys("Xx-" if is_protein else "Nn-", "")
    if reading.missing == "keep" or not any(mark in each for each in letters for mark in unknown):
        return list(map(list, letters)), lines
    if reading.missing is None:
        reading.ask(
            f"it has unknown letters or gaps. Pass {option('missing', 'cut')} to part the letters "
            f"around them, {option('missing', 'skip')} to join those, or "
            f"{option('missing', 'keep')} to make states of them"
        )
        unknown = {}
    return [list(map(unknown.get, record, record)) for record in letters], lines


def _mark_between(rows: list[list[str]]) -> str | None:
    """The mark that fills every second place, as the dash does in "home - cart - exit"."""
    rows = [row for row in rows if row and row[0] != "#"]
    marks = {cell for row in rows for cell in row[1::2]}
    if len(marks) != 1 or any(len(row) % 2 == 0 for row in rows):
        return None
    return None if re.search(r"\w", mark := marks.pop()) else mark


def split_lines(text: str, reading: Reading) -> Batch:
    """Split at the separator that was given, at arrows, or else at spaces."""
    lines = tidy(text, comments=False).split("\n")
    if not reading.separator and has_arrows(first_lines(tidy(text))):
        split = map(ARROW.split, lines)
    else:
        split = map(methodcaller("split", (reading.separator or "").strip(" ") or None), lines)
    rows = [list(map(str.strip, cells)) for cells in split]
    if not reading.separator and (mark := _mark_between(rows[:PREAMBLE])):
        reading.ask(
            f"{mark!r} stands between all the other states. Pass {option('separator', mark)} if "
            f"it only separates them, or {option('separator', ' ')} if it is a state"
        )
    if hashed := {index for index, line in enumerate(lines) if line.startswith("# ")}:
        # A line after "# " is a comment, unless it is made of the other lines' states.
        states = {cell for i, row in enumerate(rows) if i not in hashed for cell in row if cell}
        for index in sorted(hashed) if states else ():
            if rows[index][0] != "#" or not states.issuperset(set(rows[index]) - {"#"}):
                rows[index] = []
            elif "#" not in states and not reading.separator:
                reading.ask(
                    f"line {index + 1} may be a comment, or begin with the state '#'. Delete such "
                    f"comments, or pass {option('separator', ' ')} to read them as sequences"
                )
                break
    return rows, range(1, len(rows) + 1)


def sequence_rows(batch: Batch, sheet: Sheet | None, reading: Reading) -> Batch:
    """Drop any title and ids, and refuse rows that are no sequences. `sheet` is where they were."""
    numbered = [(line, unpadded(cells)) for cells, line in zip(*batch, strict=True) if any(cells)]
    if not numbered:
        raise NgramError("there are no states in it; export it again")
    if all(len(cells) == 1 for _, cells in numbered):
        raise NgramError(
            "each line holds a single state, so there are no steps to count. If the column is "
            "one sequence, put the header `state` above it, or name its header with "
            + f"{option('state')}. If each letter is a state, put a line `>name` above, as in FASTA"
        )
    if not reading.separator and (title := _title_lines(numbered)):
        notify(f"Took line(s) 1-{numbered[title - 1][0]} for a title.", logging.WARNING)
        numbered = numbered[title:]
    lines, rows = [line for line, _ in numbered], [cells for _, cells in numbered]
    if reading.separator:
        return rows, lines
    if sheet is not None and _looks_like_prose(rows):
        raise NgramError(
            f"the states may be the words, or the phrases between each {sheet.separator!r}. "
            f"Pass {option('separator', ' ')} or {option('separator', sheet.separator)}"
        )
    if _looks_like_table(rows, headed=sheet is not None):
        raise NgramError(
            "this looks like a table, but not one whose columns are known. For an event log, add "
            f"a header such as id,time,state or name its columns with {option('id')}, "
            f"{option('time')} and {option('state')}. If every line is a sequence, pass "
            f"{option('separator')}. A matrix or an edge list needs no fit"
        )
    if _begin_with_ids(rows):
        notify(f"Took {rows[0][0]!r} and those under it for ids.", logging.WARNING)
        rows = [cells[1:] for cells in rows]
    return rows, lines


def _begin_with_ids(rows: list[list[str]]) -> bool:
    """An id, such as u17 or `Ann:`, comes once, and has a digit or colon that states lack."""
    marked = re.compile(r"\d|:$").search
    return (
        len({row[0] for row in rows}) == len(rows) > 2
        and all(marked(row[0]) for row in rows)
        and not any(map(marked, {cell for row in rows for cell in row[1:]}))
    )


def _title_lines(numbered: list[tuple[int, list[str]]]) -> int:
    """A title shares no word with what follows, and is one cell or has a blank line under it."""
    numbers = [number for number, _ in numbered[:PREAMBLE]]
    blanks = [row for row in range(1, len(numbers)) if numbers[row] > numbers[row - 1] + 1]
    single = len(list(takewhile(lambda line: len(line[1]) == 1, numbered[:PREAMBLE])))
    count = max(single, blanks[0] if blanks else 0)
    title = {cell for _, cells in numbered[:count] for cell in cells}
    below = numbered[count:]
    if 2 <= len(below) > count and all(title.isdisjoint(cells) for _, cells in below):
        return count
    return 0


def _looks_like_table(rows: list[list[str]], *, headed: bool) -> bool:
    """A table shows itself by a header that never recurs, or a column of times or numbers."""
    body = rows[-min(len(rows) - 1, 200) :]
    if len(rows) < 3:
        return False
    first = set(rows[0])
    if headed and len(first) >= max(map(len, body)) and all(map(first.isdisjoint, rows[1:])):
        return True
    if len(set(map(len, body))) > 1:
        return False
    columns = list(islice(zip(*body, strict=True), 50))
    measured = [all(is_number(c) or looks_like_time(c) for c in column) for column in columns]
    return any(measured) and (not all(measured) or any(map(looks_like_time, body[0][:50])))


def _looks_like_prose(rows: list[list[str]]) -> bool:
    """Real states recur. Cells of several words that never do are pieces of sentences."""
    cells = list(islice(chain.from_iterable(rows), 2000))
    return 3 * sum(len(cell.split()) > 2 for cell in set(cells)) > len(cells)
