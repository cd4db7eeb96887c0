"""Tables become log-probabilities.

In: a model and text. Out: scores of tokens, sentences, documents and corpora.
`score` has the kernels for a batch, a sentence and a word, and `scores` the types of their results.
`documents` adds those up for documents and corpora. `spelling` scores unknown words by letter.
"""
