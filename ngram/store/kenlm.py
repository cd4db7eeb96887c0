"""The n-grams of a KenLM binary file, searched in place.

KenLM finds an n-gram from its last word backwards, a word at a time, and stores every suffix of
each. A *probing* file has a hash table for each length. A *trie* has a sorted, bit-packed array for
each, in which the n-grams that extend one suffix are a range. `formats/kenlm.py` says where these
are, and checks that they lie inside the file. Nothing else in the file is trusted: the kernels
check each pointer and bound each loop.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import numpy as np

from ngram.errors import NgramError
from ngram.runtime.arrays import Bytes, Float32s, Float64s, Int32s, Int64s
from ngram.runtime.jit import at, double, eight_bytes, inlined, kernel, lean_kernel, prefetch, wide
from ngram.runtime.pinned import Pinned, unpin
from ngram.store.tables import AnyTables
from ngram.tokens.ids import NO_CONTEXT
from ngram.tokens.vocabulary import UNK

KEY, LOGPROB, BACKOFF, _LONGER = range(4)
"""An n-gram's fields. In a trie the key is its first word, and _LONGER is where the range of its
extensions starts. In a probing file the key is a hash, and _LONGER is 1 if it has none."""
DAMAGED = -1

_LN_10 = math.log(10)
# Only damage gives a log-probability so high that its probability would overflow.
_HIGHEST = 700.0
_MINUS_ZERO = -(2**63)  # its bits
# Ids are scored this many at a time, so that their cache misses overlap.
_RUN = 1024
# How many searches of a hash table it takes for a prefetch to arrive.
_AHEAD = 48
# No sound hash table has this many full slots in a row.
_MOST_PROBES = 1 << 20
# The multipliers of KenLM's hash of an n-gram, as signed numbers.
_HASH_FACTOR, _WORD_FACTOR = 8978948897894561157, 17894857484156487943 - 2**64


class Field(NamedTuple):
    """One number for each of `size` entries: `bits` bits, at bit `start + stride * entry`."""

    start: int
    stride: int
    bits: int
    size: int
    table: int = 0
    """The byte at which a table starts: of a quantised weight's values or, for compressed
    pointers, of the first entry that has each value of the bits left out."""
    table_size: int = 0


class Layout(NamedTuple):
    data: Bytes
    fields: Int64s
    """fields[k - 1, KEY] is a `Field` of the k-grams, and so on."""
    numbers: Int32s
    """The file's number for the word in each column."""
    is_trie: bool


@dataclass(frozen=True, eq=False)
class KenlmTables(AnyTables):
    """Tables that can only score. Anything that needs a `Trie` raises an error with the remedy."""

    name: str
    _kind: str
    _sizes: list[int]
    layout: Layout

    @property
    def kind(self) -> str:
        return self._kind

    @property
    def sizes(self) -> list[int]:
        return list(self._sizes)

    def refuse(self) -> NoReturn:
        if self.layout.is_trie:
            raise NgramError(
                f"{self.name} is a KenLM trie, which can only score text; make a full "
                "model of it with `ngram convert`, or with save in Python, and load that"
            )
        raise NgramError(
            f"{self.name} is a KenLM probing file, which holds only hashes of its n-grams, so it "
            "can only score text; load the ARPA file that it was built from"
        )

    trie = logprobs = backoffs = property(refuse)

    def up_to(self, k: int) -> NoReturn:
        self.refuse()


def damaged(name: str, fault: str = "its n-grams cannot be read") -> NgramError:
    return NgramError(f"{name} is a damaged KenLM binary file: {fault}; get a fresh copy")


@kernel
def score_ids(
    layout: Layout, ids: Int32s, given: int, opener: int, logprobs: Float64s, lengths: Int32s
) -> int:
    """Note the natural log-probability and the matched length of each id after the `given` context.

    NO_CONTEXT and `opener` begin a sentence, and score 0. Return how many of the last ids KenLM
    would keep as its state, or DAMAGED.
    """
    order, kept = len(layout.fields), given
    room = min(len(ids), _RUN + order) + 1
    scratch, weights = np.empty((10, room), np.int64), np.empty((room, order, 2))
    longest = scratch[0]
    for start in range(given, len(ids), _RUN):
        first = max(start - order + 1, 0)  # the run begins with the first id's context
        run = ids[first : start + _RUN]
        if not _find_matches(layout, run, opener, scratch, weights):
            return DAMAGED
        if start:
            kept = min(kept, longest[start - first - 1])
        # This is KenLM's own rule: a match uses only the words that the last one kept, and keeps
        # those of its longest suffix that is marked as a context.
        for i in range(start - first, len(run)):
            length, logprob = min(longest[at(i)], kept + 1), 0.0
            if run[at(i)] != opener and run[at(i)] != NO_CONTEXT:
                logprob = weights[at(i), at(length - 1), 0]
                for k in range(length - 1, kept):
                    logprob += weights[at(i - 1), at(k), 1]
                logprob *= _LN_10
            kept = min(length, order - 1)
            while kept and _is_minus_zero(weights[at(i), at(kept - 1), 1]):
                kept -= 1
            if not logprob < _HIGHEST:
                return DAMAGED
            logprobs[first + i], lengths[first + i] = logprob, length
    return kept


