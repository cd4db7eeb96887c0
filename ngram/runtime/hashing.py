"""A hash table from integers to positive integers, for kernels.

It is an array of (key, value) slots with linear probing. A slot whose value is 0 is empty.
"""

import numpy as np

from ngram.runtime.arrays import Int64s
from ngram.runtime.jit import at, inlined

KEY, VALUE = 0, 1
# An odd number whose bits are well mixed, from Vigna's xorshift* generator.
MULTIPLIER = 0x2545F4914F6CDD1D


def hash_table(capacity: int) -> Int64s:
    """An empty table that is at most half full with `capacity` keys."""
    return np.zeros((2 << (capacity - 1).bit_length(), 2), np.int64)


@inlined
def home_slot(table: Int64s, key: int) -> int:
    return ((key ^ (key >> 29)) * MULTIPLIER >> 32) & (len(table) - 1)


@inlined
def slot_of(table: Int64s, key: int) -> int:
    """Where the key is, or would go."""
    slot = home_slot(table, key)
    while table[at(slot), VALUE] and table[at(slot), KEY] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@inlined
def value_of(table: Int64s, key: int) -> int:
    """0 if the key is absent."""
    return int(table[at(slot_of(table, key)), VALUE])


@inlined
def set_default(table: Int64s, key: int, value: int) -> int:
    """As `dict.setdefault`."""
    slot = at(slot_of(table, key))
    if not table[slot, VALUE]:
        table[slot, KEY], table[slot, VALUE] = key, value
    return int(table[slot, VALUE])
