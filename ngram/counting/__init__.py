"""Ids become a stack of sparse count matrices.

In: the sentences as token ids. Out: the trie, and the count of each n-gram.
`count` works in memory, `disk` past it and `cluster` on Dask. `job` chooses among them.
"""
