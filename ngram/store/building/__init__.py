"""Building a trie.

`from_text` starts from a suffix array or a sorted run of counts, `levels` from n-grams in any order
or from other tries, and `subsets` from a part of a model's tables.
"""
