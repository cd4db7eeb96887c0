"""Files and DataFrames to chains or sequences, and chains back to files.

`sources` turns any input into text or a sheet of cells. `matrices` and `edges` make a chain of a
sheet. `sequences` makes sequences of it, through `events`, `panel`, `paths` or `lines`. A file is
read by its content, and written by its extension.
"""
