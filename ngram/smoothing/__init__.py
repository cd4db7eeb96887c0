"""Counts become back-off tables.

In: `Counts`, and a `SmoothingRequest`. Out: a log-probability for each n-gram and a back-off for
each context. `methods` chooses the smoother, and most smoothers are one rule for `recursion`.
"""
