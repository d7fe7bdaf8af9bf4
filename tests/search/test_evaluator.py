import pytest

from autotune.core.result import Percentiles
from tests.search.support import baseline, evaluator_of, lean, trial


def codes(*trials):
    return [found.code for found in evaluator_of(*trials).evaluate(lean()).unsafe]


def test_a_trial_that_compiled_under_load_makes_its_config_unsafe():
    assert codes(trial(lean())) == []
    assert codes(trial(lean(), unwarmed_shapes=3)) == ["traffic_unwarmed"]


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        (["crash"], ["crash"]),
        (["hang", "ok"], []),
        (["crash", "ok", "crash"], ["crash"]),
        (["out_of_memory", "ok"], ["out_of_memory"]),
        (["device_unavailable"], []),
    ],
)
def test_only_a_host_fault_or_one_crash_beside_a_good_trial_is_forgiven(statuses, expected):
    assert codes(*(trial(lean(), status) for status in statuses)) == expected


@pytest.mark.parametrize(("speed", "counted"), [(0.97, 1.0), (1.03, 1.0), (0.6, 0.6)])
def test_trials_overrule_the_model_only_beyond_their_noise(speed, counted):
    evaluation = evaluator_of(trial(baseline()), trial(lean(), speed=speed)).evaluate(lean())
    modelled = evaluation.predicted.output_tokens_per_second
    assert evaluation.objectives.throughput == pytest.approx(counted * modelled)


def test_a_measured_slowdown_at_any_load_overrules_the_model():
    def with_tpot(candidate, ms):
        made = trial(candidate)
        point = made.result.loads[0].but(tpot_ms=Percentiles(**dict.fromkeys(Percentiles.model_fields, ms)))
        return made.but(result=made.result.but(loads=(point,)))

    assert evaluator_of(with_tpot(baseline(), 10), with_tpot(lean(), 11)).slowdown(lean()) < 1.1
    assert evaluator_of(with_tpot(baseline(), 10), with_tpot(lean(), 15)).slowdown(lean()) == 1.5


def test_the_baselines_first_trial_counts_and_a_finalists_does_not():
    trials = [trial(each, warmup_seconds=seconds) for each in (baseline(), lean()) for seconds in (100, 200)]
    evaluator = evaluator_of(*trials)
    assert evaluator.baseline.objectives.warmup_seconds == 150
    assert evaluator.evaluate(lean()).objectives.warmup_seconds == 200
