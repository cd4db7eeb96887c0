"""The words after which a full stop does not end a sentence."""

import regex

# These are abbreviations in any letter case.
_IN_ANY_CASE = (
    "mr mrs ms dr prof st sr jr messrs mme mlle mt capt lt sgt esq etc vs viz cf approx dept "
    "inc ltd corp ph.d sra srta bzw usw"
)
# These are abbreviations only with a capital: "gen." or "rep." may end a sentence.
_WHEN_CAPITALISED = (
    "Rev Hon Gen Col Maj Adm Gov Sen Rep Pres Co Bros Ave Blvd Ft "
    "Feb Apr Aug Sep Sept Oct Nov Dec Jan"
)
ABBREVIATED = f"{_IN_ANY_CASE} {_WHEN_CAPITALISED}".lower().split()
ABBREVIATION = rf"""
    (?<![\p{{L}}\p{{N}}\p{{M}}]|\p{{L}}['’])
    (?: (?i:{"|".join(map(regex.escape, _IN_ANY_CASE.split()))})\.
      | (?:{"|".join(_WHEN_CAPITALISED.split())})\.
      | (?:[\p{{Lu}}\p{{Ll}}]\.){{2,6}}    # U.S., e.g.
      | (?:[\p{{Lu}}--I]|\p{{Lu}}\p{{M}}+)\.  # an initial; "I." is mostly the pronoun
    )
"""
