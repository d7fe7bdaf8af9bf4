"""The rate search, on latencies whose answer is known."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.core.capacity import Targets, replicas_for
from autotune.search.rate.rate_search import TOLERANCE, RateSearch


class Queue(RateSearch):
    """TPOT rises in a line, and TTFT without end towards a full queue of 10 requests/s."""

    def __init__(self):
        super().__init__([], None, None, 10.0, 0)

    def latencies(self, rate):
        self._points[rate] = []
        return 100 / (1.001 - rate / 10), 10 + 5 * rate


def true_rate(targets):
    return min(10 * (1.001 - 100 / targets.ttft_p99_ms), (targets.tpot_p99_ms - 10) / 5, 10)


REACHABLE = st.builds(Targets, ttft_p99_ms=st.floats(120, 2e5), tpot_p99_ms=st.floats(13, 80))


@settings(max_examples=30, derandomize=True)
@given(REACHABLE, st.floats(0.01, 20), st.floats(1, 5000))
def test_every_search_finds_the_true_rate_whatever_was_asked_before(targets, guess, fleet_rate):
    fresh, used, truth = Queue().highest_rate(targets), Queue(), true_rate(targets)
    assert truth / (1 + TOLERANCE) <= fresh <= truth * (1 + 1e-9)
    assert used.estimate(targets, guess, 0.5, tolerance=0.002) == pytest.approx(truth, rel=0.03)
    assert used.highest_rate(targets) == fresh
    planned = used.rate_for_fleet(fleet_rate, targets)
    assert planned == pytest.approx(fresh, rel=TOLERANCE)
    assert replicas_for(fleet_rate, planned) == replicas_for(fleet_rate, truth)


def test_a_good_guess_costs_one_replay():
    search = Queue()
    assert search.estimate(Targets(tpot_p99_ms=30), 4.1, slope=2 / 3) == pytest.approx(4, rel=0.001)
    assert len(search._points) == 1


def test_targets_out_of_reach_rank_below_every_rate_and_by_their_distance():
    search = Queue()
    near, far = (search.estimate(Targets(tpot_p99_ms=limit), 5) for limit in (9, 2))
    assert 0 < far < near < search.idle_rate
    assert search.highest_rate(Targets(tpot_p99_ms=9)) is None
