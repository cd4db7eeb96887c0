"""Filling blanks with the words that give the whole sentence its best scores.

This is k-best Viterbi decoding: of the partial sentences that share a state, only the best k can
matter. To cross a blank without trying every word after every state, the partial sentences are
handed down to the rows they back off to, and each entry of such a row extends its best k.

An ensemble or a view is no back-off table, so the word model is asked for many more fillings than
are wanted, and those are ranked again.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from ngram.corpus.text import Text
from ngram.errors import NgramError, option
from ngram.generation.backoff import BackoffPredictor
from ngram.generation.predictor import Predictor
from ngram.generation.prompt import Completion
from ngram.runtime.arrays import Float64s, Int32s, Int64s
from ngram.runtime.jit import inlined, lean_kernel
from ngram.store.access import ABSENT, find_from, link_of, logprob_of, row_start, row_stop, word_of
from ngram.store.automaton import follow, state_after
from ngram.store.contents import Contents
from ngram.store.cooccurrences import NO_TERM, Cooccurrences
from ngram.store.tables import AnyTables
from ngram.store.trie import ROOT, AnyTrie
from ngram.tokens.ids import IdStream
from ngram.tokens.template import Template
from ngram.tokens.vocabulary import BOS, EOS, UNK, UNSEEN
from ngram.tokens.writing.writer import KEEP

MAX_HYPOTHESES = 20_000_000
_PAST_ALL_WORDS = 1 << 31

# How many fillings are ranked again, beyond those asked for. Each further open blank multiplies
# the search by its number.
_FILLINGS, _FILLINGS_OF_SEVERAL = 2_000, 40
# Fills out the rows of options that have fewer tokens than the longest. It is no column.
_PADDING = np.iinfo(np.int32).min
# Ids scored at once.
_BATCH = 1 << 18

# What affinities are multiplied by before they are added to a log-probability. A rare choice gets
# more: the n-grams know little about it, and whoever offered it has seen that it fits the grammar.
# In an open blank that weight would bring up words that suit only the topic.
# scripts/benchmark_blanks.py measures both.
WEIGHT, RARE_CHOICE_WEIGHT = 0.25, 3.0
# The extra weight is halved when the choice has the first of these shares of all pairs, and again
# when the other word has the second. So function words are left to the n-grams.
COMMON_CHOICE, COMMON_PARTNER = 2e-4, 7e-3
# A text with more terms than this has its affinities scaled down, so that they cannot drown the
# n-grams' score.
MOST_TERMS = 40


class _Beam(NamedTuple):
    """Partial sentences: each extends one from before the last blank with one of the options."""

    scores: Float64s
    states: Int64s
    parents: Int64s
    options: Int64s

    def select(self, chosen: Int64s | slice) -> "_Beam":
        return _Beam._make(array[chosen] for array in self)


class Fillings(NamedTuple):
    """Ways to fill a template, best first."""

    scores: Float64s
    options: Int64s
    """A row for each: the option that it takes in each blank, or the column in an open one."""

    def completions(self, template: Template) -> list[Completion]:
        completions = []
        for chosen, score in zip(self.options.tolist(), self.scores.tolist(), strict=True):
            text, tokens, added = template.filled(chosen)
            spans = _spans(template, chosen, text, tokens)
            completions.append(Completion(text, tokens, score, added, spans=spans))
        return completions


def _spans(
    template: Template, chosen: list[int], text: str, tokens: list[str]
) -> tuple[tuple[int, int], ...]:
    """Where the fillings are. Writing changes spaces, so the other characters are counted."""
    kind, typed = template._tokenizer.kind, template._typed
    places = [i for i, character in enumerate(text) if not character.isspace()]
    slices, spans, stop = [], [], 0
    for choice, options, before in zip(chosen, template.options, template.segments, strict=False):
        start = stop + len(before)
        stop = start + (len(options[choice]) if options else 1)
        slices.append(slice(start, stop))
        if typed:
            so_far = kind.write_into([*typed[: len(slices)], ""], tokens, slices)
        else:
            so_far = kind.write(tokens[:stop], 0, None, KEEP).text
        filling = kind.write_into(["", ""], tokens, slices[-1:])
        count, size = (len("".join(each.split())) for each in (so_far, filling))
        own = places[count - size : count]
        spans.append((own[0], own[-1] + 1) if own else (len(so_far), len(so_far)))
    return tuple(spans)


def fill(
    predictor: BackoffPredictor, text: Text, k: int, choices: Iterable[Text] | None
) -> list[Completion]:
    template = Template(predictor.contents.tokenizer, predictor.vocabulary, text, choices)
    return best_fillings(predictor, template, k).completions(template)


def best_fillings(predictor: BackoffPredictor, template: Template, k: int) -> Fillings:
    contents = predictor.contents
    k, start = min(k, MAX_HYPOTHESES), np.zeros(1, np.int64)
    beam = _Beam(np.zeros(1), start + predictor.start(""), start, start)
    _read(contents, beam, columns_of(predictor, template.segments[0]))
    history: list[_Beam] = []
    for options, segment in zip(template.options, template.segments[1:], strict=True):
        room = MAX_HYPOTHESES - sum(len(earlier.scores) for earlier in history)
        if options is None:
            beam = _any_word(contents.tables, beam, k, room)
        else:
            beam = _any_option(predictor, beam, options, room)
        is_last = len(history) + 1 == len(template.options)
        words = columns_of(predictor, segment) + ([EOS] if is_last else [])
        # Only the first few words can tell the fillings apart, so the rest are read by the best.
        reach = contents.tables.trie.order - 1
        _read(contents, beam, words[:reach])
        if is_last and len(words) <= reach:
            beam.states[:] = ROOT
        beam = _best_of_each_state(beam, k)
        _read(contents, beam, words[reach:])
        beam = _best_of_each_state(beam, k)
        history.append(beam)

    chosen, places = [], np.arange(len(beam.scores))
    for layer in reversed(history):
        chosen.append(layer.options[places])
        places = layer.parents[places]
    return Fillings(beam.scores, np.column_stack(chosen[::-1]))


def columns_of(predictor: Predictor, tokens: list[str]) -> list[int]:
    """Inside a sentence, a marker is an unknown word."""
    columns = map(predictor.columns.__getitem__, tokens)
    return [UNSEEN if column in (BOS, EOS) else column for column in columns]


def _read(contents: Contents, beam: _Beam, words: list[int]) -> None:
    """Extend every partial sentence by the same words, in place."""
    beam.scores[:] += words.count(UNSEEN) * contents.vocabulary.unseen_share
    known = np.maximum(np.array(words, np.int32), UNK)
    _follow_all(contents.tables, known, beam.scores, beam.states)


def _check_room(size: int, room: int) -> None:
    if size > room:
        raise NgramError(
            f"filling these blanks would take over {MAX_HYPOTHESES:,} partial sentences; "
            f"give {option('choices')}, fewer blanks in a row, or a smaller {option('k')}"
        )


def _any_option(predictor: Predictor, beam: _Beam, options: list[list[str]], room: int) -> _Beam:
    size = len(beam.scores)
    _check_room(size * len(options), room)
    parts = []
    for number, tokens in enumerate(options):
        part = _Beam(beam.scores.copy(), beam.states.copy(), np.arange(size), np.full(size, number))
        _read(predictor.contents, part, columns_of(predictor, tokens))
        parts.append(part)
    return _Beam(*map(np.concatenate, zip(*parts, strict=True)))


def _any_word(tables: AnyTables, beam: _Beam, k: int, room: int) -> _Beam:
    trie = tables.trie
    # Copy each partial sentence to every row that it backs off to, at the cost of backing off.
    _check_room(len(beam.scores) * trie.order, room)
    handed = [(beam.states, beam.scores, np.arange(len(beam.scores)))]
    while (deep := handed[-1][0] != ROOT).any():
        rows, scores, owners = (array[deep] for array in handed[-1])
        handed.append(
            (trie.links_of(rows).astype(np.int64), scores + tables.backoffs_of(rows), owners)
        )
    rows, scores, owners = map(np.concatenate, zip(*handed, strict=True))
    order = np.lexsort((-scores, rows))
    distinct, starts, sizes = np.unique(rows[order], return_index=True, return_counts=True)
    size = int(np.minimum(sizes, k) @ trie.row_sizes(distinct))
    _check_room(size, room)
    wider = _Beam(np.empty(size), *np.empty((3, size), np.int64))
    # After fixed words, all pass through the same long rows, whose words then need one look each.
    has_all = sizes == len(beam.scores)
    passed_by_all = np.where(has_all, distinct[has_all].max(initial=ROOT), distinct)
    groups = np.column_stack([distinct, starts, starts + sizes, passed_by_all])
    next_taken = np.full(len(order), -1)
    size = _extend(tables, groups, scores[order], owners[order], beam.states, k, next_taken, wider)
    return wider.select(slice(size))


def _best_of_each_state(beam: _Beam, k: int) -> _Beam:
    """Keep each state's best k, in order."""
    if (beam.states == beam.states[:1]).all():  # as at the sentence's end, where ties go by column
        least = np.partition(beam.scores, -k)[-k] if len(beam.scores) > k else -np.inf
        beam = beam.select(np.flatnonzero((beam.scores >= least) & (beam.scores > -np.inf)))
        return beam.select(np.lexsort((beam.options, beam.parents, -beam.scores))[:k])
    beam = beam.select(np.flatnonzero(beam.scores > -np.inf))
    order = np.lexsort((-beam.scores, beam.states))
    states = beam.states[order]
    return beam.select(order[np.arange(len(order)) - np.searchsorted(states, states) < k])


