"""Pairing the quotes and brackets of a sentence, and finding a place for those that it lacks.

In: the *traits* of each token, as the bits of one number. Out: each mark's side and partner.
Order: `match_marks` tells which marks open, close or are unmatched, and `place_partners` chooses
where each missing partner goes. A *speech tag* is a phrase such as "said Emma".
"""

from ngram.runtime.arrays import Int64s
from ngram.runtime.jit import inlined, lean_kernel
from ngram.tokens.words import EMPHASES

# Spacing: there is no space on that side of it.
TIGHT_LEFT, TIGHT_RIGHT = 1 << 0, 1 << 1
# The same for the inner side of a mark, once it is known to open or to close.
HUGS_IF_OPENING, HUGS_IF_CLOSING = 1 << 2, 1 << 3

# A mark is a token that comes in pairs.
QUOTE, BRACKET, EMPHASIS = 1 << 4, 1 << 5, 1 << 6
MARK = QUOTE | BRACKET | EMPHASIS
# It opens unless it is the closer that an earlier mark waits for.
OPENER = 1 << 7
# It opens whatever came before.
ALWAYS_OPENS = 1 << 8
# It looks the same on both sides, as " does.
STRAIGHT = 1 << 9
# It closes, except that it opens a quotation in German or Swedish.
REVERSIBLE = 1 << 10
APOSTROPHE = 1 << 11

# Clues to whether a neighbouring quote opens or closes.
SENTENCE_END, PAUSE, COLON, DASH = 1 << 12, 1 << 13, 1 << 14, 1 << 15
NEVER_QUOTED_FIRST = 1 << 16
WORD, CAPITALISED, PRONOUN, REPORTING_VERB = 1 << 17, 1 << 18, 1 << 19, 1 << 20
# An apostrophe may come after "ladies" or "goin", and before "er" or "79".
TAKES_APOSTROPHE, FOLLOWS_APOSTROPHE, NUMBER = 1 << 21, 1 << 22, 1 << 23
# A mark of revision 2, which has more rules for telling its side.
REVISED = 1 << 24

# The lowest bits of five 7-bit numbers. Two tokens have no space between them if the first one's
# right bond equals the second one's left bond, as with two emoji. A mark's number is its place in
# PAIRED, and its traits also have the numbers of the marks that would close it and open it.
LEFT_BOND, RIGHT_BOND, OWN_NUMBER, CLOSER_NUMBER, OPENER_NUMBER = 28, 35, 42, 49, 56
FIELD = 0x7F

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
NO_SIDE, OPENS, _CLOSES, UNOPENED, UNCLOSED, LONE_BEFORE, _LONE_AFTER = range(7)

# How many open marks a closer looks back through, and how many tokens a speech tag may have.
_REACH = 8


@lean_kernel
def match_marks(traits: Int64s, opened: int, sides: Int64s, waiting: Int64s) -> int:
    """Fill in each token's side, and count the strays. A mark at `opened` is known to open."""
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
            sides[waiting[partner]], sides[i] = OPENS, _CLOSES
            depth = partner
            strays -= 1
        elif _is_apostrophe(traits, i):
            sides[i] = _LONE_AFTER
        else:
            sides[i] = UNOPENED
            strays += 1
    return strays


@inlined
def _is_same_mark(one: int, other: int) -> bool:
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
            return _LONE_AFTER
    return NO_SIDE


@inlined
def _is_closed_soon(traits: Int64s, i: int) -> bool:
    for j in range(i + 2, min(i + 2 * _REACH, len(traits))):
        if _is_same_mark(traits[j], traits[i]):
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
            if _is_same_mark(traits[before], traits[i]):
                break
        if i + 2 < len(traits) and traits[i + 2] & REPORTING_VERB:
            return False
    return not is_awaited


# Finding the place for the missing partner of each stray quote, bracket and emphasis mark.
#
# A place is a gap: gap g is just before token g. A new pair must nest with the others, so its two
# gaps are at the same depth, with none shallower between them.

NOWHERE = -1
_STOP = PAUSE | SENTENCE_END
# The most tokens that a new pair encloses, which keeps the time linear.
_LONGEST_SPAN = 500
# The most that a speech tag has after its verb, and that an emphasised or quoted phrase has.
_LONGEST_TAG, _LONGEST_PHRASE = 7, 4


@lean_kernel
def place_partners(
    traits: Int64s, sides: Int64s, given: int, fixed: int, depths: Int64s, places: Int64s
) -> int:
    """Set the gap for each stray's partner, or NOWHERE. Return how many places were guesses.

    The first `given` tokens are a prompt, whose unopened marks stay so. Nothing can be put
    among the first `fixed`.
    """
    depths[0] = guesses = 0
    for i in range(len(traits)):
        depths[i + 1] = depths[i] + int(sides[i] == OPENS) - int(sides[i] == _CLOSES)
        places[i] = NOWHERE
    # Each loop takes inner marks before outer ones.
    for i in range(len(traits) - 1, -1, -1):
        if sides[i] == UNCLOSED:
            gap, is_guess = _closing_gap(traits, sides, depths, i, fixed)
            guesses += is_guess
            if gap > i + 1 or i < given:
                places[i] = gap
                for inner in range(i + 1, gap):
                    depths[inner] += 1
    for i in range(given, len(traits)):
        if sides[i] == UNOPENED:
            gap, is_guess = _opening_gap(traits, sides, depths, i)
            guesses += is_guess or gap < fixed
            while gap < i and (gap < fixed or depths[gap] != depths[i]):
                gap += 1
            if gap < i:
                places[i] = gap
                for inner in range(gap + 1, i + 1):
                    depths[inner] += 1
    return guesses


