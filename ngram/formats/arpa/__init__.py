"""ARPA files, which other toolkits read and write.

Reading: `sections` cuts the file up, `lines` parses it and `tables` builds the trie.
"""
