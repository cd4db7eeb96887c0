"""Running a kernel's own source in Python, for jobs that end sooner than compiling would.

A kernel and its arguments go in, and what the compiled kernel would give comes out, bit for bit.
Wherever that is in doubt the call is abandoned and undone, and the caller compiles instead.

`numbers` gives arithmetic Numba's rules, and keeps a call's step budget and undo log. `library`
stands in for arrays and for the functions that kernels call. `translation` rewrites a kernel's
syntax tree to use those two, and runs it.
"""
