"""A lower bound on the cost of ending a sentence, for a search that has a least length."""

import numpy as np

from ngram.generation import step_table
from ngram.generation.backoff import BackoffPredictor
from ngram.generation.step_table import StepTable
from ngram.generation.steps import Decoding
from ngram.runtime.arrays import Float64s
from ngram.runtime.jit import lean_kernel
from ngram.store.access import link_of, row_start, row_stop, word_of
from ngram.store.automaton import state_after
from ngram.store.trie import ROOT, Trie
from ngram.tokens.vocabulary import EOS

NO_GUIDE = np.empty((0, 0))
# Lengths past the least that the guide looks ahead. Beyond them it assumes that ending is free.
_HORIZON = 24


def cheapest_endings(
    model: BackoffPredictor, decoding: Decoding, least: int, most: int
) -> Float64s:
    """The bound for each length and state, or NO_GUIDE if it would not help or not fit."""
    layers = min(least + _HORIZON, most + 1) + 1
    if least < 2 or 8 * model.state_count * layers > step_table.MAX_TABLE_BYTES:
        return NO_GUIDE
    guide, table = np.empty((layers, model.state_count)), model.steps.table(decoding)
    guide[-1] = 0 if layers - 1 <= most else np.inf
    with np.errstate(divide="ignore"):
        costs = StepTable(-np.log(table.probs), -np.log(table.backoffs))
    for length in reversed(range(layers - 1)):
        ending = 0.0 if length >= least else np.inf
        _cheapest(model.steps.full_trie, costs, ending, guide[length + 1], guide[length])
    return guide


@lean_kernel
def _cheapest(trie: Trie, costs: StepTable, ending: float, later: Float64s, best: Float64s) -> None:
    """Backing off is allowed for every word here, which can only make the guide more hopeful."""
    for row in range(len(best)):
        low = np.inf if row == ROOT else costs.backoffs[row] + best[link_of(trie, row)]
        for entry in range(row_start(trie, row), row_stop(trie, row)):
            after = ending if word_of(trie, entry) == EOS else later[state_after(trie, entry)]
            low = min(low, costs.probs[entry] + after)
        best[row] = low
