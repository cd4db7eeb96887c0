"""All that the kernels know about a token, as the bits of one number."""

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

# What tells the side of a neighbouring quote.
SENTENCE_END, PAUSE, COLON, DASH = 1 << 12, 1 << 13, 1 << 14, 1 << 15
NEVER_QUOTED_FIRST = 1 << 16
WORD, CAPITALISED, PRONOUN, REPORTING_VERB = 1 << 17, 1 << 18, 1 << 19, 1 << 20
# An apostrophe may come after "ladies" or "goin", and before "er" or "79".
TAKES_APOSTROPHE, FOLLOWS_APOSTROPHE, NUMBER = 1 << 21, 1 << 22, 1 << 23
# A mark of revision 2, which has more rules for telling its side.
REVISED = 1 << 24

# Where the small numbers begin. Two tokens touch if the first one's right bond is the second one's
# left bond, as with two emoji. A mark's number is its place in `quotes.PAIRED`.
LEFT_BOND, RIGHT_BOND, OWN_NUMBER, CLOSER_NUMBER, OPENER_NUMBER = 28, 35, 42, 49, 56
FIELD = 0x7F
