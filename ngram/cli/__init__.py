"""The `ngram` command: arguments and printing.

Modules here import NumPy, Numba and rich inside the commands that need them, so that `--help`
answers at once.
"""
