"""The k likeliest ways to finish a sentence, however they read, by best-first search.

In: a prompt and conditions. Out: the exact top k.
The frontier holds cursors into ranked rows, so a step is looked at only after every likelier one.
Paths that differ only in punctuation have the same *wording*, and count as one. At each state only
the best k + 1 wordings are kept (one may be empty), since no later one can reach the top k.

With `min_words`, a plain search may have to try every state at every length. It then starts again
as A*, whose heuristic (the `guide`) is a lower bound on the cost of finishing from each state.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from ngram.errors import NgramError, option
from ngram.generation.conditions import (
    FAILED,
    MAX_TOKENS,
    Conditions,
    Decoding,
    Rules,
    added_lengths,
    best_allowed,
    cannot_complete,
    compile_rules,
    progress_after,
)
from ngram.generation.predictor import BackoffPredictor, Predictor
from ngram.generation.prompt import Completion, Prompt
from ngram.generation.steps import (
    BACKOFF,
    HEADER,
    HEAP_SIZE,
    MAX_TABLE_BYTES,
    StepRows,
    StepTable,
    record_of,
)
from ngram.runtime.algorithms import hash_table, pop, push, set_default
from ngram.runtime.arrays import Flags, Float64s, Int64s
from ngram.runtime.jit import inlined, lean_kernel, wide
from ngram.runtime.pinned import Pinned, unpin
from ngram.store.access import follow, link_of, row_start, row_stop, state_after, word_of
from ngram.store.trie import MAX_ORDER, ROOT, Trie
from ngram.tokens.vocabulary import EOS, UNK

# An ensemble cannot be searched directly, so it reranks this many more of the word model's best.
_RERANKED = 200

MAX_PATHS = 2_000_000
# Most searches are small. So they start with room for few paths, and without a heuristic.
_FIRST_LIMIT, UNGUIDED_LIMIT = 2_000, 20_000
# The entries that may be looked at for each path allowed, which bounds the time.
_LOOKS_A_PATH = 200
# Entries looked at in one call of the kernel, so that Ctrl-C gets through.
_LOOKS_A_CALL = 1_000_000
_FINISHED, _NO_WORDS = -1, 0
# Costs this close are tied: sums of logarithms differ in their last bits.
_TIE = 1e-10

# A cursor's fields. On a tie the longer path goes first, so that results come out in column order.
# _BEFORE is the cost of reaching its row, and _COST that of its step too. _ROUNDED_COST is _COST
# plus the heuristic, rounded.
_ROUNDED_COST, _MINUS_LENGTH, _PARENT, _WORD, _COST, _PLACE, _ROW, _BEFORE, _WIDTH = range(9)
_PATHS, _CURSORS, _LOOKS, _ENDS = range(4)
_PAUSED, _DONE, _OVER_LIMIT = range(3)

_NO_GUIDE = np.empty((0, 0))
# Lengths past the least that the guide looks ahead. Beyond them it assumes that ending is free.
_HORIZON = 24


_Ending = tuple[list[int], float]
"""The columns that are added before </s>, and their log-probability with it."""


class _Search(NamedTuple):
    """A path is a number. It is its parent and one more word, and path 0 is the prompt."""

    k: int
    rules: Rules
    is_punctuation: Flags
    guide: Float64s
    frontier: Float64s
    tallies: Int64s
    costs: Float64s
    parents: Int64s
    words: Int64s
    states: Int64s
    progress: Int64s
    """The state of the rules."""
    wordings: Int64s
    """Wordings and nodes are numbered by the first path that had them."""
    visits: Int64s
    """How many paths have reached each *node*, which is a state at a length and a progress."""
    nodes: Int64s
    longer_wordings: Int64s
    reached: Int64s
    """Three hash tables: by state and length, by wording and word, and by node and wording."""


def exact_completions(
    model: BackoffPredictor,
    ensemble: Predictor | None,
    prompt: Prompt,
    k: int,
    conditions: Conditions,
    smoothed: bool,
) -> list[Completion]:
    # What the prompt itself has of `avoid` is the user's own, so the rules begin after it.
    given, sizes = tuple(prompt.tokens), set(map(len, conditions.avoid))
    own = (i + 1 for i in range(len(given)) for n in sizes if given[i : i + n] in conditions.avoid)
    rules = compile_rules(conditions, model.vocabulary, given[max(own, default=0) :])
    least, most = added_lengths(conditions, given)
    rules, start = rules._replace(least=least, most=most), model.start(prompt.tokens, prompt.bos)

    def best(n: int) -> list[Completion]:
        endings = _best_endings(model, start, n + _RERANKED if ensemble else n, rules, smoothed)
        if not endings:
            raise cannot_complete(conditions, option("smoothed", not smoothed))
        found = []
        for columns, logprob in _reranked(ensemble, prompt, endings)[:n] if ensemble else endings:
            tokens = [*given, *map(model.word, columns)]
            added = prompt.added_in(prompt.write(tokens))
            found.append(Completion(prompt.text + added, tokens, logprob, added))
        return found

    return best_allowed(conditions.blocklist, best, k, lambda each: each.added, prompt.text)


def _best_endings(
    model: BackoffPredictor, start: int, k: int, rules: Rules, smoothed: bool
) -> list[_Ending]:
    """The k likeliest from a state, best first."""
    decoding, guide, limit = Decoding(bool(smoothed)), _NO_GUIDE, min(_FIRST_LIMIT, UNGUIDED_LIMIT)
    goal = min(k, MAX_PATHS), rules, model.vocabulary.is_punctuation
    while True:
        frontier, tallies = np.empty((limit + MAX_ORDER + 1) * _WIDTH), np.zeros(4, np.int64)
        by_path = *np.zeros((6, limit), np.int64), *map(hash_table, [limit] * 3)
        search = _Search(*goal, guide, frontier, tallies, np.zeros(limit), *by_path)
        search.states[0], outcome = start, _PAUSED
        with model.steps.rows(decoding, is_ranked=True) as rows:
            while outcome == _PAUSED:
                outcome = _search(rows, search)
        if outcome == _DONE:
            ends = np.flatnonzero(search.words[: tallies[_PATHS]] == EOS).tolist()
            worded = [end for end in ends if search.wordings[end] != _NO_WORDS]
            return [_ending(search, end) for end in worded or ends]
        if limit >= MAX_PATHS:
            names = option("k") + (f" or {option('min_words')}" if rules.least else "")
            raise NgramError(
                f"the search passed its limit of {MAX_PATHS:,} partial sentences; "
                f"lower {names}, or use sample"
            )
        if limit == UNGUIDED_LIMIT:
            guide = _cheapest_endings(model, decoding, rules.least, rules.most)
        limit *= 10


def _reranked(ensemble: Predictor, prompt: Prompt, endings: list[_Ending]) -> list[_Ending]:
    advance, start, scored = cache(ensemble.advance), ensemble.start(prompt.tokens, prompt.bos), []
    for columns, _ in endings:
        state, total = start, 0.0
        for column in *columns, EOS:
            # As in all generation, <unk> is dropped and the step renormalised.
            known = np.log1p(-math.exp(advance(state, UNK)[0])).item()
            logprob, state = advance(state, column)
            total += logprob - known
        if total > -math.inf:
            scored.append((columns, total))
    return sorted(scored, key=lambda each: -each[1])


def _ending(search: _Search, end: int) -> _Ending:
    added, path = [], search.parents[end]
    while path:
        added.append(search.words.item(path))
        path = search.parents[path]
    return added[::-1], 0.0 - search.costs.item(end)


@lean_kernel
def _search(pinned: Pinned[StepRows], search: _Search) -> int:
    tables, tallies, limit = unpin(pinned).rule.tables, search.tallies, len(search.words)
    if not tallies[_PATHS]:
        _expand(pinned, search, wide(0), wide(0))
        tallies[_PATHS] = 1
    pause = tallies[_LOOKS] + _LOOKS_A_CALL
    while tallies[_CURSORS] and tallies[_ENDS] < search.k:
        path = tallies[_PATHS]
        if max(path, tallies[_CURSORS]) >= limit or tallies[_LOOKS] > limit * _LOOKS_A_PATH:
            return _OVER_LIMIT
        if tallies[_LOOKS] > pause:
            return _PAUSED
        pop(search.frontier, _WIDTH, tallies[_CURSORS])
        tallies[_CURSORS] -= 1
        tallies[_LOOKS] += 10
        cursor = search.frontier[tallies[_CURSORS] * _WIDTH :]
        length, parent, row = -int(cursor[_MINUS_LENGTH]), int(cursor[_PARENT]), int(cursor[_ROW])
        word, search.costs[path] = int(cursor[_WORD]), cursor[_COST]
        _move_on(pinned, search)
        entry = follow(tables, search.states[parent], word)[1]
        progress = progress_after(search.rules, search.progress[parent], word)
        # If a longer context has this word, its own cursor comes to it.
        if entry >= row_stop(tables.trie, row) or progress == FAILED:
            continue
        search.parents[path], search.words[path], search.progress[path] = parent, word, progress
        search.states[path] = state_after(tables.trie, entry)
        if not _is_worth_keeping(search, path, length + 1):
            continue
        tallies[_PATHS] += 1
        if word != EOS:
            _expand(pinned, search, path, length + 1)
        elif search.wordings[path] != _NO_WORDS:
            tallies[_ENDS] += 1
    return _DONE


@inlined
def _is_worth_keeping(search: _Search, path: int, length: int) -> bool:
    """Whether a new path is the first of its wording at its node, and among the first k + 1."""
    rules, word, wording = search.rules, search.words[path], search.wordings[search.parents[path]]
    # Length is part of the key for as long as a length condition depends on it.
    horizon = rules.least if rules.most == MAX_TOKENS else rules.most
    state = search.states[path] * len(rules.accepts) + search.progress[path]
    key = state * (MAX_TOKENS + 1) + min(length, horizon)
    node = set_default(search.nodes, _FINISHED if word == EOS else key, path)
    if search.visits[node] > search.k:
        return False
    if word != EOS and not search.is_punctuation[word]:
        wording = set_default(search.longer_wordings, wording << 32 | word, path)
    if set_default(search.reached, node << 32 | wording, path) != path:
        return False
    search.wordings[path] = wording
    search.visits[node] += 1
    return True


@inlined
def _expand(pinned: Pinned[StepRows], search: _Search, path: int, length: int) -> None:
    """Start a cursor on each row that a path can go on from."""
    rows, row, cost = unpin(pinned), search.states[path], search.costs[path]
    trie = rows.rule.tables.trie
    while cost < np.inf:
        cursor = search.frontier[search.tallies[_CURSORS] * _WIDTH :]
        cursor[_ROUNDED_COST], cursor[_MINUS_LENGTH], cursor[_PARENT] = -np.inf, -length, path
        cursor[_WORD], cursor[_PLACE] = 0, row_stop(trie, row) - row_start(trie, row)
        cursor[_ROW], cursor[_BEFORE] = row, cost
        _move_on(pinned, search)
        cost -= math.log(rows.records[record_of(pinned, row) + BACKOFF])
        row = link_of(trie, row)


@lean_kernel
def _move_on(pinned: Pinned[StepRows], search: _Search) -> None:
    """Move the cursor just past the frontier to the next best step of its row, and push it."""
    trie, tallies, guide = unpin(pinned).rule.tables.trie, search.tallies, search.guide
    cursor = search.frontier[tallies[_CURSORS] * _WIDTH :]
    row, length, is_guided = int(cursor[_ROW]), -int(cursor[_MINUS_LENGTH]), len(guide) > 0
    record = unpin(pinned).records[record_of(pinned, row) :]
    heap, first = record[HEADER:], row_start(trie, row)
    last, cursor[_ROUNDED_COST] = (cursor[_ROUNDED_COST], cursor[_WORD]), np.inf
    # Popped steps lie best last. The guide changes their order, so with one all are looked through.
    left = row_stop(trie, row) - first if is_guided else int(cursor[_PLACE])
    for place in range(left - 1, -1, -1):
        tallies[_LOOKS] += 1
        while not is_guided and place < record[HEAP_SIZE]:
            pop(heap, 2, int(record[HEAP_SIZE]))
            record[HEAP_SIZE] -= 1
        entry, cost = first + int(heap[2 * place + 1]), cursor[_BEFORE] - math.log(-heap[2 * place])
        word, rest = word_of(trie, entry), 0.0
        if (length < search.rules.least) if word == EOS else (length == search.rules.most):
            continue
        if is_guided and word != EOS:
            rest = guide[min(length + 1, len(guide) - 1), state_after(trie, entry)]
        step = np.rint((cost + rest) / _TIE), float(word)
        if step < (cursor[_ROUNDED_COST], cursor[_WORD]) and (step > last or not is_guided):
            cursor[_ROUNDED_COST], cursor[_WORD] = step
            cursor[_COST], cursor[_PLACE] = cost, place
        if not is_guided:
            break
    if cursor[_ROUNDED_COST] < np.inf:
        push(search.frontier, _WIDTH, tallies[_CURSORS])
        tallies[_CURSORS] += 1


def _cheapest_endings(
    model: BackoffPredictor, decoding: Decoding, least: int, most: int
) -> Float64s:
    """The heuristic by length and state, or _NO_GUIDE if it would not help or not fit."""
    layers = min(least + _HORIZON, most + 1) + 1
    if least < 2 or 8 * model.state_count * layers > MAX_TABLE_BYTES:
        return _NO_GUIDE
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
    """Any word may back off here. That can only lower a cost, so the heuristic is admissible."""
    for row in range(len(best)):
        low = np.inf if row == ROOT else costs.backoffs[row] + best[link_of(trie, row)]
        for entry in range(row_start(trie, row), row_stop(trie, row)):
            after = ending if word_of(trie, entry) == EOS else later[state_after(trie, entry)]
            low = min(low, costs.probs[entry] + after)
        best[row] = low
