"""Suggesting words to someone who is typing, and putting the one that they take into their text.

In: the text before the caret. Out: the likeliest words that begin with its last, unfinished word.
A subword model's words are found by a search (`_WordFinder`). The page and `ngram shell` both
insert a suggestion by an `Edit`.
"""

import heapq
import math
from bisect import bisect_left
from functools import partial
from typing import NamedTuple

import numpy as np
import regex

from ngram.corpus.sentences import ENDS, last_sentence
from ngram.corpus.text import Text
from ngram.errors import NgramError, option
from ngram.generation.conditions import Blocklist, best_allowed
from ngram.generation.likeliest import with_typed_capitals, word_key
from ngram.generation.predictor import Predictor, Ranking
from ngram.generation.prompt import Prompt, from_opening_quote, respelled, sentence_gap
from ngram.generation.typos import is_plain_word, near_words
from ngram.runtime.arrays import Int64s
from ngram.store.contents import Contents, once_per_model
from ngram.store.trie import unigram_slice
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import MARKERS, without_markers
from ngram.tokens.words import LETTER
from ngram.tokens.writing.writer import DROP, KEEP

# The words of French, Italian and Catalan that lose their vowel to the next, as in l'église.
_ELISION = regex.compile(
    r"((?:[cdjlmnst]|(?:jus|lors|puis|quoi)?qu|(?:a|da|de|ne|su|que)ll|un|quest)['’])"
    r"([aehiouyàâäéèêëíìîïóòôöúùûüæœ].*)",
    regex.IGNORECASE,
).fullmatch

_WORD_PART = regex.compile(r" |[ '’-]?\w+").fullmatch
_OPENER = regex.compile(r"""(?:[(\[“‘]|(?<!\S)["'])\Z""").search
# Beginnings of words that are tried for each suggestion asked for.
_TRIES = 30

# A slip is looked for from this many letters on, unless a word that begins so is this likely.
_FEWEST_LETTERS, _GOOD_MATCH = 3, 1e-4
# So many near words are scored, and those that are far less likely than the best are dropped.
_NEAR, _FAR_LESS_LIKELY = 150, 100

_NOT_IN_WORD = regex.compile(rf"(?!['’]?[{LETTER}\p{{M}}])", regex.VERSION1)
_STOPS = f",;:、，；：،{ENDS}"
_CLOSERS = f" \n{_STOPS})]}}）」』'’”-–—/"
_PROSE = Tokenizer()


def predict(
    predictor: Predictor, context: Text, k: int, prefix: str, bos: bool, blocklist: Blocklist | None
) -> list[tuple[str, float]]:
    if not isinstance(prefix, str | None):
        raise NgramError(f"{option('prefix')} must be a string, not {prefix!r:.60}")
    ranking = predictor.ranking(predictor.start(context, bos))

    def best(n: int) -> list[tuple[str, float]]:
        return [(predictor.word(column), prob) for column, prob in ranking(n, prefix, False)]

    if blocklist is None:
        return best(k)
    given = Prompt(predictor.words, context, bos)

    def written(prediction: tuple[str, float]) -> str:
        return given.added_in(given.write(without_markers([*given.tokens, prediction[0]]), KEEP))

    return best_allowed(blocklist, best, k, written, given.text)


def suggest(predictor: Predictor, text: Text, k: int, blocklist: Blocklist | None) -> list[str]:
    tokenizer = predictor.contents.tokenizer
    tokens, prefix = tokenizer.split_typing(text)
    if not isinstance(text, str):
        text = tokenizer.join(tokens) + " " * (not tokenizer.is_characters)
    before = text[: len(text) - len(prefix)]
    if tokenizer.is_subword:
        finder = word_finder(predictor.contents)

        def best(n: int) -> list[str]:
            found = finder.words(predictor, text, tokens, prefix, n)
            return [with_typed_capitals(word, prefix) for word in found]

        return best_allowed(blocklist, best, k, str, before)
    state = predictor.start(from_opening_quote(predictor, tokens, before))
    may_have_slip = (
        len(prefix) >= _FEWEST_LETTERS and is_plain_word(prefix) and not split_elision(prefix)
    )
    ranking = _with_near_words(predictor, state) if may_have_slip else predictor.ranking(state)
    return best_allowed(blocklist, partial(suggestions, predictor, ranking, prefix), k, str, before)


