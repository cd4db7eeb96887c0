"""Random walks from a state, keeping those that end within the rules."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ngram.arrays import Int32s, Int64s
from ngram.counting.trie import ROOT
from ngram.jit import kernel, wide
from ngram.query.automaton import ABSENT, follow, next_words, state_after
from ngram.query.conditions import FAILED, Rules
from ngram.query.steps import TOP_P_SLACK, Steps, Style
from ngram.smoothing.tables import Tables
from ngram.text.vocabulary import BOS, EOS, UNK

# Steps after which a call starts no further walk, so that its caller can look up.
ROUND = 50_000
_MAX_REMEMBERED = 20_000_000


class Walks(NamedTuple):
    """Walk i added words[offsets[i]:offsets[i + 1]] and then </s>."""

    words: Int32s
    offsets: Int64s
    spent: int
    """Steps taken, by the rejected walks too."""


class Walker:
    def __init__(self, tables: Tables, running: Steps, rules: Rules, start: int) -> None:
        self._arguments = tables, running, rules, start
        self._room = ROUND + rules.most + 1

    def walks(self, wanted: int, rng: np.random.Generator) -> Walks:
        words, offsets = np.empty(self._room, np.int32), np.zeros(min(wanted, ROUND) + 1, np.int64)
        kept, spent = _walk(*self._arguments, rng, words, offsets)
        return Walks(words[: offsets[kept]], offsets[: kept + 1], spent)


@kernel
def _walk(
    tables: Tables,
    running: Steps,
    rules: Rules,
    start: int,
    rng: np.random.Generator,
    words: Int32s,
    offsets: Int64s,
) -> tuple[int, int]:
    kept = spent = 0
    while kept + 1 < len(offsets) and spent < ROUND:
        state, progress, length = start, 0, 0
        while progress != FAILED and length <= rules.most:
            spent += 1
            entry = _draw(tables, running, state, rng)
            if entry == ABSENT:
                break
            word = tables.trie.words[entry]
            if word == EOS:
                if rules.accepts[progress] and length >= rules.least:
                    offsets[kept + 1] = offsets[kept] + length
                    kept += 1
                break
            words[offsets[kept] + length] = word
            state, progress = (
                state_after(tables.trie, entry),
                rules.moves[progress, rules.kinds[word]],
            )
            length += 1
    return kept, spent


@kernel
def _draw(tables: Tables, running: Steps, state: int, rng: np.random.Generator) -> int:
    """Draw from all the rows that `state` backs off to, again if a longer context has the word."""
    first, links = tables.trie.first, tables.trie.links
    total, scale, row = 0.0, 1.0, state
    while scale > 0:
        if first[row] < first[row + 1]:
            total += scale * running.probs[first[row + 1] - 1]
        scale, row = scale * running.backoffs[row], links[row]

    for _ in range(1000 if total > 0 else 0):  # a draw is kept at least once in `order` tries
        point, row = rng.random() * total, state
        while True:
            low, size = wide(first[row]), first[row + 1] - first[row]
            own = running.probs[low + size - 1] if size else 0.0
            if point < own or row == ROOT or not running.backoffs[row]:
                break
            point, row = (point - own) / running.backoffs[row], links[row]
        if point < own:
            while size > 1:
                half = size >> 1
                low += half * (running.probs[low + half - 1] <= point)
                size -= half
            if row == state or follow(tables, state, tables.trie.words[low])[1] == low:
                return low
    return ABSENT


class CutSmoothedWalker:
    """Top-k and top-p of a smoothed model cut across rows, so states are ranked as they come."""

    def __init__(self, tables: Tables, style: Style, rules: Rules, start: int) -> None:
        self._tables, self._style, self._rules, self._start = tables, style, rules, start
        self._options: dict[int, tuple[Sequence[float], Sequence[int], Sequence[int]]] = {}
        self._remembered = 0

    def walks(self, wanted: int, rng: np.random.Generator) -> Walks:
        rules = self._rules
        kinds, moves = rules.kinds.data, rules.moves.tolist()
        words: list[int] = []
        offsets, spent = [0], 0
        while len(offsets) <= wanted and spent < ROUND:
            state, progress, word = self._start, 0, UNK
            while progress != FAILED and len(words) - offsets[-1] <= rules.most:
                spent += 1
                running, options, states = self._options.get(state) or self._rank(state)
                if not running:
                    break
                choice = bisect_right(running, rng.random() * running[-1])
                state, word = states[choice], options[choice]
                if word == EOS:
                    break
                words.append(word)
                progress = moves[progress][kinds[word]]
            if word == EOS and rules.accepts[progress] and len(words) - offsets[-1] >= rules.least:
                offsets.append(len(words))
            del words[offsets[-1] :]
        return Walks(np.array(words, np.int32), np.array(offsets, np.int64), spent)

    def _rank(self, state: int) -> tuple[Sequence[float], Sequence[int], Sequence[int]]:
        trie, style = self._tables.trie, self._style
        logprobs, entries = next_words(self._tables, state)
        logprobs[[UNK, BOS]] = -np.inf
        top_k = min(style.top_k or len(logprobs), len(logprobs))
        least = np.partition(logprobs, -top_k)[-top_k]
        words = np.flatnonzero((logprobs >= least) & (logprobs > -np.inf))
        words = words[np.argsort(-logprobs[words], kind="stable")[:top_k]]
        running = np.exp((logprobs[words] - logprobs[words[:1]]) / style.temperature).cumsum()
        if len(words):
            size = np.searchsorted(running, (style.top_p - TOP_P_SLACK) * running[-1]) + 1
            words, running = words[:size].astype(np.int32), running[:size].copy()
        entries = entries[words]
        states = np.where(entries < len(trie.first) - 1, entries, trie.links[entries])
        self._remembered += len(words) + 50
        if self._remembered > _MAX_REMEMBERED:
            self._options, self._remembered = {}, 0
        self._options[state] = running.data, words.data, states.data
        return self._options[state]
