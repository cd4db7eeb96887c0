"""ARPA files, which other toolkits read and write. docs/reference/arpa.md describes them.

`lines` parses a file, and `reader` builds the model. `writer` shares their `conventions`.
"""
