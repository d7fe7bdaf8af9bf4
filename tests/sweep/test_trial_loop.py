"""The measured loop's decisions, in this process."""

from functools import cache

import pytest

from autotune.core.errors import RunError
from autotune.core.result import Result
from autotune.engine.variables import graph_reserve_share
from autotune.sweep.conclude import conclude
from autotune.sweep.progress import Progress
from autotune.sweep.trials.loop import TrialLoop
from tests.sweep.in_process import SMALL, Cards, at_speed, request_for, run_trials, screener_for


@cache
def shared_screener():
    return screener_for(request_for(**SMALL, strategies="lin,file"), effort=0)


def study(alter=None, noise=0.005, slots=1, **options):
    request = request_for(**SMALL, strategies="lin,file", **options)
    cards = Cards(request, noise, slots=slots, alter=alter)
    return run_trials(request, cards, shared_screener())


def outcome_of(loop):
    return conclude(loop.analysis, finished=False)


def failure(status):
    return Result(source="measured", status=status, error="It broke.")


@pytest.mark.parametrize(("trials", "slots"), [(2, 1), (8, 4)])
def test_starts_stay_within_the_cap_and_every_pick_was_started(trials, slots):
    loop = study(trials=trials, slots=slots)
    assert 2 <= loop.used <= trials
    assert (loop.trials[0].number, loop.trials[0].purpose) == (0, "baseline")
    picks = outcome_of(loop).picks
    assert picks["recommended"].candidate != loop.request.spec.baseline
    assert all(pick.starts and pick.result.source == "measured" for pick in picks.values())


@pytest.mark.slow
def test_each_start_recalibrates_until_more_would_change_nothing():
    loop = study(trials=40)
    assert loop.used < 20
    assert set(outcome_of(loop).picks) == {"recommended", "fastest-start", "max-throughput", "ranges"}
    errors = [abs(each.predicted.warmup_seconds / each.result.warmup_seconds - 1) for each in loop.trials]
    assert errors[-1] < 0.1 < errors[0]


def test_a_gain_comes_from_repeats_and_not_from_a_lucky_first_start():
    seen = set()

    def lucky_at_first(job, result):
        first = job.number > 0 and job.candidate.id not in seen
        seen.add(job.candidate.id)
        return at_speed(result, 720 if first else 600 + job.number % 2)

    gain = outcome_of(study(lucky_at_first)).picks["recommended"].gain
    assert not gain.significant
    assert abs(gain.value) < 0.01


@pytest.mark.slow
def test_a_start_vetoes_what_the_model_liked():
    def files_are_slow(job, result):
        return (
            at_speed(result, 0.6 * result.output_tokens_per_second) if job.candidate.bucket_list else result
        )

    assert outcome_of(study(files_are_slow, trials=10)).picks["recommended"].candidate.bucket_list is None


@pytest.mark.slow
def test_a_config_that_compiles_under_load_is_never_picked():
    loop = study(lambda job, result: result.but(unwarmed_shapes=3) if job.number == 1 else result)
    outcome, stalled = outcome_of(loop), loop.trials[1].candidate
    assert outcome.picks
    assert all(pick.candidate != stalled for pick in outcome.picks.values())
    assert (
        next(each for each in outcome.others if each.candidate == stalled).unsafe[0].code
        == "traffic_unwarmed"
    )


@pytest.mark.slow
def test_a_passing_fault_is_retried_and_does_not_rule_its_config_out():
    loop = study(lambda job, result: failure("hang") if job.number == 1 else result)
    hung, again = loop.trials[1:3]
    assert (hung.result.status, again.result.status, again.candidate) == ("hang", "ok", hung.candidate)
    assert not loop.analysis.evaluator.evaluate(hung.candidate).unsafe


@pytest.mark.slow
def test_crashes_teach_the_search_to_leave_a_strategy():
    loop = study(lambda job, result: failure("crash") if job.candidate.bucket_list else result, trials=12)
    assert sum(not trial.result.ok for trial in loop.trials) == 3
    assert all(pick.candidate.bucket_list is None for pick in outcome_of(loop).picks.values())
    assert outcome_of(loop).picks["recommended"].result.ok


@pytest.mark.slow
def test_a_baseline_that_fails_is_shown_and_not_recommended():
    loop = study(lambda job, result: failure("out_of_memory") if job.number == 0 else result, trials=4)
    outcome = outcome_of(loop)
    assert outcome.baseline.result.status == "out_of_memory"
    assert outcome.picks["recommended"].result.ok
    assert outcome.picks["recommended"].gain.value is None
    assert outcome.verdict.code == "baseline_fails" and "the baseline fails" in outcome.verdict


@pytest.mark.parametrize(("status", "starts"), [("not_applied", 1), ("cpu_fallback", 3), ("crash", 3)])
def test_a_fault_that_will_not_pass_stops_the_study_with_its_cause(status, starts):
    request = request_for(**SMALL, strategies="lin,file", trials=20)
    cards = Cards(request, alter=lambda job, result: failure(status))
    with pytest.raises(RunError, match=f"{status}.*It broke"):
        run_trials(request, cards, shared_screener())
    assert len(cards.jobs) == starts


def test_once_the_fault_is_mended_a_resume_starts_the_baseline_again():
    request = request_for(**SMALL, strategies="lin,file", trials=5)
    stored = []
    with pytest.raises(RunError, match="the same command resumes"):
        TrialLoop(request, shared_screener(), (), stored.append, Progress()).run(
            Cards(request, alter=lambda job, result: failure("crash"))
        )
    TrialLoop(request, shared_screener(), stored, stored.append, Progress()).run(Cards(request))
    assert [(trial.purpose, trial.result.ok) for trial in stored[3:]] == [
        ("baseline", True),
        ("explore", True),
    ]
    outcome = outcome_of(TrialLoop(request, shared_screener(), stored, stored.append, Progress()))
    assert outcome.baseline.result.ok and outcome.picks["recommended"].gain.value is not None


def test_the_time_limit_starts_no_trial_that_cannot_finish():
    loop = study(time_limit="3s")
    assert loop.trials == []
    assert "the next start needs about" in loop.ending


@pytest.mark.slow
@pytest.mark.parametrize("stress_works", [True, False])
def test_the_reserve_is_lowered_only_after_a_run_with_the_cache_full(stress_works):
    batch = {"input_len": 1500, "output_len": 20, "batch_size": 16, "max_num_seqs": 16}
    small_cache = {"gpu_memory_utilization": 0.06, "env": {"VLLM_GRAPH_RESERVED_MEM": "0.6"}}
    request = request_for(**batch, **small_cache, strategies="file", trials=12)

    def alter(job, result):
        return failure("out_of_memory") if job.stress and not stress_works else result

    cards = Cards(request, alter=alter)
    pick = outcome_of(run_trials(request, cards)).picks["max-throughput"]
    assert any(job.stress for job in cards.jobs)
    assert (graph_reserve_share(pick.candidate) < 0.6) == pick.result.stressed == stress_works
