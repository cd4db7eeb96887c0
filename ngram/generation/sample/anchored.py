"""Walks that grow both ways from a rare word, where a backward pass would take minutes.

A chain that follows a corpus's counts can be run backwards by the same counts. Doing so from a word
to <s>, and forwards from it to </s>, gives each sentence in proportion to its probability times how
often it has the word. Keeping one in that many leaves exactly the sentences that have it.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ngram.counting.suffix_array import counting_sort
from ngram.generation.backoff import BackoffPredictor
from ngram.generation.conditions import FAILED, ConditionAutomaton, Conditions, progress_after
from ngram.generation.sample.forward import ROUND, Walks
from ngram.runtime.arrays import Int32s, Int64s
from ngram.runtime.jit import inlined, lean_kernel, stack_array, wide
from ngram.runtime.random_streams import stream_of, uniform
from ngram.store.access import (
    ABSENT,
    find_key,
    has_row,
    key_for,
    level_start,
    parent_of,
    row_start,
    row_stop,
    unigram_of,
    word_of,
)
from ngram.store.automaton import state_after
from ngram.store.columns import Column, item
from ngram.store.contents import Contents
from ngram.store.trie import ROOT, AnyTrie
from ngram.tokens.vocabulary import BOS, EOS, UNK


class LeftExtensions(NamedTuple):
    """entries[starts[e]:starts[e + 1]] are the n-grams that are e with one more word before it.

    A compact model has them only where e is one word, since the rest would outweigh the model.
    """

    starts: Int32s
    entries: Int32s


_KEPT: WeakKeyDictionary[Contents, LeftExtensions] = WeakKeyDictionary()


def left_extensions(contents: Contents) -> LeftExtensions:
    """Made once for each model, since that takes a pass over it."""
    if contents not in _KEPT:
        trie = (contents.up_to(2) if contents.is_compact else contents).tables.trie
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
        self, model: BackoffPredictor, rules: ConditionAutomaton, anchor: int, key: int
    ) -> None:
        self._contents, self._steps = model.contents, model.steps
        self._rules, self._anchor, self._key, self._walked = rules, anchor, key, 0
        # This many searches in a compact model take about as long as unpacking it.
        self._searches_left = np.array([model.contents.tables.trie.size // 2], np.int64)

    def walks(self, wanted: int) -> Walks:
        contents = self._contents
        words = np.empty(ROUND + self._rules.most + 1, np.int32)
        offsets, stream = np.zeros(min(wanted, ROUND) + 1, np.int64), np.empty(1, np.int64)
        model = contents.tables.trie, contents.counts_for("sample"), left_extensions(contents)
        started, kept, spent = _walk(
            *model,
            self._rules,
            self._anchor,
            self._key,
            self._walked,
            self._searches_left,
            stream,
            words,
            offsets,
        )
        if self._searches_left[0] < 0:  # the unpacked model makes the same walks
            self._contents, self._searches_left[0] = self._steps.full, 0
            return self.walks(wanted)
        self._walked += started
        return Walks(words[: offsets[kept]], offsets[: kept + 1], spent)


@lean_kernel
def _walk(
    trie: AnyTrie,
    counts: Column,
    left: LeftExtensions,
    rules: ConditionAutomaton,
    anchor: int,
    key: int,
    walked: int,
    searches_left: Int64s,
    stream: Int64s,
    words: Int32s,
    offsets: Int64s,
) -> tuple[int, int, int]:
    """Return the walks started and kept, and the steps taken."""
    started = kept = spent = 0
    while kept < len(offsets) - 1 and spent + rules.most < len(words) - 1:
        if searches_left[0] < 0:
            break
        stream[0] = stream_of(key, walked + started)
        sentence = words[offsets[kept] : offsets[kept] + rules.most]
        size, entry = _grow_left(trie, counts, left, anchor, searches_left, stream, sentence)
        while size <= len(sentence):
            state = state_after(trie, entry)
            entry, point = row_start(trie, state), uniform(stream, 0) * item(counts, state)
            stop = row_stop(trie, state)
            while entry + 1 < stop and point >= item(counts, entry):
                point, entry = point - item(counts, entry), entry + 1
            if entry == stop or word_of(trie, entry) == EOS:  # only a forged row is empty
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
    trie: AnyTrie,
    counts: Column,
    left: LeftExtensions,
    anchor: int,
    searches_left: Int64s,
    stream: Int64s,
    words: Int32s,
) -> tuple[int, int]:
    """Write the words up to the anchor. Return how many, and the longest n-gram that ends there."""
    entry, last, size = unigram_of(anchor), wide(ROOT), 0
    while entry != ROOT and word_of(trie, entry) != BOS and size <= len(words):
        longer = wide(ABSENT)
        if has_row(trie, entry):
            longer = _draw_longer(trie, counts, left, entry, searches_left, stream)
        if longer != ABSENT:
            entry = longer
        else:  # it is as long as the order allows, or it starts with <s>
            if last == ROOT:
                last = entry
            size = _put(words, size, word_of(trie, entry))
            entry = parent_of(trie, entry)
    written = words[:size]
    for i in range(len(written) // 2):
        written[i], written[-1 - i] = written[-1 - i], written[i]
    return size, last


@lean_kernel
def _draw_longer(
    trie: AnyTrie,
    counts: Column,
    left: LeftExtensions,
    entry: int,
    searches_left: Int64s,
    stream: Int64s,
) -> int:
    """One of the n-gram's left extensions, by their counts, or ABSENT if it has none.

    If `left` lacks them, they are those of its first word that go on with the rest of it.
    """
    keys, rest, prefix, length = stack_array(), 0, entry, 1
    while entry >= level_start(trie, length + 1):
        length += 1
    while prefix >= len(left.starts) - 1:
        row = parent_of(trie, prefix)
        keys[rest] = key_for(trie, length - rest + 1, word_of(trie, prefix), prefix, row)
        rest, prefix = rest + 1, row
    drawn = wide(ABSENT)
    if left.starts[prefix] == left.starts[prefix + 1]:
        return drawn
    point = uniform(stream, 0) * item(counts, entry)
    for place in range(left.starts[prefix], left.starts[prefix + 1]):
        longer, missing = wide(left.entries[place]), rest
        while missing and longer != ABSENT:
            missing -= 1
            longer = find_key(trie, longer, keys[missing])
            searches_left[0] -= 1
        if longer != ABSENT:
            drawn, point = longer, point - item(counts, longer)
            if point < 0:
                break
    return drawn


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
