"""A model mixed with counts of the text that it is shown.

In: any predictor, and observed text. Out: a predictor that has learned from that text.
Order: `observing` cuts the text into sentences, `privacy` takes secrets out of them, `adapting` is
the predictor, `blending` mixes each probability with the counts, and `recent_counts` holds them.
"""
