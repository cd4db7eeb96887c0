"""Telling what separates the cells of a table."""

import csv
import re
from collections import Counter
from itertools import islice

SEPARATORS = "\t;|,"  # the comma last, because it may be a decimal mark
PREAMBLE = 30  # how many rows may come above the header


def first_lines(text: str) -> list[str]:
    """Return enough to tell the layout by, each line cut to a length that `csv` accepts."""
    lines = (match[0] for match in re.finditer(r"[^\n]+", text))
    return [line[:100_000] for line in islice(filter(str.strip, lines), 200)]


def find_separator(sample: list[str]) -> str:
    """Of the separators in many lines, return the one that gives most rows of one width."""

    def widths(separator: str) -> Counter[int]:
        try:
            rows = list(csv.reader(sample, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            return Counter()
        split = Counter(len(row) for row in rows if len(row) > 1)
        # Sentences have a comma here and there, but a line of a single word is no evidence.
        spaced = sum(separator not in line and " " in line.strip() for line in sample)
        return split if 2 * split.total() > spaced else Counter()

    found = {separator: widths(separator) for separator in SEPARATORS}
    most = max(split.total() for split in found.values())
    common = [separator for separator, split in found.items() if 2 * split.total() > most]
    return max(common, key=lambda separator: max(found[separator].values()), default=" ")
