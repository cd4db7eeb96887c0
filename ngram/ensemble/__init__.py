"""A word model mixed with models over word classes.

In: a corpus as ids. Out: class models and their weights, and a predictor that mixes them.
Order: `clustering` finds the classes, `training` counts them, `gate` weighs them and `mixture`
answers queries.
"""
