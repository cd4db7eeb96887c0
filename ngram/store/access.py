"""How kernels read a model. Outside this package, nothing indexes the store's arrays.

A *row* is the entries that continue one context, and is named by that context's entry. Each
accessor is inlined, so in a full model it costs what the index would. A row is sorted by word, and
searched by *key*: the word itself in a full model, and mostly a rank in a compact one.
"""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numpy as np

from ngram.runtime.arrays import Int32s, Integers
from ngram.runtime.jit import at, double, inlined, lean_kernel, wide
from ngram.store.columns import item, length_of, prefetch_item
from ngram.store.tables import AnyTables
from ngram.store.trie import ROOT, AnyTrie, Trie

ABSENT = -1
# A search cuts its range into 2, 4 or 8 parts at a step. Halving reads least. Cutting eight ways
# reads more, but all at once, and so waits for memory a third as often.
_HALVES, _QUARTERS, _EIGHTHS = 1, 2, 3
# Words in a line of the processor's cache. A range this short is searched without waiting.
_LINE = 16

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
    return _settle(trie, low, size, key, _LINE)


@lean_kernel
def find_many(trie: AnyTrie, keys: Int32s, places: Integers, scratch: Integers) -> None:
    """Replace each row in `places` by the entry of its key there, or ABSENT. ABSENT stays so.

    Only a full trie's root can be among the rows, as a packed one's unigrams have no keys.
    The searches take turns, a step each, so that their waits for memory overlap. `scratch` has two
    rows as long as `places`. It is quickest with a few hundred searches, after `prefetch_row`.
    """
    _find_by_turns(trie, keys, places, scratch, _HALVES, 1)


@inlined
def find_few(trie: AnyTrie, keys: Int32s, places: Integers, scratch: Integers) -> None:
    """`find_many` for the words of one sentence, which are too few to hide each other's waits."""
    _find_by_turns(trie, keys, places, scratch, _QUARTERS, _LINE)


@inlined
def _find_by_turns(
    trie: AnyTrie, keys: Int32s, places: Integers, scratch: Integers, bits: int, short: int
) -> None:
    """Narrow each range, 2 ** `bits` ways a turn, to at most `short` entries; then settle it."""
    sizes, queue, searching = scratch[0], scratch[1], 0
    for i in range(len(places)):
        row = places[i]
        low, size = _search_range(trie, max(row, ROOT), keys[i])
        # The root's row needs no search, and ABSENT gets an empty range.
        low = low if row > ROOT else unigram_of(keys[i])
        size = size if row > ROOT else wide(row == ROOT)
        places[i], sizes[i] = low, size
        # It stays in the queue only if the count goes up, which spares a branch.
        queue[at(searching)] = i
        searching += size > short
    # A compact model reads where a block is before it can prefetch it. Short loops overlap that.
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
        places[i] = _settle(trie, wide(places[i]), wide(sizes[i]), keys[i], short)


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
def _settle(trie: AnyTrie, low: int, size: int, key: int, most: int) -> int:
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
