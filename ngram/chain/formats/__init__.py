"""Files and DataFrames to chains, sequences or journeys, and chains back to files.

`sheets` opens any source and finds the table in it, and `columns` parses that table's columns.
`chains` then reads a matrix or an edge list, `sequences` observations, and `journeys` the paths for
attribution. The last two read logs with `events`, which sorts them by their `times`. `exports`
writes a chain.
"""
