"""Whether a deployed config still fits new traffic, and what a new sweep would gain."""

from typing import Literal

from autotune.core.messages.message import Message
from autotune.core.outcome import Gain
from autotune.core.record import Record
from autotune.core.spec import Spec
from autotune.core.units import format_seconds
from autotune.inputs.resolve import Setup
from autotune.sweep.analysis import Screener
from autotune.sweep.configs import gain_over_baseline
from autotune.sweep.request import search_predictor
from autotune.workload.summary import summarize

_EFFORT = 0.3  # of a sweep's range search: this is an estimate, and comes with every such prediction


class Drift(Record):
    source: Literal["predicted"] = "predicted"
    fits: bool  # it is safe, and accepts every request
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
    state = "no longer fits" if problems else "still fits"
    drift = Drift(fits=not problems, problems=tuple(problems), summary=f"The config {state} this traffic.")
    if not (pick := analysis.picked.picks.get("recommended")):
        return drift
    gain = gain_over_baseline(evaluator, pick.candidate)
    if pick.candidate == setup.candidate:
        change = "would keep it"
    else:
        speed = f"gain {gain.value:.1%}" if gain.significant else "make no measurable difference"
        now = format_seconds(evaluator.baseline.predicted.warmup_seconds)
        change = (
            f"would {speed} in throughput, and warm up in {format_seconds(pick.warmup_seconds)}, not {now}"
        )
    summary = f"{drift.summary} A new sweep with the same settings {change} (predicted)."
    return drift.but(gain=gain, warmup_seconds=pick.warmup_seconds, summary=summary)
