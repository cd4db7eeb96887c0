"""Files as bytes and text.

In: a path or a pipe. Out: decoded text and the rows of tables. Files are written atomically.
"""
