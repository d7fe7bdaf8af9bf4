"""Whether a deployed config still fits new traffic, and what a new sweep would gain."""

from typing import Literal

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.outcome import SMALLEST_GAIN, Gain
from autotune.core.record import Record
from autotune.core.spec import Spec
from autotune.core.traffic import Load
from autotune.core.units import format_seconds
from autotune.engine.variables import without_bucketing
from autotune.inputs.resolve import Setup
from autotune.search.trials.gains import Gains
from autotune.sweep.analysis import Screener
from autotune.sweep.request import search_predictor
from autotune.workload.summary import summarize

_EFFORT = 0.3  # of a sweep's range search: this is an estimate, and comes with every such prediction
_LEAST_SLOWDOWN = 2 * SMALLEST_GAIN  # a pick may give up one for its warm-up, and count as equal


class Drift(Record):
    source: Literal["predicted"] = "predicted"
    fits: bool  # it is safe, accepts every request, and is no slower than the engine's default buckets
    problems: tuple[Message, ...] = ()
    gain: Gain | None = None  # of a new sweep's recommended pick, at the same settings
    warmup_seconds: float | None = None  # of that pick
    summary: str


def drift_of(setup: Setup) -> Drift:
    predictor, length = setup.predictor, setup.candidate.settings.max_model_len
    spec = Spec(
        mode="predict",
        baseline=setup.candidate,
        model=setup.model,
        workload=summarize(setup.workload),
        load=setup.load,
        seed=predictor.seed,
        unmodelled=setup.unmodelled,
    )
    screener = Screener(spec, search_predictor(spec, setup.workload, predictor.calibration), effort=_EFFORT)
    analysis = screener.analyze()
    evaluator = analysis.evaluator
    problems = [Message(found.code, found.message) for found in evaluator.baseline.unsafe]
    if refused := sum(count for why, count in setup.workload.skipped.items() if why.code == "too_long"):
        text = f"The traffic passes --max-model-len {length:,} in {refused:,} of its requests."
        problems.insert(0, Message("too_long", text, requests=refused))
    problems += _slower_than_default(setup)
    state = "no longer fits" if problems else "still fits"
    drift = Drift(fits=not problems, problems=tuple(problems), summary=f"The config {state} this traffic.")
    if not (pick := analysis.picked.picks.get("recommended")):
        return drift
    gain = Gains(evaluator).of(pick.candidate)
    if pick.candidate == setup.candidate:
        change = "would keep it"
    else:
        now = format_seconds(evaluator.baseline.predicted.warmup_seconds)
        change = (
            f"would {_speed_change(gain)}, and warm up in {format_seconds(pick.warmup_seconds)}, not {now}"
        )
    summary = f"{drift.summary} A new sweep with the same settings {change} (predicted)."
    return drift.but(gain=gain, warmup_seconds=pick.warmup_seconds, summary=summary)


def _speed_change(gain: Gain) -> str:
    if gain.value is None:
        return "have an unknown throughput"
    if gain.difference == "none":
        return f"make {gain.words} in throughput"
    change = f"{'gain' if gain.value >= 0 else 'lose'} {abs(gain.value):.1%} in throughput"
    return f"{change} ({gain.words})" if gain.undecided else change


def _slower_than_default(setup: Setup) -> list[Message]:
    """Without compile stalls, which are a problem of their own, and with a full queue if a clock paces it."""
    candidate, predictor = setup.candidate, setup.predictor
    default = candidate.but(env=without_bucketing(candidate.env), bucket_list=None)
    if default == candidate or setup.unmodelled:
        return []
    load = Load() if setup.load.kind in ("rate", "trace") else setup.load
    try:
        replays = [predictor.replay(each, load) for each in (candidate, default)]
    except InputError:  # the default does not start, so it is no yardstick
        return []
    own, usual = (max(each.seconds - each.stall_seconds, each.busy_seconds) for each in replays)
    if (slowdown := 1 - usual / own) <= _LEAST_SLOWDOWN:
        return []
    text = f"It is {slowdown:.0%} slower on this traffic than the engine's default buckets (predicted)."
    return [Message("slower_than_default", text, slowdown=slowdown)]
