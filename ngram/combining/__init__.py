"""Making a model from other models.

`merge` adds their counts, `mix` interpolates their probabilities, and `shrink` prunes or compacts.
"""
