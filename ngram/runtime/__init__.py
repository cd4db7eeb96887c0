"""What every stage runs on: compiled kernels, threads, memory, scratch arrays and random streams.

Nothing here knows of words or of chains.
"""
