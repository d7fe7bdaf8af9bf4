"""What the model said before each engine start, against what the start showed."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from autotune.core import wording
from autotune.core.figures import OBJECTIVES, Figure
from autotune.core.outcome import Trial
from autotune.core.wording import change
from autotune.report.charts.canvas import QUIET, Chart, Key, mark, panel, set_ticks, to_svg
from autotune.report.charts.scales import plain_axis
from autotune.report.entries import Look
from autotune.report.tables import Cell, Column, Row, Table, table

_LOOKS = (Look("#1c2330", "o"), Look("#0e7f91", ">"), Look("#b03a6e", "P"))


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


def misses_of(trials: Sequence[Trial]) -> list[Miss]:
    """Only figures that a card really gave: a CPU run says nothing of a Gaudi prediction."""
    misses = []
    for trial in trials:
        if not (trial.result.ok and trial.predicted and trial.predicted.ok):
            continue
        for figure in OBJECTIVES:
            measured, predicted = figure.of(trial.result), figure.of(trial.predicted)
            if measured and predicted is not None and trial.result.source_of(figure.field) == "measured":
                interval = trial.predicted.intervals.get(figure.field)
                inside = interval.low <= measured <= interval.high if interval else None
                misses.append(Miss(trial.number, figure, predicted, measured, inside))
    return misses


def accuracy_chart(misses: Sequence[Miss]) -> Chart | None:
    numbers = sorted({miss.trial for miss in misses})
    if len(numbers) < 2:
        return None
    reach = max(0.05, *(abs(miss.error) * 1.12 for miss in misses))
    keys = []
    with panel("Trial", "Prediction's error") as axes:
        axes.set_xlim(numbers[0] - 0.5, numbers[-1] + 0.5)
        set_ticks(axes.xaxis, list(numbers[:: len(numbers) // 10 + 1]), lambda number: f"{number:g}")
        plain_axis(axes, "y", max(-reach, -1.05), reach, lambda share: change(share, 0))
        axes.axhline(0, color=QUIET, linewidth=1)
        for figure, look in zip(OBJECTIVES, _LOOKS, strict=True):
            if own := [miss for miss in misses if miss.figure is figure]:
                mark(axes, [miss.trial for miss in own], [miss.error for miss in own], look, 7, "-")
                keys.append(Key(figure.label.lower(), look))
        svg = to_svg(axes)
    caption = "Above zero, the prediction was higher than the measurement."
    return Chart("Error of each prediction", "predicted against measured", svg, tuple(keys), caption)


def accuracy_summary(misses: Sequence[Miss]) -> list[str]:
    lines = []
    for figure in OBJECTIVES:
        own = [miss for miss in misses if miss.figure is figure]
        if not own:
            continue
        line = f"{figure.label}: off by {wording.percent(abs(own[0].error))} before the first start"
        if own[1:]:
            line += f", and by a median of {wording.percent(median(abs(m.error) for m in own[1:]))} after it"
        if ranged := [miss.in_range for miss in own if miss.in_range is not None]:
            line += f"; {sum(ranged)} of {len(ranged)} inside the predicted range"
        lines.append(line + ".")
    return lines


def accuracy_table(misses: Sequence[Miss]) -> Table:
    figures = [figure for figure in OBJECTIVES if any(miss.figure is figure for miss in misses)]
    found = {(miss.trial, miss.figure): miss for miss in misses}
    rows = [
        Row((Cell(f"trial {number}"), *(_cell(found.get((number, figure))) for figure in figures)))
        for number in sorted({miss.trial for miss in misses})
    ]
    return table([Column("Start", numeric=False), *(Column(f.label, f.unit) for f in figures)], rows)


def _cell(miss: Miss | None) -> Cell:
    if miss is None:
        return Cell(wording.UNKNOWN, tone="quiet")
    detail = f"predicted {miss.figure.write(miss.predicted)} ({change(miss.error)})"
    return Cell(miss.figure.write(miss.measured), detail, source="measured")
