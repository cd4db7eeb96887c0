"""Files and DataFrames to chains, sequences or journeys, and chains back to files.

Any source is opened as text or as one of the `sheets`, whose tables are read in `columns`.
`chains` makes a chain of a matrix or of edges. `sequences` and `journeys` take `events` from a
log, ordered by its `times`, or from `lines` of states. `exports` writes a chain.
"""
