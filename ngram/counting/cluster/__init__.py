"""Counting on a Dask cluster, whose workers can then also smooth.

`exchange` is the entry. `workspace` submits work to Dask, and lets the workers write the
model's arrays in scratch files that they share with the client.
"""
