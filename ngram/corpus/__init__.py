"""Files become sentences.

In: paths, tables, NLTK corpora or lists of strings. Out: blocks of sentences.
Order: `reading` finds the files, and `sources` opens each and tells its format. `tables` and
`chats` give `records`, `subtitles` and `markup` give prose, and `frames` refuses what is still not
text. `passages` cuts the text up, `sentences` splits it, and `blocks` hands it on.
"""
