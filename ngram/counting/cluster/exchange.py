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
from collections.abc import Iterable, Iterator, Sequence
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
from ngram.corpus.text import Text, check_total
from ngram.counting import count
from ngram.counting.cluster.workspace import ClusterWorkspace, Future, Tasks, tasks_on, workspace_on
from ngram.counting.count import Census, CountedCorpus, Job, NumberedText, WordLimits
from ngram.counting.disk import between, count_whole_run, merge
from ngram.errors import NgramError
from ngram.runtime.arrays import MAX_SIZE, Int32s, Int64s
from ngram.runtime.memory import Budget
from ngram.runtime.workspace import GrowingArray, Sliceable, Workspace
from ngram.store.building.from_text import Outline, Piece, Place, counts_from_pieces, split_by_level
from ngram.tokens import kept
from ngram.tokens.kept import Batch, Fingerprints, KeptSentences
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import UNK, Vocabulary

# The most inputs to one task, and the most pieces that one run is cut into at a time.
FAN = 16


class _Share(NamedTuple):
    text: NumberedText
    census: Census
    left_out: list[tuple[str, sources.LeftOut]]
    """A file's name, and what was left out of it."""


class _Words(NamedTuple):
    """What is chosen once the words of all the shares are counted."""

    tokenizer: Tokenizer
    vocabulary: Vocabulary
    counts: Int64s
    """How often each word occurs, <s> included."""


@contextmanager
def count_on_cluster(client: Any, corpus: Iterable[Text], job: Job) -> Iterator[CountedCorpus]:
    with tasks_on(client) as tasks:
        words, fingerprints, sentences, ranges = _count_ranges(tasks, corpus, job)
        outlines = list[Outline]()
        for outline in tasks.results(deque(tasks.submit(getitem, each, 0) for each in ranges)):
            job.report("Merging on the cluster", 0.4 + 0.4 * len(outlines) / len(ranges))
            outlines.append(outline)
        width, tokens = len(words.vocabulary), int(words.counts.sum())
        with workspace_on(tasks, tokens, job.budget.threads, job.budget.room(width)) as space:
            job.report("Joining and linking", 0.8)
            fill_all = partial(_place_ranges, tasks, ranges, outlines, space)
            counts = counts_from_pieces(outlines, fill_all, width, tokens, space)
            yield CountedCorpus(*words[:2], counts, fingerprints, sentences, space)


def _count_ranges(
    tasks: Tasks, corpus: Iterable[Text], job: Job
) -> tuple[_Words, Fingerprints, KeptSentences | None, deque[Future]]:
    """The futures give each range's outline and piece, in order."""
    submit, tokenizer, order = tasks.submit, job.tokenizer, job.order
    job.report("Reading on the cluster", 0)
    shares = [
        submit(partial(_read, texts, file_sizes(texts), tokenizer))
        for texts in _shares(corpus, tokenizer)
    ]
    censuses = [submit(getattr, share, "census") for share in shares]
    while len(censuses) > FAN:
        censuses = [submit(_checked_sum, group) for group in _groups(censuses, FAN)]
    words = tasks.result(chosen := submit(_choose_words, censuses, tokenizer, job.limits))
    if isinstance(corpus, Corpus):
        reports = deque(submit(getattr, share, "left_out") for share in shares)
        corpus.note_left_out(chain.from_iterable(tasks.results(reports)))
    job.report("Counting on the cluster", 0.1)
    summaries = [submit(_summarise, share, chosen) for share in shares]
    digests = deque(submit(getitem, summary, 0) for summary in summaries)
    batches = [submit(getitem, summary, 1) for summary in summaries if job.keep_sentences]
    while len(batches) > 1:
        batches = [submit(kept.keep, some) for some in _groups(batches, FAN)]
    runs = [submit(_count, share, chosen, order) for share in shares]
    merged = _exchange(tasks, runs, _cuts(words.counts, len(runs), order))
    ranges = deque(submit(split_by_level, [run], order, words.counts.sum(), None) for run in merged)
    del shares, censuses, summaries, runs  # Dask frees each once the tasks that need it are done
    gathered = GrowingArray(np.int64, capacity := job.budget.tokens(order))
    for part in tasks.results(digests):
        gathered.append(part)
    distinct = kept.distinct_within(gathered.values(), capacity)
    sentences = tasks.result(batches.pop()).kept if batches else None
    return words, Fingerprints.of_training(distinct, words.vocabulary), sentences, ranges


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


