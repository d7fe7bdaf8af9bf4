"""Predictions from measured step times."""

import json
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.core.candidate import PHASES
from autotune.core.errors import InputError
from autotune.core.traffic import Load, TrialLoad, Workload
from autotune.core.trial_job import Observation
from autotune.predict.calibration.busy_time import busy_time
from autotune.predict.calibration.calibrate import calibrate, calibration_from_files
from autotune.predict.calibration.factors import Calibration
from autotune.predict.calibration.files import parse_calibration, save_calibration
from autotune.predict.calibration.from_probe import with_step_times
from autotune.predict.cost.forward_times import forward_seconds
from autotune.predict.predictor import Predictor
from tests.probe.virtual import calibration_of, launch_of, probe_virtually
from tests.standin.truth import Truth
from tests.support import LLAMA_8B

DICE = np.random.default_rng(0)
TRAFFIC = Workload("mixed", DICE.integers(20, 1500, 150), DICE.integers(5, 120, 150))
SPEED = "output_tokens_per_second"


@cache
def probed(name=LLAMA_8B):
    launch = launch_of(name)
    timer = probe_virtually(launch, launch.law.model)
    return launch, Predictor(launch.law.model, TRAFFIC, calibration=calibration_of(timer, launch.law.model))


def with_only(keep):
    launch, predictor = probed()
    times, served = predictor.calibration.step_times, predictor.prices(launch.candidate).served
    fits = with_step_times(served, {}, times.but(shapes=tuple(filter(keep, times.shapes))))
    return Calibration(scope=served.scope, fits=fits)


def width(calibration):
    launch, predictor = probed()
    span = predictor.with_calibration(calibration).evaluate(launch.candidate).intervals[SPEED]
    return span.high / span.low


def test_throughput_is_near_the_truth_where_the_roofline_is_far_off():
    launch, predictor = probed()
    truth = Truth(predictor.model, TRAFFIC, staircase=1).throughput(launch.candidate)
    result = predictor.evaluate(launch.candidate)
    assert result.source == "predicted" and result.output_tokens_per_second == pytest.approx(truth, rel=0.03)
    assert result.intervals[SPEED].low < truth < result.intervals[SPEED].high
    assert predictor.with_calibration(None).evaluate(launch.candidate).output_tokens_per_second > 1.5 * truth


def test_a_measured_shape_costs_what_was_measured():
    launch, predictor = probed()
    prices = predictor.prices(launch.candidate)
    for each in predictor.calibration.step_times.shapes:
        seconds = forward_seconds(prices.served, prices.law, each.phase, np.array([each.shape]))[0]
        assert seconds + prices.law.step == pytest.approx(each.seconds, rel=0.01 + 3 * each.noise)


@pytest.mark.parametrize("name", [LLAMA_8B, "google/gemma-3-27b-it"])
def test_the_replay_and_the_arrays_read_the_table_alike(name):
    launch, predictor = probed(name)
    prices, played = predictor.prices(launch.candidate), predictor.replay(launch.candidate)
    summed = busy_time(played, predictor.plan(launch.candidate), prices.served).seconds(prices.law)
    assert summed == pytest.approx(played.busy_seconds, rel=1e-4)


@settings(deadline=None, max_examples=40, derandomize=True)
@given(
    st.sampled_from([LLAMA_8B, "google/gemma-3-27b-it"]),
    st.sampled_from(PHASES),
    st.tuples(st.integers(1, 300), st.integers(1, 9000), st.integers(0, 9000)),
    st.integers(0, 2),
)
def test_no_price_falls_as_a_bucket_grows(name, phase, bucket, axis):
    launch, predictor = probed(name)
    buckets = np.array(bucket) + np.outer(np.arange(600), np.arange(3) == axis)
    seconds = predictor.prices(launch.candidate).forward_seconds(phase, buckets)
    assert seconds[0] > 0 and (np.diff(seconds) >= -1e-9 * seconds[1:]).all()


def test_the_range_widens_away_from_the_measurements():
    small = with_only(lambda each: each.shape[:2] in ((1, 128), (1, 1)))
    prompts = with_only(lambda each: each.phase == "prompt")
    assert width(probed()[1].calibration) < 1.1 < width(small) < width(prompts)


def test_a_trial_moves_the_level_and_keeps_the_table():
    launch, predictor = probed()
    loads = (TrialLoad(Load(), TRAFFIC),)
    result = Truth(predictor.model, TRAFFIC, staircase=1).result(launch.candidate, loads)
    slower = result.loads[0].but(output_tokens_per_second=0.9 * result.output_tokens_per_second, tpot_ms=None)
    refitted = calibrate(predictor, [Observation(launch.candidate, result.but(loads=(slower,)), loads)])
    speed = predictor.with_calibration(refitted).evaluate(launch.candidate).output_tokens_per_second
    assert refitted.step_times == predictor.calibration.step_times
    assert speed == pytest.approx(slower.output_tokens_per_second, rel=0.03)


def test_the_tables_of_several_files_add_up(tmp_path):
    launch, predictor = probed()
    for phase in PHASES:
        save_calibration(with_only(lambda each, phase=phase: each.phase == phase), tmp_path / phase)
    both = calibration_from_files(
        [tmp_path / phase for phase in PHASES], predictor.with_calibration(None), launch.candidate
    )[0]
    assert set(both.step_times.shapes) == set(predictor.calibration.step_times.shapes)


@pytest.mark.parametrize(
    "damage",
    [{"seconds": 0}, {"seconds": float("nan")}, {"shape": []}, {"shape": [0, 128, 0]}, {"noise": -1}],
)
def test_a_damaged_table_is_refused(damage, tmp_path):
    document = json.loads(probed()[1].calibration.model_dump_json())
    assert parse_calibration(tmp_path, document) == probed()[1].calibration
    document["fits"]["speed"]["table"]["times"]["shapes"][0] |= damage
    with pytest.raises(InputError, match="damaged"):
        parse_calibration(tmp_path, document)
