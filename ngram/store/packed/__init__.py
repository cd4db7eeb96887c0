"""The layout of a compact model, which the accessors read in place.

`trie` has its trie and tables, which are made of the bit-packed arrays of `integers`. `compacting`
converts a full model and converts back. docs/internals/compact.md explains the design.
"""
