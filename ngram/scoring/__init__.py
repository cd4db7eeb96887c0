"""Tables become log-probabilities.

In: a model and text. Out: scores of tokens, sentences and documents.
`score` has the kernels for a batch, a sentence and a word, and `scores` the types of their results.
`documents` scores much text on several threads. `spelling` scores unknown words by letter.
"""
