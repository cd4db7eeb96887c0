"""Counting on a Dask cluster.

In: files that every worker can read. Out: one sorted run, as `disk` makes it.
"""
