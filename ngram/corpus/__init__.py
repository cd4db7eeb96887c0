"""Files become sentences.

In: paths, tables, NLTK corpora or lists of strings. Out: blocks of sentences.
Order: `reading` finds the files and `sources` opens them; `records` takes a table's column, and
`cleaning` drops licences and stamps; `passages` cuts the text up, `sentences` splits it, and
`blocks` hands it on.
"""