@lean_kernel
def _follow_all(tables: AnyTables, words: Int32s, scores: Float64s, states: Int64s) -> None:
    for word in words:
        previous, logprob, entry = -1, 0.0, 0
        for i in range(len(states)):
            if states[i] != previous:  # neighbours often share a state
                previous = states[i]
                logprob, entry = follow(tables, previous, word)
            scores[i] += logprob
            states[i] = state_after(tables.trie, entry)


@lean_kernel
def _extend(
    tables: AnyTables,
    groups: Int64s,
    scores: Float64s,
    owners: Int64s,
    states: Int64s,
    k: int,
    next_taken: Int64s,
    wider: _Beam,
) -> int:
    """Each group is a row, the range of `scores` and `owners` that came to it, best first, and a
    row that they all passed through.

    A word that a longer context has is taken from that row, and not from this one. `next_taken`
    keeps the next such word for each owner, so that most words need no search.
    """
    trie, size = tables.trie, 0
    for group in groups:
        row, passed_by_all, taken_from_all = group[0], group[3], -1
        for entry in range(row_start(trie, row), row_stop(trie, row)):
            word, stop = word_of(trie, entry), size + k
            if taken_from_all < word:
                taken_from_all = _next_taken(trie, passed_by_all, row, word)
            if word <= EOS or word == taken_from_all:
                continue
            for i in range(group[1], group[2]):
                if next_taken[i] < word:
                    next_taken[i] = _next_taken(trie, states[owners[i]], row, word)
                if next_taken[i] != word:
                    wider.scores[size] = scores[i] + logprob_of(tables, entry)
                    wider.states[size] = state_after(trie, entry)
                    wider.parents[size], wider.options[size] = owners[i], word
                    size += 1
                    if size == stop:
                        break
    return size


