"""Token ids become `Counts`.

In: a corpus, and the `job` that says how to count it. Out: the trie, and the count of each n-gram.
`local` counts in memory (`suffix_array`, then `count`) or, past it, on `disk`. `cluster` uses Dask.
"""
