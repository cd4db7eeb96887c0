"""The functions that users call to make models and to use several at once.

`training` has `train`, `from_counts` and `compare`, `combine` has `merge` and `mix`, and
`classifying` has `classify`. `results` has the shapes of JSON results, and `rehearsal` the calls
that `ngram compile` makes.
"""
