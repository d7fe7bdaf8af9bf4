"""The best set of buckets on a grid for each budget: a dynamic programme, then local search."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from autotune.search.placement.first_fit import Choice, Grid
from autotune.search.placement.nested import NestedProgramme

_PRICES = np.geomspace(5e-2, 2e-6, 14)  # of the unpadded time, for one bucket; each about half the last
_EVERY_COUNT_UP_TO = 16  # above, one bucket more or less hardly matters
_COUNT_RATIO = 1.1  # between the larger counts on offer
_ONE_PASS_ABOVE = 20  # buckets: further passes then gain next to nothing
_SWAP_UP_TO = 48  # above, the programme's answer is within a hair of the best
_PAIR_SWAP_WORK = 20_000  # cells x pairs of buckets that are still cheap to try


def best_choices(grid: Grid, most: int) -> list[Choice]:
    """One choice for each of many bucket counts up to `most`, the guards alone first."""
    guards = Choice(grid, grid.forced)
    best = {guards.count: guards}

    def keep(choice: Choice) -> None:
        known = best.get(choice.count)
        if known is None or _faster(choice, known):
            best[choice.count] = choice

    for choice in _priced_choices(grid, most):
        keep(choice)
    top = min(guards.count + _EVERY_COUNT_UP_TO, most + 1)  # a list can be best found from one above
    for count in range(guards.count, top):
        if count in best:
            keep(_swapped(_grown(best[count])))
    for count in range(top, guards.count + 1, -1):
        for choice in _shrunk(best[count]) if count in best else ():
            keep(_swapped(choice))
    best = {count: choice for count, choice in best.items() if count <= max(most, guards.count)}
    for fewer, more in itertools.pairwise(sorted(best)):
        for choice in _between(best[fewer], best[more]):
            keep(choice)
    return [best[count] for count in sorted(best)]


def _between(fewer: Choice, more: Choice) -> Iterator[Choice]:
    """Prices skip counts, and a budget can fall anywhere. These fill the gap from both of its ends."""
    steps = round(math.log(more.count / fewer.count) / math.log(_COUNT_RATIO))
    counts = {round(count) for count in np.geomspace(fewer.count, more.count, steps + 1)[1:-1]}
    for _ in range(fewer.count, max(counts, default=0)):
        if (fewer := _grown(fewer)).count in counts:
            yield fewer
    for _ in range(min(counts, default=more.count), more.count):
        if (more := more.toggled(int(more.losses().argmin()))).count in counts:
            yield more


def _priced_choices(grid: Grid, most: int) -> list[Choice]:
    """From a price that buys next to nothing down to one that buys all that helps."""
    programme = NestedProgramme(grid)
    unpadded = float((grid.weight * grid.seconds).sum())
    choices = []
    for share in _PRICES:
        price = share * unpadded / max(float(grid.price.mean()), 1e-12)
        choice = _swapped(_pruned(Choice(grid, programme.solve(price)), price), price)
        choices.append(choice)
        if choice.count > most:
            break
    return choices


def _faster(choice: Choice, than: Choice) -> bool:
    return choice.seconds < than.seconds * (1 - 1e-9)


def _grown(choice: Choice, price: float = 0.0) -> Choice:
    """With the bucket that saves most, if any does."""
    savings = choice.savings()
    cell = int((savings - price * choice.grid.price).argmax())
    return choice.toggled(cell) if savings.flat[cell] > 1e-9 * choice.seconds else choice


def _shrunk(choice: Choice) -> list[Choice]:
    """Without the bucket that is missed least or, where that is cheap to try, without each in turn."""
    cells = _movable(choice) if _is_small(choice) else [int(choice.losses().argmin())]
    return [choice.toggled(cell) for cell in cells]


def _is_small(choice: Choice) -> bool:
    return choice.grid.weight.size**2 * len(_movable(choice)) ** 2 <= _PAIR_SWAP_WORK


def _pruned(choice: Choice, price: float) -> Choice:
    """Without the buckets that cost more than they save."""
    while True:
        worth = choice.losses() - price * choice.grid.price
        if worth.min() >= 0:
            return choice
        choice = choice.toggled(int(worth.argmin()))


def _swapped(choice: Choice, price: float = 0.0) -> Choice:
    """Move buckets, one or two at a time, until no move helps."""
    if choice.count > _SWAP_UP_TO:
        return choice

    def total(of: Choice) -> float:
        return of.seconds + price * float(of.grid.price[of.chosen].sum())

    while True:
        before = choice
        for cell in _movable(choice):
            if choice.droppable.flat[cell]:
                moved = _grown(choice.toggled(cell), price)
                choice = moved if total(moved) < total(choice) * (1 - 1e-9) else choice
        if choice.count > _ONE_PASS_ABOVE:
            return choice
        if choice is before:
            moved = min(_pair_moves(choice, price), key=total, default=choice)
            if total(moved) >= total(choice) * (1 - 1e-9):
                return choice
            choice = moved


def _movable(choice: Choice) -> list[int]:
    return [int(cell) for cell in np.flatnonzero(choice.droppable)]


def _pair_moves(choice: Choice, price: float) -> list[Choice]:
    """Under first fit, a bucket can hurt until a second one joins it, so single moves get stuck."""
    movable = _movable(choice)
    if not _is_small(choice):
        return []
    moves = []
    for index, first in enumerate(movable):
        for second in movable[:index]:
            bare = choice.toggled(first).toggled(second)
            free = np.flatnonzero(bare.addable)
            moves += [_grown(bare.toggled(int(cell)), price) for cell in free]
    return moves
