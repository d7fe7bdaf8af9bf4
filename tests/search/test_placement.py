import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.search.placement.first_fit import Choice
from autotune.search.placement.local_search import best_choices
from autotune.search.screening.phases import undominated
from tests.search.brute_force import cells_of, first_fit_seconds, least_seconds, random_grid

seeds = st.integers(0, 10**6)


def excess_over_brute_force(seed):
    """For budgets of 1 to 5 buckets."""
    grid = random_grid(seed)
    choices = best_choices(grid, most=5)
    found = (min(choice.seconds for choice in choices if choice.count <= budget) for budget in range(1, 6))
    return [seconds / least_seconds(grid, budget) - 1 for budget, seconds in enumerate(found, 1)]


@pytest.mark.parametrize("seed", [*range(10), 71])
def test_placement_equals_brute_force(seed):
    assert excess_over_brute_force(seed) == pytest.approx([0] * 5, abs=1e-9)


@pytest.mark.slow
def test_of_1500_small_cases_one_ends_in_a_local_optimum():
    excesses = [excess for seed in range(300) for excess in excess_over_brute_force(seed)]
    assert sum(excess > 1e-9 for excess in excesses) <= 1
    assert max(excesses) < 0.003


@given(seeds)
def test_a_shape_lands_in_the_first_bucket_that_fits_not_the_cheapest(seed):
    grid = random_grid(seed, 5, 6)
    chosen = (np.random.default_rng(seed).random((5, 6)) < 0.3) | grid.forced
    assert Choice(grid, chosen).seconds == pytest.approx(first_fit_seconds(grid, cells_of(chosen)))


@given(seeds)
def test_each_saving_and_loss_is_what_the_change_really_makes(seed):
    grid = random_grid(seed)
    choice = Choice(grid, (np.random.default_rng(seed).random((4, 4)) < 0.3) | grid.forced)
    changes = np.where(choice.chosen, choice.losses(), -choice.savings()).ravel()
    for cell in np.flatnonzero(np.isfinite(changes)):
        assert choice.toggled(cell).seconds - choice.seconds == pytest.approx(changes[cell], abs=1e-6)


def test_every_budget_has_a_list_near_it_that_keeps_the_guards():
    grid = random_grid(1, 20, 20)
    choices = best_choices(grid, most=80)
    counts = np.array([choice.count for choice in choices if choice.count >= 10])
    assert counts[-1] > 40
    assert (counts[1:] / counts[:-1]).max() < 1.2
    assert all(
        (choice.chosen >= grid.forced).all() and (choice.chosen <= grid.allowed).all() for choice in choices
    )


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=20))
def test_the_front_is_the_points_that_nothing_beats(points):
    kept = [point for point, keep in zip(points, undominated(np.array(points)), strict=True) if keep]
    beaten = {p for p in points for q in points if q != p and q[0] <= p[0] and q[1] <= p[1]}
    assert sorted(kept) == sorted(set(points) - beaten)
