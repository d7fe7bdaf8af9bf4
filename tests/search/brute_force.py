"""Small placement problems, and their answers by trying every set of buckets."""

import itertools

import numpy as np

from autotune.search.placement.first_fit import Grid


def random_grid(seed, rows=4, columns=4):
    rng = np.random.default_rng(seed)
    outer = np.sort(rng.choice(np.arange(1, 65), rows, replace=False))[:, None]
    inner = np.sort(rng.choice(np.arange(1, 65), columns, replace=False))[None, :]
    per_row, per_column, per_pair = rng.uniform(0.05, 1, 3)
    weight = rng.integers(1, 100, (rows, columns)) * (rng.random((rows, columns)) < 0.7)
    forced = np.zeros((rows, columns), dtype=bool)
    forced[-1, -1] = True
    return Grid(
        weight=weight.astype(float),
        seconds=5 + per_row * outer + per_column * inner + per_pair * outer * inner / 30,
        price=np.ones((rows, columns)),
        allowed=(rng.random((rows, columns)) < 0.9) | forced,
        forced=forced,
    )


def first_fit_seconds(grid, cells):
    buckets = sorted(cells)
    total = 0.0
    for (row, column), weight in np.ndenumerate(grid.weight):
        if weight:
            total += weight * next(grid.seconds[b] for b in buckets if b[0] >= row and b[1] >= column)
    return total


def cells_of(mask):
    return [tuple(cell) for cell in np.argwhere(mask).tolist()]


def least_seconds(grid, budget):
    forced, free = cells_of(grid.forced), cells_of(grid.allowed & ~grid.forced)
    sets = (itertools.combinations(free, extra) for extra in range(budget - len(forced) + 1))
    return min(first_fit_seconds(grid, [*forced, *cells]) for cells in itertools.chain(*sets))
