"""The order in which to eliminate states, chosen so that few new transitions appear.

Eliminating a state joins all its neighbours to one another. Such a clique is a *front*, and is
kept as a list of members, never as edges. The state with the fewest neighbours goes next, by
the approximate count of Amestoy, Davis and Duff (1996).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ngram.chain.transitions import Sparse, pattern
from ngram.runtime.arrays import Int32s, Int64s
from ngram.runtime.jit import kernel

# Past these, elimination would take more than some 5 GB or a minute.
MAX_FRONT = 10_000
MAX_FILL = 120_000_000

_NONE = -1
_Nodes = NDArray[Any]
_NODE = np.dtype(
    [
        ("start", np.int64),  # of its links: first the fronts it is in, then plain neighbours
        ("fronts", np.int32),
        ("links", np.int32),
        ("weight", np.int32),  # how many states it stands for; 0 once gone, and for a hub
        ("hub", np.int32),
        ("degree", np.int32),
        ("previous", np.int32),  # in the list of nodes of its degree
        ("next", np.int32),
        ("twin", np.int32),  # the states it stands for form a ring
        ("seen", np.int32),  # the last front that touched it
        ("signature", np.int32),
        # Once eliminated, a node stands for its front.
        ("number", np.int32),
        ("span", np.int32),  # the weight of the members left
        ("outside", np.int32),  # how much of that is not in the newest front
        ("mark", np.int32),
    ]
)


class Fronts(NamedTuple):
    """Front f holds `members[first[f]:first[f + 1]]`, and eliminates the leading `pivots[f]`.

    What it leaves goes to front `parent[f]`, which is a later one. The last front is the root.
    """

    members: Int32s
    first: Int64s
    pivots: Int64s
    parent: Int64s


def plan_fronts(moves: Sparse) -> Fronts | None:
    """Plan the elimination of a graph without loops, or return None if it would be too large."""
    size = moves.shape[0]
    starts, links = pattern(moves + moves.T)
    nodes = np.zeros(size, _NODE)
    nodes["start"], nodes["links"] = starts[:-1], np.diff(starts)
    # A hub would be rescanned for each of its many neighbours, so hubs wait for the root.
    nodes["hub"] = nodes["links"] > 10 * np.sqrt(size)
    nodes["weight"] = 1 - nodes["hub"]
    nodes["twin"] = np.arange(size)
    nodes["seen"] = nodes["mark"] = _NONE
    if nodes["hub"].sum() > MAX_FRONT:
        return None
    # Planning a tangle is itself slow, so it stops after this many looks at a link.
    patience = 15 * len(links) + 100_000_000 if size > MAX_FRONT else 2**62
    fronts = Fronts(*_plan(nodes, links, patience))
    return fronts if len(fronts.pivots) else None


@kernel
def _plan(nodes: _Nodes, links: Int32s, patience: int) -> tuple[Int32s, Int64s, Int64s, Int64s]:
    size = len(nodes)
    members = np.empty(4 * size, np.int32)
    first = np.zeros(size + 2, np.int64)
    pivots = np.zeros(size + 1, np.int64)
    parent = np.full(size + 1, _NONE, np.int64)
    heads = np.full(size + 1, _NONE, np.int64)
    buckets = np.full(size + 1, _NONE, np.int64)
    reach = np.empty(size, np.int64)
    left = 0
    for state in range(size):
        if not nodes[state].hub:
            _enlist(nodes, heads, state, nodes[state].links)
            left += 1

    front = lowest = fill = 0
    while left:
        while heads[lowest] == _NONE:
            lowest += 1
        pivot = heads[lowest]
        _delist(nodes, heads, pivot)
        nodes[pivot].number, nodes[pivot].seen = front, front
        count = _gather(nodes, links, members, first, pivots, parent, pivot, reach)
        patience -= _measure_overlaps(nodes, links, heads, reach, count, front)
        _relink(nodes, links, first, pivots, parent, pivot, reach, count)
        _merge_twins(nodes, links, buckets, reach, count)

        if first[front] + 2 * size > len(members):
            members = np.concatenate((members, np.empty_like(members)))
        end = _spell_out(nodes, pivot, members, first[front])
        pivots[front] = end - first[front]
        left -= pivots[front]
        nodes[pivot].weight = 0
        for index in range(count):
            nodes[pivot].span += nodes[reach[index]].weight
        for index in range(count):
            node = nodes[reach[index]]
            if node.weight or node.hub:
                end = _spell_out(nodes, reach[index], members, end)
            if node.weight:
                degree = min(node.degree + nodes[pivot].span, left) - node.weight
                _enlist(nodes, heads, reach[index], degree)
                lowest = min(lowest, degree)
        width = end - first[front]
        fill += pivots[front] * (width - pivots[front] // 2)
        if width > MAX_FRONT or fill + left * lowest // 2 > MAX_FILL or patience < 0:
            return members[:0], first[:0], pivots[:0], parent[:0]
        front += 1
        first[front] = end

    for state in range(size):
        if nodes[state].hub:
            members[first[front] + pivots[front]] = state
            pivots[front] += 1
    first[front + 1] = first[front] + pivots[front]
    for child in range(front):
        if parent[child] == _NONE:
            parent[child] = front
    return members, first[: front + 2], pivots[: front + 1], parent[: front + 1]


@kernel
def _enlist(nodes: _Nodes, heads: Int64s, state: int, degree: int) -> None:
    node = nodes[state]
    node.degree, node.previous, node.next = degree, _NONE, heads[degree]
    if node.next != _NONE:
        nodes[node.next].previous = state
    heads[degree] = state


@kernel
def _delist(nodes: _Nodes, heads: Int64s, state: int) -> None:
    node = nodes[state]
    if node.next != _NONE:
        nodes[node.next].previous = node.previous
    if node.previous != _NONE:
        nodes[node.previous].next = node.next
    else:
        heads[node.degree] = node.next


@kernel
def _gather(
    nodes: _Nodes,
    links: Int32s,
    members: Int32s,
    first: Int64s,
    pivots: Int64s,
    parent: Int64s,
    pivot: int,
    reach: Int64s,
) -> int:
    """List the pivot's neighbours in `reach`. The fronts it was in become children of its own."""
    chosen, count = nodes[pivot], 0
    for link in range(chosen.start, chosen.start + chosen.links):
        source, begin, end = links, link, link + 1
        if link < chosen.start + chosen.fronts:
            child = nodes[links[link]].number
            parent[child] = chosen.number
            source, begin, end = members, first[child] + pivots[child], first[child + 1]
        for index in range(begin, end):
            node = nodes[source[index]]
            if (node.weight or node.hub) and node.seen != chosen.number:
                node.seen = chosen.number
                reach[count] = source[index]
                count += 1
    return count