@inlined
def _next_taken(trie: AnyTrie, state: int, row: int, word: int) -> int:
    """The lowest word from `word` up in the rows that `state` passes as it backs off to `row`."""
    lowest = _PAST_ALL_WORDS
    while state != row:
        entry = find_from(trie, state, word)
        if entry != ABSENT:
            lowest = min(lowest, word_of(trie, entry))
        state = link_of(trie, state)
    return lowest


def rescored_fillings(
    words: BackoffPredictor,
    predictor: Predictor,
    text: Text,
    k: int,
    choices: Iterable[Text] | None,
) -> list[Completion]:
    template = Template(words.contents.tokenizer, words.vocabulary, text, choices)
    more = _FILLINGS if template.options.count(None) < 2 else _FILLINGS_OF_SEVERAL
    try:
        options = best_fillings(words, template, k + more).options
    except NgramError:  # too wide a search, where one for k alone may still fit
        options = best_fillings(words, template, k).options
    segments = [np.array(columns_of(predictor, tokens), np.int32) for tokens in template.segments]
    blanks = [
        _blank_columns(predictor, offered, chosen)
        for offered, chosen in zip(template.options, options.T, strict=True)
    ]
    scores = _sentence_scores(predictor, segments, blanks)
    affinities = np.zeros(len(scores))
    ensemble = words.contents.ensemble
    if ensemble is not None and ensemble.cooccurrences is not None:
        typed = np.concatenate(segments)
        affinities = weighted_affinities(ensemble.cooccurrences, typed, blanks, choices is not None)
    best = np.argsort(-(scores + affinities), kind="stable")[:k]
    best = best[scores[best] > -np.inf]
    completions = Fillings(scores[best], options[best]).completions(template)
    return [
        replace(completion, affinity=affinity)
        for completion, affinity in zip(completions, affinities[best].tolist(), strict=True)
    ]