def _cuts(counts: Int64s, ranges: int, order: int) -> list[list[int]]:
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


def _exchange(tasks: Tasks, runs: list[Future], cuts: list[list[int]]) -> Iterator[Future]:
    """Yield the merged run of each range, in order, cutting in stages to keep the tasks few."""
    if len(cuts) == 2:
        yield runs[0] if len(runs) == 1 else tasks.submit(merge, runs)
        return
    step = math.ceil((len(cuts) - 1) / FAN)
    for start, stop in pairwise([*range(0, len(cuts) - 1, step), len(cuts) - 1]):
        pieces = [tasks.submit(between, run, cuts[start], cuts[stop]) for run in runs]
        groups = _groups(pieces, math.ceil(len(runs) / (stop - start)))
        merged = [tasks.submit(merge, group) for group in groups]
        yield from _exchange(tasks, merged, cuts[start : stop + 1])


def file_sizes(texts: Sequence[CorpusPart | list[Text]]) -> dict[str, int]:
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
    job = Job(1, tokenizer, WordLimits(), Budget(0, threads=1))
    numbered = count.number_tokens(chain.from_iterable(lazy), job, None)
    if len(numbered.ids) > MAX_SIZE:
        raise NgramError(
            f"one task takes {MAX_SIZE:,} tokens at most; "
            "cut compressed files and tables into smaller ones"
        )
    read = (text.source for text in texts if isinstance(text, CorpusPart))
    left_out = [(source.name, what) for source in read for what in source.left_out]
    return _Share(numbered, numbered.census, left_out)


def _checked_sum(censuses: list[Census]) -> Census:
    census = count.joined(censuses)[0]
    check_total(census.counts.sum())
    return census


def _choose_words(censuses: list[Census], tokenizer: Tokenizer, limits: WordLimits) -> _Words:
    census = _checked_sum(censuses)
    tokenizer, vocabulary, columns = count.settle_vocabulary(census, tokenizer, limits)
    return _Words(
        tokenizer, vocabulary, np.bincount(columns, census.counts, len(vocabulary)).astype(np.int64)
    )


def _columns(share: _Share, chosen: _Words) -> Int32s:
    words = chosen.tokenizer.kind.resolved(share.census.words)
    return np.maximum(chosen.vocabulary.columns.of_many(words), UNK)


def _summarise(share: _Share, chosen: _Words) -> tuple[Int64s, Batch]:
    """The digests of the share's sentences, and the sentences to keep."""
    columns, words = _columns(share, chosen), chosen.tokenizer.kind.plain(share.census.words)
    batch = share.text.in_columns(slice(None), columns, kept.token_hashes(words, columns == UNK))
    return kept.distinct(batch.digests), kept.keep([batch])


def _count(share: _Share, chosen: _Words, order: int) -> Int32s:
    """Renumber the share's words from 0 in column order first, so that the sort keys are short."""
    columns, numbers = np.unique(_columns(share, chosen), return_inverse=True)
    ids, weights = numbers.astype(np.int32).take(share.text.ids[:]), share.text.weights
    return count_whole_run(ids, columns, order, None if weights is None else weights[:])


def _place_ranges(
    tasks: Tasks,
    ranges: deque[Future],
    outlines: list[Outline],
    space: Workspace,
    places: list[list[Place]],
) -> None:
    """Each worker places the pieces that it holds. Where it cannot, the client fetches them."""
    placed, here = deque[Future](), Workspace(space.threads, space.room)
    if isinstance(space, ClusterWorkspace):
        space.files.synchronise()
        for own, split in zip(places, ranges, strict=True):
            placed.append(space.submit(partial(_place, own, space), split))
    for own, outline in zip(places, outlines, strict=True):
        split = ranges.popleft()  # Dask frees it once it is placed
        if placed and tasks.result(placed.popleft()) is not None:
            continue
        for k, place in enumerate(own):
            # Three parts are in memory at once: the previous, the next, and a copy in transit.
            for part in here.windows(slice(0, outline.sizes[k]), 3 * outline.unigrams.itemsize):
                place.fill(tasks.result(tasks.submit(_part, split, k + 1, part)), here, part.start)
    if isinstance(space, ClusterWorkspace):
        space.files.synchronise()


def _place(places: list[Place], space: Workspace, split: tuple[Outline, Piece]) -> None:
    for place, ngrams in zip(places, split[1][1:], strict=True):
        place.fill(ngrams, space)


def _part(split: tuple[Outline, Piece], k: int, part: slice) -> Sliceable:
    return split[1][k][part]
