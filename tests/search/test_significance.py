import numpy as np
import pytest
from scipy import stats

from autotune.core.outcome import Gain
from autotune.search.trials.significance import (
    Noise,
    measured_gain,
    pooled_noise,
    predicted_gain,
    sampling_margin,
)


def test_noise_is_unknown_until_a_config_has_started_twice():
    assert pooled_noise([[100], [120]]) is None
    gain = measured_gain([100], 120, [], None, "measured")
    assert (gain.value, gain.low, gain.significant) == (pytest.approx(0.2), None, False)


def test_the_start_that_made_the_finalist_proves_nothing():
    noise = Noise(0.005, 10)
    assert not measured_gain([100, 100], 130, [], noise, "measured").significant
    assert measured_gain([100, 100], 130, [100.5], noise, "measured").value == pytest.approx(0.005)


def test_the_interval_is_students():
    baseline, repeats = [100, 103, 98], [110, 108]
    gain = measured_gain(baseline, 1, repeats, pooled_noise([baseline, repeats]), "measured")
    expected = stats.ttest_ind(np.log(repeats), np.log(baseline)).confidence_interval(0.95)
    assert (gain.low, gain.high) == pytest.approx(tuple(np.expm1(expected)))
    assert gain.significant


@pytest.mark.parametrize(("true_gain", "least", "most"), [(0, 0, 15), (0.1, 160, 200)])
def test_five_starts_with_2_percent_noise_tell_10_percent_from_nothing(true_gain, least, most):
    dice, claims = np.random.default_rng(0), 0
    for _ in range(200):
        baseline, own = np.exp(dice.normal(0, 0.02, 2)), (1 + true_gain) * np.exp(dice.normal(0, 0.02, 3))
        claims += measured_gain(
            baseline, own[0], list(own[1:]), pooled_noise([baseline, own]), "measured"
        ).significant
    assert least <= claims <= most


def test_a_predicted_gain_must_hold_on_the_requests_that_placed_no_bucket():
    assert predicted_gain(0.08, 0.07).significant
    assert not predicted_gain(0.08, -0.01).significant
    assert not predicted_gain(0.005, 0.005).significant


@pytest.mark.parametrize(
    ("value", "low", "high", "difference"),
    [
        (None, None, None, "unknown"),
        (0.2, None, None, "too_few_starts"),
        (-0.45, None, None, "too_few_starts"),
        (0.002, -0.02, 0.025, "none"),
        (0.05, -0.01, 0.1, "too_few_starts"),
        (0.009, 0.008, 0.01, "none"),
        (0.01, 0.001, 0.02, "gain"),
        (-0.05, -0.1, 0.01, "too_few_starts"),
        (-0.009, -0.01, -0.008, "none"),
        (-0.01, -0.02, -0.001, "loss"),
    ],
)
def test_a_difference_is_real_from_one_percent_if_its_interval_leaves_out_zero(value, low, high, difference):
    assert Gain(value=value, low=low, high=high, source="measured").difference == difference


def test_a_slow_only_start_on_a_noisy_host_is_not_called_equal():
    gain = measured_gain([100, 130], 62, [], pooled_noise([[100, 130]]), "measured")
    assert (gain.difference, gain.seems_slower) == ("too_noisy", True)
    assert "host" in gain.advice


def test_no_difference_says_how_small_a_one_would_have_shown():
    gain = measured_gain([100, 100], 1, [100, 100], Noise(0.01, 10), "measured")
    assert (gain.difference, gain.resolution) == ("none", pytest.approx(0.0223, abs=1e-4))


def test_a_clear_gain_in_the_first_start_alone_is_open_and_not_none():
    assert measured_gain([100, 100], 104, [], Noise(0.003, 10), "measured").difference == "too_few_starts"


def test_the_sampling_error_widens_a_predicted_range():
    margin = sampling_margin([0.0, 0.1, 0.02, 0.14, -0.01])
    assert margin == pytest.approx(stats.t.ppf(0.975, 4) * stats.sem([0.0, 0.1, 0.02, 0.14, -0.01]))
    assert predicted_gain(0.05, 0.05, margin).difference == "too_few_requests"
    assert predicted_gain(0.05, 0.05, 0.005).difference == "gain"
