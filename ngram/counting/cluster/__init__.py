"""Counting on a Dask cluster, whose workers can then also smooth.

`exchange` is the entry. `tasks` submits work to Dask, and `workspace` lets the workers write the
model's arrays in scratch files that they share with the client.
"""
