"""Calibration from measured starts. The stand-in card's law shares nothing with the cost model."""

import numpy as np
import pytest

from autotune.core.traffic import Load, TrialLoad
from autotune.core.trial_job import Observation
from autotune.predict.calibration.calibrate import calibrate
from autotune.predict.calibration.fitting import Measurement, Prior, fit_factors
from benchmarks.calibration import SCENARIOS, study
from tests.predict.setups import LLAMA_70B, candidate_for, predictor_for
from tests.predict.starts import observe
from tests.replay.cases import chatty
from tests.standin.truth import Truth

TRIAL_LOADS = (
    TrialLoad(Load(), chatty(150, seed=1)),
    TrialLoad(Load(kind="concurrency", value=1), chatty(5, seed=2)),
)
FINE = {
    "VLLM_BUCKETING_STRATEGY": "lin",
    "VLLM_PROMPT_CTX_BUCKET_STEP": "4",
    "VLLM_DECODE_BLOCK_BUCKET_STEP": "256",
}


@pytest.fixture(scope="module")
def truth():
    predictor = predictor_for()
    return Truth(predictor.model, predictor.workload)


@pytest.fixture(scope="module")
def observed(truth):
    return observe(truth, candidate_for(), TRIAL_LOADS)


def learnt(*observations):
    predictor = predictor_for()
    return predictor.with_calibration(calibrate(predictor, observations))


def test_one_start_predicts_another_config_and_narrows_its_ranges(truth, observed):
    other = candidate_for(env=FINE)
    true, before, after = (
        truth.result(other),
        predictor_for().evaluate(other),
        learnt(observed).evaluate(other),
    )
    assert true.buckets > 1.5 * observed.result.buckets
    for name in (
        "warmup_seconds",
        "startup_seconds",
        "graph_memory_gib",
        "kv_blocks",
        "output_tokens_per_second",
    ):
        wide, narrow = before.intervals[name], after.intervals[name]
        assert getattr(after, name) == pytest.approx(getattr(true, name), rel=0.1), name
        assert narrow.low <= getattr(true, name) <= narrow.high, name
        assert narrow.high / narrow.low < wide.high / wide.low, name
    assert after.caveats == ()


def test_progress_lines_tell_what_a_starts_totals_cannot(truth):
    """Here: the fork's graph budget is full, and graphs grow with their tokens."""
    started = candidate_for("fork-1.21", {"PT_HPU_LAZY_MODE": "1"}, device="gaudi2", max_model_len=8192)
    other = started.but(
        env=started.env | {"VLLM_PROMPT_SEQ_BUCKET_STEP": "2048", "VLLM_DECODE_BLOCK_BUCKET_STEP": "1024"}
    )
    marked = observe(truth, started, TRIAL_LOADS[1:])
    unmarked = Observation(started, marked.result.but(warmup_marks=()), marked.trial_loads)

    def errors(observation):
        result = learnt(observation).evaluate(other)
        predicted = np.array([result.warmup_seconds, result.graph_memory_gib])
        return np.abs(predicted / [truth.warmup_seconds(other), truth.graph_memory_gib(other)] - 1)

    assert errors(marked).max() < 0.05 < errors(unmarked).max()


def test_a_paced_load_teaches_speed_through_its_latencies(truth):
    trial_loads = (TrialLoad(Load(kind="rate", value=4), chatty(80, seed=3)),)
    candidate = candidate_for(tensor_parallel_size=4)  # where the two laws differ
    observation = observe(truth, candidate, trial_loads)
    point = learnt(observation).load_point(candidate, trial_loads[0])
    assert point.tpot_ms.mean == pytest.approx(observation.result.tpot_ms.mean, rel=0.05)
    before = predictor_for().load_point(candidate, trial_loads[0])
    assert before.tpot_ms.mean != pytest.approx(observation.result.tpot_ms.mean, rel=0.05)


@pytest.mark.parametrize("change", [{"status": "crash"}, {"source": "cpu"}, {"source": "predicted"}])
def test_only_a_good_start_on_a_card_teaches(observed, change):
    useless = Observation(observed.candidate, observed.result.but(**change), observed.trial_loads)
    assert learnt(useless).calibration.fits == {}


@pytest.mark.parametrize(
    ("stated", "words"),
    [
        ({"device": "gaudi2"}, "device gaudi3, not gaudi2"),
        ({"engine": "plugin-0.24"}, "engine plugin-0.26, not plugin-0.24"),
        ({"tensor_parallel_size": 2}, "tensor parallel size 1, not 2"),
        ({"env": {"PT_HPU_LAZY_MODE": "1"}}, "mode compiled, not lazy"),
        ({"quantization": "inc"}, "precision bf16, not fp8"),
    ],
)
def test_a_calibration_is_not_applied_elsewhere_and_says_so(observed, stated, words):
    elsewhere = candidate_for(**stated)
    result, plain = learnt(observed).evaluate(elsewhere), predictor_for().evaluate(elsewhere)
    assert words in result.caveats[0]
    assert result.but(caveats=result.caveats[1:]) == plain


def test_a_calibration_is_not_applied_to_another_model(observed):
    predictor = predictor_for(LLAMA_70B, calibration=learnt(observed).calibration)
    assert f"not {LLAMA_70B}" in predictor.evaluate(candidate_for(tensor_parallel_size=4)).caveats[0]


def test_one_wild_figure_does_not_move_a_fit():
    prior = Prior(level=1.0, terms={"fixed": 1.0, "each": 1.0}, start_noise=0.0)
    seconds = {count: 6 + 2 * count for count in (1, 2, 4, 8, 16, 32, 64)} | {10: 200}
    figures = [
        Measurement(count, measured, lambda factors, n=count: factors.total({"fixed": 1, "each": n}), 0.01)
        for count, measured in seconds.items()
    ]
    assert fit_factors(figures, prior).factors == pytest.approx({"fixed": 6, "each": 2}, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS, ids=str)
def test_random_configs_are_predicted_from_noisy_starts(scenario):
    errors = {
        name: {n: np.abs(each) for n, each in found.items()} for name, found in study(scenario, 0)[0].items()
    }
    assert errors["KV blocks"][1].max() <= 0.01
    assert np.percentile(errors["warm-up"][1], 90) <= 0.10
    assert errors["graph memory"][4].max() <= 0.10
    assert np.median(errors["throughput"][4]) <= 0.03
    if scenario.lazy and scenario.engine.startswith("plugin"):
        # Its log gives one total a phase, which cannot tell graphs from workspace. The range must admit it.
        assert errors["graph memory in range"][1].mean() >= 0.8
    else:
        assert errors["graph memory"][1].max() <= 0.10
