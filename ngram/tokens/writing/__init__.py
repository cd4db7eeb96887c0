"""Tokens become text, as a person would type it.

In: sentences of tokens. Out: their texts.
Order: `forms` gives each token its spelling and its `traits`, `quotes` pairs the quotes and
brackets, `balancing` finds a place for each missing partner, and `writer` spells the result.
"""
