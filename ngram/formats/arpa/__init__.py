"""ARPA files, which other toolkits read and write.

Reading: `reader` has `sections` cut the file up, `lines` parse it and `tables` build the trie.
`comments` holds what the format cannot say, for both `reader` and `writer`.
"""