@kernel
def _measure_overlaps(
    nodes: _Nodes, links: Int32s, heads: Int64s, reach: Int64s, count: int, front: int
) -> int:
    """Find how much of each older front lies outside the new one. Return the work it took."""
    work = 0
    for index in range(count):
        node = nodes[reach[index]]
        if node.hub:
            continue
        _delist(nodes, heads, reach[index])
        work += node.links
        for link in range(node.start, node.start + node.fronts):
            older = nodes[links[link]]
            if older.seen != front:
                older.seen, older.outside = front, older.span
            older.outside -= node.weight
    return work


@kernel
def _relink(
    nodes: _Nodes,
    links: Int32s,
    first: Int64s,
    pivots: Int64s,
    parent: Int64s,
    pivot: int,
    reach: Int64s,
    count: int,
) -> None:
    """Replace the links that the new front covers with one to it, and weigh those that remain."""
    front = nodes[pivot].number
    for index in range(count):
        node = nodes[reach[index]]
        if node.hub:
            continue
        kept, fronts, degree, signature = node.start, 0, 0, 0
        for link in range(node.start, node.start + node.links):
            other = nodes[links[link]]
            if link < node.start + node.fronts:
                older = other.number
                has_hubs = first[older + 1] - first[older] - pivots[older] > other.span
                if parent[older] == _NONE and other.outside == 0 and not has_hubs:
                    parent[older] = front
                if parent[older] != _NONE:
                    continue
                fronts += 1
                degree += other.outside
            elif other.seen == front or not (other.weight or other.hub):
                continue
            degree += other.weight
            signature += links[link]
            links[kept] = links[link]
            kept += 1
        if kept == node.start:  # no neighbour outside the front, so it can go at no cost
            _merge(nodes, pivot, reach[index])
            continue
        # There is room: the node has lost its link to the pivot, or to a front the pivot was in.
        links[kept] = links[node.start + fronts]
        links[node.start + fronts] = pivot
        node.fronts, node.links = fronts + 1, kept - node.start + 1
        node.degree = min(node.degree, degree)
        node.signature = signature % len(nodes)


@kernel
def _merge_twins(nodes: _Nodes, links: Int32s, buckets: Int64s, reach: Int64s, count: int) -> None:
    """Let one node stand for all that have the same links."""
    for index in range(count):
        state = reach[index]
        node = nodes[state]
        if not node.weight:
            continue
        other = buckets[node.signature]
        while other != _NONE and not _same_links(nodes, links, state, other):
            other = nodes[other].next
        if other == _NONE:
            node.next, buckets[node.signature] = buckets[node.signature], state
        else:
            _merge(nodes, other, state)
    for index in range(count):
        buckets[nodes[reach[index]].signature] = _NONE


@kernel
def _same_links(nodes: _Nodes, links: Int32s, state: int, other: int) -> bool:
    one, two = nodes[state], nodes[other]
    if one.links != two.links:
        return False
    for offset in range(one.links):
        nodes[links[one.start + offset]].mark = state
    shared = 0
    for offset in range(one.links):
        shared += nodes[links[two.start + offset]].mark == state
    for offset in range(one.links):
        nodes[links[one.start + offset]].mark = _NONE
    return bool(shared == one.links)


@kernel
def _merge(nodes: _Nodes, keeper: int, state: int) -> None:
    one, two = nodes[keeper], nodes[state]
    one.weight, two.weight = one.weight + two.weight, 0
    one.twin, two.twin = two.twin, one.twin


@kernel
def _spell_out(nodes: _Nodes, state: int, members: Int32s, end: int) -> int:
    """Append the states that a node stands for."""
    twin = state
    while True:
        members[end] = twin
        end += 1
        twin = nodes[twin].twin
        if twin == state:
            return end
