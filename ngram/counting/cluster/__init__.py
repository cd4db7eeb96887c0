"""Counting on a Dask cluster, and lending its workers to the stages that follow.

In: files that every worker can read. Out: their counts, and the workspace that they are in.
Order: `exchange` counts and merges ranges of a sorted run, and `joining` puts them in one trie.
If the workers can open the client's `shared_files`, a `workspace` sends them its tasks.
"""
