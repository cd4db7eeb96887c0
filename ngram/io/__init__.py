"""Files as bytes and text.

In: a path or a pipe. Out: decoded text, and the rows of tables.
Order: `compression` unpacks, `files` decodes and `tables` parses. On the way out, `escapes` and
`json_text` spell users' text safely, `atomic` writes a file without endangering another, and
`direct` fills a large one quickly.
"""
