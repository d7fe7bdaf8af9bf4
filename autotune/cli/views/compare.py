"""A comparison, for people."""

from rich.table import Table
from rich.text import Text

from autotune.cli.views.output import console
from autotune.core.messages.text import one_line
from autotune.preflight.compare import FIGURES, ComparedConfig, Comparison

Row = tuple[str, ...]


def print_comparison(comparison: Comparison) -> None:
    out, sides, changes = console(), (comparison.a, comparison.b), comparison.changes
    for label, side in zip("AB", sides, strict=True):
        about = filter(None, (side.config, side.engine, "no error found" if side.safe else "has errors"))
        out.print(one_line(f"{label}: {side.name} ({', '.join(about)})"), style="bold")
    if comparison.a.workload and comparison.a.workload == comparison.b.workload:
        out.print(one_line(f"Workload {comparison.a.workload}"))

    stated = [change for change in changes if change.kind not in ("figure", "finding")]
    if stated:
        rows = [(each.name, *("unset" if v is None else str(v) for v in (each.a, each.b))) for each in stated]
        _print_table(("Changed", "A", "B"), rows)
    else:
        out.print("\nNo setting differs.")

    found = [change for change in changes if change.kind == "finding"]
    out.print(
        "\nFindings" if found else "\nBoth have the same kinds of findings.", style="bold" if found else None
    )
    for change in found:
        state = "gone" if change.b is None else "new" if change.a is None else f"was {change.a}, now"
        out.print(one_line(f"  {state} {change.b or change.a} [{change.name}] {change.message}"))

    shifts = {change.name: f"{change.relative:+.1%}" for change in changes if change.relative is not None}
    rows = [
        (
            f"{figure.label} {figure.unit}".strip(),
            *(_cell(side, name) for side in sides),
            shifts.get(name, ""),
        )
        for name, figure in FIGURES.items()
        if any(name in side.figures for side in sides)
    ]
    if rows:
        _print_table(("Figure", "A", "B", "Change"), rows)
    for note in comparison.notes:
        out.print(note)


def _cell(side: ComparedConfig, name: str) -> str:
    return (
        f"{FIGURES[name].write(side.figures[name])} ({side.sources[name]})"
        if name in side.figures
        else "unknown"
    )


def _print_table(titles: Row, rows: list[Row]) -> None:
    table = Table(*titles, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(one_line(cell), overflow="fold") for cell in row))
    console().print("", table, sep="\n")
