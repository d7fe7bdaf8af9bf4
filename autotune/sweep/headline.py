"""A study's conclusion in one sentence."""

from collections.abc import Mapping, Sequence

from autotune.core.outcome import ConfigSummary, Gain, Trial
from autotune.core.result import Result
from autotune.core.spec import Spec
from autotune.core.units import format_seconds

_LEADS = {"predicted": "Predicted", "measured": "Measured", "cpu": "Rehearsed on a CPU, not on a Gaudi"}
_ENDINGS = {
    "traffic_unwarmed": "; the baseline also stalls to compile under this traffic",
    "warmup_may_not_fit": "; the baseline's warm-up is also predicted not to fit in memory",
}


def verdict(
    spec: Spec, trials: Sequence[Trial], baseline: ConfigSummary, picks: Mapping[str, ConfigSummary]
) -> str:
    if not (pick := picks.get("recommended")):
        return f"No pick: {_why_no_pick(spec, trials)}."
    lead = _LEADS[pick.result.source]
    if pick.candidate == baseline.candidate:
        return f"{lead}: keep the baseline, since no config beats it within the rules."
    if not baseline.result.ok:
        warmup, fault = format_seconds(pick.result.warmup_seconds), baseline.result.status
        return f"{lead}: the baseline fails ({fault}), and the recommended preset warms up in {warmup}."
    parts = [_throughput(pick.gain, pick.result), *_warmup(pick.result, baseline.result)]
    ending = next((_ENDINGS[found.code] for found in baseline.unsafe if found.code in _ENDINGS), "")
    return f"{lead}: against the baseline, the recommended preset {' and '.join(parts)}{ending}."


def _why_no_pick(spec: Spec, trials: Sequence[Trial]) -> str:
    if spec.mode == "predict":
        return f"predictions do not model {', '.join(spec.unmodelled)}, so this needs --mode measure"
    if not any(trial.result.ok for trial in trials):
        return f"every engine start failed ({', '.join(sorted({trial.result.status for trial in trials}))})"
    if all(trial.candidate == spec.baseline for trial in trials):
        return "only the baseline has been started, and it is unsafe or over a budget"
    return "of the configs that were started, none worked, is safe and keeps the budgets"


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
