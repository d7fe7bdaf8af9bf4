"""The outcome of a study, with all that its report needs."""

from collections.abc import Iterator, Sequence

import numpy as np

from autotune.core.candidate import PHASES, Candidate
from autotune.core.messages.message import Message
from autotune.core.outcome import ConfigSummary, Outcome, Screened, ShapeCount
from autotune.core.spec import Spec
from autotune.core.traffic import Floats, PhaseShapes
from autotune.engine.faults.avoid import avoid_faults
from autotune.engine.layout import is_pooling
from autotune.search.picks.selection import reference_baseline
from autotune.search.rate.table import full_queue_speeds
from autotune.search.screening.histogram import phase_shapes, thinned
from autotune.search.screening.knobs import knobs
from autotune.search.screening.phases import undominated
from autotune.search.screening.screen import strategies_of
from autotune.search.screening.table import ScreenedTable
from autotune.search.trials.gains import thin_evidence
from autotune.search.trials.history import TrialHistory
from autotune.sweep.analysis import StudyAnalysis
from autotune.sweep.configs import ConfigSummarizer
from autotune.sweep.headline import headline
from autotune.sweep.targets import RateSummarizer, target_notes

_MOST_SHAPES = 2000  # these three keep a study small, and its report under 2 MB
_MOST_ON_FRONT, _MOST_BEHIND = 200, 300


def conclude(analysis: StudyAnalysis, notes: Sequence[Message] = (), *, finished: bool = True) -> Outcome:
    """An unfinished outcome is quick to make: it has the picks so far, and nothing of the screening."""
    spec, evaluator, history = analysis.spec, analysis.evaluator, analysis.history
    configs, rates = ConfigSummarizer(evaluator, analysis.variant), RateSummarizer(evaluator)

    def summarize(name: str, candidate: Candidate) -> ConfigSummary:
        return rates.at_rate(configs.summary(name, candidate))

    baseline = summarize("baseline", spec.baseline).but(gain=None)
    picks = {name: summarize(name, pick.candidate) for name, pick in analysis.picked.picks.items()}
    outcome = Outcome(
        source=spec.source,
        verdict=headline(spec, history.trials, baseline, picks),
        finished=finished,
        baseline=baseline,
        picks=picks,
        others=tuple(summarize(*each) for each in _others(spec, history, picks)),
        step_times=known.step_times if (known := analysis.predictor.calibration) else None,
        noise=history.noise.deviation if history.noise else None,
        notes=(
            *notes,
            *target_notes(baseline, list(picks.values())),
            *analysis.picked.notes,
            *_notes(analysis, picks),
        ),
    )
    if spec.unmodelled or not evaluator.baseline.predicted.ok:
        return outcome
    traffic = analysis.variant.whole.traffic
    outcome = outcome.but(shapes={phase: _counts(phase_shapes(traffic, phase)) for phase in PHASES})
    return _with_screening(analysis, outcome) if finished else outcome


def _others(
    spec: Spec, history: TrialHistory, picks: dict[str, ConfigSummary]
) -> Iterator[tuple[str, Candidate]]:
    shown = [spec.baseline, *(pick.candidate for pick in picks.values()), *spec.configs.values()]
    yield from spec.configs.items()
    for candidate in history.candidates.values():
        if candidate not in shown:
            yield f"trial {history.of(candidate)[0].number}", candidate


def _notes(analysis: StudyAnalysis, picks: dict[str, ConfigSummary]) -> Iterator[Message]:
    spec, baseline = analysis.spec, analysis.evaluator.baseline
    yield from thin_evidence(spec, analysis.predictor.workload)
    if picks and reference_baseline(analysis.evaluator) is None:
        why = "fails, or is predicted to" if baseline.fails else "breaks a budget"
        why = (
            why if baseline.fails or analysis.evaluator.keeps_targets(spec.baseline) else "misses the targets"
        )
        text = f"The baseline {why}, so the rules that are relative to it were dropped."
        yield Message("baseline_no_reference", text, fails=baseline.fails)
    if picks and "ranges" not in picks:
        text = "There is no ranges pick: no config without a bucket file was safe, in budget and tried."
        yield Message("no_ranges_pick", text)
    if is_pooling(spec.baseline.settings):
        text = (
            "A pooling model answers each request with one output, so its throughput is in requests a second."
        )
        yield Message("pooling_throughput", text)
    if (best := picks.get("recommended")) and best.worst_case and not best.worst_case.within_bound:
        yield from _why_past_bound(analysis)
    if spec.mode == "measure" and not spec.times_throughput:
        shape = analysis.trial_loads[0].workload.name
        text = f"Each start timed one batch ({shape}), so the workload's own throughput is predicted."
        yield Message("timed_one_batch", text, shape=shape)
    if (requests := len(analysis.predictor.workload)) < spec.workload.requests:
        text = f"Predictions replay a sample of {requests:,} of the workload's requests."
        yield Message("workload_sampled", text, requests=requests)
    wants_file = spec.mode == "predict" and "file" in strategies_of(spec)
    if picks and wants_file and all(each.strategy != "file" for each in analysis.table.all_fronts):
        yield Message(
            "no_bucket_file",
            "No bucket file was placed: under contiguous PA it must fit the exact cache size, and too little "
            "memory is spare to fix that from a prediction. "
            "Give --from-log, --calibrate or --kv-blocks.",
        )


