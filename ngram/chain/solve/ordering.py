"""The order in which to eliminate states, chosen so that few new transitions appear.

This is the approximate minimum degree algorithm of Amestoy, Davis and Duff (1996): the state with
the fewest neighbours goes next. Eliminating it joins all its neighbours to one another. Such a
clique is a *front* (their "element"), and is kept as a list of members, never as edges. States
with the same neighbours are merged into one node (their "supervariable"), and go together.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ngram.chain.transitions import Sparse, arrays
from ngram.runtime.arrays import Int32s, Int64s
from ngram.runtime.jit import kernel, lean_kernel

# Past these, elimination would take more than some 5 GB or a minute.
MAX_FRONT = 10_000
MAX_FILL = 120_000_000

_NONE = -1
_Nodes = NDArray[Any]
_Plan = tuple[Int32s, Int64s, Int64s, Int64s]  # the fields of `Fronts`
_NODE = np.dtype(
    [
        ("start", np.int64),  # where its links begin: first to fronts, then to plain neighbours
        ("fronts", np.int32),  # how many of its links are to fronts
        ("links", np.int32),
        ("weight", np.int32),  # how many states it holds; 0 if merged, eliminated or a hub
        ("hub", np.int32),  # whether it has so many neighbours that it is left until last
        ("degree", np.int32),
        ("previous", np.int32),  # in the linked list of the nodes of its degree
        ("next", np.int32),
        ("merged", np.int32),  # the next in the circular list of the states that it holds
        ("seen", np.int32),  # the last front that touched it
        ("signature", np.int32),  # a hash of its links
        ("mark", np.int32),  # scratch space for `_same_links`
        # Once eliminated, a node represents its front.
        ("number", np.int32),
        ("span", np.int32),  # the total weight of the members that are not yet eliminated
        ("outside", np.int32),  # how much of that is not in the newest front
    ]
)


class Fronts(NamedTuple):
    """Front f holds `members[first[f]:first[f + 1]]`, and eliminates the leading `pivots[f]`.

    The steps among its other members go to the later front `parent[f]`. The last is the root.
    """

    members: Int32s
    first: Int64s
    pivots: Int64s
    parent: Int64s


def plan_fronts(moves: Sparse) -> Fronts | None:
    """Plan the elimination of a graph without loops, or return None if it would be too large."""
    size = moves.shape[0]
    starts, links, _ = arrays(moves + moves.T)
    nodes = np.zeros(size, _NODE)
    nodes["start"], nodes["links"] = starts[:-1], np.diff(starts)
    # A hub would be rescanned for each of its many neighbours, so hubs go in the last front.
    nodes["hub"] = nodes["links"] > 10 * np.sqrt(size)
    nodes["weight"] = 1 - nodes["hub"]
    nodes["merged"] = np.arange(size)
    nodes["seen"] = nodes["mark"] = _NONE
    if nodes["hub"].sum() > MAX_FRONT:
        return None
    # Ordering a well-connected graph is itself slow, so give up after reading this many links.
    max_work = 15 * len(links) + 100_000_000 if size > MAX_FRONT else 2**62
    fronts = Fronts(*_plan(nodes, links, max_work))
    return fronts if len(fronts.pivots) else None


@kernel
def _plan(nodes: _Nodes, links: Int32s, max_work: int) -> _Plan:
    """Eliminate the nodes one by one. Return empty arrays if a limit is passed."""
    size = len(nodes)
    members = np.empty(4 * size, np.int32)
    first = np.zeros(size + 2, np.int64)
    pivots = np.zeros(size + 1, np.int64)
    parent = np.full(size + 1, _NONE, np.int64)
    heads = np.full(size + 1, _NONE, np.int64)  # the first node of each degree
    buckets = np.full(size + 1, _NONE, np.int64)  # the first node with each signature
    scratch = np.empty(size, np.int64)
    remaining = 0
    for state in range(size):
        if not nodes[state].hub:
            _add_to_list(nodes, heads, state, nodes[state].links)
            remaining += 1

    front = lowest = fill = 0
    while remaining:
        while heads[lowest] == _NONE:
            lowest += 1
        pivot = heads[lowest]
        _remove_from_list(nodes, heads, pivot)
        nodes[pivot].number, nodes[pivot].seen = front, front
        plan = members, first, pivots, parent
        neighbours = scratch[: _list_neighbours(nodes, links, plan, pivot, scratch)]
        max_work -= _measure_overlaps(nodes, links, heads, neighbours, front)
        _relink(nodes, links, plan, pivot, neighbours)
        _merge_alike(nodes, links, buckets, neighbours)

        if first[front] + 2 * size > len(members):
            members = np.concatenate((members, np.empty_like(members)))
        end = _append_states(nodes, pivot, members, first[front])
        pivots[front] = end - first[front]
        remaining -= pivots[front]
        nodes[pivot].weight = 0
        for state in neighbours:
            nodes[pivot].span += nodes[state].weight
        for state in neighbours:
            node = nodes[state]
            if node.weight or node.hub:
                end = _append_states(nodes, state, members, end)
            if node.weight:
                degree = min(node.degree + nodes[pivot].span, remaining) - node.weight
                _add_to_list(nodes, heads, state, degree)
                lowest = min(lowest, degree)
        width = end - first[front]
        fill += pivots[front] * (width - pivots[front] // 2)
        if width > MAX_FRONT or fill + remaining * lowest // 2 > MAX_FILL or max_work < 0:
            return members[:0], first[:0], pivots[:0], parent[:0]
        front += 1
        first[front] = end

    # The root holds the hubs, and is the parent of every front that has no other.
    for state in range(size):
        if nodes[state].hub:
            members[first[front] + pivots[front]] = state
            pivots[front] += 1
    first[front + 1] = first[front] + pivots[front]
    for child in range(front):
        if parent[child] == _NONE:
            parent[child] = front
    return members, first[: front + 2], pivots[: front + 1], parent[: front + 1]


@lean_kernel
def _add_to_list(nodes: _Nodes, heads: Int64s, state: int, degree: int) -> None:
    node = nodes[state]
    node.degree, node.previous, node.next = degree, _NONE, heads[degree]
    if node.next != _NONE:
        nodes[node.next].previous = state
    heads[degree] = state


@lean_kernel
def _remove_from_list(nodes: _Nodes, heads: Int64s, state: int) -> None:
    node = nodes[state]
    if node.next != _NONE:
        nodes[node.next].previous = node.previous
    if node.previous != _NONE:
        nodes[node.previous].next = node.next
    else:
        heads[node.degree] = node.next


@lean_kernel
def _list_neighbours(nodes: _Nodes, links: Int32s, plan: _Plan, pivot: int, found: Int64s) -> int:
    """Fill `found` and return its length. The pivot's fronts become children of its new one."""
    members, first, pivots, parent = plan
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
                found[count] = source[index]
                count += 1
    return count


