"""The cost model against published Gaudi figures."""

import numpy as np
import pytest

from autotune.predict.cost.speed import CONSTANTS
from autotune.predict.cost.uncertainty import THROUGHPUT_RATIO
from benchmarks import fit_cost_model, published_starts
from benchmarks.published_logs import PUBLISHED_LOGS, TUNING_GUIDE
from benchmarks.published_runs import read_runs
from tests.support import SHARED, needs_shared

pytestmark = needs_shared


@pytest.fixture(scope="module")
def runs():
    return read_runs(SHARED / "measurements" / "throughput.csv")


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


def test_held_out_throughput_meets_its_targets_and_sets_the_range(runs):
    held = fit_cost_model.held_out([run for run in runs if run.row["device"] == "gaudi3"])
    median, p90 = fit_cost_model.errors_of(held)
    assert len(held) == 26
    assert median <= 0.20
    assert p90 <= 0.35
    ratios = np.exp([abs(run.log_error(constants)) for run, constants in held.items()])
    assert np.percentile(ratios, 90) == pytest.approx(THROUGHPUT_RATIO, abs=0.03)


def test_the_shipped_constants_are_the_fitted_ones(runs):
    for device, fitted in fit_cost_model.fitted_constants(runs).items():
        assert CONSTANTS[device] == pytest.approx(fitted, rel=0.02)