def _why_past_bound(analysis: StudyAnalysis) -> Iterator[Message]:
    if avoid_faults(analysis.spec.baseline)[0].settings != analysis.spec.baseline.settings:
        text = "The settings that avoid the engine's faults cost speed on some traffic, whatever the buckets."
        yield Message("fault_passes_bound", text)
    if analysis.variant.windows_differ:
        yield Message(
            "windows_pass_bound",
            "To warm this workload's window shapes, a batch size must pad every request to a full window. "
            "That slows batches of shorter requests.",
        )


def _counts(shapes: PhaseShapes) -> tuple[ShapeCount, ...]:
    kept = thinned(shapes, _MOST_SHAPES)
    pairs = zip(kept.shapes.tolist(), kept.counts.tolist(), strict=True)
    return tuple(ShapeCount(shape=tuple(shape), count=round(count, 2)) for shape, count in pairs)


def _with_screening(analysis: StudyAnalysis, outcome: Outcome) -> Outcome:
    """Screened configs are put on the scale of the baseline's figure, which may be that of a sample."""
    spec, table = analysis.spec, analysis.table
    trial_load = analysis.trial_loads[0] if spec.times_throughput else None
    replay = analysis.variant.whole
    if trial_load:
        replay = analysis.predictor.replay(spec.baseline, trial_load.load, trial_load.workload)
    paced = spec.load.kind in ("rate", "trace")
    unstalled = replay.output_tokens / (replay.seconds if paced else replay.busy_seconds)
    # At a given request rate nothing serves more than arrives.
    arriving = paced and replay.point.requests_per_second
    offered = spec.load.value or spec.workload.requests_per_second or 0
    ceiling = unstalled * max(1.0, offered / arriving) if arriving else np.inf
    speeds, rates = table.throughput, None
    if spec.has_targets:
        speeds = full_queue_speeds(analysis.step_table, analysis.predictor, analysis.variant)
        usual = outcome.baseline.result.requests_per_second
        rates = usual * table.throughput if usual else None
    return outcome.but(
        screened=tuple(_screened(table, spec.seed, np.minimum(unstalled * speeds, ceiling), rates)),
        screened_count=len(table),
        knobs=knobs(
            table, analysis.variant.plan, {name: pick.candidate for name, pick in outcome.picks.items()}
        )
        if len(table)
        else (),
        zero_padding_tokens_per_second=min(unstalled / (1 - replay.padding_share), ceiling),
    )


def _screened(table: ScreenedTable, seed: int, speeds: Floats, rates: Floats | None) -> Iterator[Screened]:
    draw = np.random.default_rng(seed)
    fitting, on_front = np.flatnonzero(table.fits), np.zeros(len(table), dtype=bool)
    objective = speeds if rates is None else rates
    loss = -np.round(np.log(objective[fitting]), 4)  # so that a gain below 0.01% earns no place on the front
    for cost in (table.warmup_seconds, table.graph_memory_gib):
        on_front[fitting[undominated(np.column_stack([cost[fitting], loss]))]] = True
    for rows, most in ((np.flatnonzero(on_front), _MOST_ON_FRONT), (np.flatnonzero(~on_front), _MOST_BEHIND)):
        for row in np.sort(draw.permutation(rows)[:most]).tolist():
            fronts, (_, prompt, decode) = table.fronts_of(row), table.origin[row]
            yield Screened(
                strategy=fronts.strategy,
                params=dict(
                    (
                        *fronts.prompt[prompt].phase_buckets.variables,
                        *fronts.decode[decode].phase_buckets.variables,
                    )
                ),
                buckets=int(table.buckets[row]),
                output_tokens_per_second=float(speeds[row]),
                requests_per_second=None if rates is None else float(rates[row]),
                warmup_seconds=float(table.warmup_seconds[row]),
                graph_memory_gib=float(table.graph_memory_gib[row]),
                fits_memory=bool(table.fits[row]),
                on_front=bool(on_front[row]),
            )
