"""Counting on a Dask cluster.

In: a corpus and a `Job`. Out: a `CountedCorpus`, with the workspace in which to smooth it.

1. Each task reads its own share of the files, and counts the words.
2. The word counts are joined into one vocabulary.
3. Each share's n-grams are counted into a sorted run, as in `counting/disk.py`.
4. The runs are cut into ranges by first word, and each range is merged by one task.
5. The ranges are copied into one trie.

Every step is a pure function of the files, so Dask can repeat whatever a lost worker held.
"""

import math
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from itertools import chain, pairwise
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ngram.corpus import sources
from ngram.corpus.blocks import lazy_blocks
from ngram.corpus.reading import Corpus, CorpusPart, sentences_in
from ngram.corpus.text import Text
from ngram.counting.cluster.tasks import Future, Tasks, tasks_on
from ngram.counting.cluster.workspace import ClusterWorkspace, workspace_on
from ngram.counting.count import CountedCorpus, Job
from ngram.counting.disk import between, count_whole_run, merge
from ngram.errors import NgramError
from ngram.runtime.arrays import MAX_SIZE, Int32s, Int64s
from ngram.runtime.workspace import Workspace
from ngram.store.building.from_text import (
    Outline,
    Piece,
    Place,
    counts_from_pieces,
    place_piece,
    split_by_level,
)
from ngram.tokens.indexing import Census, WordLimits, joined, settle_vocabulary, take_census
from ngram.tokens.kept import (
    Batch,
    Fingerprints,
    KeptSentences,
    distinct,
    distinct_of_parts,
    keep,
    sentence_fingerprints,
    token_hashes,
)
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import EOS, UNK, Vocabulary

# The most inputs to one task, and the most pieces that one run is cut into at a time.
_FAN = 16
_Cut = list[int]


class _Share(NamedTuple):
    census: Census
    ids: Int32s
    weights: Int64s | None
    left_out: list[tuple[str, sources.LeftOut]]
    """A file's name, and what was left out of it."""


class _Words(NamedTuple):
    """What is chosen once the words of all the shares are counted."""

    vocabulary: Vocabulary
    counts: Int64s
    """How often each word occurs, <s> included."""
    tokenizer: Tokenizer


@contextmanager
def count_on_cluster(client: Any, corpus: Iterable[Text], job: Job) -> Iterator[CountedCorpus]:
    with tasks_on(client) as tasks:
        chosen, fingerprints, sentences, ranges = _count_ranges(tasks, corpus, job)
        outlines = _outlines(tasks, ranges, job)
        width, tokens = len(chosen.vocabulary), int(chosen.counts.sum())
        with workspace_on(tasks, tokens, job.budget.threads, job.budget.room(width)) as space:
            job.report("Joining and linking", 0.8)
            place_all = partial(_place_ranges, tasks, ranges, space)
            counts = counts_from_pieces(outlines, place_all, width, tokens, space)
            tokenizer, vocabulary = chosen.tokenizer, chosen.vocabulary
            yield CountedCorpus(tokenizer, vocabulary, counts, fingerprints, sentences, space)


def _count_ranges(
    tasks: Tasks, corpus: Iterable[Text], job: Job
) -> tuple[_Words, Fingerprints, KeptSentences | None, deque[Future]]:
    """The futures give each range's outline and piece, in order."""
    submit, report = tasks.submit, job.report
    tokenizer, order, budget = job.tokenizer, job.order, job.budget
    report("Reading on the cluster", 0)
    shares = [
        submit(partial(_read, texts, _file_sizes(texts), tokenizer))
        for texts in _shares(corpus, tokenizer)
    ]
    censuses = [submit(getattr, share, "census") for share in shares]
    while len(censuses) > _FAN:
        censuses = [submit(joined, group) for group in _groups(censuses, _FAN)]
    chosen = submit(_choose_words, censuses, tokenizer, job.limits)
    vocabulary, word_counts, _ = outcome = tasks.result(chosen)
    if isinstance(corpus, Corpus):
        reports = [submit(getattr, share, "left_out") for share in shares]
        corpus.note_left_out(chain.from_iterable(map(tasks.result, reports)))
    report("Counting on the cluster", 0.1)
    per_share = deque(submit(_fingerprints, share, chosen) for share in shares)
    kept = [submit(_keep_share, share, chosen) for share in shares if job.keep_sentences]
    while len(kept) > 1:
        kept = [submit(keep, group, len(vocabulary)) for group in _groups(kept, _FAN)]
    runs = [submit(_count, share, chosen, order) for share in shares]
    cuts, tokens = _cuts(word_counts, len(runs), order), int(word_counts.sum())
    split = partial(split_by_level, order=order, tokens=tokens, capacity=None)
    ranges = deque(submit(split, [rows]) for rows in _exchange(submit, runs, cuts))
    del shares, censuses, runs  # Dask frees each once the tasks that need it are done
    fetched = (tasks.result(per_share.popleft()) for _ in range(len(per_share)))
    digests = distinct_of_parts(fetched, budget.tokens(order))
    sentences = tasks.result(kept.pop()).kept if kept else None
    return outcome, Fingerprints.of_training(digests, vocabulary), sentences, ranges


