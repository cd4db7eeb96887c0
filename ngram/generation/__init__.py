"""A model writes text.

In: a model, a prompt and conditions. Out: next words (`suggest`, `continuation`), corrections
(`typos`), the best sentences (`complete`, `exact`, `blanks`) and random ones (`sample`).
`predictor` is the interface to any model, and has the plain one. `short_contexts` and `kenlm`
have the others.
`complete` and `sample` reuse parts of the training sentences, through `endings` and `joins`.
Without those, `sample` takes random `walks` on the Markov chain of `steps`.
"""
