"""The verdict's words for a pick that is worse than the baseline, and the figures behind a gain."""

import pytest

from autotune.core.messages.finding import Finding
from autotune.core.outcome import ConfigSummary, Gain, SteadyTraffic, Trial, WorstCase
from autotune.core.result import LoadPoint, Result
from autotune.core.traffic import Load
from autotune.search.trials.history import TrialHistory
from autotune.sweep.headline import headline
from tests.sweep.in_process import request_for

NAN = Finding(code="prompt_bucket_returns_nan", severity="error", message="NaN.")
TRAFFIC = SteadyTraffic(concurrency=1, prompt_tokens=9, output_tokens=9)
UNBOUNDED = WorstCase(slowdown=0.69, traffic=TRAFFIC, traffic_slowdown=0.6, within_bound=False)


@pytest.fixture(scope="module")
def spec():
    return request_for(mode="predict").spec


@pytest.mark.parametrize(
    ("gain", "warmup", "worst", "loss"),
    [
        (-0.087, 100, None, "in speed"),
        (0.0, 400, None, "in start-up time"),
        (0.0, 100, UNBOUNDED, "of up to 69% on other traffic"),
        (-0.005, 150, None, None),
    ],
)
def test_a_loss_is_called_one_with_what_it_buys(spec, gain, warmup, worst, loss):
    result = Result(source="predicted", warmup_seconds=100)
    baseline = ConfigSummary(
        name="baseline", candidate=spec.baseline, strategy="exp", result=result, unsafe=(NAN,)
    )
    pick = baseline.but(
        candidate=spec.baseline.but(env={"A": "1"}),
        result=result.but(warmup_seconds=warmup),
        gain=Gain(value=gain, low=gain - 0.01, high=gain + 0.01),
        worst_case=worst,
        unsafe=(),
    )
    said = headline(spec, [], baseline, {"recommended": pick})
    assert (f"That is a loss {loss or ''}" in said) == bool(loss)
    assert ("It buys safety" in said and NAN.code in said) == bool(loss)


@pytest.mark.parametrize(
    ("flaw", "code"),
    [("prompt_shapes_uncovered", "past_bound"), ("traffic_unwarmed", "compared"), (NAN.code, "compared")],
)
def test_a_pick_past_the_bound_does_not_replace_a_baseline_that_serves_the_traffic(spec, flaw, code):
    result, flaws = Result(source="predicted"), (NAN.but(code=flaw),)
    baseline = ConfigSummary(name="", candidate=spec.baseline, strategy="exp", result=result, unsafe=flaws)
    pick = baseline.but(candidate=spec.baseline.but(env={"A": "1"}), worst_case=UNBOUNDED, unsafe=())
    assert headline(spec, [], baseline, {"recommended": pick}).code == code


def test_a_measured_gain_is_the_ratio_of_the_throughputs_shown(spec):
    base, other = spec.baseline, spec.baseline.but(env={"A": "1"})
    trials = []
    for candidate, speed in [(base, 300), (base, 600), (other, 900), (other, 700), (other, 860)]:
        point = LoadPoint(load=Load(), source="measured", requests=9, output_tokens_per_second=speed)
        result = Result(source="measured", output_tokens_per_second=speed, loads=(point,))
        trials.append(Trial(number=len(trials), purpose="confirm", candidate=candidate, result=result))
    history = TrialHistory(base, trials)
    own, usual = (history.result(each).output_tokens_per_second for each in (other, base))
    assert history.gain(other).value == pytest.approx(own / usual - 1)
