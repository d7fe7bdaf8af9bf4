"""The time of each bucket that a probe measured, against the uncalibrated model's."""

from autotune.core.candidate import PHASES
from autotune.core.messages import wording
from autotune.core.step_times import StepTimes, TimedShape
from autotune.report.charts.canvas import QUIET, Chart, Key, Plot
from autotune.report.charts.scales import cost_scale
from autotune.report.entries import Look
from autotune.report.tables import Cell, Column, Row, Table, table, value_cell

_LOOK = Look("var(--blue)", "o")
_MOST_SHAPES = 200


def step_time_charts(times: StepTimes | None) -> list[Chart]:
    """A CPU's times say nothing of a prediction for a Gaudi."""
    shapes = times.shapes[:_MOST_SHAPES] if times and times.source == "measured" else ()
    charts = []
    for phase in PHASES:
        points = {
            row: (shape.predicted_seconds * 1000, shape.seconds * 1000)
            for row, shape in enumerate(shapes)
            if shape.phase == phase and shape.predicted_seconds
        }
        if not points:
            continue
        every = [value for point in points.values() for value in point]
        plot = Plot(cost_scale("Predicted (ms)", every), cost_scale("Measured (ms)", every))
        agreed = Key("as predicted", Look(QUIET, ":"))
        plot.line([(plot.x.low, plot.y.low), (plot.x.high, plot.y.high)], agreed.look)
        for row, point in points.items():
            predicted, measured = map(wording.number, point)
            tip = f"{_name(shapes[row])}\nmeasured {measured} ms\npredicted {predicted} ms"
            plot.mark(point, _LOOK, tip, f"step-{row}", 0.55)
        title, keys = f"Time of a {phase} step", (Key("bucket", _LOOK), agreed)
        charts.append(Chart(title, "measured against predicted", plot.svg(), keys))
    return charts


def step_time_table(times: StepTimes | None) -> Table | None:
    if times is None or not times.shapes:
        return None
    compared = times.source == "measured"
    rows = []
    for row, shape in enumerate(times.shapes[:_MOST_SHAPES]):
        noise = f"\N{PLUS-MINUS SIGN}{wording.percent(shape.noise)}"
        cells = [Cell(_name(shape)), Cell(wording.number(shape.seconds * 1000), noise, source=times.source)]
        predicted = shape.predicted_seconds and shape.predicted_seconds * 1000
        cells += [value_cell(predicted, wording.number(predicted), "predicted")] * compared
        rows.append(Row(tuple(cells), anchor=f"step-{row}"))
    columns = [Column("Bucket", numeric=False), Column("Step time", "ms")]
    return table(columns + [Column("Before calibration", "ms")] * compared, rows)


def _name(shape: TimedShape) -> str:
    return f"{shape.phase} {shape.shape}"