@lean_kernel
def _find_matches(
    layout: Layout, ids: Int32s, opener: int, scratch: Int64s, weights: Float64s
) -> bool:
    """Find the unigrams that end at all the ids, then the bigrams, and so on. False if damaged.

    scratch[0, i] becomes the longest length found, and weights[i, k - 1] the k-gram's two weights.
    """
    data, order, last = layout.data, len(layout.fields), len(ids) - 1
    longest, words, entries, hashes = scratch[0], scratch[1], scratch[2], scratch[3]
    found, count = scratch[4], 0  # found[:count] are the places at which a k-gram ends
    unigrams = _field(layout, wide(1), LOGPROB)
    for i in range(len(ids)):
        words[i] = entries[i] = hashes[i] = layout.numbers[at(max(ids[i], UNK))]
        _prefetch(data, unigrams, words[i])
        longest[i], found[at(count)] = 0, i
        count += ids[i] != NO_CONTEXT
    longest[last + 1] = 0
    for k in range(1, order + 1):
        logprobs, backoffs = _field(layout, k, LOGPROB), _field(layout, k, BACKOFF)
        for j in range(count):
            i = at(found[j])
            weights[i, at(k - 1), 0] = -abs(_weight(data, logprobs, entries[i]))
            weights[i, at(k - 1), 1], longest[i] = _weight(data, backoffs, entries[i]), k
        if k == order or not count:
            break
        # An n-gram can be there only if both its prefix and its suffix are.
        searches = 0
        for j in range(count):
            found[at(searches)] = following = found[j] + 1
            searches += (longest[at(following)] == k) & (ids[at(min(following, last))] != opener)
        if layout.is_trie:
            count = _search_trie(layout, k, words, entries, found[:searches], scratch[5:])
        else:
            count = _search_hashes(layout, k, words, entries, found[:searches], hashes)
        if count == DAMAGED:
            return False
    return True


@lean_kernel
def _search_hashes(
    layout: Layout, k: int, words: Int64s, entries: Int64s, wanted: Int64s, hashes: Int64s
) -> int:
    """Extend the k-grams that end at the `wanted` ids by the word before them.

    Those found get their new entries and go to the front of `wanted`. Return how many they are.
    """
    data, longer, keys = layout.data, _field(layout, k, _LONGER), _field(layout, k + 1, KEY)
    searches = count = 0
    for i in wanted:
        wanted[at(searches)] = i
        searches += not _read(data, longer, entries[at(i)])
    for i in wanted[:searches]:
        hashes[at(i)] = hashes[at(i)] * _HASH_FACTOR ^ (words[at(i - k)] + 1) * _WORD_FACTOR
        entries[at(i)] = wide(at(hashes[at(i)]) % at(keys.size))
    for j in range(-_AHEAD, searches):
        if j + _AHEAD < searches:  # a search often runs on into the next line of the cache
            _prefetch(data, keys, entries[at(wanted[at(j + _AHEAD)])])
            _prefetch(data, keys, entries[at(wanted[at(j + _AHEAD)])] + 4)
        if j < 0:
            continue
        i = wanted[at(j)]
        slot, probes = entries[at(i)], min(keys.size, _MOST_PROBES)
        while True:
            key = eight_bytes(data, keys.start + keys.stride * slot >> 3)
            if (key == hashes[at(i)]) | (key == 0):
                break
            slot, probes = slot + 1 if slot + 1 < keys.size else 0, probes - 1
            if not probes:
                return DAMAGED
        entries[at(i)], wanted[at(count)] = slot, i
        count += key != 0
    return count


