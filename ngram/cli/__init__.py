"""The `ngram` command: arguments in, printed results out.

`main` lists the commands and reports errors, and `options` holds what the commands share. The other
files hold the commands. They import NumPy, Numba and rich only inside the functions that need them,
so that `--help` answers at once.
"""
