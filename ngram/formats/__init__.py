"""Models on disk.

`dispatch` is the entry, and chooses the format. `model_file` is our own, which keeps its arrays in
a `container`. `arpa` and `kenlm` are other toolkits' formats. `old_pickles` converts the pickles of
version 0.2.0.
"""
