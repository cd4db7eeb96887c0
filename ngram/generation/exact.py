"""The k likeliest ways to finish a sentence, however they read, by best-first search.

In: a prompt and conditions. Out: the exact top k.
The frontier holds cursors into ranked rows, so a step is looked at only after every likelier one.
Paths that differ only in punctuation have the same *wording*, and count as one. At each state only
the best k + 1 wordings are kept (one may be empty), since no later one can reach the top k.

With `min_words`, a plain search may have to try every state at every length. It then starts again
as A*, whose heuristic (the `guide`) is a lower bound on the cost of finishing from each state.
"""

import math
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ngram.errors import NgramError, option
from ngram.generation.conditions import (
    FAILED,
    MAX_TOKENS,
    ConditionAutomaton,
    Conditions,
    added_lengths,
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
    Decoding,
    StepRows,
    StepTable,
    record_of,
)
from ngram.runtime.algorithms import hash_table, pop, push, set_default
from ngram.runtime.arrays import Flags, Float64s, Int32s, Int64s
from ngram.runtime.jit import inlined, lean_kernel, wide
from ngram.runtime.pinned import Pinned, unpin
from ngram.store.access import follow, link_of, row_start, row_stop, state_after, word_of
from ngram.store.trie import MAX_ORDER, ROOT, Trie
from ngram.tokens.vocabulary import EOS, MARKERS, UNK

# An ensemble cannot be searched directly, so it reranks this many more of the word model's best.
_COMPLETIONS = 200

MAX_PATHS = 2_000_000
# Most searches are small. So they start with room for few paths, and without a heuristic.
_FIRST_LIMIT, _UNGUIDED_LIMIT = 2_000, 20_000
# The entries that may be looked at for each path allowed, which bounds the time.
_LOOKS_A_PATH = 200
# Entries looked at in one call of the kernel, so that Ctrl-C gets through.
_LOOKS_A_CALL = 1_000_000
_FINISHED, _NO_WORDS = -1, 0
# Costs this close are tied: sums of logarithms differ in their last bits.
_TIE = 1e-10

# A cursor's fields. On a tie the longer path goes first, so that results come out in column order.
_ROUNDED_COST, _MINUS_LENGTH, _PARENT, _WORD, _PLACE, _ROW, _COST_BEFORE, _WIDTH = range(8)
_PATHS, _CURSORS, _LOOKS, _ENDS = range(4)
_PAUSED, _DONE, _OVER_LIMIT = range(3)

_NO_GUIDE = np.empty((0, 0))
# Lengths past the least that the guide looks ahead. Beyond them it assumes that ending is free.
_HORIZON = 24


def exact_completions(
    model: BackoffPredictor, prompt: Prompt, k: int, conditions: Conditions, smoothed: bool
) -> list[Completion]:
    vocabulary, k = model.vocabulary, min(k, MAX_PATHS)
    goal = _Goal(prompt.state, k, _rules(model, prompt, conditions), vocabulary.is_punctuation)
    completions = []
    for words, logprob in _best_endings(model, Decoding(smoothed), goal):
        tokens = prompt.tokens + vocabulary.spell(words)
        added = prompt.added_in(prompt.write(tokens))
        completions.append(Completion(prompt.text + added, tokens, logprob, added))
    if not completions:
        raise cannot_complete(conditions, option("smoothed", not smoothed))
    return completions


def _rules(model: BackoffPredictor, prompt: Prompt, conditions: Conditions) -> ConditionAutomaton:
    """What the prompt itself has of `avoid` is the user's own, so the rules begin after it."""
    tokens, sizes = tuple(prompt.tokens), set(map(len, conditions.avoid))
    starts = (
        i + 1 for i in range(len(tokens)) for n in sizes if tokens[i : i + n] in conditions.avoid
    )
    rules = compile_rules(conditions, model.vocabulary, tokens[max(starts, default=0) :])
    least, most = added_lengths(conditions, tokens)
    return rules._replace(least=least, most=most)


def rescored_completions(
    model: BackoffPredictor, predictor: Predictor, prompt: Prompt, k: int, conditions: Conditions
) -> list[Completion]:
    found = exact_completions(model, prompt, k + _COMPLETIONS, conditions, smoothed=True)
    start = predictor.start(prompt.tokens, prompt.bos)

    @cache
    def step(state: int, word: str) -> tuple[float, int]:
        """As in all generation, <unk> is dropped and the step renormalised."""
        logprob, following = predictor.advance(state, predictor.columns[word])
        unknown = math.exp(predictor.advance(state, UNK)[0])
        return logprob - np.log1p(-unknown).item(), following

    def score(completion: Completion) -> float:
        state, total = start, 0.0
        for word in (*completion.tokens[len(prompt.tokens) :], MARKERS[EOS]):
            logprob, state = step(state, word)
            total += logprob
        return total

    rescored = [replace(each, logprob=score(each)) for each in found]
    possible = [each for each in rescored if each.logprob > -math.inf]
    return sorted(possible, key=lambda each: -each.logprob)[:k]


