"""A study's conclusion in a sentence or two."""

from collections.abc import Mapping, Sequence

from autotune.core.messages.impacts import by_impact, impact_words
from autotune.core.messages.message import Message
from autotune.core.messages.wording import listed, number, plural
from autotune.core.outcome import SMALLEST_GAIN, ConfigSummary, Gain, Trial, WorstCase
from autotune.core.result import Result, Source
from autotune.core.spec import Budgets, Spec
from autotune.core.units import format_seconds
from autotune.engine.variables import skips_warmup
from autotune.search.trials.history import TrialHistory

_LEADS = {"predicted": "Predicted", "measured": "Measured", "cpu": "Rehearsed on a CPU, not on a Gaudi"}
_MUCH_LONGER = 2.0  # a warm-up against the baseline's
_ENDINGS = {
    "traffic_unwarmed": "; the baseline also stalls to compile under this traffic",
    "warmup_may_not_fit": "; the baseline's warm-up is also predicted not to fit in memory",
}


def headline(
    spec: Spec, trials: Sequence[Trial], baseline: ConfigSummary, picks: Mapping[str, ConfigSummary]
) -> Message:
    if not (pick := picks.get("recommended")):
        reason, words = _why_no_pick(spec, trials)
        return Message("no_pick", f"No pick: {words}.", reason=reason)
    source = pick.result.source
    if pick.candidate == baseline.candidate:
        text = "keep the baseline, since no config beats it within the rules"
        return Message(
            "keep_baseline", f"{_LEADS[source]}: {text}.{_still_open(spec, trials)}", source=source
        )
    if not baseline.result.ok:
        warmup, status = format_seconds(pick.result.warmup_seconds), baseline.result.status
        text = f"the baseline fails ({status}), and the recommended preset warms up in {warmup}"
        return Message("baseline_fails", f"{_LEADS[source]}: {text}.", source=source, status=status)
    if (worst := pick.worst_case) and not worst.within_bound and _serves_this_traffic(spec, baseline):
        return _keep_baseline_past_bound(spec, source, worst)
    gain = pick.gain or Gain()
    parts = [_speed(spec, gain, pick.result, baseline.result), *_warmup(pick.result, baseline.result)]
    skipped = _skipped_warmup(baseline, pick, picks.get("fastest-start", pick))
    ending = next((_ENDINGS[found.code] for found in baseline.unsafe if found.code in _ENDINGS), "")
    ending = "" if skipped else ending
    text = f"against the baseline, the recommended preset {' and '.join(parts)}{ending}"
    sentences = [
        f"{_LEADS[source]}: {text}.",
        *_price(spec, baseline, pick),
        *skipped,
        *_next_step(pick, gain),
    ]
    return Message("compared", " ".join(sentences), source=source, difference=gain.difference)


def _serves_this_traffic(spec: Spec, baseline: ConfigSummary) -> bool:
    """At worst it stalls once on other traffic, which harms less than running slowly on it for good."""
    return spec.budgets == Budgets() and all(flaw.kind.impact == "may_stall" for flaw in baseline.unsafe)


def _keep_baseline_past_bound(spec: Spec, source: Source, worst: WorstCase) -> Message:
    text = (
        f"{_LEADS[source]}: keep the baseline. No safe config keeps --max-slowdown {spec.max_slowdown:.0%}, "
        f"and the recommended preset is up to {worst.slowdown:.0%} slower on other traffic (predicted). "
        "Use it only if your traffic stays like this workload."
    )
    return Message("past_bound", text, source=source, slowdown=worst.slowdown)


def _price(spec: Spec, baseline: ConfigSummary, pick: ConfigSummary) -> list[str]:
    """Where the pick is plainly worse than the baseline, and what that buys."""
    gain, worst = pick.gain or Gain(), pick.worst_case
    own, before = pick.result.warmup_seconds or 0.0, baseline.result.warmup_seconds or 0.0
    predicted_loss = gain.source == "predicted" and (gain.value or 0) <= -SMALLEST_GAIN
    losses = ["in speed"] * (gain.difference == "loss" or predicted_loss)
    losses += ["in start-up time"] * (0 < _MUCH_LONGER * before < own)
    if worst and not worst.within_bound:
        losses.append(f"of up to {worst.slowdown:.0%} on other traffic (predicted, past --max-slowdown)")
    if not losses:
        return []
    if baseline.unsafe:
        flaw = by_impact(baseline.unsafe)[0]
        buys = f"It buys safety: the baseline {impact_words(flaw) or 'is unsafe'} ({flaw.code})."
    elif gain.difference == "gain":
        buys = "It buys the gain on this traffic."
    elif own < before:
        buys = "It buys the shorter warm-up."
    elif spec.budgets != Budgets():
        buys = "It keeps within the budgets."
    else:
        buys = "Keep the baseline unless it fails you."
    return [f"That is a loss {listed(losses)}.", buys]


