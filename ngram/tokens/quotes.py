"""Telling which quotes and brackets in a list of tokens open, close, or match nothing."""

from collections.abc import Sequence
from enum import Enum
from itertools import compress, count

CLOSER = {
    **dict(zip("([{“‘«‹„‚「『（《【", ")]}”’»›“‘」』）》】", strict=True)),
    "``": "''",
    "`": "'",
    '"': '"',
    "'": "'",
    "_": "_",
    "»": "«",
    "”": "”",
}
MARKS = frozenset([*CLOSER, *CLOSER.values()])
DASHES = frozenset(["--", "—"])
SENTENCE_ENDS = frozenset([".", "!", "?", "...", "…"])

_STRAIGHT = frozenset("\"'_")
_PAUSES = DASHES.union(",;:")
_NEVER_QUOTED_FIRST = frozenset(".,;:!?)]}")
_VERBS = """said says cried replied asked answered added continued exclaimed observed returned
    repeated thought whispered shouted called muttered murmured remarked rejoined resumed saying"""
_REPORTING = frozenset(_VERBS.split())


class Side(Enum):
    OPENS = "opens"
    CLOSES = "closes"
    UNOPENED = "unopened"
    UNCLOSED = "unclosed"


def match_marks(tokens: Sequence[str], opened: int | None = None) -> dict[int, Side]:
    """Return the side of each quote and bracket, by position. The one at `opened` opens."""
    sides: dict[int, Side] = {}
    waiting: list[int] = []
    for i in compress(count(), map(MARKS.__contains__, tokens)):
        mark = tokens[i]
        partner = next((j for j in reversed(waiting[-8:]) if CLOSER[tokens[j]] == mark), None)
        if i == opened or _opens(tokens, i, partner is not None):
            sides[i] = Side.UNCLOSED
            waiting.append(i)
        elif partner is None:
            sides[i] = Side.CLOSES if _is_apostrophe(tokens, i) else Side.UNOPENED
        else:
            while waiting.pop() != partner:
                pass
            sides[partner], sides[i] = Side.OPENS, Side.CLOSES
    return sides


def _is_apostrophe(tokens: Sequence[str], i: int) -> bool:
    """As in "the ladies' room" and "goin' home"."""
    return i > 0 and tokens[i] in "'’" and tokens[i - 1].lower().endswith(("s", "in"))


def _opens(tokens: Sequence[str], i: int, inside: bool) -> bool:
    if tokens[i] in "»”":  # these open a quotation in German and Swedish
        return not inside and (i == 0 or tokens[i - 1] == ":")
    if tokens[i] not in _STRAIGHT:
        return tokens[i] in CLOSER and not inside
    if i == 0:
        return True
    if i + 1 == len(tokens) or tokens[i + 1] in _NEVER_QUOTED_FIRST or _is_apostrophe(tokens, i):
        return False
    before, after = tokens[i - 1], tokens[i + 1]
    if before in SENTENCE_ENDS:
        return not inside and after[0].isupper()
    if before in _PAUSES:
        # A sentence can begin or end inside a speech, so taking turns is not enough:
        # in `Yes , " said Emma , " it is .` the first quote closes and the second opens.
        if after in _REPORTING:
            return False
        for token in reversed(tokens[max(0, i - 8) : i]):
            if token in _REPORTING:
                return True
            if token == tokens[i]:
                break
        if not _REPORTING.isdisjoint(tokens[i + 2 : i + 3]):
            return False
    return not inside
