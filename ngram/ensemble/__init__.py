"""A word model mixed with models over word classes.

In: a corpus as ids. Out: class models and their weights, and a predictor that mixes them.
Order: `training` finds the classes with `clustering`, counts a model over each set of classes, and
fits the `gate` that weighs the models. `mixture` answers queries.
"""
