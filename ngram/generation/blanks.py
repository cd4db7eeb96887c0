"""Filling blanks with the words that give the whole sentence its best scores.

This is k-best Viterbi decoding: of the partial sentences that share a state, only the best k can
matter. To cross a blank without trying every word after every state, the partial sentences are
copied to the rows they back off to, and each entry of such a row extends its best k.

An ensemble or a view cannot be searched in this way, so it reranks many more of the word model's
fillings than are wanted.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from ngram.corpus.text import Text
from ngram.errors import NgramError, option
from ngram.generation.conditions import Blocklist
from ngram.generation.predictor import Predictor
from ngram.generation.prompt import Completion
from ngram.runtime.arrays import Flags, Float32s, Float64s, Int32s, Int64s
from ngram.runtime.jit import inlined, lean_kernel, wide
from ngram.store.access import (
    ABSENT,
    backoff_of,
    find_key,
    follow,
    level_start,
    logprob_of,
    state_after,
    unigram_of,
)
from ngram.store.class_models import NO_TERM, Cooccurrences
from ngram.store.contents import Contents, once_per_model
from ngram.store.tables import AnyTables
from ngram.store.trie import ROOT
from ngram.tokens.ids import IdStream
from ngram.tokens.template import Template
from ngram.tokens.vocabulary import BOS, EOS, MARKERS, UNK, UNSEEN
from ngram.tokens.words import is_punctuation

MAX_HYPOTHESES = 20_000_000
_PAST_ALL_WORDS = 1 << 31
# How many partial sentences, beyond those asked for, are finished first to find a score to beat.
TRIED_FIRST = 200

# How many fillings are ranked again, beyond those asked for. Each further open blank multiplies
# the search by its number.
_FILLINGS, _FILLINGS_OF_SEVERAL = 2_000, 40
# Pads the options that have fewer tokens than the longest. No column has this value.
_PADDING = np.iinfo(np.int32).min
# Ids scored at once.
IDS_AT_ONCE = 1 << 18

# What affinities are multiplied by before they are added to a log-probability. A rare choice gets
# more: the n-grams know little about it, and whoever offered it has seen that it fits the grammar.
# In an open blank that weight would bring up words that suit only the topic.
# The benchmark `blank-weights` measures both.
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


class _Rows(NamedTuple):
    """Some of a model's rows, read out once, since a compact model is slow to search by word."""

    starts: Int64s
    links: Int64s
    """The one of these rows that each backs off to."""
    words: Int32s
    logprobs: Float32s
    states: Int64s


class _Fillings(NamedTuple):
    """Ways to fill a template, best first."""

    scores: Float64s
    options: Int64s
    """A row for each: the option that it takes in each blank, or the column in an open one."""
    affinities: Float64s


_Search = Callable[[Predictor, Template, int, Blocklist | None], _Fillings]


def fill(
    predictor: Predictor,
    text: Text,
    k: int,
    choices: Iterable[Text] | None,
    blocklist: Blocklist | None,
) -> list[Completion]:
    words, texts = predictor.words, [text]
    # In prose only headings end without a stop, so their last words would come first.
    if choices is None and isinstance(text, str) and text.rstrip().endswith("___"):
        texts += (text.rstrip() + stop for stop in ".。।" if stop in words.vocabulary)
    search: _Search = partial(_rescored_fillings, are_choices=choices is not None)
    if predictor.word_states:
        search = _best_fillings

    def best_texts(text: Text) -> list[Completion]:
        """Different fillings can read the same, as "a" + "b c" and "a b" + "c" do."""
        template, asked = Template(words.contents.tokenizer, words.vocabulary, text, choices), k
        while True:
            fillings, found = search(predictor, template, asked, blocklist), dict[str, Completion]()
            for score, chosen, affinity in zip(*(part.tolist() for part in fillings), strict=True):
                text, tokens, added, spans = template.filled(chosen)
                if not blocklist or all(blocklist.allows_in(text, *span) for span in spans):
                    found.setdefault(text, Completion(text, tokens, score, added, affinity, spans))
            if len(found) >= k or len(fillings.scores) < asked:
                return list(found.values())[:k]
            asked *= 2

    return max(map(best_texts, texts), key=lambda found: [each.logprob for each in found])


def _best_fillings(
    predictor: Predictor, template: Template, k: int, blocklist: Blocklist | None
) -> _Fillings:
    """The best by the word model alone."""
    predictor, contents = predictor.words, predictor.contents
    is_word, ceiling = _words_and_ceiling(contents)
    is_allowed = is_word.copy()
    if blocklist:
        is_allowed[blocklist.banned] = False
    k, start = min(k, MAX_HYPOTHESES), np.zeros(1, np.int64)
    beam = _Beam(np.zeros(1), start + predictor.start(""), start, start)
    _read(contents, beam, _columns_of(predictor, template.segments[0]))
    history: list[_Beam] = []
    for options, segment in zip(template.options, template.segments[1:], strict=True):
        room = MAX_HYPOTHESES - sum(len(earlier.scores) for earlier in history)
        if options is None:
            beam = _any_word(contents.tables, beam, is_allowed, k, room)
        else:
            beam = _any_option(predictor, beam, options, room)
        is_last = len(history) + 1 == len(template.options)
        words = _columns_of(predictor, segment) + ([EOS] if is_last else [])
        # Only the first few words can tell the fillings apart, so the rest are read by the best.
        reach = contents.tables.trie.order - 1
        if is_last or len(words) >= reach:  # then all that follows is the same for all of them
            beam = _read_best(contents, beam, words[:reach], k, ceiling)
        else:
            _read(contents, beam, words)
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
    return _Fillings(beam.scores, np.column_stack(chosen[::-1]), np.zeros(len(beam.scores)))


