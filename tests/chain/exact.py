"""The oracle: textbook formulas in exact fractions, and seeded chains to try them on."""

import random
from fractions import Fraction
from math import inf

import numpy as np


def assert_close(actual, expected, tolerance=1e-9):
    """Every entry is right relative to its own size, down to 1e-300."""
    expected = np.array([float(value) for value in np.ravel(np.array(expected, object))])
    np.testing.assert_allclose(np.ravel(np.asarray(actual)), expected, tolerance, 1e-300)


def random_matrix(seed, *, connected=False, span=17):
    """A few states, a few steps from each, with weights over `span` orders of magnitude."""
    rng = random.Random(seed)
    size = rng.randint(1, 8)
    matrix = []
    for state in range(size):
        row = [Fraction(0)] * size
        targets = rng.sample(range(size), rng.randint(1, min(3, size)))
        for target in targets + [(state + 1) % size] * connected:
            row[target] = Fraction(rng.randint(1, 9), 10 ** rng.choice([0, 0, span // 2, span]))
        matrix.append([weight / sum(row) for weight in row])
    return matrix


def solve(matrix, right):
    rows = [[*row, value] for row, value in zip(matrix, right, strict=True)]
    for k in range(len(rows)):
        pivot = next(i for i in range(k, len(rows)) if rows[i][k])
        rows[k], rows[pivot] = rows[pivot], rows[k]
        rows[k] = [Fraction(value) / rows[k][k] for value in rows[k]]
        for i, row in enumerate(rows):
            if i != k:
                rows[i] = [a - row[k] * b for a, b in zip(row, rows[k], strict=True)]
    return [row[-1] for row in rows]


def reachable(matrix, start, stops=()):
    found, queue = {start}, [start]
    for state in queue:
        for other, chance in enumerate(matrix[state]):
            if chance and other not in found and state not in stops:
                found.add(other)
                queue.append(other)
    return found


def classes(matrix):
    reach = [reachable(matrix, state) for state in range(len(matrix))]
    found = {tuple(j for j in sorted(reach[i]) if i in reach[j]) for i in range(len(matrix))}
    return [list(members) for members in sorted(found)]


def closed_classes(matrix):
    return [c for c in classes(matrix) if reachable(matrix, c[0]) == set(c)]


def stationary(matrix, members):
    equations = [[matrix[i][j] - (i == j) for i in members] for j in members[1:]]
    shares = solve([[1] * len(members), *equations], [1] + [0] * len(equations))
    return [shares[members.index(i)] if i in members else 0 for i in range(len(matrix))]


def totals(matrix, inside, reward):
    system = [[(i == j) - matrix[i][j] for j in inside] for i in inside]
    return dict(zip(inside, solve(system, [reward(i) for i in inside]), strict=True))


def hits(matrix, targets, without=None):
    matrix = [[0] * len(row) if i == without else row for i, row in enumerate(matrix)]
    goal, states = set(targets) - {without}, range(len(matrix))
    inside = [i for i in states if i not in targets and reachable(matrix, i, targets) & goal]
    chances = totals(matrix, inside, lambda i: sum(matrix[i][j] for j in goal))
    return [chances.get(i, int(i in goal)) for i in states]


def passages(matrix, targets):
    sure = [i for i, chance in enumerate(hits(matrix, targets)) if chance == 1]
    times = totals(matrix, [i for i in sure if i not in targets], lambda _: 1)
    return [times.get(i, 0 if i in targets else inf) for i in range(len(matrix))]


def visits(matrix, start):
    recurrent = {state for members in closed_classes(matrix) for state in members}
    inside = [i for i in range(len(matrix)) if i not in recurrent]
    return [
        (inf if j in reachable(matrix, start) else 0)
        if j in recurrent
        else totals(matrix, inside, lambda i, j=j: int(i == j)).get(start, 0)
        for j in range(len(matrix))
    ]


def average(matrix, start):
    parts = [(hits(matrix, c)[start], stationary(matrix, c)) for c in closed_classes(matrix)]
    return [sum(chance * shares[j] for chance, shares in parts) for j in range(len(matrix))]


def step(matrix, amounts, times=1):
    for _ in range(times):
        amounts = [
            sum(amount * row[j] for amount, row in zip(amounts, matrix, strict=True))
            for j in range(len(matrix))
        ]
    return amounts


def simple_paths(matrix, path, targets, chance=1):
    if path[-1] in targets:
        yield path, chance
        return
    for other, onward in enumerate(matrix[path[-1]]):
        if onward and other not in path:
            yield from simple_paths(matrix, [*path, other], targets, chance * onward)
