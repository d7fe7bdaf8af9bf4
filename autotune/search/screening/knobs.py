"""What each knob shifts: throughput, warm-up, memory, or nothing."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from autotune.core.candidate import PHASES
from autotune.core.outcome import Knob
from autotune.core.units import format_gib, format_seconds
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.variables import CONTIGUOUS_PA, GRAPH_RESERVE, graph_reserve_share
from autotune.search.picks.rules import NEARLY
from autotune.search.ranges.space import MEND
from autotune.search.screening.fronts import PhaseFronts
from autotune.search.screening.table import ScreenedTable

Figures = tuple[float, float, float]  # throughput on any scale, warm-up seconds, GiB
_SMALLEST: Figures = (0.002, 2.0, 0.02)
_SETTINGS: dict[str, Callable[[PhaseFronts], object]] = {
    "bucketing strategy": lambda family: family.strategy,
    "--max-num-seqs": lambda family: family.setting.base.settings.max_num_seqs,
    "--max-num-batched-tokens": lambda family: family.setting.base.settings.max_num_batched_tokens,
    "prompt batch size": lambda family: family.setting.plan.max_prompt_batch,
    CONTIGUOUS_PA: lambda family: family.setting.plan.contiguous_pa,
    GRAPH_RESERVE: lambda family: graph_reserve_share(family.setting.base),
}


def knobs(table: ScreenedTable, baseline: BucketPlan | None) -> tuple[Knob, ...]:
    """Each is moved alone over its safe values, from the cheapest config that is near its family's best."""
    found = [*_setting_knobs(table), *_list_knobs(table), *_range_knobs(table)]
    found.sort(key=lambda knob: (-round(knob.throughput, 3), -knob.warmup_seconds))
    ignored = [effect for effect in baseline.effects if effect.ignored] if baseline else []
    return (*found, *(_still(f"{each.name} (baseline)", f"Shifts nothing: {each.text}.") for each in ignored))


def _still(name: str, summary: str) -> Knob:
    return Knob(name=name, throughput=0, warmup_seconds=0, graph_memory_gib=0, summary=summary)


def _knob(name: str, span: str, figures: Sequence[Figures]) -> Knob:
    low, high = np.min(figures, axis=0), np.max(figures, axis=0)
    shifts = (float(high[0] / low[0] - 1), float(high[1] - low[1]), float(high[2] - low[2]))
    words = (
        f"throughput by {shifts[0]:.1%}",
        f"warm-up by {format_seconds(shifts[1])}",
        f"memory by {format_gib(shifts[2])}",
    )
    moved = [word for word, shift, least in zip(words, shifts, _SMALLEST, strict=True) if shift >= least]
    summary = f"{span}, it shifts {', '.join(moved) or 'nothing'}."
    return Knob(
        name=name, throughput=shifts[0], warmup_seconds=shifts[1], graph_memory_gib=shifts[2], summary=summary
    )


def _knee(table: ScreenedTable, families: Sequence[PhaseFronts]) -> int:
    rows = table.of(families)
    near = rows & (table.throughput >= NEARLY * table.throughput[rows].max())
    return int(np.where(near, table.warmup_seconds, np.inf).argmin())


def _figures(table: ScreenedTable, row: int) -> Figures:
    return float(table.throughput[row]), float(table.warmup_seconds[row]), float(table.graph_memory_gib[row])


def _setting_knobs(table: ScreenedTable) -> Iterator[Knob]:
    for name, value_of in _SETTINGS.items():
        values = list(dict.fromkeys(map(value_of, table.families)))
        if len(values) > 1:
            rows = [
                _knee(table, [each for each in table.families if value_of(each) == value]) for value in values
            ]
            span = f"Among {', '.join(str(value).lower() for value in values)}, each tuned"
            yield _knob(name, span, [_figures(table, row) for row in rows])


def _list_knobs(table: ScreenedTable) -> Iterator[Knob]:
    if not (files := [family for family in table.families if family.strategy == "file"]):
        return
    knee = _knee(table, files)
    for column, phase in enumerate(PHASES, start=1):
        rows = np.flatnonzero((table.origin == table.origin[knee])[:, [0, 3 - column]].all(axis=1))
        counts = [option.count for option in getattr(table.family(knee), phase)]
        span = f"From {min(counts)} to {max(counts)}"
        yield _knob(f"placed {phase} buckets", span, [_figures(table, int(row)) for row in rows])


def _range_knobs(table: ScreenedTable) -> Iterator[Knob]:
    if not (
        searched := [family for family in table.families if family.searches and family.strategy != "exp"]
    ):
        return
    knee = _knee(table, searched)
    family = table.family(knee)
    whole = family.totals[0]
    for column, phase in enumerate(PHASES, start=1):
        centre, search = getattr(family, phase)[table.origin[knee, column]], family.searches[phase]
        chosen = dict(centre.half.variables)
        for name, ladder in search.space.ladders.items():
            if name == MEND:
                continue
            options = (search.at(chosen | {name: value}) for value in {*ladder, chosen[name]})
            # By the value that is really set, since a choice is rounded to its step.
            tried = {dict(option.half.variables)[name]: option for option in options if option}
            safe = {
                value: (
                    1 / (whole + option.seconds[0] - centre.seconds[0]),
                    option.warmup_seconds,
                    option.graph_memory_gib,
                )
                for value, option in tried.items()
                if not option.uncovered and option.usage.missed <= centre.usage.missed
            }
            if len(safe) > 1:
                yield _knob(
                    name, f"From {min(safe)} to {max(safe)} under {family.strategy}", list(safe.values())
                )
            elif name in search.space.bounds:
                yield _still(name, f"Held at {chosen[name]} by the study file.")
            else:
                yield _still(name, f"Nothing to tune: cover fixes it at {chosen[name]}.")
