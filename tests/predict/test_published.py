"""The cost model against published Gaudi figures."""

import pytest

from autotune.predict.cost.speed import CONSTANTS
from benchmarks import fit_cost_model, published_starts
from benchmarks.published_logs import PUBLISHED_LOGS, TUNING_GUIDE
from benchmarks.published_runs import read_runs
from tests.support import SHARED, needs_shared

pytestmark = needs_shared


@pytest.fixture(scope="module")
def runs():
    return read_runs(SHARED / "measurements")


def test_the_tuning_guides_cache_follows_from_its_settings():
    assert TUNING_GUIDE.logged(SHARED / "logs").kv_blocks == 4107
    assert TUNING_GUIDE.predicted().kv_blocks == pytest.approx(4107, rel=0.02)


@pytest.mark.parametrize("log", PUBLISHED_LOGS, ids=lambda log: log.title)
def test_start_up_constants_still_describe_the_logs_that_they_were_read_from(log):
    logged, predicted = log.logged(SHARED / "logs"), log.predicted()
    assert predicted.warmup_seconds == pytest.approx(logged.warmup_seconds, rel=0.2)
    assert predicted.graph_memory_gib == pytest.approx(logged.warmup_memory_gib, rel=0.3)


def test_recent_starts_meet_their_targets():
    rows = published_starts.read_starts(SHARED / "measurements/recent/startups.csv")
    figures = [
        each for row in filter(published_starts.can_rebuild, rows) for each in published_starts.figures(row)
    ]
    assert len(figures) == 18
    assert [figure for figure in figures if not figure.met] == []


@pytest.mark.slow
def test_held_out_throughput_meets_its_targets_and_its_ranges(runs):
    held = fit_cost_model.held_out(runs)
    assert len(held) == 85
    assert fit_cost_model.score(held, "dense")[0] <= 0.20
    assert fit_cost_model.score(held)[0] <= 0.35
    for family in ("dense", "experts", "hybrid", "window"):
        assert fit_cost_model.score(held, family)[1] >= 0.8


def test_the_shipped_constants_are_the_fitted_ones(runs):
    for device, fitted in fit_cost_model.fit(runs).items():
        assert CONSTANTS[device] == pytest.approx(fitted, rel=0.02)
