"""A model writes text.

In: a model, a prompt and conditions. Out: next words (`suggest`, `continuation`), corrections
(`typos`), the best sentences (`complete`, `exact`, `blanks`) and random ones (`sample`).
`predictor` has the interface to any model, and the plain word model. `short_contexts` and `kenlm`
have other predictors.
`complete` and `sample` reuse parts of the training sentences, through `endings` and `joins`.
Without those, `sample` takes random `walks` on the Markov chain of `steps`.
"""
