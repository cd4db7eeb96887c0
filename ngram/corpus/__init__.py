"""Files become sentences.

In: paths, tables, NLTK corpora or lists of strings. Out: blocks of sentences.
Order: `sources` gives text, `passages` cuts it up, `sentences` splits it and `blocks` hands it on.
"""
