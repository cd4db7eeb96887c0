"""Discounts chosen on held-out text.

In: counts, and dev text as ids. Out: the values for a smoother to use.
Order: `screening` drops the dev text that would mislead, `visits` reads the rows that the rest
reaches, and `fitting` searches for the values.
"""