class _Goal(NamedTuple):
    start: int
    k: int
    rules: ConditionAutomaton
    is_punctuation: Flags


class _Search(NamedTuple):
    """A path is a number. It is its parent and one more word, and path 0 is the prompt."""

    parents: Int32s
    words: Int32s
    states: Int64s
    progress: Int32s
    """The state of the goal's rules."""
    costs: Float64s
    wordings: Int32s
    """Wordings and nodes are numbered by the first path that had them."""
    visits: Int32s
    """How many paths have reached each *node*, which is a state at a length and a progress."""
    nodes: Int64s
    longer_wordings: Int64s
    reached: Int64s
    """Three hash tables: by state and length, by wording and word, and by node and wording."""
    frontier: Float64s
    tallies: Int64s

    @classmethod
    def with_room_for(cls, limit: int) -> "_Search":
        return cls(
            parents=np.empty(limit, np.int32),
            words=np.empty(limit, np.int32),
            states=np.empty(limit, np.int64),
            progress=np.zeros(limit, np.int32),
            costs=np.empty(limit),
            wordings=np.empty(limit, np.int32),
            visits=np.zeros(limit, np.int32),
            nodes=hash_table(limit),
            longer_wordings=hash_table(limit),
            reached=hash_table(limit),
            frontier=np.empty((limit + MAX_ORDER + 1) * _WIDTH),
            tallies=np.zeros(4, np.int64),
        )


def _best_endings(
    model: BackoffPredictor, decoding: Decoding, goal: _Goal
) -> list[tuple[Int32s, float]]:
    """Return the added words and the log-probability of each ending, best first."""
    guide, limit = _NO_GUIDE, min(_FIRST_LIMIT, _UNGUIDED_LIMIT)
    while not (search := model.steps.with_rows(decoding, True, partial(_run, goal, guide, limit))):
        if limit >= MAX_PATHS:
            names = option("k") + (f" or {option('min_words')}" if goal.rules.least else "")
            raise NgramError(
                f"the search passed its limit of {MAX_PATHS:,} partial sentences; "
                f"lower {names}, or use sample"
            )
        if limit == _UNGUIDED_LIMIT:
            guide = _cheapest_endings(model, decoding, goal.rules.least, goal.rules.most)
        limit *= 10
    ends = np.flatnonzero(search.words[: search.tallies[_PATHS]] == EOS)
    worded = ends[search.wordings[ends] != _NO_WORDS]
    return [_ending(search, end) for end in (worded if len(worded) else ends).tolist()]


def _run(goal: _Goal, guide: Float64s, limit: int, rows: Pinned[StepRows]) -> _Search | None:
    search, outcome = _Search.with_room_for(limit), _PAUSED
    while outcome == _PAUSED:
        outcome = _search(rows, goal, guide, search)
    return search if outcome == _DONE else None


def _ending(search: _Search, end: int) -> tuple[Int32s, float]:
    added, path = [], search.parents[end]
    while path:
        added.append(search.words[path])
        path = search.parents[path]
    return np.array(added[::-1], np.int32), 0.0 - float(search.costs[end])


@lean_kernel
def _search(pinned: Pinned[StepRows], goal: _Goal, guide: Float64s, search: _Search) -> int:
    rows, tallies, limit = unpin(pinned), search.tallies, len(search.words)
    tables = rows.rule.tables
    if not tallies[_PATHS]:
        search.words[0], search.states[0], search.costs[0] = _FINISHED, goal.start, 0.0
        search.wordings[0], tallies[_PATHS] = _NO_WORDS, 1
        _expand(pinned, goal, guide, search, wide(0), wide(0))
    pause = tallies[_LOOKS] + _LOOKS_A_CALL
    while tallies[_CURSORS] and tallies[_ENDS] < goal.k:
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
        entry, step_cost = _ranked_entry(pinned, row, record_of(pinned, row), int(cursor[_PLACE]))
        word, cost = word_of(tables.trie, entry), cursor[_COST_BEFORE] + step_cost
        _move_on(pinned, goal, guide, search)
        if row != search.states[parent] and follow(tables, search.states[parent], word)[1] != entry:
            continue  # a longer context has this word, and its own cursor comes to it
        progress = progress_after(goal.rules, wide(search.progress[parent]), word)
        if progress == FAILED:
            continue
        search.progress[path] = progress
        search.parents[path], search.words[path], search.costs[path] = parent, word, cost
        search.states[path] = state_after(tables.trie, entry)
        if not _is_worth_keeping(goal, search, path, length + 1):
            continue
        tallies[_PATHS] += 1
        if word != EOS:
            _expand(pinned, goal, guide, search, path, length + 1)
        elif search.wordings[path] != _NO_WORDS:
            tallies[_ENDS] += 1
    return _DONE


