"""A word model mixed with models over word classes.

In: a corpus as ids. Out: class models and their weights, and a predictor that mixes them.
Order: `clustering` finds the classes, `training` counts them, `gate` weighs them and `mixture`
answers queries, through `short_reader` if they are small. `pairing` counts the words that share
sentences, for `fill`.
"""