def _blank_columns(predictor: Predictor, offered: list[list[str]] | None, chosen: Int64s) -> Int32s:
    """A row for each filling, of the columns that it puts in one blank."""
    if offered is None:
        return chosen.astype(np.int32)[:, None]
    used, places = np.unique(chosen, return_inverse=True)
    phrases = [columns_of(predictor, offered[option]) for option in used.tolist()]
    rows = np.full((len(used), max(map(len, phrases), default=0)), _PADDING, np.int32)
    for row, phrase in zip(rows, phrases, strict=True):
        row[: len(phrase)] = phrase
    return rows[places]


def _sentence_scores(
    predictor: Predictor, segments: list[Int32s], blanks: list[Int32s]
) -> Float64s:
    count = len(blanks[0])
    typed = [np.broadcast_to(columns, (count, len(columns))) for columns in segments]
    start, end = (np.full((count, 1), marker, np.int32) for marker in (BOS, EOS))
    parts = [start, typed[0], *chain(*zip(blanks, typed[1:], strict=True)), end]
    scores, step = np.empty(count), 1 + _BATCH // sum(part.shape[1] for part in parts)
    for first in range(0, count, step):
        rows = np.hstack([part[first : first + step] for part in parts])
        is_token = rows != _PADDING
        stream = IdStream(rows[is_token], np.append(0, is_token.sum(axis=1).cumsum()))
        scores[first : first + step] = predictor.score_stream(stream).totals()
    return scores


def weighted_affinities(
    matrix: Cooccurrences, typed: Int32s, blanks: Sequence[Int32s], are_choices: bool
) -> Float64s:
    """What to add to the score of each way to fill the blanks, for how well its words go with the
    rest of the sentence, however far away that is.

    The *affinity* of two terms is log((seen + 1) / (expected + 1)), where *seen* counts the
    training sentences that had both. This is pointwise mutual information, with the 1s pulling it
    to 0 where there is little evidence.

    `typed` is the columns of the words around the blanks. Each of `blanks` has a row of columns
    for each way. A word is weighed against the typed words and those in the blanks before its own.
    """
    context = np.unique(matrix.terms_of(typed))
    context = context[context != NO_TERM]
    totals, earlier = np.zeros(len(blanks[0])), list[Int32s]()
    for blank in blanks:
        places = list(matrix.terms_of(blank).T.copy())
        for terms in places:
            totals += _with_context(matrix, terms, context, are_choices)
            for others in earlier:
                totals += _of_pairs(matrix, terms, others, are_choices)
        earlier += places
    return totals * MOST_TERMS / max(len(context), MOST_TERMS)


def _with_context(
    matrix: Cooccurrences, terms: Int32s, context: Int32s, are_choices: bool
) -> Float64s:
    distinct, places = np.unique(terms, return_inverse=True)
    pairs = distinct.repeat(len(context)), np.tile(context, len(distinct))
    table = _of_pairs(matrix, *pairs, are_choices).reshape(len(distinct), len(context))
    sums: Float64s = table.sum(axis=1)
    return sums[places]


def _of_pairs(matrix: Cooccurrences, terms: Int32s, others: Int32s, are_choices: bool) -> Float64s:
    """NO_TERM is neither seen nor expected, so it gives 0. So does a term with itself."""
    ratios = (matrix.seen(terms, others) + 1) / (matrix.expected(terms, others) + 1)
    weights = np.full(len(terms), float(WEIGHT))
    if are_choices:
        commonness = 1 + matrix.shares[terms] / COMMON_CHOICE
        commonness *= 1 + matrix.shares[others] / COMMON_PARTNER
        weights += (RARE_CHOICE_WEIGHT - WEIGHT) / commonness
    return np.where(terms == others, 0, weights * np.log(ratios))
