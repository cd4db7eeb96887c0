"""Tokens become text, as a person would type it.

In: sentences of tokens. Out: their texts.
Order: `writer` gives each token its spelling and traits, has `quotes` pair the quotes and brackets,
and writes the result.
"""
