"""Models become other models.

In: the contents of one or more models. Out: those of a merged, mixed, pruned or compact one.
"""
