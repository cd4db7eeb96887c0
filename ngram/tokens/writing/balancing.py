"""Finding the place for the missing partner of each stray quote, bracket and emphasis mark.

A place is a gap: gap g is just before token g. A new pair must nest with the others, so its two
gaps are at the same depth, with none shallower between them.
"""

from ngram.runtime.arrays import Int64s
from ngram.runtime.jit import inlined, lean_kernel
from ngram.tokens.writing.quotes import CLOSES, NO_SIDE, OPENS, UNCLOSED, UNOPENED, is_same_mark
from ngram.tokens.writing.traits import (
    CAPITALISED,
    COLON,
    EMPHASIS,
    MARK,
    PAUSE,
    PRONOUN,
    QUOTE,
    REPORTING_VERB,
    SENTENCE_END,
    WORD,
)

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
        depths[i + 1] = depths[i] + int(sides[i] == OPENS) - int(sides[i] == CLOSES)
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
            if is_same_mark(traits[gap], traits[i]):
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
        if gap < i - 1 and is_same_mark(traits[gap], traits[i]) and not traits[gap + 1] & MARK:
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
