from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.core.outcome import Screened, SteadyTraffic
from autotune.search.harm.steady import trial_load
from autotune.search.harm.worst_case import HarmCheck
from autotune.search.placement.ceilings import Ceilings, bounded_choices
from autotune.sweep.analysis import Screener
from tests.search.brute_force import random_grid
from tests.search.support import baseline, lean, study


@cache
def picks(max_slowdown=0.1):
    spec = study().spec.but(mode="predict", max_slowdown=max_slowdown)
    return {
        name: pick.candidate
        for name, pick in Screener(spec, study().predictor).analyze().picked.picks.items()
    }


@cache
def harm():
    return HarmCheck(study().predictor, study().spec)


def slowdown(candidate, traffic):
    sent = trial_load(traffic)
    own, base = (study().predictor.replay(each, sent.load, sent.workload) for each in (candidate, baseline()))
    return 1 - base.busy_seconds / own.busy_seconds


@settings(max_examples=25)
@given(st.integers(1, 2), st.integers(1, 1000), st.integers(1, 24), st.floats(0, 0.99))
def test_no_steady_traffic_loses_more_than_the_worst_case_says(users, prompt, output, shared):
    traffic = SteadyTraffic(
        concurrency=users,
        prompt_tokens=prompt,
        output_tokens=output,
        shared_prefix_tokens=int(shared * prompt),
    )
    assert slowdown(lean(), traffic) <= harm().worst_case(lean()).slowdown + 1e-6
    assert slowdown(picks()["recommended"], traffic) <= 0.1


def test_a_cliff_is_named_with_traffic_that_falls_off_it():
    worst = harm().worst_case(lean())
    assert not worst.within_bound
    assert 0.4 < worst.traffic_slowdown <= worst.slowdown
    assert slowdown(lean(), worst.traffic) == pytest.approx(worst.traffic_slowdown)


def test_a_looser_bound_takes_fewer_buckets():
    strict, loose = (picks(share)["recommended"] for share in (0.1, 0.5))
    assert len(loose.bucket_list) < len(strict.bucket_list)
    assert 0.1 < harm().worst_case(loose).slowdown <= 0.5


def test_fewer_slots_are_harm_that_no_forward_shows():
    narrow = baseline().but(settings=baseline().settings.but(max_num_seqs=1))
    assert harm().forward_ratio(narrow) < 1.1 < 1.5 < harm().ratio(narrow)
    assert harm().worst_case(narrow).traffic.concurrency == 2


@given(st.integers(0, 10**6), st.floats(1, 2))
def test_every_list_keeps_the_ceilings_that_any_list_can(seed, ratio):
    grid = random_grid(seed, 5, 6)
    times = np.add.outer(np.arange(5), np.arange(6))[None] + 2.0
    everywhere = np.ones_like(grid.allowed)
    grid = type(grid)(grid.weight, times[0], grid.price, everywhere, grid.forced)
    ceilings = Ceilings(times, ratio * times)
    assert not any(ceilings.over(each.landing).any() for each in bounded_choices(grid, ceilings, most=30))


def test_a_screened_point_of_an_older_study_keeps_its_memory_test():
    figures = {"buckets": 1, "output_tokens_per_second": 1, "warmup_seconds": 1, "graph_memory_gib": 1}
    point = Screened.model_validate({"strategy": "lin", "safe": False, **figures})
    assert (point.fits_memory, point.safe) == (False, False)
