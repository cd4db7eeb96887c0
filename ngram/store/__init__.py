"""What a model holds, and how it is laid out.

`trie` is the n-grams, `tables` their probabilities, and `contents` the whole model. Queries read
them only through `access`, and `automaton` follows a word from one state to the next.
"""
