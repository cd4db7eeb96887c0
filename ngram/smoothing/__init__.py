"""Counts become back-off tables.

In: `Counts`, and a `Smoothing` with the method and any values that were given. Out: a
log-probability for each n-gram, a back-off for each context, and the `Smoothing` filled in.
`methods` chooses the smoother, and most smoothers are one rule for the recursion in `interpolated`.
"""
