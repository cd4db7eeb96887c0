"""What a model holds, and the only code that knows how it is laid out.

`building` makes a `trie` of the n-grams, `counts` has how often each was seen, `tables` their
probabilities, and `contents` is the whole model. Kernels read these through `access`, NumPy code
through their methods, and `automaton` follows a word from one state to the next. `packed` is a
second layout behind the same accessors, for compact models.
"""
