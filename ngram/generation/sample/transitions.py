"""The plain sampler written out as the transition matrix of a Markov chain."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np

from ngram.generation.backoff import BackoffPredictor
from ngram.generation.step_table import reachable_states
from ngram.generation.steps import Decoding
from ngram.store.automaton import states_after
from ngram.tokens.vocabulary import EOS, MARKERS

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def sampler_transitions(
    model: BackoffPredictor,
) -> tuple["csr_array[np.float64]", list[Hashable], int]:
    """Return the matrix, its states (contexts, then an absorbing "</s>") and the first state."""
    from scipy.sparse import csr_array

    steps = model.steps.table(Decoding())
    trie, start = model.steps.full_trie, model.start("")
    states = reachable_states(trie, steps, start)
    rows = states.copy()
    while (empty := steps.backoffs[rows] > 0).any():
        rows[empty] = trie.links_of(rows[empty])

    sizes = trie.row_sizes(rows)
    sources = np.arange(len(rows)).repeat(sizes)
    starts = trie.row_starts(slice(0, trie.row_count))[rows]
    entries = np.arange(len(sources)) + (starts - (sizes.cumsum() - sizes)).repeat(sizes)
    taken = steps.probs[entries] > 0
    sources, entries = sources[taken], entries[taken]
    after = states_after(trie, entries)
    end = len(states)
    targets = np.where(trie.words_of(entries) == EOS, end, states.searchsorted(after))
    edges = np.append(steps.probs[entries], 1), (np.append(sources, end), np.append(targets, end))

    names: list[Hashable] = []
    lengths = trie.lengths(states)
    for k in np.unique(lengths).tolist():
        ngrams = trie.ngrams(k)[states[lengths == k] - trie.level(k).start]
        names += model.vocabulary.spell_rows(ngrams)
    return (
        csr_array(edges, (end + 1, end + 1)),
        [*names, MARKERS[EOS]],
        int(states.searchsorted(start)),
    )
