"""Joining the workers' ranges of a run into one trie."""

import math
from collections import deque
from functools import partial

from ngram.counting.cluster.tasks import Future, Tasks
from ngram.counting.cluster.workspace import ClusterWorkspace
from ngram.runtime.arrays import Int32s
from ngram.runtime.workspace import Workspace
from ngram.store.building.from_run import Outline, Piece, Place, place_piece, split_by_level


def split_range(rows: Int32s, order: int, tokens: int) -> tuple[Outline, Piece]:
    return split_by_level([rows], order, tokens, capacity=None)


def place_ranges(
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
    # The part before is still held while another arrives, and that is copied on the way.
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
