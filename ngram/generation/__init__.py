"""A model writes text.

In: a model, a prompt and conditions. Out: next words (`suggest`, `continuation`), the best
sentences (`complete`, `exact`, `blanks`) and random ones (`sample`).
`predictor` is what they ask of any model. `complete` and `sample` write from the kept sentences,
through `lexicon`, `endings` and `joins`. Without those they follow the chain of `steps`.
"""
