"""The probe's plan and sums, on the stand-in card in virtual time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.predict.predictor import Predictor
from autotune.probe.prompts import coarse_first
from autotune.probe.samples import Samples
from autotune.workload.fixed import fixed_workload
from tests.probe.virtual import calibration_of, launch_of, probe_virtually
from tests.standin.card import forward_seconds
from tests.support import LLAMA_8B


def errors_of(launch, shapes):
    true = [forward_seconds(launch, each.phase, np.array([each.shape]))[0] for each in shapes]
    return np.array([each.seconds for each in shapes]) / (np.array(true) + launch.law.step_seconds) - 1


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (LLAMA_8B, {}),
        (LLAMA_8B, {"enable_prefix_caching": False}),
        (LLAMA_8B, {"engine": "fork-1.21", "max_num_batched_tokens": 2048}),
        (LLAMA_8B, {"engine": "fork-1.17", "max_num_batched_tokens": 2048}),
        ("google/gemma-3-27b-it", {}),
        ("Qwen/Qwen3.5-27B", {}),
        ("ibm-granite/granite-4.0-h-small", {}),
    ],
    ids=str,
)
def test_every_time_is_that_of_the_shape_it_is_filed_under(name, settings):
    launch = launch_of(name, **settings)
    shapes = probe_virtually(launch, launch.law.model, 60, jitter=0).times.shapes
    prompts, decodes = ([each for each in shapes if each.phase == phase] for phase in ("prompt", "decode"))
    assert len(prompts) > 1 and len(decodes) > 2
    assert np.abs(errors_of(launch, prompts)).max() < 0.1  # each holds the time to hand a request over
    assert np.abs(errors_of(launch, decodes)).max() < 0.01


def test_a_context_is_reached_by_chunks():
    launch = launch_of()
    assert any(each.shape[2] for each in probe_virtually(launch, launch.law.model).resumed)


def test_a_pooling_model_has_prompts_only():
    launch = launch_of("intfloat/multilingual-e5-large", max_model_len=512)
    times = probe_virtually(launch, launch.law.model).times
    assert {each.phase for each in times.shapes} == {"prompt"}


def test_the_first_answers_of_a_cold_server_price_a_compile_and_not_a_step():
    launch = launch_of(env={"VLLM_SKIP_WARMUP": "true"})
    timer = probe_virtually(launch, launch.law.model, jitter=0)
    stalls = [launch.law.stall_seconds("prompt", *probe.shape) for probe in timer.fresh]
    assert timer.times.compile_seconds == pytest.approx(np.median(stalls), rel=0.02)
    assert np.abs(errors_of(launch, timer.times.shapes)).max() < 0.1
    predictor = Predictor(
        launch.law.model, fixed_workload(1, 1, 1), calibration=calibration_of(timer, launch.law.model)
    )
    assert predictor.law(launch.candidate).compile == timer.times.compile_seconds
    assert predictor.is_calibrated(launch.candidate, "warmup")


def test_a_warm_server_prices_no_compile_and_its_buckets_are_as_stated():
    launch = launch_of()
    timer = probe_virtually(launch, launch.law.model)
    assert (timer.times.compile_seconds, timer.unpadded_prompt, timer.finished) == (None, None, True)


def test_buckets_that_are_not_the_servers_are_noticed():
    coarse = {
        "VLLM_BUCKETING_STRATEGY": "lin",
        "VLLM_PROMPT_QUERY_BUCKET_STEP": "1024",
        "VLLM_PROMPT_QUERY_BUCKET_MIN": "128",
    }
    launch = launch_of(staircase=None)
    assert probe_virtually(launch, launch.law.model, plan=launch_of(env=coarse).plan).unpadded_prompt == 513


def test_a_probe_that_is_cut_short_has_both_ends_of_the_prompts():
    launch = launch_of()
    timer = probe_virtually(launch, launch.law.model, seconds=2)
    assert not timer.finished
    assert {(1, 128, 0), (1, 1024, 0)} <= {each.shape for each in timer.times.shapes}


def test_one_time_alone_is_not_used_since_it_may_be_a_compile():
    assert not Samples([3.0]).usable and not Samples([3.0, 0.1]).usable
    assert (Samples([3.0, 0.1, 0.1]).seconds, Samples([3.0, 0.1, 0.1]).stall) == (0.1, 2.9)


@given(st.integers(0, 200))
def test_coarse_first_leaves_nothing_out(count):
    assert sorted(coarse_first(range(count))) == list(range(count))


def test_a_prompt_that_cannot_end_in_time_leaves_the_time_to_the_others():
    launch = launch_of(engine="fork-1.21", max_model_len=32768, max_num_batched_tokens=32768)
    timer = probe_virtually(launch, launch.law.model, 20, slowness=20)
    assert {each.phase for each in timer.times.shapes} == {"prompt", "decode"} and not timer.finished
