"""A model writes text.

In: a model, a prompt and conditions. Out: next words (`suggest`, `continuation`), corrections
(`typos`), the best sentences (`complete`, `exact`, `blanks`) and random ones (`sample`).
`predictor` is the interface to any model, which `backoff` and `kenlm` implement.
`complete` and `sample` reuse parts of the training sentences, through `endings` and `joins`.
Without those, `sample` takes random `walks` on the Markov chain of `steps`.
"""
