import numpy as np

from ngram.runtime.algorithms import hash_table, heapify, pop, push, set_default, value_of


def test_a_heap_sorts_as_tuples_do():
    items = np.random.default_rng(0).integers(4, size=(60, 3)).astype(float)
    pushed, built = items.ravel().copy(), items.ravel().copy()
    heapify(built, 3, len(items))
    for size in range(len(items)):
        push(pushed, 3, size)
    for heap in pushed, built:
        for size in range(len(items), 0, -1):
            pop(heap, 3, size)
        assert heap.reshape(-1, 3).tolist() == sorted(items.tolist(), reverse=True)


def test_a_full_table_agrees_with_a_dict():
    keys = (np.random.default_rng(0).integers(-32, 32, 300) << 40).tolist()
    table, expected = hash_table(64), {}
    for value, key in enumerate(keys, 1):
        assert value_of(table, key) == expected.get(key, 0)
        assert set_default(table, key, value) == expected.setdefault(key, value)
