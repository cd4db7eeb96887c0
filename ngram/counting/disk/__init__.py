"""Counting past memory.

In: token ids in a scratch file. Out: one sorted run, which the store makes a trie of.
Order: `shards` counts a part at a time into sorted `runs`, and merges them.
"""