def _skipped_warmup(baseline: ConfigSummary, pick: ConfigSummary, quickest: ConfigSummary) -> list[str]:
    """What the baseline pays under traffic in place of a warm-up, and how short a one would end that."""
    predicted = baseline.predicted or baseline.result
    if not (skips_warmup(baseline.candidate) and predicted.loads and predicted.loads[0].stall_seconds):
        return []
    point, left = predicted.loads[0], quickest.result.unwarmed_shapes
    ends = f"leaves {plural(left, 'stall')}" if left else "ends that"
    times, requests = plural(point.unwarmed_shapes or 0, "time"), plural(point.requests, "request")
    said = [
        f"The baseline skips warm-up, so after each start it stalls {times} to compile, "
        f"for {format_seconds(point.stall_seconds)} in its first {requests} (predicted).",
        f"A warm-up of {format_seconds(quickest.result.warmup_seconds)} ({quickest.name}) {ends}.",
    ]
    if pick.gain and pick.gain.unstalled is not None:
        said.append(f"Once the stalls are over, the predicted gain is {pick.gain.unstalled:+.1%}.")
    return said


def _next_step(pick: ConfigSummary, gain: Gain) -> list[str]:
    if gain.source == "predicted":  # its starts timed something else, but may still warn
        slower = [str(remark) for remark in pick.remarks if remark.code == "seemed_slower"]
        return slower or [gain.advice] * gain.undecided
    caution = ["Do not deploy it on this evidence."] * gain.seems_slower
    return [*caution, gain.advice] if gain.undecided else []


def _still_open(spec: Spec, trials: Sequence[Trial]) -> str:
    """The baseline may have stayed only because the starts could not show another config's worth."""
    history = TrialHistory(spec.baseline, trials)
    gains = (history.gain(each) for each in history.candidates.values() if each != spec.baseline)
    if not (undecided := [gain for gain in gains if gain and gain.undecided]):
        return ""
    return f" For {plural(len(undecided), 'other config')}: {undecided[0].words}. {undecided[0].advice}"


def _why_no_pick(spec: Spec, trials: Sequence[Trial]) -> tuple[str, str]:
    if spec.mode == "predict":
        features = ", ".join(spec.unmodelled)
        return "unmodelled", f"predictions do not model {features}, so this needs --mode measure"
    if not any(trial.result.ok for trial in trials):
        statuses = ", ".join(sorted({trial.result.status for trial in trials}))
        return "all_failed", f"every engine start failed ({statuses})"
    if all(trial.candidate == spec.baseline for trial in trials):
        return "only_baseline", "only the baseline has been started, and it is unsafe or over a budget"
    return "none_eligible", "of the configs that were started, none worked, is safe and keeps the budgets"


def _speed(spec: Spec, gain: Gain, own: Result, base: Result) -> str:
    source = " (predicted)" if gain.source != own.source else ""
    if not spec.has_targets:
        full = " with a full queue" * (spec.load.kind == "full" and not spec.is_one_batch)
        return _change(gain, "gives", "less", f"throughput{source}{full}")
    if own.requests_per_second is None:
        return f"keeps {spec.targets} at no request rate"
    if base.requests_per_second is None:
        rate = f"{number(own.requests_per_second)} requests/s{source}"
        return f"serves {rate} within {spec.targets}, which the baseline cannot keep,"
    return _change(gain, "serves", "fewer", f"requests a second{source} within {spec.targets}")


def _change(gain: Gain, verb: str, less: str, what: str) -> str:
    if gain.value is None:
        return "has an unknown throughput"
    if gain.difference == "none":
        return f"shows {gain.words} in {what} ({gain.resolution:.1%} would have shown)"
    amount = f"{abs(gain.value):.1%} {'more' if gain.value >= 0 else less} {what}"
    return f"showed {amount} ({gain.words})" if gain.undecided else f"{verb} {amount}"


def _warmup(own: Result, base: Result) -> list[str]:
    if own.warmup_seconds is None or base.warmup_seconds is None:
        return []
    if not own.warmup_seconds and not base.warmup_seconds:  # a release that warms no pooling model
        return []
    return [
        f"warms up in {format_seconds(own.warmup_seconds)} instead of {format_seconds(base.warmup_seconds)}"
    ]
