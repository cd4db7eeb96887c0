"""How kernels read a model. Outside the store, nothing indexes a trie's arrays.

First come the accessors of one entry, then the searches of a row, then the back-off rule.

A *row* is the entries that continue one context, and is named by that context's entry. A row is
sorted by word, and searched by *key*: the word itself in a full model, and mostly a rank in a
compact one. Each accessor is inlined, so in a full model it costs no more than indexing.
"""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numpy as np

from ngram.runtime.arrays import Float32s, Float64s, Int32s, Int64s, Integers
from ngram.runtime.jit import at, double, inlined, kernel, lean_kernel, wide
from ngram.store.tables import AnyTables
from ngram.store.trie import ROOT, AnyTrie, Trie, item, length_of, prefetch_item
from ngram.tokens.vocabulary import UNK, UNSEEN

ABSENT = -1
# A search cuts its range into 2, 4 or 8 parts at a step. Halving reads least. Cutting eight ways
# reads more, but all at once, and so waits for memory a third as often.
_HALVES, _QUARTERS, _EIGHTHS = 1, 2, 3
# Words in a line of the processor's cache. A range this short is searched without waiting.
_LINE = 16
_SEARCHES_AT_ONCE = 256

_Rest = ParamSpec("_Rest")
_Result = TypeVar("_Result")


def _by_layout(
    for_full: Callable[Concatenate[Trie, _Rest], _Result],
) -> Callable[Concatenate[AnyTrie, _Rest], _Result]:
    """An accessor that has another body in `packed/trie.py`."""
    return cast(Any, inlined(for_full))  # type: ignore[no-any-return]


@inlined
def row_start(trie: AnyTrie, row: int) -> int:
    return wide(item(trie.first, row))


@inlined
def row_stop(trie: AnyTrie, row: int) -> int:
    return wide(item(trie.first, row + 1))


@_by_layout
def word_of(trie: Trie, entry: int) -> int:
    """The last word of the n-gram."""
    return wide(trie.words[at(entry)])


@_by_layout
def link_of(trie: Trie, entry: int) -> int:
    """The entry of the longest suffix of the n-gram that the trie has."""
    return wide(trie.links[at(entry)])


@inlined
def logprob_of(tables: AnyTables, entry: int) -> float:
    return double(item(tables.logprobs, entry))


@inlined
def backoff_of(tables: AnyTables, row: int) -> float:
    return double(item(tables.backoffs, row))


@inlined
def has_row(trie: AnyTrie, entry: int) -> bool:
    """Entries of the top order have none."""
    return entry < length_of(trie.first) - 1


@inlined
def level_start(trie: AnyTrie, k: int) -> int:
    """The first k-gram. Shorter n-grams have lower entries."""
    return wide(trie.levels[k])


@_by_layout
def parent_of(trie: Trie, entry: int) -> int:
    """The entry of the same n-gram without its last word. This takes a search."""
    return wide(np.searchsorted(trie.first, entry, side="right")) - 1


@inlined
def unigram_of(word: int) -> int:
    return ROOT + 1 + word


@_by_layout
def entry_count(trie: Trie) -> int:
    return len(trie.words)


@_by_layout
def key_of(trie: Trie, entry: int) -> int:
    return wide(trie.words[at(entry)])


@_by_layout
def key_for(trie: Trie, length: int, word: int, suffix: int, suffix_row: int) -> int:
    """An n-gram's key, from its last word, its suffix's entry (or ABSENT) and that one's row."""
    return wide(word)


@_by_layout
def find(trie: Trie, row: int, word: int) -> int:
    """The entry of `word` in `row`, or ABSENT."""
    return unigram_of(word) if row == ROOT else find_key(trie, row, word)


@inlined
def find_key(trie: AnyTrie, row: int, key: int) -> int:
    """The entry of `key` in a row other than the root's, or ABSENT."""
    low, size = _search_range(trie, row, key)
    while size > _LINE:
        low, size = _narrow(trie, low, size, key, _EIGHTHS)
    return _finish_search(trie, low, size, key, _LINE)


@lean_kernel
def find_many(trie: AnyTrie, keys: Int32s, places: Integers, scratch: Integers) -> None:
    """Replace each row in `places` by the entry of its key there, or ABSENT. ABSENT stays so.

    Only a full trie's root can be among the rows, as a packed one's unigrams have no keys.
    The searches are interleaved, a step each, so that their cache misses overlap. `scratch` has two
    rows as long as `places`. It is quickest with a few hundred searches, after `prefetch_row`.
    """
    _find_interleaved(trie, keys, places, scratch, _HALVES, 1)


