"""Models on disk.

In and out: a model's contents, and what a view of it has learned. `dispatch` chooses between the
model file (`native`) and `arpa`. `old_pickles` is only for converting.
"""
