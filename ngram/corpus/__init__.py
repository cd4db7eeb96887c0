"""Files become sentences.

In: paths, tables, NLTK corpora or lists of strings. Out: blocks of sentences.
Order: `reading` finds the files, and `sources` opens each and detects its format. `tables` and
`chats` give `records`, `markup` gives prose, and `frames` refuses logs. `sentences` splits the
text, and `blocks` hands it on. `lists` reads phrases that come with their counts.
"""
