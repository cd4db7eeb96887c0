"""A model writes text.

In: a model, a prompt and conditions. Out: next words (`predict`), the best sentences (`search`)
and random ones (`sample`). `predictor` is what they ask of any model, and `steps` is the chain
that searches and samples follow.
"""
