"""What every stage runs on. Nothing here knows of words or of chains.

Kernels are written with `jit`. At a kernel's first call `dispatch` loads it from `kernel_cache`,
runs it in the `interpreter`, or compiles it; `pinned` makes later calls cheap. `hashing`, `heap`,
`sorting` and `random_streams` are parts for kernels. `parallel` spreads work over threads, `memory`
sets its budget, and `spill` and `workspace` hold the arrays that do not fit.
"""
