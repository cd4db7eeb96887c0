"""The words after which a full stop does not end a sentence.

English has lists. The text of any other language is its own evidence, as it is to Punkt (Kiss and
Strunk, 2006): a short word that never comes without its stop is an abbreviation.
"""

from collections import Counter
from itertools import pairwise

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

# Common ones of other languages, for a text too short to show them. Most need no list.
_ELSEWHERE = regex.compile(
    "evtl|inkl|exkl|insb|sog|Mio|Abb|Abs|Kap|eks|resp|[Nn]apř|popř|Ing|doc|ul|[Ee]sim|Dott|Sig|ул"
)
ENGLISH_SAMPLE = 5_000
_ENGLISH = {"the", "and", "you", "that", "with", "it", "he", "she", "they", "this", "his", "from"}
# German writes its nouns with a capital, so only an article shows that "18." is an ordinal.
_ARTICLE = r"\b(?i:d(?:e[mnrs]|ie|as)|(?<!I )am|im|vom|zu[mr]|beim|(?:[ms]?ein|ihr|jed)e?[mnrs]?)"
_STOP = regex.compile(
    rf"(?<=(?P<article>{_ARTICLE}[ \xa0])?(?<![\w.,:])(?P<number>\d{{1,3}})"
    r"|(?<![\w'’-])(?P<word>\p{LC}\p{Ll}{0,4}))\.(?=(?P<next>,|\s+\w*))"
)
_REST_OF_DATE = regex.compile(r"\. [01]?\d\. ?\d{4}")
_UNIT = regex.compile(r"\d (\p{Ll}{1,3})\. \p{Lu}")
_VOWELLESS = regex.compile(r"[^i]|[b-df-hj-np-tv-xzбвгджзк-нп-тф-щ]+")


class Usage:
    """How a text that is not English uses its words."""

    def __init__(self, text: str) -> None:
        pieces = (text := text[: 1 << 19]).split()
        self._words = {piece.strip(',;:!?()"«»„“”') for piece in set(pieces)}
        self._words |= {*map(str.lower, pieces[:1]), *_UNIT.findall(text)}
        inner = {b for a, b in pairwise(pieces) if b.istitle() and a.islower() and a.isalpha()}
        self._nouns = {word.rstrip(".,") for word in inner}
        # What follows a stop is evidence of whether the sentence went on.
        votes, self._has_ordinals = Counter[str](), False
        for article, number, word, following in _STOP.findall(text):
            first = following.lstrip()
            self._has_ordinals |= bool(article or (number and first.islower()))
            is_likely = first[:1].isdigit() or self._is_noun(first)
            is_sure = first[:1].islower() or first == "," or _ELSEWHERE.fullmatch(word)
            votes[word.lower()] += 5 if is_sure else is_likely or -1
        self.abbreviations = {
            word
            for word, count in votes.items()
            if self._words.isdisjoint([word, word.title()]) and word
            if count > 2 or _VOWELLESS.fullmatch(word)
        }

    def _is_noun(self, word: str) -> bool:
        return word in self._nouns and word.lower() not in self._words

    def goes_on(self, text: str, stop: int) -> bool:
        """Whether a sentence goes on past the mark at `stop`."""
        if not (found := _STOP.match(text, stop, concurrent=False)):
            return False
        word, first = (found["word"] or "").lower(), found["next"].lstrip()
        if first.istitle() and first.lower() in self._words and first not in self._nouns:
            return False
        if found["number"] and _REST_OF_DATE.match(text, stop):
            return True
        if found["number"]:
            return bool(found["article"]) or (self._has_ordinals and self._is_noun(first))
        # Few sentences begin with a number.
        is_before_number = first[:1].isdigit() and len(word) < 4 and word not in self._words
        return word in self.abbreviations or is_before_number


def is_english(text: str) -> bool:
    words = text[:ENGLISH_SAMPLE].lower().replace(".", " ").split()
    return 20 * sum(map(_ENGLISH.__contains__, words)) > len(words)


def learn_usage(text: str) -> Usage | None:
    """None if the lists are enough."""
    return None if "." not in text or is_english(text) else Usage(text)
