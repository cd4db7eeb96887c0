"""Tables become log-probabilities.

In: a model and text. Out: scores of tokens, sentences, documents and corpora.
`sentence` scores one sentence with the least delay, and `stream` many with the most throughput.
"""
