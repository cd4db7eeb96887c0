"""Counting on a Dask cluster.

In: files that every worker can read. Out: their counts, from one sorted run as `disk` makes it.
"""
