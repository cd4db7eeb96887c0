"""Running a kernel's own source in Python, for jobs that end sooner than compiling would.

A kernel and its arguments go in, and what the compiled kernel would give comes out, bit for bit.
Wherever that is in doubt the call is abandoned and undone, and the caller compiles instead.

`call` keeps a call's budget and its undo log. `numbers` gives arithmetic Numba's rules, `values`
does the same for arrays, and `library` for the functions that kernels call. `translation` rewrites
a kernel's syntax tree to use those three, and runs it.
"""