@inlined
def _closing_gap(
    traits: Int64s, sides: Int64s, depths: Int64s, i: int, fixed: int
) -> tuple[int, bool]:
    is_speech = bool(traits[i] & QUOTE) and (i == 0 or bool(traits[i - 1] & (_STOP | MARK)))
    is_speech |= bool(traits[i] & QUOTE) and i > 0 and bool(traits[i - 1] & REPORTING_VERB)
    # A bracket that opens the sentence takes in all of it.
    runs_on = is_speech or (i == 0 and not traits[i] & EMPHASIS)
    first = last = i + 1
    for gap in range(i + 2, min(max(i, fixed) + _LONGEST_SPAN, len(traits)) + 1):
        if depths[gap] < depths[i + 1] or sides[gap - 1] == UNOPENED:
            break
        if depths[gap] > depths[i + 1]:
            continue
        if runs_on or not traits[gap - 1] & _STOP:
            last = gap
        if gap < fixed:
            continue
        if first == i + 1:
            first = gap
        if gap == len(traits):
            break
        if is_speech:
            if traits[gap - 1] & _STOP and not traits[gap] & _STOP and _is_tag(traits, gap):
                return gap, False
            if _is_same_mark(traits[gap], traits[i]):
                return gap, True  # the same quote opens again, so this one must have closed
        elif not runs_on and traits[gap] & _STOP and last == gap:
            break
    if traits[i] & EMPHASIS and last - first > _LONGEST_PHRASE:
        return first, True
    is_clause = last - i > _LONGEST_PHRASE and bool(traits[i + 1] & CAPITALISED)
    if traits[i] & QUOTE and is_clause and last + 1 == len(traits) and traits[last] & SENTENCE_END:
        return last + 1, False  # a quoted sentence takes its full stop inside
    is_long_quote = not is_speech and bool(traits[i] & QUOTE) and last - i > 2 * _LONGEST_PHRASE
    return max(last, fixed), last == i + 1 or is_long_quote or (runs_on and last < len(traits))


@inlined
def _is_tag(traits: Int64s, start: int) -> bool:
    """Whether something like `said Emma` or `she said ,` begins here."""
    if start + 1 >= len(traits):
        return False
    if traits[start] & REPORTING_VERB:
        return bool(traits[start + 1] & (CAPITALISED | PRONOUN))
    ends = start + 2 == len(traits) or bool(traits[start + 2] & _STOP)
    has_subject = bool(traits[start] & (CAPITALISED | PRONOUN))
    return has_subject and bool(traits[start + 1] & REPORTING_VERB) and ends


@inlined
def _opening_gap(traits: Int64s, sides: Int64s, depths: Int64s, i: int) -> tuple[int, bool]:
    # A speech ends in punctuation, and so does a whole sentence in brackets.
    ends_clause = i > 0 and bool(traits[i - 1] & _STOP) and not traits[i] & EMPHASIS
    is_speech = ends_clause and bool(traits[i] & QUOTE)
    nearest = earliest = after_stop = i
    for gap in range(i - 1, max(i - _LONGEST_SPAN, 0) - 1, -1):
        if depths[gap] < depths[i]:
            break
        if gap < i - 1 and _is_same_mark(traits[gap], traits[i]) and not traits[gap + 1] & MARK:
            # An earlier speech ends here, and its tag runs at least to the next stop.
            return (after_stop if after_stop < i else earliest), True
        if depths[gap] > depths[i] or traits[gap] & _STOP:
            continue
        earliest = gap
        if nearest == i and traits[gap] & WORD:
            nearest = gap
        if gap > 0 and traits[gap - 1] & _STOP:
            after_stop = gap
            if not ends_clause:
                break
            if is_speech and _follows_tag(traits, sides, gap):
                return gap, False
    if ends_clause:
        return earliest, earliest == i or earliest > 0
    if traits[i] & (EMPHASIS | QUOTE) and i - earliest > _LONGEST_PHRASE:
        return (nearest if nearest < i else earliest), True
    return earliest, earliest == i or not traits[i] & EMPHASIS


@inlined
def _follows_tag(traits: Int64s, sides: Int64s, gap: int) -> bool:
    """Whether a speech would begin here, after something like `said Emma ,`."""
    if traits[gap - 1] & COLON and traits[gap] & CAPITALISED:
        return True
    for before in range(gap - 2, max(gap - 2 - _LONGEST_TAG, 0) - 1, -1):
        if traits[before] & REPORTING_VERB:
            is_inverted = before > 0 and sides[before - 1] != NO_SIDE
            return is_inverted or before == gap - 2 or bool(traits[gap] & CAPITALISED)
        if traits[before] & MARK:
            break
    return False
