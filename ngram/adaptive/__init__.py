"""A model mixed with counts of the text that it is shown.

In: any predictor, and observed text. Out: a predictor that has learned from that text.
"""