@inlined
def find_few(trie: AnyTrie, keys: Int32s, places: Integers, scratch: Integers) -> None:
    """`find_many` for the words of one sentence, which are too few to hide the cache misses."""
    _find_interleaved(trie, keys, places, scratch, _QUARTERS, _LINE)


@inlined
def _find_interleaved(
    trie: AnyTrie, keys: Int32s, places: Integers, scratch: Integers, bits: int, short: int
) -> None:
    """Narrow each range, 2 ** `bits` ways a turn, to at most `short` entries; then finish."""
    sizes, queue, searching = scratch[0], scratch[1], 0
    for i in range(len(places)):
        row = places[i]
        low, size = _search_range(trie, max(row, ROOT), keys[i])
        # The root's row needs no search, and ABSENT gets an empty range.
        low = low if row > ROOT else unigram_of(keys[i])
        size = size if row > ROOT else wide(row == ROOT)
        places[i], sizes[i] = low, size
        # A branch-free append: the item is overwritten unless the count goes up.
        queue[at(searching)] = i
        searching += size > short
    # A compact model must read a block's offset to prefetch it. In this loop those reads overlap.
    for i in range(len(places)):
        _prefetch_step(trie, wide(places[i]), wide(sizes[i]), bits, short)
    while searching:
        waiting, searching = searching, 0
        for turn in range(waiting):
            i = at(queue[turn])
            low, size = _narrow(trie, wide(places[i]), wide(sizes[i]), keys[i], bits)
            places[i], sizes[i] = low, size
            _prefetch_step(trie, low, size, bits, short)
            queue[at(searching)] = i
            searching += size > short
    for i in range(len(places)):
        places[i] = _finish_search(trie, wide(places[i]), wide(sizes[i]), keys[i], short)


@inlined
def _search_range(trie: AnyTrie, row: int, key: int) -> tuple[int, int]:
    """A row is sorted, so key k is among its first k + 1 entries. Common words have low keys."""
    low = row_start(trie, row)
    return low, min(row_stop(trie, row) - low, key + 1)


@inlined
def _narrow(trie: AnyTrie, low: int, size: int, key: int, bits: int) -> tuple[int, int]:
    """Keep the one of 2 ** bits parts that can hold the key, without a branch to mispredict."""
    part, last, passed = size >> bits, (1 << bits) - 1, 0
    for way in range(1, last + 1):
        # The sign of the difference, since the compiler would turn a comparison into a branch.
        passed -= (key_of(trie, low + way * part) - key - 1) >> 31
    return low + passed * part, size - last * part


@inlined
def _finish_search(trie: AnyTrie, low: int, size: int, key: int, most: int) -> int:
    """Finish a search of up to `most` entries. It always takes the same steps, which is quicker."""
    low, is_empty = min(low, entry_count(trie) - 1), size == 0  # an empty row may start at the end
    while most > 1:
        low, size = _narrow(trie, low, size, key, _HALVES)
        most >>= 1
    # All bits set, which is ABSENT, unless the key is there.
    return low | (-((key_of(trie, low) ^ key) | is_empty) >> 31)


@inlined
def _prefetch_step(trie: AnyTrie, low: int, size: int, bits: int, short: int) -> None:
    if bits == _HALVES or size > short:
        for way in range(1, 1 << bits):
            prefetch_word(trie, low + way * (size >> bits))
    else:
        prefetch_word(trie, low)
        prefetch_word(trie, low + size - 1)
        prefetch_item(trie.first, low + (size >> 1))  # the row of the entry that will be found


def find_entries(trie: AnyTrie, rows: Integers, words: Int32s) -> Int64s:
    """The entry of each word in its row; ABSENT if it is not there or the row is ABSENT."""
    entries, words = rows.astype(np.int64), np.array(words, np.int32)
    if isinstance(trie, Trie):  # where words are keys
        _find_in_blocks(trie, words, entries, np.empty((2, _SEARCHES_AT_ONCE), np.int64))
    else:
        _find_each(trie, words, entries)
    return entries


@lean_kernel
def _find_in_blocks(trie: Trie, words: Int32s, places: Int64s, scratch: Int64s) -> None:
    for start in range(0, len(places), _SEARCHES_AT_ONCE):
        block = places[start : start + _SEARCHES_AT_ONCE]
        for row in block:
            prefetch_row(trie, row)
        find_many(trie, words[start : start + _SEARCHES_AT_ONCE], block, scratch)


@lean_kernel
def _find_each(trie: AnyTrie, words: Int32s, places: Int64s) -> None:
    for i in range(len(places)):
        if places[i] != ABSENT:
            places[i] = find(trie, places[i], wide(words[i]))


# These start a read from memory without waiting for it. Any number is safe.


@inlined
def prefetch_row(trie: AnyTrie, row: int) -> None:
    prefetch_item(trie.first, row)


