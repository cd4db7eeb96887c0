"""What a model holds, and how it is laid out.

`trie` has the n-grams and their counts, `tables` their probabilities, and `contents` the whole
model. Kernels read these through `access`, and NumPy code through their methods. `building` makes
tries, and `named_arrays` turns tables into the arrays of a file and back.

`packed` is the layout of a compact model, behind the same accessors. `kenlm` searches KenLM's
binary files in place, and `class_models` has what an ensemble adds.
"""
