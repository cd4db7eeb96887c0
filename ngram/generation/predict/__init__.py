"""The next word.

In: a state, and perhaps the start of a word. Out: the likeliest tokens, or words to suggest.
`alphabet` finds the words of a prefix, and `likeliest` ranks them. The searches also use
`last_word`, `stand_ins`, `common_steps` and `runs`.
"""
