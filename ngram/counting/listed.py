"""A trie of counts from a list of phrases, instead of from text.

The trie needs every part of every phrase. A part that is not listed gets the least count that it
can have had: that of the longer phrases which begin with it, or of those which end with it.
"""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from ngram.corpus.text import check_total
from ngram.errors import NgramError, option
from ngram.runtime.arrays import Float64s, Int32s, Int64s
from ngram.store.building.levels import Level, stack
from ngram.store.building.set_operations import union
from ngram.store.counts import Counts
from ngram.store.trie import BOS_ENTRY, MAX_ORDER, Trie, index_type
from ngram.tokens.fingerprints import sentence_fingerprints, token_hashes
from ngram.tokens.kept import MAX_TOKENS, Batch, KeptSentences, keep, spans
from ngram.tokens.pieces import END, as_lines
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import BOS, EOS, MARKERS, Numbering, Vocabulary, choose_vocabulary

_BATCH = 1 << 16


def count_listed(
    listed: Iterable[tuple[str, int]], tokenizer: Tokenizer, threads: int
) -> tuple[Vocabulary, Counts, KeptSentences | None]:
    """If the list has no sentence ends, its commonest phrases are kept as sentences."""
    words, ids, lengths, counts = _numbered(listed, tokenizer)
    has_ends = bool((ids[lengths.cumsum() - 1][lengths >= min(lengths.max(), 2)] == EOS).any())
    trie, entries = _trie_of_parts(ids, lengths, len(words), not has_ends, threads)
    values = _with_unlisted(trie, np.bincount(entries, counts, trie.size).astype(float))
    check_total(values.max())
    values[BOS_ENTRY] = 0  # it is never predicted
    word_counts = values[trie.level(1)].astype(np.int64)
    vocabulary, columns = choose_vocabulary(words, word_counts, word_counts > 0)
    trie, [moved] = union([trie], [columns], len(vocabulary), threads)
    in_order = np.bincount(moved, values).astype(index_type(int(values.sum())))
    kept = None if has_ends else _as_sentences(columns[ids], lengths, counts, vocabulary)
    return vocabulary, Counts.of(trie, in_order), kept


def _numbered(
    listed: Iterable[tuple[str, int]], tokenizer: Tokenizer
) -> tuple[list[str], Int32s, Int64s, Int64s]:
    """The words, the numbers of all the phrases' words end to end, and their lengths and counts."""
    pieces, numbers, rows = Numbering(), Numbering(), (row for row in listed if row[1])
    parts, tallies = [np.empty(0, np.int32)], list[int]()
    while batch := list(islice(rows, _BATCH)):
        lines = as_lines(text.replace("\n", " ") for text, _ in batch)
        if not tokenizer.kind.is_verbatim:
            lines = lines.replace("\N{NO-BREAK SPACE}".encode(), b" ")
        parts.append(pieces.of_pieces(lines))
        tallies += (count for _, count in batch)
    found, kind = np.concatenate(parts), tokenizer.kind
    # Google's web n-grams, and so Norvig's, have the markers in capitals.
    spelled = [
        w.lower() if w.lower() in MARKERS else kind.normalise(w) or w for w in pieces.words()
    ]
    ids = numbers.of_many(kind.resolved(spelled))[found[found != END]]
    lengths = np.diff(np.flatnonzero(found == END), prepend=-1) - 1
    # Some toolkits pad with several markers, or count across the ends of sentences.
    phrases = np.arange(len(lengths)).repeat(lengths)
    is_inner = phrases[1:] == phrases[:-1]
    is_kept = lengths > 0
    is_kept[phrases[1:][is_inner & ((ids[1:] == BOS) | (ids[:-1] == EOS))]] = False
    ids, lengths = ids[is_kept[phrases]], lengths[is_kept]
    if not (ids > EOS).any():
        raise NgramError("there is nothing to count; give at least one word with a count above 0")
    if lengths.max() > MAX_ORDER:
        raise NgramError(
            f"a phrase has {lengths.max():,} words, and an n-gram {MAX_ORDER} at most; "
            f"if these are sentences, train on them with {option('counts')}"
        )
    return numbers.words(), ids, lengths, np.array(tallies, np.int64)[is_kept]


def _trie_of_parts(
    ids: Int32s, lengths: Int64s, width: int, add_ends: bool, threads: int
) -> tuple[Trie, Int64s]:
    """Also return each phrase's entry. With `add_ends`, every row with words has </s> too."""
    stops = lengths.cumsum()
    firsts, remaining = stops - lengths, stops.repeat(lengths) - np.arange(len(ids))
    # For each position, the place in the latest level of the n-gram that starts there.
    places, levels = ids.astype(np.int64), [Level.of_words(width)]
    for k in range(2, lengths.max() + 1):
        starts = np.flatnonzero(remaining >= k)
        keys = places[starts] * width + ids[starts + k - 1]
        ends = np.unique(places[starts]) * width + EOS if add_ends else keys[:0]
        keys, found = np.unique(np.append(keys, ends), return_inverse=True)
        places[starts] = found[: len(starts)]
        rows = (keys // width).searchsorted(np.arange(len(levels[-1]) + 1))
        levels.append(Level(rows, (keys % width).astype(np.int32)))
    trie = stack(levels, threads)
    return trie, np.cumsum([0, 1, *map(len, levels)])[lengths] + places[firsts]


def _with_unlisted(trie: Trie, counts: Float64s) -> Float64s:
    for k in range(trie.order, 1, -1):
        longer, shorter = trie.level(k), trie.level(k - 1)
        sides = trie.parents(k), trie.links_of(longer)
        sums = [np.bincount(side, counts[longer], shorter.stop)[shorter] for side in sides]
        counts[shorter] = np.where(counts[shorter], counts[shorter], np.maximum(*sums))
    return counts


def _as_sentences(
    ids: Int32s, lengths: Int64s, counts: Int64s, vocabulary: Vocabulary
) -> KeptSentences:
    starts = lengths.cumsum() - lengths
    best = np.argsort(-counts, kind="stable")
    best = best[np.minimum.reduceat(ids, starts)[best] > EOS]
    best = best[(lengths[best] + 2).cumsum() < MAX_TOKENS]
    ids, stops = ids[spans(starts[best], lengths[best])], lengths[best].cumsum()
    bounds = np.column_stack([stops - lengths[best], stops]).ravel()
    ids = np.insert(ids, bounds, np.tile([BOS, EOS], len(best)))
    digests = sentence_fingerprints(ids, token_hashes(vocabulary))
    return keep([Batch.of(ids, digests, counts[best])], len(vocabulary)).kept
