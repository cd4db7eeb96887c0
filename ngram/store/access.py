"""How kernels read a model. Outside this package, nothing indexes the store's arrays.

A *row* is the entries that continue one context, and is named by that context's entry. Each
accessor is inlined, so it costs what the index would.
"""

from ngram.runtime.arrays import Int32s, Integers
from ngram.runtime.jit import at, double, inlined, lean_kernel, prefetch, wide
from ngram.store.tables import Tables
from ngram.store.trie import ROOT, Trie

ABSENT = -1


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
def unigram_of(word: int) -> int:
    return ROOT + 1 + word


@inlined
def find(trie: Trie, row: int, word: int) -> int:
    """The entry of `word` in `row`, or ABSENT, by binary search."""
    if row == ROOT:
        return unigram_of(word)
    low, size = _search_range(trie, row, word)
    while size > 1:
        low, size = _halve(trie.words, low, size, word)
    return low if size and word_of(trie, low) == word else ABSENT


@lean_kernel
def find_many(trie: Trie, words: Int32s, places: Integers, scratch: Integers) -> None:
    """Replace each row in `places` by what `find` gives there for its word. ABSENT stays so.

    The searches take turns, a halving each, so that their waits for memory overlap. `scratch` has
    two rows as long as `places`. It is quickest with a few hundred searches, after `prefetch_row`.
    """
    sizes, queue, searching = scratch[0], scratch[1], 0
    for i in range(len(places)):
        row = places[i]
        if row > ROOT:
            places[i], sizes[i] = _search_range(trie, row, words[i])
        else:
            places[i], sizes[i] = unigram_of(words[i]), row == ROOT
        prefetch(trie.words, places[i] + (sizes[i] >> 1))
        queue[at(searching)] = i
        searching += sizes[i] > 1
    while searching:
        waiting, searching = searching, 0
        for turn in range(waiting):
            i = at(queue[turn])
            low, size = _halve(trie.words, wide(places[i]), wide(sizes[i]), words[i])
            places[i], sizes[i] = low, size
            prefetch(trie.words, low + (size >> 1))
            queue[at(searching)] = i
            searching += size > 1
    last = len(trie.words) - 1  # an empty row may start at the very end
    for i in range(len(places)):
        is_found = (sizes[i] > 0) & (word_of(trie, min(places[i], last)) == words[i])
        places[i] = places[i] if is_found else ABSENT


@inlined
def _search_range(trie: Trie, row: int, word: int) -> tuple[int, int]:
    """A row is sorted, so word w is among its first w + 1 entries. Common words are low."""
    low = row_start(trie, row)
    return low, min(row_stop(trie, row) - low, word + 1)


@inlined
def _halve(words: Int32s, low: int, size: int, word: int) -> tuple[int, int]:
    """One step of a binary search, without a branch to mispredict."""
    half = size >> 1
    return low + half * (words[at(low + half)] <= word), size - half


# These start a read from memory without waiting for it. Any number is safe.


@inlined
def prefetch_row(trie: Trie, row: int) -> None:
    prefetch(trie.first, row)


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
