"""What each knob shifts: throughput, warm-up, memory, or nothing."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from autotune.core.candidate import PHASES
from autotune.core.outcome import Knob, KnobCode
from autotune.core.units import format_gib, format_seconds
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.variables import CONTIGUOUS_PA, GRAPH_RESERVE, graph_reserve_share
from autotune.search.picks.rules import NEARLY
from autotune.search.ranges.space import MEND
from autotune.search.screening.fronts import PhaseFronts
from autotune.search.screening.table import ScreenedTable

Figures = tuple[float, float, float]  # throughput on any scale, warm-up seconds, GiB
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
    for each in baseline.effects if baseline else ():
        if each.ignored:
            found.append(_unvaried(f"{each.name} (baseline)", "ignored", f"Shifts nothing: {each.text}."))
    return tuple(found)


def _unvaried(name: str, code: KnobCode, why: str, **fields: int) -> Knob:
    knob = Knob(name=name, throughput=0, warmup_seconds=0, graph_memory_gib=0, summary=why)
    return knob.but(code=code, span=why, fields=fields)


def _knob(name: str, code: KnobCode, span: str, figures: Sequence[Figures], **fields: int | str) -> Knob:
    low, high = np.min(figures, axis=0), np.max(figures, axis=0)
    speed, seconds, gib = float(high[0] / low[0] - 1), float(high[1] - low[1]), float(high[2] - low[2])
    knob = Knob(name=name, throughput=speed, warmup_seconds=seconds, graph_memory_gib=gib, summary="")
    words = (
        f"throughput by {speed:.1%}",
        f"warm-up by {format_seconds(seconds)}",
        f"memory by {format_gib(gib)}",
    )
    moved = ", ".join(itertools.compress(words, knob.moves)) or "nothing"
    return knob.but(code=code, span=span, fields=fields, summary=f"{span}, it shifts {moved}.")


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
            yield _knob(name, "setting", span, [_figures(table, row) for row in rows])


def _list_knobs(table: ScreenedTable) -> Iterator[Knob]:
    if not (files := [family for family in table.families if family.strategy == "file"]):
        return
    knee = _knee(table, files)
    for column, phase in enumerate(PHASES, start=1):
        rows = np.flatnonzero((table.origin == table.origin[knee])[:, [0, 3 - column]].all(axis=1))
        counts = [option.count for option in getattr(table.family(knee), phase)]
        low, high, figures = min(counts), max(counts), [_figures(table, int(row)) for row in rows]
        yield _knob(
            f"placed {phase} buckets", "placed_buckets", f"From {low} to {high}", figures, low=low, high=high
        )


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
                span = f"From {min(safe)} to {max(safe)} under {family.strategy}"
                yield _knob(name, "range", span, list(safe.values()), low=min(safe), high=max(safe))
            elif name in search.space.bounds:
                yield _unvaried(
                    name, "held", f"Held at {chosen[name]} by the study file.", value=chosen[name]
                )
            else:
                why = f"Nothing to tune: cover fixes it at {chosen[name]}."
                yield _unvaried(name, "fixed_by_cover", why, value=chosen[name])