def _outlines(tasks: Tasks, ranges: deque[Future], job: Job) -> list[Outline]:
    """Drop each future once read. If its worker were lost, Dask would recount the text for it."""
    futures, outlines = deque(tasks.submit(getitem, split, 0) for split in ranges), list[Outline]()
    while futures:
        job.report("Merging on the cluster", 0.4 + 0.4 * len(outlines) / len(ranges))
        outlines.append(tasks.result(futures.popleft()))
    return outlines


def _shares(
    corpus: Iterable[Text], tokenizer: Tokenizer
) -> Iterator[Sequence[CorpusPart | list[Text]]]:
    """What each task reads. Text that is not in files has to be sent from here."""
    if not isinstance(corpus, Corpus):
        yield from ([sentences_in(block())] for block in lazy_blocks(corpus, tokenizer.auto_split))
        return
    share: list[CorpusPart] = []
    size = 0
    for part in corpus.parts(tokenizer.auto_split):
        pickle.dumps(part)  # refuses a pipe here, where Dask cannot hide the message
        share.append(part)
        size += part.size
        if size >= sources.PART // 2:
            yield share
            share, size = [], 0
    if share:
        yield share


def _groups(items: list[Future], size: int) -> list[list[Future]]:
    return [items[i : i + size] for i in range(0, len(items), size)]


def _cuts(counts: Int64s, ranges: int, order: int) -> list[_Cut]:
    """Boundaries that divide the tokens evenly among the ranges.

    A boundary is a first word. If that word is too common for one range, it has a second word too.
    """
    ends = np.cumsum(counts)
    marks = np.arange(1, ranges) * (ends[-1] / ranges)
    words = ends.searchsorted(marks, side="right")
    within = 1 - (ends[words] - marks) / counts[words]
    is_common = (counts[words] > ends[-1] / ranges) & (order > 1)
    seconds = np.where(is_common, ends.searchsorted(within * ends[-1]), 0)
    return [[0], *np.column_stack([words, seconds]).tolist(), [len(counts)]]


def _exchange(
    submit: Callable[..., Future], runs: list[Future], cuts: list[_Cut]
) -> Iterator[Future]:
    """Yield the merged run of each range, in order, cutting in stages to keep the tasks few."""
    if len(cuts) == 2:
        yield runs[0] if len(runs) == 1 else submit(merge, runs)
        return
    step = math.ceil((len(cuts) - 1) / _FAN)
    for start, stop in pairwise([*range(0, len(cuts) - 1, step), len(cuts) - 1]):
        pieces = [submit(between, run, cuts[start], cuts[stop]) for run in runs]
        merged = [
            submit(merge, group) for group in _groups(pieces, math.ceil(len(runs) / (stop - start)))
        ]
        yield from _exchange(submit, merged, cuts[start : stop + 1])


def _file_sizes(texts: Sequence[CorpusPart | list[Text]]) -> dict[str, int]:
    read = (text.source for text in texts if isinstance(text, CorpusPart))
    places = (source.place for source in read if isinstance(source, sources.TextFile))
    return {str(place): place.stat().st_size for place in places if isinstance(place, Path)}


def _check_files(sizes: dict[str, int]) -> None:
    """A worker's copy that is stale or half written would silently give a wrong model."""
    for path, size in sizes.items():
        if not Path(path).is_file():
            raise NgramError(
                f"a worker cannot see {path}; put the text where every machine has it at one path"
            )
        if (found := Path(path).stat().st_size) != size:
            raise NgramError(
                f"{path} has {size:,} bytes here and {found:,} on a worker; "
                "give every machine the same file, and leave it unchanged while training"
            )


