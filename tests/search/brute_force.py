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
    """`first_fit_seconds` of every set at once. Naming a guard again stands for a smaller set."""
    cells = np.argwhere(np.ones(grid.weight.shape))
    fits = (cells[:, None] >= cells[None, :]).all(axis=2)  # bucket, shape
    offers = np.where(fits, np.arange(len(cells))[:, None], len(cells))
    forced, free = np.flatnonzero(grid.forced), np.flatnonzero(grid.allowed & ~grid.forced)
    extra = budget - len(forced)
    sets = [(*forced, *more) for more in itertools.combinations_with_replacement((forced[0], *free), extra)]
    landing = offers[np.array(sets)].min(axis=1)
    return (grid.seconds.ravel()[landing] @ grid.weight.ravel()).min()
