"""What a sweep concludes from few requests, few starts, or a baseline that skips warm-up."""

import shlex

import pytest

from autotune.capacity.planner import Planner
from autotune.core.capacity import Targets
from autotune.core.outcome import Trial
from autotune.engine.variables import with_warmup
from autotune.search.rate.sustained import SustainedRates
from autotune.search.trials.history import TrialHistory
from autotune.sweep.conclude import conclude
from tests.sweep.in_process import SMALL, Cards, at_speed, request_for, screener_for

SETTINGS = {"mode": "predict", "strategies": "file", "max_num_seqs": 8}


def written(path, requests):
    path.write_text("prompt_tokens,output_tokens\n" + "".join(f"{a},{b}\n" for a, b in requests))
    return str(path)


def outcome_for(request):
    return conclude(screener_for(request, effort=0).analyze(), finished=False)


def test_a_skipped_outlier_does_not_set_the_model_length(tmp_path):
    request = request_for(workload=written(tmp_path / "a.csv", [(1500, 20), (900_000, 5)]), **SETTINGS)
    assert request.spec.baseline.settings.max_model_len == 2048


def test_a_mix_shows_the_gain_on_each_workload_and_says_which_is_short(tmp_path):
    short = written(tmp_path / "short.csv", [(30 + 9 * i % 70, 5 + i % 7) for i in range(40)])
    long = written(tmp_path / "long.csv", [(600, 4)] * 1000)
    request = request_for(workload=[short, long], workload_weights="3,1", **SETTINGS)
    assert f"--workload {short} --workload {long} --workload-weights 3.0,1.0" in shlex.join(request.command)
    outcome = outcome_for(request)
    gains = outcome.picks["max-throughput"].workload_gains
    assert list(gains) == ["short.csv", "long.csv"]
    assert gains["short.csv"].sampling_error > gains["long.csv"].sampling_error
    assert [note.fields["name"] for note in outcome.notes if note.code == "workload_short"] == ["short.csv"]


def test_a_baseline_that_skips_warmup_is_priced_with_its_stalls(tmp_path):
    path = written(tmp_path / "a.csv", [(40 + 37 * i % 800, 5 + i % 9) for i in range(60)])
    outcome = outcome_for(request_for(workload=path, env={"VLLM_SKIP_WARMUP": "true"}, **SETTINGS))
    assert outcome.picks["recommended"].gain.value > outcome.picks["recommended"].gain.unstalled + 0.1
    warmed = request_for(workload=path, **SETTINGS)
    later = warmed.predictor().evaluate(warmed.spec.baseline).output_tokens_per_second
    assert outcome.picks["fastest-start"].result.output_tokens_per_second >= 0.99 * later
    assert "skips warm-up" in outcome.verdict and "(fastest-start) ends that" in outcome.verdict


@pytest.fixture(scope="module")
def measured():
    request = request_for(strategies="file", **SMALL)
    screener, truth = screener_for(request, effort=0), Cards(request).truth
    pick = screener.analyze().wanted.picks["recommended"].candidate

    def trials(*starts):
        """Each is (whether of the pick, tokens a second, whether beside others)."""
        for number, (of_pick, speed, shared) in enumerate(starts):
            candidate = pick if of_pick else request.spec.baseline
            result = at_speed(truth.result(candidate, request.trial_loads), speed)
            yield Trial(
                number=number, purpose="explore", candidate=candidate, result=result, shared_host=shared
            )

    return screener, pick, lambda *starts: list(trials(*starts))


def test_a_pick_that_ran_far_slower_on_a_noisy_host_is_not_recommended_as_equal(measured):
    screener, pick, trials = measured
    analysis = screener.analyze(trials((False, 900, False), (True, 550, False), (False, 1100, False)))
    outcome = conclude(analysis, finished=False)
    [slow, *_] = [each for each in (*outcome.picks.values(), *outcome.others) if each.candidate == pick]
    assert (slow.gain.difference, slow.remarks[0].code) == ("too_noisy", "seemed_slower")
    assert outcome.picks["recommended"].candidate != pick or "Do not deploy" in outcome.verdict
    assert "too noisy to tell" in outcome.verdict
    own, base = (analysis.evaluator.evaluate(each).objectives for each in (pick, screener.spec.baseline))
    assert own.throughput < 0.7 * base.throughput


def test_a_start_beside_others_is_compared_with_the_baselines_beside_others(measured):
    screener, pick, trials = measured
    starts = [(False, 1000, False), (False, 1001, False), (True, 800, True)]
    unlike = TrialHistory(screener.spec.baseline, trials(*starts)).gain(pick)
    assert unlike.difference == "too_few_starts"
    like = TrialHistory(screener.spec.baseline, trials(*starts, (False, 800, True))).gain(pick)
    assert like.value == pytest.approx(0)


def test_stalls_in_place_of_a_warmup_delay_a_replica_and_do_not_set_its_rate(tmp_path):
    path = written(tmp_path / "a.csv", [(40 + 37 * i % 800, 5 + i % 9) for i in range(60)])
    request = request_for(workload=path, env={"VLLM_SKIP_WARMUP": "true"}, max_model_len=4096, **SETTINGS)
    spec, targets = request.spec.but(targets=Targets(ttft_p99_ms=500)), Targets(ttft_p99_ms=500)
    rates = SustainedRates(spec, request.predictor().workload, None, effort=1e5)
    cold, warm = (
        Planner(rates).capacity("a", each, None, 10, targets)
        for each in (spec.baseline, with_warmup(spec.baseline))
    )
    assert warm.at_capacity.unwarmed_shapes == 0
    assert cold.requests_per_second == pytest.approx(warm.requests_per_second, rel=0.02)
    assert rates.rate(spec.baseline) == pytest.approx(cold.requests_per_second, rel=0.02)
    assert cold.stall_seconds > warm.stall_seconds == 0
    assert cold.ready_seconds == rates.full_queue(spec.baseline).startup_seconds + cold.stall_seconds
