"""N-grams become a trie.

In: a suffix array (`from_ranks`), one sorted run on disk (`from_run`), or n-grams in any order
(`levels`, which `set_operations` uses on other tries). Out: a trie. `links` comes last.
`subsets` takes a part of a trie, with its tables.
"""
