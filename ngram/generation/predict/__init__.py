"""The next word.

In: a state, and perhaps the start of a word. Out: the likeliest tokens, or words to suggest.
"""