@once_per_model
def _words_and_ceiling(contents: Contents) -> tuple[Flags, float]:
    """Which columns may fill an open blank, and the most that a token can add to a score."""
    tokenizer, texts = contents.tokenizer, contents.vocabulary[len(MARKERS) :]
    if tokenizer.is_subword:
        texts = list(map(tokenizer.subwords.surface, texts))
    is_word = [text.isalnum() or _is_word(text.strip()) for text in texts]
    return np.array([False] * len(MARKERS) + is_word), contents.tables.ceiling()


def _is_word(text: str) -> bool:
    return any(map(str.isprintable, text)) and not is_punctuation(text)


def _columns_of(predictor: Predictor, tokens: list[str]) -> list[int]:
    """Inside a sentence, a marker is an unknown word."""
    columns = map(predictor.columns.__getitem__, tokens)
    return [UNSEEN if column in (BOS, EOS) else column for column in columns]


def _read(contents: Contents, beam: _Beam, words: list[int]) -> None:
    """Extend every partial sentence by the same words, in place."""
    beam.scores[:] += words.count(UNSEEN) * contents.vocabulary.unseen_share
    known = np.maximum(np.array(words, np.int32), UNK)
    _follow_all(contents.tables, known, beam.scores, beam.states)


@lean_kernel
def _follow_all(tables: AnyTables, words: Int32s, scores: Float64s, states: Int64s) -> None:
    trie = tables.trie
    for word in words:
        previous, logprob, entry = -1, 0.0, 0
        alone = logprob_of(tables, unigram_of(word))
        for i in range(len(states)):
            state = states[i]
            # Most words of a blank leave a state of one word, whose row is quicker to search.
            if state != previous and ROOT < state < level_start(trie, 2):
                entry = find_key(trie, state, wide(word))
                if entry == ABSENT:
                    logprob, entry = backoff_of(tables, state) + alone, unigram_of(wide(word))
                else:
                    logprob = logprob_of(tables, entry)
            elif state != previous:  # neighbours often share a state
                logprob, entry = follow(tables, state, word)
            scores[i] += logprob
            previous, states[i] = state, state_after(trie, entry)


def _read_best(contents: Contents, beam: _Beam, words: list[int], k: int, ceiling: float) -> _Beam:
    """`_read`, dropping on the way those that cannot end among the k best (branch and bound)."""
    least = -np.inf
    if len(beam.scores) > (size := k + TRIED_FIRST):
        tried = beam.select(np.argpartition(beam.scores, -size)[-size:])
        _read(contents, tried, words)
        least = np.sort(tried.scores)[-k] - 1e-6  # which allows for rounding
    for done, word in enumerate(words):
        may_win = beam.scores >= least - ceiling * (len(words) - done)
        if np.count_nonzero(may_win) < len(may_win) / 2:  # else copying costs more than it saves
            beam = beam.select(np.flatnonzero(may_win))
        _read(contents, beam, [word])
    return beam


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
        _read(predictor.contents, part, _columns_of(predictor, tokens))
        parts.append(part)
    return _Beam(*map(np.concatenate, zip(*parts, strict=True)))


def _any_word(tables: AnyTables, beam: _Beam, is_allowed: Flags, k: int, room: int) -> _Beam:
    trie = tables.trie
    # Copy each partial sentence to every row that it backs off to, at the cost of backing off.
    _check_room(len(beam.scores) * trie.order, room)
    handed = [(beam.states, beam.scores, np.arange(len(beam.scores)))]
    while (deep := handed[-1][0] != ROOT).any():
        rows, scores, owners = (array[deep] for array in handed[-1])
        shorter = trie.links_of(rows).astype(np.int64)
        handed.append((shorter, scores + tables.backoffs_of(rows), owners))
    rows, scores, owners = map(np.concatenate, zip(*handed, strict=True))
    order = np.lexsort((-scores, rows))
    distinct, starts, sizes = np.unique(rows[order], return_index=True, return_counts=True)
    size = int(np.minimum(sizes, k) @ trie.row_sizes(distinct))
    _check_room(size, room)
    wider = _Beam(np.empty(size), *np.empty((3, size), np.int64))
    # After fixed words, all back off through the same rows, so those are checked once for all.
    has_all = sizes == len(beam.scores)
    numbers = np.arange(len(distinct))
    passed_by_all = np.where(has_all, numbers[has_all].max(initial=ROOT), numbers)
    groups = np.column_stack([starts, starts + sizes, passed_by_all])
    table, states = _read_rows(tables, distinct), distinct.searchsorted(beam.states)
    handed_down = scores[order], owners[order], np.full(len(order), -1)
    return wider.select(slice(_extend(table, is_allowed, groups, *handed_down, states, k, wider)))


