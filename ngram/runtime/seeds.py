"""What the random walks of language models and of chains have in common."""

import numpy as np

from ngram.errors import whole_number
from ngram.runtime.arrays import Float64s, Int32s, Int64s
from ngram.runtime.jit import lean_kernel

Seed = int | np.random.Generator | None


def generator(seed: Seed) -> np.random.Generator:
    """Check a user's `seed`. A generator is used as it is."""
    if seed is not None and not isinstance(seed, np.random.Generator):
        seed = whole_number("seed", seed, 0)
    return np.random.default_rng(seed)


@lean_kernel
def accumulate_rows(starts: Int32s | Int64s, probs: Float64s) -> None:
    """Replace each row's probabilities by their running sum, in which a draw can be looked up."""
    for row in range(len(starts) - 1):
        for entry in range(starts[row] + 1, starts[row + 1]):
            probs[entry] += probs[entry - 1]
