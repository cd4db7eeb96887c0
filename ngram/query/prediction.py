"""What the smoothed model expects after a context."""

import heapq
import math

import numpy as np

from ngram.arrays import Flags, Float64s, Int32s, frozen
from ngram.contents import Contents
from ngram.counting.trie import ROOT
from ngram.jit import kernel, wide
from ngram.query.automaton import ABSENT, find, follow, next_words
from ngram.query.derived import Derived
from ngram.smoothing.tables import Tables
from ngram.text.vocabulary import BOS, EOS

_NO_COLUMNS = np.empty(0, np.int32)
_NO_FLAGS = frozen(np.empty(0, np.bool_))
# Looking a word up in a row costs about as much as passing over this many of its entries.
_LOOKUP_COST = 16


def distribution(model: Contents, state: int) -> Float64s:
    probs: Float64s = np.exp(next_words(model.tables, state)[0])
    # The tables are single precision, and rng.choice wants a sum closer to 1 than that gives.
    return probs / total if (total := probs.sum()) else probs


def predict(
    derived: Derived, state: int, k: int, prefix: str = "", words_only: bool = False
) -> list[tuple[str, float]]:
    """The k likeliest next tokens that start with `prefix`, in any letter case."""
    tables, vocabulary = derived.model.tables, derived.model.vocabulary
    candidates = places = _NO_COLUMNS
    low = 0
    if prefix:
        alphabet = vocabulary.alphabet
        # With a letter after it, the ’ of "don’" is inside a word, and is straightened.
        low, high = alphabet.starting_with(derived.model.tokenizer.normalise(prefix + "x")[:-1])
        candidates, places = alphabet.columns[low:high], alphabet.places
    skipped = vocabulary.is_punctuation if words_only else _NO_FLAGS
    ranked, k = derived.ranked(smoothed=True), min(k, len(vocabulary))
    best = _best(tables, ranked, state, k, candidates, places, low, skipped)
    return [(vocabulary[-word], math.exp(logprob)) for logprob, word in sorted(best, reverse=True)]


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
