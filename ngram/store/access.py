"""How kernels read a model. Outside this package, nothing indexes the store's arrays.

A *row* is the entries that continue one context, and is named by that context's entry. Each
accessor is inlined, so it costs what the index would.
"""

import numpy as np

from ngram.runtime.arrays import Int32s, Integers
from ngram.runtime.jit import at, double, inlined, lean_kernel, prefetch, wide
from ngram.store.tables import Tables
from ngram.store.trie import ROOT, Trie

ABSENT = -1
# A search cuts its range into 2 or 8 parts at a step. Halving reads least. Cutting eight ways reads
# more, but all at once, and so waits for memory a third as often.
_HALVES, _EIGHTHS = 1, 3
# Words in a line of the processor's cache. A range this short is searched without waiting.
_LINE = 16


@inlined
def row_start(trie: Trie, row: int) -> int:
    return wide(trie.first[at(row)])


@inlined
def row_stop(trie: Trie, row: int) -> int:
    return wide(trie.first[at(row + 1)])


@inlined
def word_of(trie: Trie, entry: int) -> int:
    """The last word of the n-gram."""
    return wide(trie.words[at(entry)])


@inlined
def link_of(trie: Trie, entry: int) -> int:
    """The entry of the longest suffix of the n-gram that the trie has."""
    return wide(trie.links[at(entry)])


@inlined
def logprob_of(tables: Tables, entry: int) -> float:
    return double(tables.logprobs[at(entry)])


@inlined
def backoff_of(tables: Tables, row: int) -> float:
    return double(tables.backoffs[at(row)])


@inlined
def has_row(trie: Trie, entry: int) -> bool:
    """Entries of the top order have none."""
    return entry < len(trie.first) - 1


@inlined
def level_start(trie: Trie, k: int) -> int:
    """The first k-gram. Shorter n-grams have lower entries."""
    return wide(trie.levels[k])


@inlined
def parent_of(trie: Trie, entry: int) -> int:
    """The entry of the same n-gram without its last word. This takes a search."""
    return wide(np.searchsorted(trie.first, entry, side="right")) - 1


@inlined
def unigram_of(word: int) -> int:
    return ROOT + 1 + word


@inlined
def find(trie: Trie, row: int, word: int) -> int:
    """The entry of `word` in `row`, or ABSENT."""
    if row == ROOT:
        return unigram_of(word)
    low, size = _search_range(trie, row, word)
    while size > _LINE:
        low, size = _narrow(trie, low, size, word, _EIGHTHS)
    return _settle(trie, low, size, word, _LINE)


@inlined
def find_from(trie: Trie, row: int, word: int) -> int:
    """The entry in `row` of the lowest word from `word` up, or ABSENT."""
    low, size = _search_range(trie, row, word)
    while size > 1:
        low, size = _narrow(trie, low, size, word, _HALVES)
    if size and word_of(trie, low) < word:
        low += 1
    return low if low < row_stop(trie, row) else wide(ABSENT)


@lean_kernel
def find_many(trie: Trie, words: Int32s, places: Integers, scratch: Integers) -> None:
    """Replace each row in `places` by what `find` gives there for its word. ABSENT stays so.

    The searches take turns, a step each, so that their waits for memory overlap. `scratch` has two
    rows as long as `places`. It is quickest with a few hundred searches, after `prefetch_row`.
    """
    _find_by_turns(trie, words, places, scratch, _HALVES, 1)


@inlined
def find_few(trie: Trie, words: Int32s, places: Integers, scratch: Integers) -> None:
    """`find_many` for the words of one sentence, which are too few to hide each other's waits."""
    _find_by_turns(trie, words, places, scratch, _EIGHTHS, _LINE)


@inlined
def _find_by_turns(
    trie: Trie, words: Int32s, places: Integers, scratch: Integers, bits: int, short: int
) -> None:
    """Narrow each range, 2 ** `bits` ways a turn, to at most `short` entries; then settle it."""
    sizes, queue, searching = scratch[0], scratch[1], 0
    for i in range(len(places)):
        row = places[i]
        low, size = _search_range(trie, max(row, ROOT), words[i])
        # The root's row needs no search, and ABSENT gets an empty range.
        low = low if row > ROOT else unigram_of(words[i])
        size = size if row > ROOT else wide(row == ROOT)
        places[i], sizes[i] = low, size
        _prefetch_step(trie, low, size, bits, short)
        # It stays in the queue only if the count goes up, which spares a branch.
        queue[at(searching)] = i
        searching += size > short
    while searching:
        waiting, searching = searching, 0
        for turn in range(waiting):
            i = at(queue[turn])
            low, size = _narrow(trie, wide(places[i]), wide(sizes[i]), words[i], bits)
            places[i], sizes[i] = low, size
            _prefetch_step(trie, low, size, bits, short)
            queue[at(searching)] = i
            searching += size > short
    for i in range(len(places)):
        places[i] = _settle(trie, wide(places[i]), wide(sizes[i]), words[i], short)


@inlined
def _search_range(trie: Trie, row: int, word: int) -> tuple[int, int]:
    """A row is sorted, so word w is among its first w + 1 entries. Common words are low."""
    low = row_start(trie, row)
    return low, min(row_stop(trie, row) - low, word + 1)


@inlined
def _narrow(trie: Trie, low: int, size: int, word: int, bits: int) -> tuple[int, int]:
    """Keep the one of 2 ** bits parts that can hold the word, without a branch to mispredict."""
    part, last, passed = size >> bits, (1 << bits) - 1, 0
    for way in range(1, last + 1):
        # The sign of the difference, since the compiler would turn a comparison into a branch.
        passed -= (word_of(trie, low + way * part) - word - 1) >> 31
    return low + passed * part, size - last * part


@inlined
def _settle(trie: Trie, low: int, size: int, word: int, most: int) -> int:
    """Finish a search of up to `most` entries. It always takes the same steps, which is quicker."""
    low, is_empty = min(low, len(trie.words) - 1), size == 0  # an empty row may start at the end
    while most > 1:
        low, size = _narrow(trie, low, size, word, _HALVES)
        most >>= 1
    # All bits set, which is ABSENT, unless the word is there.
    return low | (-((word_of(trie, low) ^ word) | is_empty) >> 31)


@inlined
def _prefetch_step(trie: Trie, low: int, size: int, bits: int, short: int) -> None:
    if bits == _HALVES or size > short:
        for way in range(1, 1 << bits):
            prefetch(trie.words, low + way * (size >> bits))
    else:
        prefetch(trie.words, low)
        prefetch(trie.words, low + size - 1)
        prefetch(trie.first, low + (size >> 1))  # the row of the entry that will be found


# These start a read from memory without waiting for it. Any number is safe.


@inlined
def prefetch_row(trie: Trie, row: int) -> None:
    prefetch(trie.first, row)


@inlined
def prefetch_search(trie: Trie, row: int, word: int) -> None:
    """The first reads of `find`. Unlike the others, this needs a real row."""
    low, size = _search_range(trie, row, word)
    _prefetch_step(trie, low, size, _EIGHTHS, _LINE)


@inlined
def prefetch_word(trie: Trie, entry: int) -> None:
    prefetch(trie.words, entry)


@inlined
def prefetch_link(trie: Trie, entry: int) -> None:
    prefetch(trie.links, entry)


@inlined
def prefetch_logprob(tables: Tables, entry: int) -> None:
    prefetch(tables.logprobs, entry)


@inlined
def prefetch_backoff(tables: Tables, row: int) -> None:
    prefetch(tables.backoffs, row)
