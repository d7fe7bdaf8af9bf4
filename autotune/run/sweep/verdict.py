"""A study's conclusion in one sentence."""

from collections.abc import Mapping

from autotune.core.outcome import Config, Gain
from autotune.core.result import Result
from autotune.core.spec import Spec
from autotune.core.units import format_seconds

_LEADS = {"predicted": "Predicted", "measured": "Measured", "cpu": "Rehearsed on a CPU, not on a Gaudi"}


def verdict(spec: Spec, baseline: Config, picks: Mapping[str, Config]) -> str:
    if not (pick := picks.get("recommended")):
        if spec.unmodelled and spec.mode == "predict":
            features = ", ".join(spec.unmodelled)
            return f"No pick: predictions do not model {features}, so this needs --mode measure."
        return "No pick: no config that is safe and within the budgets has been found."
    lead = _LEADS[pick.result.source]
    if pick.candidate == baseline.candidate:
        return f"{lead}: keep the baseline, since no config beats it within the rules."
    if not baseline.result.ok:
        warmup, fault = format_seconds(pick.result.warmup_seconds), baseline.result.status
        return f"{lead}: the baseline fails ({fault}), and the recommended preset warms up in {warmup}."
    parts = [_throughput(pick.gain, pick.result), *_warmup(pick.result, baseline.result)]
    ending = "; the baseline is also unsafe" if baseline.unsafe else ""
    return f"{lead}: against the baseline, the recommended preset {' and '.join(parts)}{ending}."


def _throughput(gain: Gain | None, result: Result) -> str:
    if gain is None or gain.value is None:
        return "has an unknown throughput"
    source = " (predicted)" if gain.source != result.source else ""
    if gain.significant:
        return f"gives {gain.value:.1%} more throughput{source}"
    if gain.high is not None and gain.high < 0 and gain.value <= -0.01:
        return f"gives {-gain.value:.1%} less throughput{source}"
    return f"shows no measurable difference in throughput{source}"


def _warmup(own: Result, base: Result) -> list[str]:
    if own.warmup_seconds is None or base.warmup_seconds is None:
        return []
    return [
        f"warms up in {format_seconds(own.warmup_seconds)} instead of {format_seconds(base.warmup_seconds)}"
    ]