@inlined
def prefetch_search(trie: AnyTrie, row: int, word: int) -> None:
    """The first reads of `find`. Unlike the others, this needs a real row."""
    low, size = _search_range(trie, row, word)
    _prefetch_step(trie, low, size, _EIGHTHS, _LINE)


@_by_layout
def prefetch_word(trie: Trie, entry: int) -> None:
    prefetch_item(trie.words, entry)


@_by_layout
def prefetch_link(trie: Trie, entry: int) -> None:
    prefetch_item(trie.links, entry)


@inlined
def prefetch_logprob(tables: AnyTables, entry: int) -> None:
    prefetch_item(tables.logprobs, entry)


@inlined
def prefetch_backoff(tables: AnyTables, row: int) -> None:
    prefetch_item(tables.backoffs, row)


# The back-off rule. A *state* is the entry of the longest context that has a row.


@inlined
def state_after(trie: AnyTrie, entry: int) -> int:
    return entry if has_row(trie, entry) else link_of(trie, entry)


def states_after(trie: AnyTrie, entries: Integers) -> Integers:
    """`state_after` for many entries at once."""
    states = np.where(entries < trie.row_count, entries, trie.links_of(entries))
    return states.astype(trie.entry_type)


@inlined
def follow(tables: AnyTables, state: int, word: int) -> tuple[float, int]:
    """Return log P(word | state), and the entry of the longest n-gram that matched."""
    logprob, row = 0.0, state
    while True:
        entry = find(tables.trie, row, word)
        if entry != ABSENT:
            return logprob + logprob_of(tables, entry), entry
        logprob += backoff_of(tables, row)
        row = link_of(tables.trie, row)


@inlined
def shorter_logprob(tables: AnyTables, row: int, entry: int) -> float:
    """log P(the entry's word | the context that its row backs off to)."""
    trie = tables.trie
    link, lower = link_of(trie, entry), link_of(trie, row)
    logprob = logprob_of(tables, link)
    while link < row_start(trie, lower) and lower != ROOT:  # the suffix was pruned
        logprob += backoff_of(tables, lower)
        lower = link_of(trie, lower)
    return logprob


def next_words(tables: AnyTables, state: int) -> Float64s:
    """The log-probability that `follow` gives, for every word at once."""
    trie, rows, backoff = tables.trie, [], 0.0
    while True:
        row = slice(state, state + 1)
        rows.append((trie.entries(row), backoff))
        if state == ROOT:
            break
        backoff += tables.backoffs[row].item()
        state = trie.links_of(row).item()
    logprobs: Float64s = np.add(tables.logprobs[rows.pop()[0]], backoff, dtype=np.float64)
    for entries, backoff in reversed(rows):
        logprobs[trie.words_of(entries)] = tables.logprobs[entries] + np.float64(backoff)
    return logprobs


@kernel
def fill_next_words(tables: AnyTables, unigrams: Float32s, states: Int64s, out: Float32s) -> None:
    """`next_words` for many states, in single precision, with a row of `out` for each."""
    trie = tables.trie
    rows, backoffs = np.empty(len(trie.levels), np.int64), np.empty(len(trie.levels))
    _prefetch_states(tables, states)
    for i in range(len(states)):
        target, depth = out[i], 0
        rows[0], backoffs[0] = states[i], 0.0
        while rows[depth] != ROOT:
            rows[depth + 1] = link_of(trie, rows[depth])
            backoffs[depth + 1] = backoffs[depth] + backoff_of(tables, rows[depth])
            depth += 1
        backoff = np.float32(backoffs[depth])
        for word in range(len(target)):
            target[word] = unigrams[word] + backoff
        for longer in range(depth - 1, -1, -1):
            row, backoff = rows[longer], np.float32(backoffs[longer])
            for entry in range(row_start(trie, row), row_stop(trie, row)):
                target[at(word_of(trie, entry))] = item(tables.logprobs, entry) + backoff


@inlined
def _prefetch_states(tables: AnyTables, states: Int64s) -> None:
    for state in states:
        prefetch_row(tables.trie, state)
        prefetch_link(tables.trie, state)
        prefetch_backoff(tables, state)


@lean_kernel
def advance_all(
    tables: AnyTables, unseen_share: float, states: Int64s, columns: Int64s, logprobs: Float64s
) -> None:
    """Replace each state by the one after its column, whose log-probability is noted."""
    _prefetch_states(tables, states)
    for i in range(len(states)):
        logprob, entry = follow(tables, states[i], max(columns[i], UNK))
        logprobs[i] = logprob + (unseen_share if columns[i] == UNSEEN else 0.0)
        states[i] = state_after(tables.trie, entry)