def _with_near_words(predictor: Predictor, state: int) -> Ranking:
    """A ranking that allows for a slip in the prefix, if no word that begins so is likely."""
    ranking = predictor.ranking(state)

    def rank(k: int, prefix: str, suggesting: bool) -> list[tuple[int, float]]:
        exact = ranking(k, prefix, suggesting)
        best = exact[0][1] if exact else 0.0
        if best >= _GOOD_MATCH:
            return exact
        slips = near_words(predictor, prefix, _NEAR, is_known=False, is_unfinished=True)
        near = [
            (column, math.exp(predictor.advance(state, column)[0] - cost))
            for column, cost in slips
            if cost
        ]
        least = max([best, *(prob for _, prob in near)]) / _FAR_LESS_LIKELY
        ranked = sorted(exact + [each for each in near if each[1] > least], key=lambda e: -e[1])
        # What was typed may be meant after all, so its best match comes second at worst.
        return list(dict.fromkeys([*ranked[:1], *exact[:1], *ranked]))[:k]

    return rank


def suggestions(predictor: Predictor, ranking: Ranking, prefix: str, k: int) -> list[str]:
    """The k likeliest words that begin with `prefix`, each in its likeliest case."""
    if predictor.contents.tokenizer.is_characters:
        return [predictor.word(column) for column, _ in ranking(k, prefix, True)]
    words = _distinct_words(predictor, ranking, k, prefix)
    if len(words) < k and (parts := split_elision(prefix)):
        for key, word in _distinct_words(predictor, ranking, k, parts[1]).items():
            words.setdefault(word_key(parts[0]) + key, parts[0] + word)
    return [with_typed_capitals(word, prefix) for word in words.values()][:k]


def split_elision(prefix: str) -> tuple[str, str] | None:
    """An elided word, and the start of the word after it."""
    match = _ELISION(prefix)
    return (match[1], match[2]) if match else None


def _distinct_words(predictor: Predictor, ranking: Ranking, k: int, prefix: str) -> dict[str, str]:
    """At least k words by `word_key`, if there are so many."""
    asked = k + 2
    while True:
        words: dict[str, str] = {}
        ranked = ranking(asked, prefix, True)
        for column, _ in ranked:
            word = predictor.word(column)
            words.setdefault(word_key(word), word)
        if len(words) >= k or len(ranked) < asked:
            return words
        asked *= 2


class _WordFinder:
    """Searches, likeliest first, through the ways to spell one word in tokens."""

    def __init__(self, contents: Contents) -> None:
        self._trie = contents.tables.trie
        self._subwords = subwords = contents.tokenizer.subwords
        surfaces = map(subwords.surface, contents.vocabulary[len(MARKERS) :])
        self._texts = [""] * len(MARKERS) + [t if _WORD_PART(t) else "" for t in surfaces]
        self._begins = np.array([text.startswith(" ") for text in self._texts])
        self._continues = np.array(list(map(bool, self._texts))) & ~self._begins
        # Some tokenizers mark no space on a sentence's first word.
        is_marked = subwords.split("a") == subwords.split_inside(" a")
        self._opens = self._begins if is_marked else self._continues
        folded = [text.lstrip().casefold() for text in self._texts]
        self._columns = np.array(sorted(range(len(folded)), key=folded.__getitem__))
        self._sorted = sorted(folded)

    def words(
        self, predictor: Predictor, text: str, tokens: list[str], prefix: str, k: int
    ) -> dict[str, float]:
        """The k likeliest words after `tokens` that start with `prefix`, with which `text` ends.

        Each comes with the probability of its likeliest spelling.
        """
        before = text.removesuffix(prefix)[-2:]
        if not tokens or before.endswith("\n"):
            is_first = self._opens
        elif _OPENER(before) and self._subwords.keeps_spaces:
            is_first = self._continues
        else:
            is_first = self._begins
        state, prefix = predictor.start(tokens), prefix.casefold()
        found: dict[str, float] = {}
        # Minus the log-probability, the text, its last token (0: none yet; -1: whole), the state.
        waiting = [(0.0, "", 0, state)]
        for _ in range(_TRIES * k + len(prefix)):
            if not waiting or len(found) == k:
                break
            cost, word, last, state = heapq.heappop(waiting)
            if last < 0:
                found.setdefault(word, math.exp(-cost))
                continue
            probs, rest = predictor.probs(state)[: len(self._texts)], prefix[len(word.casefold()) :]
            if word and not rest and (ends := probs[~self._continues].sum()):
                heapq.heappush(waiting, (cost - np.log(ends), word, -1, state))
            columns = self._fitting(rest)
            columns = self._seen_after(last, columns) if last else columns[is_first[columns]]
            for column in columns[np.argsort(-probs[columns], kind="stable")[: 4 * k]].tolist():
                logprob, after = predictor.advance(state, column)
                if logprob > -np.inf:
                    longer = (word + self._texts[column]).lstrip()
                    heapq.heappush(waiting, (cost - logprob, longer, column, after))
        return found

    def _fitting(self, rest: str) -> Int64s:
        """The tokens that begin with `rest`, or that it begins with."""
        bounds = [(rest[:i], rest[:i] + "\0") for i in range(min(len(rest), 100))]
        spans = [
            self._columns[bisect_left(self._sorted, low) : bisect_left(self._sorted, high)]
            for low, high in [*bounds, (rest, rest + "\U0010ffff")]
        ]
        return np.sort(np.concatenate(spans))

    def _seen_after(self, last: int, columns: Int64s) -> Int64s:
        """Smoothing lets any piece follow any other, which would make up words."""
        trie = self._trie
        if trie.order == 1:
            return columns[:0]
        seen = trie.words_of(trie.entries(unigram_slice(last)))
        return columns[np.isin(columns, seen[self._continues[seen]])]


