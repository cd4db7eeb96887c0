"""Telling which quotes and brackets of a sentence open, close, or match nothing."""

from ngram.runtime.arrays import Int64s
from ngram.runtime.jit import inlined, lean_kernel
from ngram.tokens.spacing import EMPHASES
from ngram.tokens.writing.traits import (
    ALWAYS_OPENS,
    APOSTROPHE,
    BRACKET,
    CAPITALISED,
    CLOSER_NUMBER,
    COLON,
    FIELD,
    FOLLOWS_APOSTROPHE,
    MARK,
    NEVER_QUOTED_FIRST,
    NUMBER,
    OPENER,
    OWN_NUMBER,
    PAUSE,
    REPORTING_VERB,
    REVERSIBLE,
    REVISED,
    SENTENCE_END,
    STRAIGHT,
    TAKES_APOSTROPHE,
    TIGHT_LEFT,
    TIGHT_RIGHT,
)

CLOSER_OF = {
    '"': '"',
    "'": "'",
    "_": "_",
    **dict(zip("([{“‘«‹„‚「『（《【", ")]}”’»›“‘」』）》】", strict=True)),
    "``": "''",
    "`": "'",
    "»": "«",
    "”": "”",
}
OPENER_OF = {closer: opener for opener, closer in reversed(CLOSER_OF.items())}
MARKS = frozenset([*CLOSER_OF, *OPENER_OF])
DASHES = frozenset(["--", "—"])
PAIRED = ("", *sorted(MARKS | EMPHASES))
"""The marks by number. 0 is no mark."""

# A token's side. An unopened or unclosed mark is a stray. A lone one, such as an apostrophe
# before or after its word, needs no partner.
NO_SIDE, OPENS, CLOSES, UNOPENED, UNCLOSED, LONE_BEFORE, LONE_AFTER = range(7)

# How many open marks a closer looks back through, and how many tokens a speech tag may have.
_REACH = 8


@lean_kernel
def match_marks(traits: Int64s, opened: int, sides: Int64s, waiting: Int64s) -> int:
    """Fill in the side of each token, and return how many are strays. The one at `opened` opens."""
    depth = strays = 0
    for i in range(len(traits)):
        sides[i] = NO_SIDE
        if not traits[i] & MARK:
            continue
        partner = -1
        for level in range(max(depth - _REACH, 0), depth):
            if traits[waiting[level]] >> CLOSER_NUMBER & FIELD == traits[i] >> OWN_NUMBER & FIELD:
                partner = level
        lone = _lone_side(traits, i, partner >= 0) if traits[i] & REVISED else NO_SIDE
        if lone != NO_SIDE and i != opened:
            sides[i] = lone
        elif i == opened or _opens(traits, i, partner >= 0):
            sides[i], waiting[depth] = UNCLOSED, i
            depth += 1
            strays += 1
        elif partner >= 0:
            sides[waiting[partner]], sides[i] = OPENS, CLOSES
            depth = partner
            strays -= 1
        elif _is_apostrophe(traits, i):
            sides[i] = LONE_AFTER
        else:
            sides[i] = UNOPENED
            strays += 1
    return strays


@inlined
def is_same_mark(one: int, other: int) -> bool:
    return one >> OWN_NUMBER & FIELD == other >> OWN_NUMBER & FIELD


@inlined
def _is_apostrophe(traits: Int64s, i: int) -> bool:
    """As in "the ladies' room" and "goin' home"."""
    return i > 0 and bool(traits[i] & APOSTROPHE) and bool(traits[i - 1] & TAKES_APOSTROPHE)


@inlined
def _lone_side(traits: Int64s, i: int, is_awaited: bool) -> int:
    """The side of a mark that only looks like one of a pair, as in `find 'er`, `1)` and `: (`."""
    if traits[i] & APOSTROPHE and i + 1 < len(traits) and traits[i + 1] & FOLLOWS_APOSTROPHE:
        is_quote = traits[i + 1] & NUMBER and (is_awaited or _is_closed_soon(traits, i))
        return NO_SIDE if is_quote else LONE_BEFORE
    if traits[i] & BRACKET and i > 0 and not is_awaited:
        is_face = traits[i - 1] & COLON and not traits[i] & (TIGHT_LEFT | TIGHT_RIGHT)
        if is_face or (i == 1 and traits[0] & NUMBER and not traits[i] & OPENER):
            return LONE_AFTER
    return NO_SIDE


@inlined
def _is_closed_soon(traits: Int64s, i: int) -> bool:
    for j in range(i + 2, min(i + 2 * _REACH, len(traits))):
        if is_same_mark(traits[j], traits[i]):
            if _is_apostrophe(traits, j) or traits[j - 1] & (PAUSE | SENTENCE_END):
                return bool(traits[i + 1] & CAPITALISED)
            return True
    return False


@inlined
def _opens(traits: Int64s, i: int, is_awaited: bool) -> bool:
    if traits[i] & ALWAYS_OPENS:
        return True
    if traits[i] & REVERSIBLE:
        return not is_awaited and (i == 0 or bool(traits[i - 1] & COLON))
    if not traits[i] & STRAIGHT:
        return not is_awaited and bool(traits[i] & OPENER)
    if i == 0:
        return True
    if i + 1 == len(traits) or traits[i + 1] & NEVER_QUOTED_FIRST:
        return False
    if _is_apostrophe(traits, i):
        return not is_awaited and bool(traits[i] & REVISED) and _is_closed_soon(traits, i)
    if traits[i - 1] & SENTENCE_END:
        return not is_awaited and bool(traits[i + 1] & CAPITALISED)
    if traits[i - 1] & PAUSE:
        if traits[i] & REVISED and traits[i - 1] & COLON and traits[i + 1] & CAPITALISED:
            return True
        # A sentence can begin or end inside a speech, so taking turns is not enough:
        # in `Yes , " said Emma , " it is .` the first quote closes and the second opens.
        if traits[i + 1] & REPORTING_VERB:
            return False
        for before in range(i - 1, max(i - _REACH, 0) - 1, -1):
            if traits[before] & REPORTING_VERB:
                return True
            if is_same_mark(traits[before], traits[i]):
                break
        if i + 2 < len(traits) and traits[i + 2] & REPORTING_VERB:
            return False
    return not is_awaited
