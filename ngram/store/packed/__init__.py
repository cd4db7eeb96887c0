"""The layout of a compact model, which the accessors read in place.

`compacting` makes it from a full model, and `unpacking` goes back. It has two parts, the `trie`
and `tables` of `quantised` numbers. Both keep everything as bit-packed `integers`, which `packing`
writes. docs/internals/compact.md explains the design.
"""
