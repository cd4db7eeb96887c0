"""Time training with counts, and measure the smoothing of lists that were cut off.

python scripts/benchmark_counts.py TRAIN TEST
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import ngram


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main(train_path: str, test_path: str) -> None:
    train, test = (list(ngram.read(path, split="lines")) for path in (train_path, test_path))
    zipf = np.random.default_rng(0).zipf(2, len(train))
    trials = {"no counts": None, "small counts": zipf, "trillions of tokens": zipf * 10**5}
    calls = [partial(ngram.train, train, counts=counts) for counts in trials.values()]
    best = np.min([list(map(seconds, calls)) for _ in range(5)], axis=0)
    for name, each in zip(trials, best, strict=True):
        print(f"{name}: {each:.2f} s of CPU")

    model = ngram.train(train, 3, tokenizer="whitespace")
    listed = dict(each for n in (1, 2, 3) for each in model.most_common(n, None))
    for least in 2, 5, 40:
        cut = {gram: n for gram, n in listed.items() if n >= least or len(gram) == 1}
        pair = ngram.from_counts(cut, tokenizer="whitespace"), model.pruned(min_counts=least)
        ours, pruned = (each.evaluate(test).perplexity_known for each in pair)
        print(f"cut off at {least}: perplexity {ours:.0f}; pruned Kneser-Ney {pruned:.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