def _read(
    texts: Sequence[CorpusPart | list[Text]], sizes: dict[str, int], tokenizer: Tokenizer
) -> _Share:
    _check_files(sizes)
    lazy = (t.lazy_blocks() if isinstance(t, CorpusPart) else [partial(copy, t)] for t in texts)
    parts: list[tuple[Int32s, Int64s | None, int]] = [(np.empty(0, np.int32), None, 0)]
    census = take_census(chain.from_iterable(lazy), tokenizer, 1, lambda *part: parts.append(part))
    ids = np.concatenate([part for part, _, _ in parts])
    weights = [part for _, part, _ in parts if part is not None]
    if len(ids) > MAX_SIZE:
        raise NgramError(
            f"one task takes {MAX_SIZE:,} tokens at most; "
            "cut compressed files and tables into smaller ones"
        )
    read = (text.source for text in texts if isinstance(text, CorpusPart))
    left_out = [(source.name, what) for source in read for what in source.left_out]
    return _Share(census, ids, np.concatenate(weights) if weights else None, left_out)


def _choose_words(censuses: list[Census], tokenizer: Tokenizer, limits: WordLimits) -> _Words:
    census = joined(censuses)
    tokenizer, vocabulary, columns = settle_vocabulary(census, tokenizer, limits)
    counts = np.zeros(len(vocabulary), np.int64)
    np.add.at(counts, columns, census.counts)
    return _Words(vocabulary, counts, tokenizer)


def _columns(share: _Share, chosen: _Words) -> Int32s:
    words = chosen.tokenizer.kind.resolved(share.census.words)
    return np.maximum(chosen.vocabulary.columns.of_many(words), UNK)


def _digests(share: _Share, chosen: _Words, columns: Int32s) -> Int64s:
    words = chosen.tokenizer.kind.plain(share.census.words)
    return sentence_fingerprints(share.ids, token_hashes(words, is_folded=columns == UNK))


def _fingerprints(share: _Share, chosen: _Words) -> Int64s:
    return distinct(_digests(share, chosen, _columns(share, chosen)))


def _keep_share(share: _Share, chosen: _Words) -> Batch:
    columns = _columns(share, chosen)
    counts = None if share.weights is None else share.weights[share.ids == EOS]
    batch = Batch.of(columns.take(share.ids), _digests(share, chosen, columns), counts)
    return keep([batch], len(chosen.vocabulary))


def _count(share: _Share, chosen: _Words, order: int) -> Int32s:
    """Renumber the share's words from 0 in column order first, so that the sort keys are short."""
    columns, numbers = np.unique(_columns(share, chosen), return_inverse=True)
    return count_whole_run(numbers.astype(np.int32).take(share.ids), columns, order, share.weights)


def _place_ranges(
    tasks: Tasks, ranges: deque[Future], space: Workspace, places: list[list[Place]]
) -> None:
    """Each worker places the pieces that it holds. Where it cannot, the client fetches them."""
    placed = deque[Future]()
    if isinstance(space, ClusterWorkspace):
        space.files.synchronise()
        for own, split in zip(places, ranges, strict=True):
            placed.append(space.submit(partial(_place, own, space), split))
    for own in places:
        split = ranges.popleft()  # Dask frees it once it is placed
        if not placed or tasks.result(placed.popleft()) is None:
            _place_here(tasks, split, own, Workspace(space.threads, space.room))
    if isinstance(space, ClusterWorkspace):
        space.files.synchronise()


def _place(places: list[Place], space: Workspace, split: tuple[Outline, Piece]) -> None:
    place_piece(split[1], places, space)


def _place_here(tasks: Tasks, split: Future, places: list[Place], space: Workspace) -> None:
    assert space.room
    # Three parts are in memory at once: the previous one, the next, and a copy made in transit.
    parts = math.ceil(3 * tasks.result(tasks.submit(_bytes, split)) / space.room)
    for i in range(parts):
        part = tasks.result(tasks.submit(_part, split, i, parts))
        place_piece(part, places, space)
        places = [
            place._replace(start=place.start + len(array))
            for place, array in zip(places, part, strict=True)
        ]


def _bytes(split: tuple[Outline, Piece]) -> int:
    return sum(len(array) * array.dtype.itemsize for array in split[1])


def _part(split: tuple[Outline, Piece], i: int, parts: int) -> Piece:
    return [array[len(array) * i // parts : len(array) * (i + 1) // parts] for array in split[1]]