@inlined
def _is_worth_keeping(goal: _Goal, search: _Search, path: int, length: int) -> bool:
    """Whether a new path is the first of its wording at its node, and among the first k + 1."""
    word, wording = wide(search.words[path]), wide(search.wordings[search.parents[path]])
    # Length is part of the key for as long as a length condition depends on it.
    horizon = goal.rules.least if goal.rules.most == MAX_TOKENS else goal.rules.most
    state = search.states[path] * len(goal.rules.accepts) + search.progress[path]
    key = state * (MAX_TOKENS + 1) + min(length, horizon)
    node = set_default(search.nodes, _FINISHED if word == EOS else key, path)
    if search.visits[node] > goal.k:
        return False
    if word != EOS and not goal.is_punctuation[word]:
        wording = set_default(search.longer_wordings, wording << 32 | word, path)
    if set_default(search.reached, node << 32 | wording, path) != path:
        return False
    search.wordings[path] = wording
    search.visits[node] += 1
    return True


@inlined
def _expand(
    pinned: Pinned[StepRows], goal: _Goal, guide: Float64s, search: _Search, path: int, length: int
) -> None:
    """Start a cursor on each row that a path can go on from."""
    rows, row, cost = unpin(pinned), search.states[path], search.costs[path]
    trie = rows.rule.tables.trie
    while cost < np.inf:
        cursor = search.frontier[search.tallies[_CURSORS] * _WIDTH :]
        cursor[_ROUNDED_COST], cursor[_MINUS_LENGTH], cursor[_PARENT] = -np.inf, -length, path
        cursor[_WORD], cursor[_PLACE] = 0, row_stop(trie, row) - row_start(trie, row)
        cursor[_ROW], cursor[_COST_BEFORE] = row, cost
        _move_on(pinned, goal, guide, search)
        cost -= math.log(rows.records[record_of(pinned, row) + BACKOFF])
        row = link_of(trie, row)


@lean_kernel
def _move_on(pinned: Pinned[StepRows], goal: _Goal, guide: Float64s, search: _Search) -> None:
    """Move the cursor just past the frontier to the next best step of its row, and push it."""
    rows, tallies, is_guided = unpin(pinned), search.tallies, len(guide) > 0
    trie, cursor = rows.rule.tables.trie, search.frontier[tallies[_CURSORS] * _WIDTH :]
    row, length = int(cursor[_ROW]), -int(cursor[_MINUS_LENGTH])
    record, size = record_of(pinned, row), row_stop(trie, row) - row_start(trie, row)
    last_cost, last_word = cursor[_ROUNDED_COST], cursor[_WORD]
    best_cost, best_word, best_place = np.inf, 0, -1
    # The guide changes the order of a row, so with one the whole row is looked through.
    for place in range((size if is_guided else int(cursor[_PLACE])) - 1, -1, -1):
        tallies[_LOOKS] += 1
        if not is_guided and place < rows.records[record + HEAP_SIZE]:
            pop(rows.records[record + HEADER :], 2, place + 1)
            rows.records[record + HEAP_SIZE] = place
        entry, step_cost = _ranked_entry(pinned, row, record, place)
        word, cost = word_of(trie, entry), cursor[_COST_BEFORE] + step_cost
        if (length < goal.rules.least) if word == EOS else (length == goal.rules.most):
            continue
        if is_guided and word != EOS:
            cost += guide[min(length + 1, len(guide) - 1), state_after(trie, entry)]
        cost = np.rint(cost / _TIE)
        is_later = cost > last_cost or (cost == last_cost and word > last_word)
        is_best = cost < best_cost or (cost == best_cost and word < best_word)
        if is_best and (is_later or not is_guided):
            best_cost, best_word, best_place = cost, word, place
        if not is_guided:
            break
    if best_place >= 0:
        cursor[_ROUNDED_COST], cursor[_WORD], cursor[_PLACE] = best_cost, best_word, best_place
        push(search.frontier, _WIDTH, tallies[_CURSORS])
        tallies[_CURSORS] += 1


@inlined
def _ranked_entry(pinned: Pinned[StepRows], row: int, record: int, place: int) -> tuple[int, float]:
    """The entry at a place of a row's heap, and its cost. Popped ones lie best last."""
    rows, item = unpin(pinned), record + HEADER + 2 * place
    entry = row_start(rows.rule.tables.trie, row) + int(rows.records[item + 1])
    return entry, -math.log(-rows.records[item])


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
