"""The engine starts that a sweep expects to make, and the card time that they will take."""

from typing import Literal

from autotune.core.candidate import Candidate
from autotune.core.record import Record
from autotune.search.trials.proposals import starts_kept_for_repeats
from autotune.study import store
from autotune.sweep.analysis import Screener
from autotune.sweep.feasibility import nothing_fits
from autotune.sweep.request import SweepRequest
from autotune.sweep.trials.durations import expected_seconds


class PlannedStart(Record):
    name: str
    buckets: int | None
    warmup_seconds: float | None
    seconds: float


class DryRun(Record):
    source: Literal["predicted"] = "predicted"
    mode: str
    engine_starts: Literal[0] = 0
    starts: tuple[PlannedStart, ...] = ()
    loads: tuple[str, ...] = ()
    cards_per_start: int
    card_seconds: float = 0.0
    card_seconds_low: float = 0.0
    card_seconds_high: float = 0.0


def plan_starts(request: SweepRequest) -> DryRun:
    spec = request.spec
    cards = spec.baseline.settings.tensor_parallel_size
    plan = DryRun(mode=spec.mode, cards_per_start=cards)
    if spec.mode == "predict":
        return plan
    analysis = Screener(spec, request.predictor(), request.trial_loads, workload=request.workload).analyze(
        store.load_trials(request.folder)
    )
    if not analysis.wanted.picks:
        raise nothing_fits(analysis)
    evaluator, history = analysis.evaluator, analysis.history
    picks = {name: pick.candidate for name, pick in analysis.wanted.picks.items()}
    firsts: dict[str, tuple[str, Candidate]] = {}
    for name, candidate in {"baseline": spec.baseline, **spec.configs, **picks}.items():
        if not history.of(candidate):
            firsts.setdefault(candidate.id, (name, candidate))
    again, best = ("baseline, again", spec.baseline), ("recommended, again", picks["recommended"])
    repeats = [best, again, best] if spec.times_throughput and best[1] != spec.baseline else []
    left = max(0, request.max_starts - sum(trial.attempts for trial in history.trials))
    kept = min(len(repeats), starts_kept_for_repeats(request.max_starts))
    starts, low, high = [], 0.0, 0.0
    for name, candidate in [*list(firsts.values())[: max(0, left - kept)], *repeats][:left]:
        predicted = evaluator.on_trial_loads(candidate)
        seconds, span = expected_seconds(evaluator, predicted), predicted.intervals.get("startup_seconds")
        figures = {"buckets": predicted.buckets, "warmup_seconds": predicted.warmup_seconds}
        starts.append(PlannedStart(name=name, seconds=seconds, **figures))
        ready = predicted.startup_seconds or 0.0
        low += seconds * (span.low / ready if span else 1)
        high += seconds * (span.high / ready if span else 1)
    return plan.but(
        starts=tuple(starts),
        loads=tuple(f"{len(each.workload):,} requests, {each.load}" for each in request.trial_loads)
        + (f"the rate at which it should keep {spec.targets}",) * spec.has_targets,
        card_seconds=cards * sum(start.seconds for start in starts),
        card_seconds_low=cards * low,
        card_seconds_high=cards * high,
    )
