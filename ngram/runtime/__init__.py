"""What every stage runs on. Nothing here knows of words or of chains.

Kernels are written with `jit`, and can use `algorithms` and `randomness`. At a kernel's first call,
`dispatch` loads it from `kernel_cache`, runs it in the `interpreter`, or compiles it. `pinned`
makes later calls cheap. `memory` sets a job's memory budget, and `workspace` spreads the job over
threads and keeps on disk the arrays that do not fit.
"""
