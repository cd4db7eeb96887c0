"""Walks that grow both ways from a rare word, where a backward pass would take minutes.

A chain that follows a corpus's counts can be run backwards by the same counts. Doing so from a word
to <s>, and forwards from it to </s>, gives each sentence in proportion to its probability times how
often it has the word. Keeping one in that many leaves exactly the sentences that have it.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ngram.counting.suffix_array import counting_sort
from ngram.generation.conditions import FAILED, ConditionAutomaton, Conditions, progress_after
from ngram.generation.sample.forward import ROUND, Walks
from ngram.runtime.arrays import Int32s, Int64s, Integers
from ngram.runtime.jit import inlined, lean_kernel, wide
from ngram.runtime.random_streams import stream_of, uniform
from ngram.store.access import has_row, parent_of, row_start, row_stop, unigram_of, word_of
from ngram.store.automaton import state_after
from ngram.store.contents import Contents
from ngram.store.trie import ROOT, Trie
from ngram.tokens.vocabulary import BOS, EOS, UNK


class LeftExtensions(NamedTuple):
    """entries[starts[e]:starts[e + 1]] are the n-grams that are e with one more word before it."""

    starts: Int32s
    entries: Int32s


_KEPT: WeakKeyDictionary[Contents, LeftExtensions] = WeakKeyDictionary()


def left_extensions(contents: Contents) -> LeftExtensions:
    """Made once for each model, since that takes a pass over it."""
    if contents not in _KEPT:
        trie = contents.tables.trie
        entries = np.empty(trie.size, np.int32)
        suffixes = trie.links_of(slice(0, trie.size)).astype(np.int32, copy=False)
        # One thread, as each would need a tally for every context.
        _KEPT[contents] = LeftExtensions(
            counting_sort(suffixes, trie.row_count, entries, 1), entries
        )
    return _KEPT[contents]


def rarest_required_word(contents: Contents, conditions: Conditions) -> int | None:
    """Its column, or None if there is none or the counts cannot be run backwards."""
    trie, counts = contents.tables.trie, contents.counts
    if counts is None or counts[unigram_of(UNK)] or trie.order == 1 or trie.entry_type != np.int32:
        return None
    words = [word for phrase in (*conditions.contains, conditions.ends_with) for word in phrase]
    columns = [contents.vocabulary.columns[word] for word in words]
    rarest = max(columns, default=None)  # the vocabulary is in order of falling count
    return rarest if rarest is not None and counts[unigram_of(rarest)] else None


class AnchoredWalker:
    def __init__(
        self,
        contents: Contents,
        left: LeftExtensions,
        rules: ConditionAutomaton,
        anchor: int,
        key: int,
    ) -> None:
        counts = contents.counted("sample")
        self._model = counts.trie, counts.values, left
        self._rules, self._anchor, self._key, self._walked = rules, anchor, key, 0

    def walks(self, wanted: int) -> Walks:
        words = np.empty(ROUND + self._rules.most + 1, np.int32)
        offsets, stream = np.zeros(min(wanted, ROUND) + 1, np.int64), np.empty(1, np.int64)
        started, kept, spent = _walk(
            *self._model, self._rules, self._anchor, self._key, self._walked, stream, words, offsets
        )
        self._walked += started
        return Walks(words[: offsets[kept]], offsets[: kept + 1], spent)


@lean_kernel
def _walk(
    trie: Trie,
    counts: Integers,
    left: LeftExtensions,
    rules: ConditionAutomaton,
    anchor: int,
    key: int,
    walked: int,
    stream: Int64s,
    words: Int32s,
    offsets: Int64s,
) -> tuple[int, int, int]:
    """Return the walks started and kept, and the steps taken."""
    started = kept = spent = 0
    while kept < len(offsets) - 1 and spent + rules.most < len(words) - 1:
        stream[0] = stream_of(key, walked + started)
        sentence = words[offsets[kept] : offsets[kept] + rules.most]
        size, entry = _grow_left(trie, counts, left, anchor, stream, sentence)
        while size <= len(sentence):
            state = state_after(trie, entry)
            entry, point = row_start(trie, state), uniform(stream, 0) * counts[state]
            while point >= counts[entry] and entry + 1 < row_stop(trie, state):
                point, entry = point - counts[entry], entry + 1
            if word_of(trie, entry) == EOS:
                break
            size = _put(sentence, size, word_of(trie, entry))
        started, spent = started + 1, spent + size + 1
        is_within = rules.least <= size <= len(sentence)
        if is_within and uniform(stream, 0) * _uses(rules, sentence[:size], anchor) < 1:
            kept += 1
            offsets[kept] = offsets[kept - 1] + size
    return started, kept, spent


@inlined
def _grow_left(
    trie: Trie, counts: Integers, left: LeftExtensions, anchor: int, stream: Int64s, words: Int32s
) -> tuple[int, int]:
    """Write the words up to the anchor. Return how many, and the longest n-gram that ends there."""
    entry, last, size = unigram_of(anchor), wide(ROOT), 0
    while entry != ROOT and word_of(trie, entry) != BOS and size <= len(words):
        if has_row(trie, entry) and left.starts[entry] < left.starts[entry + 1]:
            place, point = left.starts[entry], uniform(stream, 0) * counts[entry]
            while point >= counts[left.entries[place]] and place + 1 < left.starts[entry + 1]:
                point, place = point - counts[left.entries[place]], place + 1
            entry = wide(left.entries[place])
        else:  # it is as long as the order allows, or it starts with <s>
            if last == ROOT:
                last = entry
            size = _put(words, size, word_of(trie, entry))
            entry = parent_of(trie, entry)
    written = words[:size]
    for i in range(len(written) // 2):
        written[i], written[-1 - i] = written[-1 - i], written[i]
    return size, last


@inlined
def _put(words: Int32s, size: int, word: int) -> int:
    """A size past the array's means that the walk is too long."""
    if size < len(words):
        words[size] = word
    return size + 1


@inlined
def _uses(rules: ConditionAutomaton, words: Int32s, anchor: int) -> float:
    """How often the sentence has the anchor; infinitely often if it breaks the rules."""
    progress, uses = 0, 0.0
    for word in words:
        progress = progress_after(rules, progress, wide(word))
        if progress == FAILED:
            return np.inf
        uses += word == anchor
    return uses if rules.accepts[progress] else np.inf
