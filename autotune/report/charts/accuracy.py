"""What the model said before each engine start, against what the start showed."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from autotune.core.messages import wording
from autotune.core.messages.figures import Figure
from autotune.core.messages.wording import change
from autotune.core.outcome import Trial
from autotune.report.charts.canvas import QUIET, Chart, Key, Plot
from autotune.report.charts.scales import Scale, plain_scale
from autotune.report.entries import Look
from autotune.report.tables import Cell, Column, Row, Table, table

_LOOKS = (Look("var(--ink)", "o"), Look("var(--teal)", ">"), Look("var(--pink)", "P"))


@dataclass(frozen=True)
class Miss:
    trial: int
    figure: Figure
    predicted: float
    measured: float
    in_range: bool | None

    @property
    def error(self) -> float:
        return self.predicted / self.measured - 1


def misses_of(trials: Sequence[Trial], figures: Sequence[Figure]) -> list[Miss]:
    """Only figures that a card really gave: a CPU run says nothing of a Gaudi prediction."""
    misses = []
    for trial in trials:
        if not (trial.result.ok and trial.predicted and trial.predicted.ok):
            continue
        for figure in figures:
            measured, predicted = figure.of(trial.result), figure.of(trial.predicted)
            if measured and predicted is not None and trial.result.source_of(figure.field) == "measured":
                interval = trial.predicted.intervals.get(figure.field)
                inside = interval.low <= measured <= interval.high if interval else None
                misses.append(Miss(trial.number, figure, predicted, measured, inside))
    return misses


def _figures(misses: Sequence[Miss]) -> list[Figure]:
    return list(dict.fromkeys(miss.figure for miss in misses))


def accuracy_chart(misses: Sequence[Miss]) -> Chart | None:
    numbers = sorted({miss.trial for miss in misses})
    if len(numbers) < 2:
        return None
    reach = max(0.05, *(abs(miss.error) * 1.12 for miss in misses))
    keys = []
    ticks = {float(number): str(number) for number in numbers[:: len(numbers) // 10 + 1]}
    up = plain_scale("Prediction's error", max(-reach, -1.05), reach, lambda share: change(share, 0))
    plot = Plot(Scale("Trial", numbers[0] - 0.5, numbers[-1] + 0.5, ticks), up)
    plot.level(0, Look(QUIET, "-"))
    for figure, look in zip(_figures(misses), _LOOKS, strict=False):
        own = [miss for miss in misses if miss.figure is figure]
        plot.line([(miss.trial, miss.error) for miss in own], Look(look.colour, "-"))
        for miss in own:
            cell = _cell(miss)
            tip = f"trial {miss.trial}, {figure.label.lower()}\nmeasured {cell.text}\n{cell.detail}"
            plot.mark((miss.trial, miss.error), look, tip, f"miss-{miss.trial}")
        keys.append(Key(figure.label.lower(), look))
    caption = "Above zero, the prediction was higher than the measurement."
    return Chart("Error of each prediction", "predicted against measured", plot.svg(), tuple(keys), caption)


def accuracy_summary(misses: Sequence[Miss]) -> list[str]:
    lines = []
    for figure in _figures(misses):
        own = [miss for miss in misses if miss.figure is figure]
        line = f"{figure.label}: off by {wording.percent(abs(own[0].error))} before the first start"
        if own[1:]:
            line += f", and by a median of {wording.percent(median(abs(m.error) for m in own[1:]))} after it"
        if ranged := [miss.in_range for miss in own if miss.in_range is not None]:
            line += f"; {sum(ranged)} of {len(ranged)} inside the predicted range"
        lines.append(line + ".")
    return lines


def accuracy_table(misses: Sequence[Miss]) -> Table:
    figures = _figures(misses)
    found = {(miss.trial, miss.figure): miss for miss in misses}
    rows = [
        Row(
            (Cell(f"trial {number}"), *(_cell(found.get((number, figure))) for figure in figures)),
            anchor=f"miss-{number}",
        )
        for number in sorted({miss.trial for miss in misses})
    ]
    return table([Column("Start", numeric=False), *(Column(f.label, f.unit) for f in figures)], rows)


def _cell(miss: Miss | None) -> Cell:
    if miss is None:
        return Cell(wording.UNKNOWN, tone="quiet")
    detail = f"predicted {miss.figure.write(miss.predicted)} ({change(miss.error)})"
    return Cell(miss.figure.write(miss.measured), detail, source="measured")
