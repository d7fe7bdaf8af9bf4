"""The first screen's words: what was studied, the verdict, and where the figures come from."""

from collections.abc import Iterator
from dataclasses import dataclass

from autotune.core import wording
from autotune.core.figures import THROUGHPUT
from autotune.core.messages.message import Message
from autotune.core.result import Source
from autotune.core.wording import plural
from autotune.report.entries import Entries
from autotune.study.study import Study

_LABELS = {"predicted": "Predicted", "measured": "Measured", "cpu": "CPU"}


@dataclass(frozen=True)
class Summary:
    model: str
    setting: tuple[str, ...]
    verdict: str
    source: Source
    label: str  # of the source
    provenance: str
    batch_only: bool  # the starts timed one batch, and not the workload
    has_figures: bool
    finished: bool
    caveats: tuple[Message, ...]
    notes: tuple[Message, ...]


def summary_of(study: Study, entries: Entries) -> Summary:
    settings, outcome = study.spec.baseline.settings, study.outcome
    source = outcome.source if outcome else study.spec.source
    speed = THROUGHPUT.field
    started = [e.result for e in entries.compared if e.result.ok and e.result.source != "predicted"]
    partly = any(result.source_of(speed) == "predicted" for result in started)
    batch_only = bool(study.trials) and not study.spec.times_throughput
    return Summary(
        model=settings.model or study.spec.model.name,
        setting=(
            f"{settings.tensor_parallel_size} \N{MULTIPLICATION SIGN} {wording.DEVICES[settings.device]}",
            settings.engine,
            f"workload {study.spec.workload.name}",
            str(study.spec.load),
        ),
        verdict=outcome.verdict if outcome else _verdict_so_far(study),
        source=source,
        label="Partly measured" if partly and source == "measured" else _LABELS[source],
        provenance=_provenance(study, source, batch_only),
        batch_only=batch_only,
        has_figures=any(entry.result.ok for entry in (*entries.compared, *entries.tried)),
        finished=bool(outcome and outcome.finished),
        caveats=tuple(dict.fromkeys(_caveats(study, entries))),
        notes=tuple(dict.fromkeys(outcome.notes if outcome else ())),
    )


def _caveats(study: Study, entries: Entries) -> Iterator[Message]:
    own = [caveat for entry in entries.leading for caveat in entry.result.caveats]
    features = wording.listed(study.spec.unmodelled)
    if features and not any(caveat.code == "not_modelled" for caveat in own):
        text = f"Not modelled, though it changes the engine's buckets: {features}."
        yield Message("not_modelled", text, features=features)
    yield from own
    if features and study.outcome and study.outcome.picks and study.capacity is None:
        text = "Without a model of the engine there is no capacity plan, and no ranking of knobs."
        yield Message("no_capacity_plan", text)


def _verdict_so_far(study: Study) -> str:
    failed = sum(not trial.result.ok for trial in study.trials)
    if not study.trials:
        return "No verdict yet: this study has no results so far."
    if failed == len(study.trials):
        which = "the only trial so far has" if failed == 1 else f"all {failed} trials so far have"
        return f"No verdict: {which} failed."
    ending = f", and {failed} of them failed." if failed else "."
    return f"No verdict yet: {plural(len(study.trials), 'trial')} finished so far{ending}"


def _provenance(study: Study, source: Source, batch_only: bool) -> str:
    if source == "predicted":
        return (
            "No engine was started; a cost model priced the replayed workload. Ranges show its likely error."
        )
    starts = plural(sum(trial.attempts for trial in study.trials), "engine start")
    if source == "cpu":
        return f"A rehearsal, with {starts} on a CPU. Its figures say nothing about a Gaudi card."
    if not any(trial.result.ok for trial in study.trials):
        causes = dict.fromkeys(wording.FAILURES[trial.result.status] for trial in study.trials)
        return f"No engine start has worked ({len(study.trials)} tried). {'. '.join(causes)}."
    text = f"From {starts} on {wording.DEVICES[study.spec.baseline.settings.device]}."
    if study.outcome and study.outcome.noise is not None:
        text += f" Throughput varies by about {wording.percent(study.outcome.noise)} between starts."
    if failed := sum(not trial.result.ok for trial in study.trials):
        text += f" {plural(failed, 'trial')} failed."
    if batch_only and study.outcome:
        text += " Warm-up and memory were measured; the workload's throughput is predicted."
    elif batch_only:
        text += " Throughput is that of one timed batch, not the workload's."
    return text
