"""Counting past memory.

In: token ids in a scratch file. Out: the trie and its counts, in scratch files.
Order: `shards` counts a part at a time into sorted `runs`, and `from_run` builds the trie.
"""