# Making one takes a pass over the vocabulary.
word_finder = once_per_model(_WordFinder)


class Edit(NamedTuple):
    """`text` and `space` take the place of `typed` and `rest`, which lie either side of the caret.

    These are strings and not offsets, since languages differ in how they count characters.
    """

    typed: str
    rest: str
    text: str
    space: str
    closers: str
    """If there are any, the caret goes after `space`, and typing one of them removes the space.
    Otherwise the caret goes before it."""


def word_edit(tokenizer: Tokenizer, before: str, word: str, after: str = "") -> Edit:
    """A word replaces the one that is being typed, however unlike the two are."""
    typed = tokenizer.split_typing(before)[1]
    return _edit(tokenizer, before, word if typed else _gap(tokenizer, before, word) + word, after)


def continuation_edit(predictor: Predictor, before: str, added: str, after: str = "") -> Edit:
    """`added` follows what was typed, which changes only to give a name its capital."""
    tokenizer = predictor.contents.tokenizer
    text = tokenizer.split_typing(before)[1] + added
    first = _leading_letters(text)
    if (known := respelled(predictor, [first], bos=False)[0]).lower() == first:
        text = known + text.removeprefix(first)
    return _edit(tokenizer, before, text, after)


def _edit(tokenizer: Tokenizer, before: str, text: str, after: str) -> Edit:
    typed = tokenizer.split_typing(before)[1]
    rest = _replaced_rest(tokenizer, before, typed, text, after)
    following = after.removeprefix(rest).partition("\n")[0]
    # Punctuation that is there already is not written twice.
    if following.startswith(tuple(_STOPS)):
        text = text.rstrip(_STOPS)
    elif following.startswith(tuple('"”)]')):
        text = text.removesuffix(following[0])
    written = before.removesuffix(typed) + text
    line = written.rpartition("\n")[2]
    closers = _CLOSERS + '"' * (line.count('"') % 2)
    # Whether a space comes next depends on the script, so the last letter stands for the next word.
    space = _gap(tokenizer, written, next(filter(str.isalnum, reversed(text)), "a"))
    if following:
        return Edit(typed, rest, text, "" if following[0] in closers else space, "")
    return Edit(typed, rest, text, space, closers if space else "")


def _replaced_rest(tokenizer: Tokenizer, before: str, typed: str, text: str, after: str) -> str:
    """The part of the caret's word that lies after it."""
    is_in_word = before[-1:].isalnum() if tokenizer.is_characters else bool(typed)
    # What is there already is only stepped over, so taking "keeper" leaves "keeper's" whole.
    if len(text) > len(typed) and (typed + after).startswith(text):
        shared = text.removeprefix(typed)
        if is_in_word and (tokenizer.is_characters or not after[len(shared) :][:1].isalnum()):
            return shared
    return _leading_letters(after) if is_in_word else ""


def _leading_letters(text: str) -> str:
    return _NOT_IN_WORD.split(text, maxsplit=1)[0]


def _gap(tokenizer: Tokenizer, before: str, word: str) -> str:
    """The space, if any, that the model's own writing would put before the word."""
    sentence = last_sentence(before, tokenizer.newlines)
    if not sentence or sentence[-1].isspace():
        return sentence_gap(before)
    if tokenizer.is_characters:
        return ""
    writer = tokenizer if tokenizer.has_word_tokens and tokenizer.punctuation else _PROSE
    tokens = writer.prompt_tokens(sentence)
    written = writer.kind.write([*tokens, word], len(tokens), sentence, DROP).text
    return " " if written.startswith(f"{sentence} ") else ""
