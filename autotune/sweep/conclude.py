"""The outcome of a study, with all that its report needs."""

from collections.abc import Iterator, Sequence

import numpy as np

from autotune.core.candidate import PHASES, Phase
from autotune.core.messages.message import Message
from autotune.core.outcome import ConfigSummary, Outcome, Screened, ShapeCount
from autotune.core.traffic import PhaseShapes
from autotune.search.picks.selection import yardstick
from autotune.search.screening.histogram import phase_shapes, thinned
from autotune.search.screening.knobs import knobs
from autotune.search.screening.phases import undominated
from autotune.search.screening.screen import strategies_of
from autotune.sweep.analysis import StudyAnalysis
from autotune.sweep.configs import Describer
from autotune.sweep.headline import headline

_MOST_SHAPES = 2000
_MOST_ON_FRONT, _MOST_BEHIND = 200, 300


def conclude(view: StudyAnalysis, notes: Sequence[Message] = (), *, finished: bool = True) -> Outcome:
    """An unfinished outcome is quick to make: it has the picks so far, and nothing of the screening."""
    spec, describer, noise = view.spec, Describer(view), view.evidence.noise
    baseline = describer.config("baseline", spec.baseline).but(gain=None)
    picks = {name: describer.config(name, pick.candidate) for name, pick in view.picked.picks.items()}
    outcome = Outcome(
        source=spec.source,
        verdict=headline(spec, view.evidence.trials, baseline, picks),
        finished=finished,
        baseline=baseline,
        picks=picks,
        others=tuple(_others(view, describer, [baseline, *picks.values()])),
        noise=noise.deviation if noise else None,
        notes=(*notes, *view.picked.notes, *_notes(view, picks)),
    )
    if spec.unmodelled or not view.judge.baseline.predicted.ok:
        return outcome
    traffic = view.setting.whole.traffic
    shapes: dict[Phase, tuple[ShapeCount, ...]] = {
        each: _counts(phase_shapes(traffic, each)) for each in PHASES
    }
    return _with_screening(view, outcome.but(shapes=shapes)) if finished else outcome.but(shapes=shapes)


def _others(
    view: StudyAnalysis, describer: Describer, leading: Sequence[ConfigSummary]
) -> Iterator[ConfigSummary]:
    shown = [*(config.candidate for config in leading), *view.spec.configs.values()]
    for name, candidate in view.spec.configs.items():
        yield describer.config(name, candidate)
    for candidate in view.evidence.candidates.values():
        if candidate not in shown:
            yield describer.config(f"trial {view.evidence.of(candidate)[0].number}", candidate)


def _notes(view: StudyAnalysis, picks: dict[str, ConfigSummary]) -> Iterator[Message]:
    spec, baseline = view.spec, view.judge.baseline
    if picks and yardstick(view.judge) is None:
        why = "fails, or is predicted to" if baseline.fails else "breaks a budget"
        text = f"The baseline {why}, so the rules that are relative to it were dropped."
        yield Message("baseline_no_reference", text, fails=baseline.fails)
    if picks and "ranges" not in picks:
        text = "There is no ranges pick: no config without a bucket file was safe, in budget and tried."
        yield Message("no_ranges_pick", text)
    if spec.mode == "measure" and not spec.times_throughput:
        shape = view.scout.trial_loads[0].workload.name
        text = f"Each start timed one batch ({shape}), so the workload's own throughput is predicted."
        yield Message("timed_one_batch", text, shape=shape)
    if (requests := len(view.predictor.workload)) < spec.workload.requests:
        text = f"Predictions replay a sample of {requests:,} of the workload's requests."
        yield Message("workload_sampled", text, requests=requests)
    wants_file = spec.mode == "predict" and "file" in strategies_of(spec)
    if picks and wants_file and all(each.strategy != "file" for each in view.table.families):
        yield Message(
            "no_bucket_file",
            "No bucket file was placed: under contiguous PA it must fit the exact cache size. "
            "Give --from-log, --calibrate or --kv-blocks.",
        )


def _counts(shapes: PhaseShapes) -> tuple[ShapeCount, ...]:
    kept = thinned(shapes, _MOST_SHAPES)
    pairs = zip(kept.shapes.tolist(), kept.counts.tolist(), strict=True)
    return tuple(ShapeCount(shape=tuple(shape), count=round(count, 2)) for shape, count in pairs)


def _with_screening(view: StudyAnalysis, outcome: Outcome) -> Outcome:
    """Screened configs are put on the scale of the baseline's figure, which may be that of a sample."""
    spec, table = view.spec, view.table
    trial_load = view.scout.trial_loads[0] if spec.times_throughput else None
    played = view.predictor.replay(
        spec.baseline, *((trial_load.load, trial_load.workload) if trial_load else ())
    )
    paced = spec.load.kind in ("rate", "trace")
    unstalled = played.output_tokens / (played.seconds if paced else played.busy_seconds)
    # At a given request rate nothing serves more than arrives.
    arriving = paced and played.point.requests_per_second
    offered = spec.load.value or spec.workload.requests_per_second or 0
    ceiling = unstalled * max(1.0, offered / arriving) if arriving else np.inf
    return outcome.but(
        screened=tuple(_screened(view, np.minimum(unstalled * table.throughput, ceiling))),
        screened_count=len(table),
        knobs=knobs(table, view.setting.plan) if len(table) else (),
        zero_padding_tokens_per_second=min(unstalled / (1 - played.padding_share), ceiling),
    )


def _screened(view: StudyAnalysis, speeds: np.ndarray) -> Iterator[Screened]:
    table, draw = view.table, np.random.default_rng(view.spec.seed)
    safe, on_front = np.flatnonzero(table.fits), np.zeros(len(table), dtype=bool)
    for cost in (table.warmup_seconds, table.graph_memory_gib):
        on_front[safe[undominated(np.column_stack([cost[safe], -np.round(np.log(speeds[safe]), 4)]))]] = True
    for rows, most in ((np.flatnonzero(on_front), _MOST_ON_FRONT), (np.flatnonzero(~on_front), _MOST_BEHIND)):
        for row in np.sort(draw.permutation(rows)[:most]).tolist():
            family, (_, prompt, decode) = table.family(row), table.origin[row]
            yield Screened(
                strategy=family.strategy,
                params=dict((*family.prompt[prompt].half.variables, *family.decode[decode].half.variables)),
                buckets=int(table.buckets[row]),
                output_tokens_per_second=float(speeds[row]),
                warmup_seconds=float(table.warmup_seconds[row]),
                graph_memory_gib=float(table.graph_memory_gib[row]),
                safe=bool(table.fits[row]),
                on_front=bool(on_front[row]),
            )
