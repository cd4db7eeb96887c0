"""The words after which a full stop does not end a sentence."""

import regex

_NEVER_WORDS = (
    "mr mrs ms dr prof st sr jr messrs mme mlle mt capt lt sgt esq etc vs viz cf approx dept "
    "inc ltd corp ph.d sra srta bzw usw"
)
_WORDS_IN_LOWER_CASE = (
    "Rev Hon Gen Col Maj Adm Gov Sen Rep Pres Co Bros Ave Blvd Ft "
    "Feb Apr Aug Sep Sept Oct Nov Dec Jan"
)
ABBREVIATED = f"{_NEVER_WORDS} {_WORDS_IN_LOWER_CASE}".lower().split()
ABBREVIATION = rf"""
    (?<![\p{{L}}\p{{N}}\p{{M}}]|\p{{L}}['’])
    (?: (?i:{"|".join(map(regex.escape, _NEVER_WORDS.split()))})\.
      | (?:{"|".join(_WORDS_IN_LOWER_CASE.split())})\.
      | (?:[\p{{Lu}}\p{{Ll}}]\.){{2,6}}    # U.S., e.g.
      | (?:[\p{{Lu}}--I]|\p{{Lu}}\p{{M}}+)\.  # an initial; "I." is mostly the pronoun
    )
"""
