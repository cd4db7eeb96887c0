"""The functions that users call to make models and to use several at once.

`training` has `train`, `from_counts`, `merge`, `mix` and `compare`. `classifying` has `classify`.
`results` has the shapes of JSON results, and `rehearsal` the calls that `ngram compile` makes.
"""