@lean_kernel
def _search_trie(
    layout: Layout, k: int, words: Int64s, entries: Int64s, wanted: Int64s, scratch: Int64s
) -> int:
    """As `_search_hashes`. Words are numbered in the order of their hashes, so those of a range are
    spread evenly, and interpolation search finds one in a few steps. The searches are interleaved.
    """
    data, longer, keys = layout.data, _field(layout, k, _LONGER), _field(layout, k + 1, KEY)
    # Each search has a range of entries, and the least and the most that their words can be.
    starts, stops, least, most, pending = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    searches = count = 0
    for j in range(len(wanted)):
        least[j], most[j] = entries[at(wanted[j])], entries[at(wanted[j])] + 1
    for pointers in least[: len(wanted)], most[: len(wanted)]:
        _follow_pointers(data, longer, pointers, pending)
    for j in range(len(wanted)):
        i = at(wanted[j])
        starts[i], stops[i], pending[at(searches)] = least[j], most[j], wanted[j]
        if not 0 <= starts[i] <= stops[i] <= keys.size:
            return DAMAGED
        searches += starts[i] < stops[i]
    least[:], most[:] = 0, len(layout.numbers)
    while searches:
        for j in range(searches):
            i = at(pending[j])
            share = (words[at(pending[j] - k)] - least[i]) / (most[i] - least[i] + 1)
            entries[i] = min(starts[i] + wide(share * (stops[i] - starts[i])), stops[i] - 1)
            _prefetch(data, keys, entries[i])
        turn, searches = searches, 0
        for j in range(turn):
            i, word = at(pending[j]), words[at(pending[j] - k)]
            key = _read(data, keys, entries[i])
            is_after = word > key
            starts[i], least[i] = (entries[i] + 1, key) if is_after else (starts[i], least[i])
            stops[i], most[i] = (stops[i], most[i]) if is_after else (entries[i], key)
            wanted[at(count)] = pending[at(searches)] = pending[j]
            count += key == word
            searches += (key != word) & (starts[i] < stops[i])
    return count


@kernel
def read_entries(
    pinned: Pinned[Layout], k: int, first: int, keys: Int32s, starts: Int64s, weights: Float32s
) -> None:
    """From the k-gram `first` on: each one's key, where its extensions start, and its two weights
    as the file has them. What a level lacks is read as 0."""
    layout = unpin(pinned)
    data, own_keys, longer = layout.data, _field(layout, k, KEY), _field(layout, k, _LONGER)
    logprobs, backoffs = _field(layout, k, LOGPROB), _field(layout, k, BACKOFF)
    for i in range(len(keys)):
        keys[i] = _read(data, own_keys, first + i)
        starts[i] = first + i
        weights[i, 0] = -abs(_weight(data, logprobs, first + i))
        weights[i, 1] = _weight(data, backoffs, first + i)
    _follow_pointers(data, longer, starts, np.empty_like(starts))


@inlined
def _field(layout: Layout, k: int, name: int) -> Field:
    row = layout.fields[k - 1, name]
    return Field(row[0], row[1], row[2], row[3], row[4], row[5])


@inlined
def read_bits(data: Bytes, start: int, bits: int) -> int:
    """At most 57 bits."""
    return eight_bytes(data, start >> 3) >> (start & 7) & (1 << bits) - 1


@inlined
def _read(data: Bytes, field: Field, entry: int) -> int:
    return read_bits(data, field.start + field.stride * entry, field.bits)


@inlined
def _prefetch(data: Bytes, field: Field, entry: int) -> None:
    prefetch(data, field.start + field.stride * entry >> 3)


@inlined
def _weight(data: Bytes, field: Field, entry: int) -> float:
    """A logarithm in base 10. A probability's sign is left out, or used for something else."""
    bits = _read(data, field, entry)
    if field.table:
        bits = eight_bytes(data, field.table + 4 * bits)
    return double(np.int32(bits).view(np.float32))


@inlined
def _is_minus_zero(backoff: float) -> bool:
    """That back-off marks an n-gram that nothing follows."""
    return wide(np.float64(backoff).view(np.int64)) == _MINUS_ZERO


@lean_kernel
def _follow_pointers(data: Bytes, field: Field, entries: Int64s, highs: Int64s) -> None:
    """Replace each entry of a trie by where its extensions start.

    A pointer's high bits are found by binary search. The searches take each step together.
    """
    highs[: len(entries)], size = 0, field.table_size
    while size > 1:
        half = size >> 1
        for j in range(len(entries)):
            first = eight_bytes(data, field.table + 8 * (highs[j] + half))
            highs[j] += half * (first <= entries[j])
        size -= half
    for j in range(len(entries)):
        entries[j] = highs[j] << field.bits | _read(data, field, entries[j])