def _read_rows(tables: AnyTables, rows: Int64s) -> _Rows:
    """`rows` are in order, and include all that they back off to."""
    trie, sizes = tables.trie, tables.trie.row_sizes(rows)
    starts = np.append(0, sizes.cumsum(dtype=np.int64))
    entries = np.arange(starts[-1]) + (trie.first_entries(rows) - starts[:-1]).repeat(sizes)
    words, logprobs = trie.words_of(entries), tables.logprobs_of(entries)
    top = entries.searchsorted(trie.row_count)  # the state after any shorter n-gram is its entry
    entries[top:] = trie.links_of(entries[top:])
    return _Rows(starts, rows.searchsorted(trie.links_of(rows)), words, logprobs, entries)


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
def _extend(
    rows: _Rows,
    is_allowed: Flags,
    groups: Int64s,
    scores: Float64s,
    owners: Int64s,
    next_taken: Int64s,
    states: Int64s,
    k: int,
    wider: _Beam,
) -> int:
    """Each row has a group: the range of `scores` and `owners` that came to it, best first, and a
    row that they all passed through. `states` has the row that each owner started from.

    A word that a longer context has is taken from that row, and not from this one. `next_taken`
    keeps the next such word for each owner, so that most words need no search.
    """
    size = 0
    for row in range(len(groups)):
        passed_by_all, taken_from_all = groups[row, 2], -1
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            word, stop = wide(rows.words[entry]), size + k
            if taken_from_all < word:
                taken_from_all = _next_taken(rows, passed_by_all, row, word)
            if not is_allowed[word] or word == taken_from_all:
                continue
            for i in range(groups[row, 0], groups[row, 1]):
                if next_taken[i] < word:
                    next_taken[i] = _next_taken(rows, states[owners[i]], row, word)
                if next_taken[i] != word:
                    wider.scores[size] = scores[i] + rows.logprobs[entry]
                    wider.states[size] = rows.states[entry]
                    wider.parents[size], wider.options[size] = owners[i], word
                    size += 1
                    if size == stop:
                        break
    return size


@inlined
def _next_taken(rows: _Rows, state: int, row: int, word: int) -> int:
    """The lowest word from `word` up in the rows that `state` passes as it backs off to `row`."""
    lowest = _PAST_ALL_WORDS
    while state != row:
        words = rows.words[rows.starts[state] : rows.starts[state + 1]]
        place = np.searchsorted(words, word)
        if place < len(words):
            lowest = min(lowest, wide(words[place]))
        state = rows.links[state]
    return lowest


def _rescored_fillings(
    predictor: Predictor, template: Template, k: int, blocklist: Blocklist | None, are_choices: bool
) -> _Fillings:
    more = _FILLINGS if template.options.count(None) < 2 else _FILLINGS_OF_SEVERAL
    try:
        options = _best_fillings(predictor, template, k + more, blocklist).options
    except NgramError:  # too wide a search, where one for those wanted may still fit
        options = _best_fillings(predictor, template, k, blocklist).options
    segments = [np.array(_columns_of(predictor, tokens), np.int32) for tokens in template.segments]
    blanks = [
        _blank_columns(predictor, offered, chosen)
        for offered, chosen in zip(template.options, options.T, strict=True)
    ]
    scores, affinities = _sentence_scores(predictor, segments, blanks), np.zeros(len(options))
    if (ensemble := predictor.contents.ensemble) and (pairs := ensemble.cooccurrences):
        affinities = _weighted_affinities(pairs, np.concatenate(segments), blanks, are_choices)
    best = np.argsort(-(scores + affinities), kind="stable")[:k]
    best = best[scores[best] > -np.inf]
    return _Fillings(scores[best], options[best], affinities[best])


def _blank_columns(predictor: Predictor, offered: list[list[str]] | None, chosen: Int64s) -> Int32s:
    """A row for each filling, of the columns that it puts in one blank."""
    if offered is None:
        return chosen.astype(np.int32)[:, None]
    used, places = np.unique(chosen, return_inverse=True)
    phrases = [_columns_of(predictor, offered[option]) for option in used.tolist()]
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
    scores, step = np.empty(count), 1 + IDS_AT_ONCE // sum(part.shape[1] for part in parts)
    for first in range(0, count, step):
        rows = np.hstack([part[first : first + step] for part in parts])
        is_token = rows != _PADDING
        stream = IdStream(rows[is_token], np.append(0, is_token.sum(axis=1).cumsum()))
        scores[first : first + step] = predictor.score_stream(stream).totals()
    return scores


def _weighted_affinities(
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
