from types import SimpleNamespace

import numpy as np
import pytest

from autotune.engine.variables import graph_reserve_share
from autotune.search.ranges.optimize import RangeSearch
from autotune.search.ranges.space import RangeSpace
from autotune.search.screening.phases import safest
from autotune.search.screening.screen import TrialFacts, screen
from tests.search.support import study


def screened(facts, **settings):
    spec = study().spec
    baseline = spec.baseline.but(settings=spec.baseline.settings.but(**settings))
    return screen(study().predictor, spec.but(baseline=baseline), facts, effort=0)


@pytest.mark.parametrize(("cache_seen", "headroom"), [(False, 1.08), (True, 1.01)])
def test_every_list_covers_a_cache_somewhat_larger_than_expected(cache_seen, headroom):
    (fronts,) = screened(TrialFacts(cache_seen=cache_seen), max_model_len=8192, gpu_memory_utilization=0.016)
    assert fronts.decode
    for point in fronts.decode:
        assert point.plan.top_decode_blocks >= headroom * point.plan.kv_blocks


def test_running_out_of_memory_adds_a_larger_reserve_without_the_old_cache_size():
    bases = [each.variant.base for each in screened(TrialFacts(ran_out_of_memory=True), kv_blocks=5000)]
    assert [(graph_reserve_share(each), each.settings.kv_blocks) for each in bases] == [
        (0.1, 5000),
        (0.2, None),
    ]


def point(uncovered=0, fits=True, missed=0, **figures):
    usage = SimpleNamespace(missed=missed)
    return SimpleNamespace(uncovered=uncovered, fits=fits, usage=usage, harm=0, **figures)


def test_a_gap_is_never_kept_and_a_misfit_or_a_stall_only_for_want_of_better():
    gap, misfit, stalls, safe = point(uncovered=1), point(fits=False), point(missed=1), point()
    assert safest([gap, misfit, stalls, safe]) == [safe]
    assert safest([gap, misfit, stalls]) == [stalls]
    assert safest([gap, misfit]) == [misfit]
    assert safest([gap]) == []


@pytest.mark.parametrize("objective", ["seconds", "warmup_seconds", "graph_memory_gib"])
def test_optuna_moves_towards_what_scores_better(objective):
    costs = []

    def score(phase_buckets):
        costs.append(sum(value for _, value in phase_buckets.variables))
        figures = {"seconds": 1.0, "warmup_seconds": 1.0, "graph_memory_gib": 1.0, objective: costs[-1]}
        return point(**figures | {"seconds": np.full(2, figures["seconds"])})

    space = RangeSpace("exp", {name: list(range(100)) for name in "abcd"}, (), {}, dict)
    RangeSearch(space, score, np.ones(2)).run(trials=240, seed=0)
    assert np.mean(costs[-30:]) < 0.75 * np.mean(costs[:40])
