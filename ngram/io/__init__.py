"""Files as bytes and text.

In: a path or a pipe. Out: decoded text, and the rows of tables.
Order: `files` decompresses and decodes, and `tables` parses. On the way out, `escapes` makes
users' text safe to show, `atomic` replaces a file only once the new one is complete, and
`large_files` writes a large one quickly.
"""
