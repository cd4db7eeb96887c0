"""A model mixed with counts of the text that it is shown.

In: any predictor, and observed text. Out: a predictor that has learned from that text.
Order: `observing` cuts the text into sentences and takes secrets out of them, `adapting` is the
predictor, and `blending` holds the counts and mixes each probability with them.
"""