@lean_kernel
def _measure_overlaps(
    nodes: _Nodes, links: Int32s, heads: Int64s, neighbours: Int64s, front: int
) -> int:
    """Find how much of each older front lies outside the new one. Return the links read."""
    work = 0
    for state in neighbours:
        node = nodes[state]
        if node.hub:
            continue
        _remove_from_list(nodes, heads, state)
        work += node.links
        for link in range(node.start, node.start + node.fronts):
            older = nodes[links[link]]
            if older.seen != front:
                older.seen, older.outside = front, older.span
            older.outside -= node.weight
    return work


@lean_kernel
def _relink(nodes: _Nodes, links: Int32s, plan: _Plan, pivot: int, neighbours: Int64s) -> None:
    """Replace the links that the new front covers with one to it, and update the degrees."""
    _, first, pivots, parent = plan
    front = nodes[pivot].number
    for state in neighbours:
        node = nodes[state]
        if node.hub:
            continue
        kept, fronts, degree, signature = node.start, 0, 0, 0
        for link in range(node.start, node.start + node.links):
            other = nodes[links[link]]
            if link < node.start + node.fronts:
                older = other.number
                has_hubs = first[older + 1] - first[older] - pivots[older] > other.span
                if parent[older] == _NONE and other.outside == 0 and not has_hubs:
                    parent[older] = front  # it lies wholly within the new front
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
        if kept == node.start:  # no neighbour outside the front, so eliminate it with the pivot
            _merge(nodes, pivot, state)
            continue
        # There is room: the node has lost its link to the pivot, or to a front the pivot was in.
        links[kept] = links[node.start + fronts]
        links[node.start + fronts] = pivot
        node.fronts, node.links = fronts + 1, kept - node.start + 1
        node.degree = min(node.degree, degree)
        node.signature = signature % len(nodes)


@lean_kernel
def _merge_alike(nodes: _Nodes, links: Int32s, buckets: Int64s, neighbours: Int64s) -> None:
    """Merge the nodes that have the same links."""
    for state in neighbours:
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
    for state in neighbours:
        buckets[nodes[state].signature] = _NONE


@lean_kernel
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


@lean_kernel
def _merge(nodes: _Nodes, keeper: int, state: int) -> None:
    one, two = nodes[keeper], nodes[state]
    one.weight, two.weight = one.weight + two.weight, 0
    one.merged, two.merged = two.merged, one.merged  # joins the two circular lists


@lean_kernel
def _append_states(nodes: _Nodes, state: int, members: Int32s, end: int) -> int:
    """Write the states that a node holds at `end`, and return the new end."""
    member = state
    while True:
        members[end] = member
        end += 1
        member = nodes[member].merged
        if member == state:
            return end
