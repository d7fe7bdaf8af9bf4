"""A sweep for latency targets."""

import pytest

from autotune.capacity.plan import plan_capacity
from autotune.core.capacity import Targets
from autotune.core.errors import InputError
from autotune.search.rate.trials import rate_point
from autotune.sweep.conclude import conclude
from autotune.sweep.progress import Progress
from autotune.sweep.run import run_sweep
from tests.sweep.in_process import SMALL, Cards, request_for, run_trials

TUNED = SMALL | {"strategies": ["file"], "ttft_p99": "60ms", "tpot_p99": "50ms"}


def test_the_gain_and_the_stored_plan_are_those_that_plan_finds(tmp_path):
    study = run_sweep(request_for(**TUNED, mode="predict", study=str(tmp_path / "s")), Progress()).study
    pick, plan = study.outcome.picks["recommended"], plan_capacity(study, 1)
    assert plan.targets == study.capacity.targets == Targets(ttft_p99_ms=60, tpot_p99_ms=50)
    usual, own = (row.requests_per_second for row in plan.configs[:2])
    assert pick.result.requests_per_second == own
    assert pick.gain.value == pytest.approx(own / usual - 1)
    assert pick.result.ttft_ms.p99 <= 60
    assert own < pick.result.loads[0].requests_per_second
    assert pick.worst_case.within_bound


def test_targets_that_nothing_keeps_name_the_nearest_and_leave_no_study(tmp_path):
    request = request_for(**TUNED | {"tpot_p99": "1ms"}, mode="predict", study=str(tmp_path / "s"))
    with pytest.raises(InputError, match=r"nearest possible: p99 TTFT 60 ms and p99 TPOT [2-9]"):
        run_sweep(request, Progress())
    assert not (tmp_path / "s").exists()


def test_each_start_is_sent_its_rate_and_a_miss_there_is_said():
    def late(job, result):
        *others, point = result.loads
        return result.but(loads=(*others, point.but(ttft_ms=point.ttft_ms.but(p99=5000))))

    request = request_for(**TUNED | {"ttft_p99": "500ms"}, trials=2, load_duration="5s")
    cards = Cards(request, alter=late)
    loop = run_trials(request, cards)
    assert [rate_point(trial.result).load for trial in loop.trials] == [
        job.rate_load.load for job in cards.jobs
    ]
    outcome = conclude(loop.analysis, finished=False)
    result = outcome.baseline.result
    assert (result.ttft_ms.p99, result.source_of("ttft_ms")) == (5000, "measured")
    assert result.source_of("requests_per_second") == "predicted"
    codes = [note.code for note in outcome.notes]
    assert "targets_missed" in codes
    assert "targets_confirmed" not in codes


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"request_rate": 5}, "finds the rate itself"),
        ({"benchmark": "latency"}, "cannot check latency targets"),
        ({"tpot_p99": "50"}, "has no unit"),
        ({"ttft_p99": "0s"}, "--ttft-p99"),
    ],
)
def test_what_contradicts_the_targets_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        request_for(**TUNED | given)
