"""Tables become log-probabilities.

In: a model and text. Out: scores of tokens, sentences, documents and corpora.
`sentence` scores one sentence with the least delay, and `stream` many with the most throughput.
`word` scores one step of a decoder. `scores`, `documents`, `evaluation` and `explanation` turn the
tokens' scores into results, and `selection` keeps the best records of a stream.
"""
