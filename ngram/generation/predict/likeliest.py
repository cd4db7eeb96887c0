"""What the smoothed model expects after a context."""

import heapq
import math
from collections.abc import Mapping

import numpy as np

from ngram.errors import NgramError
from ngram.generation.derived import Derived
from ngram.runtime.arrays import Flags, Float64s, Int32s, frozen
from ngram.runtime.jit import kernel, wide
from ngram.store.access import ABSENT, find
from ngram.store.automaton import follow
from ngram.store.tables import Tables
from ngram.store.trie import ROOT
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import BOS, EOS, UNSEEN, Vocabulary

_NO_COLUMNS = np.empty(0, np.int32)
_NO_FLAGS = frozen(np.empty(0, np.bool_))
# Looking a word up in a row costs about as much as passing over this many of its entries.
_LOOKUP_COST = 16


def known_column(tokenizer: Tokenizer, columns: Mapping[str, int], word: str) -> int:
    """The column of what the user gave as one word, or UNSEEN."""
    if not isinstance(word, str):
        raise NgramError(f"a word is one string, not {word!r:.60}; use score for several")
    column = columns[tokenizer.normalise(word)]
    if column == UNSEEN and len(word.split()) > 1:
        raise NgramError(f"{word!r:.60} is several words; give one, or use score")
    return column


def likeliest(
    tokenizer: Tokenizer,
    vocabulary: Vocabulary,
    probs: Float64s,
    k: int,
    prefix: str,
    words_only: bool,
) -> list[tuple[str, float]]:
    """What `predict` returns, from a whole distribution."""
    columns = _NO_COLUMNS
    if prefix:
        alphabet = vocabulary.alphabet
        columns = alphabet.columns[slice(*alphabet.starting_with(typed_prefix(tokenizer, prefix)))]
        if not len(columns):
            return []
    skipped = vocabulary.is_punctuation if words_only else _NO_FLAGS
    best = sorted(_largest(probs, min(k, len(probs)), columns, skipped), reverse=True)
    return [(vocabulary[-word], prob) for prob, word in best]


def predict(
    derived: Derived, state: int, k: int, prefix: str = "", words_only: bool = False
) -> list[tuple[str, float]]:
    """The k likeliest next tokens that start with `prefix`, in any letter case."""
    tables, vocabulary = derived.model.tables, derived.model.vocabulary
    candidates = places = _NO_COLUMNS
    low = 0
    if prefix:
        alphabet = vocabulary.alphabet
        low, high = alphabet.starting_with(typed_prefix(derived.model.tokenizer, prefix))
        candidates, places = alphabet.columns[low:high], alphabet.places
    skipped = vocabulary.is_punctuation if words_only else _NO_FLAGS
    ranked, k = derived.ranked(smoothed=True), min(k, len(vocabulary))
    best = _best(tables, ranked, state, k, candidates, places, low, skipped)
    return [(vocabulary[-word], math.exp(logprob)) for logprob, word in sorted(best, reverse=True)]


def typed_prefix(tokenizer: Tokenizer, prefix: str) -> str:
    # With a letter after it, the ’ of "don’" is inside a word, and is straightened.
    return tokenizer.normalise(prefix + "x")[:-1]


@kernel
def _largest(probs: Float64s, k: int, columns: Int32s, skipped: Flags) -> list[tuple[float, int]]:
    """The k largest (prob, -word), among the `columns` if there are any."""
    markers = EOS if len(skipped) else BOS
    best, to_beat = [(0.0, 0) for _ in range(0)], (0.0, 0)
    for i in range(len(columns) or len(probs)):
        word = wide(columns[i]) if len(columns) else i
        if probs[word] < to_beat[0] or word <= markers or (len(skipped) and skipped[word]):
            continue
        if (probs[word], -word) > to_beat:
            heapq.heappush(best, (probs[word], -word))
            if len(best) > k:
                heapq.heappop(best)
            if len(best) == k:
                to_beat = best[0]
    return best


@kernel
def _best(
    tables: Tables,
    ranked: Int32s,
    state: int,
    k: int,
    candidates: Int32s,
    places: Int32s,
    low: int,
    skipped: Flags,
) -> list[tuple[float, int]]:
    """The k largest (logprob, -word), from each row that `state` backs off to.

    If there are `places`, only the `candidates`, whose places start at `low`, may be chosen.
    """
    trie, row, backoff = tables.trie, state, 0.0
    markers = EOS if len(skipped) else BOS
    best, to_beat = [(0.0, 0) for _ in range(0)], (-np.inf, 0)
    while True:
        start, size = trie.first[row], trie.first[row + 1] - trie.first[row]
        by_lookup = len(places) > 0 and len(candidates) * _LOOKUP_COST < size
        for i in range(len(candidates) if by_lookup else size):
            entry = find(trie, row, candidates[i]) if by_lookup else ranked[start + i]
            if entry == ABSENT:
                continue
            word = trie.words[entry]
            found = (backoff + tables.logprobs[entry], -wide(word))
            if found <= to_beat:
                if by_lookup:
                    continue
                break
            if (
                word > markers
                and (not len(places) or low <= places[word] < low + len(candidates))
                and not (len(skipped) and skipped[word])
                and follow(tables, state, word)[1] == entry  # else a longer context had it
            ):
                heapq.heappush(best, found)
                if len(best) > k:
                    heapq.heappop(best)
                if len(best) == k:
                    to_beat = best[0]
        if row == ROOT:
            return best
        backoff, row = backoff + tables.backoffs[row], trie.links[row]
