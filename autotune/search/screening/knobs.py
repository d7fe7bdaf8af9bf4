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
from autotune.search.ranges.space import REPAIR_COVERAGE
from autotune.search.screening.fronts import PhaseFronts
from autotune.search.screening.table import ScreenedTable

Figures = tuple[float, float, float]  # throughput on any scale, warm-up seconds, GiB
_SETTINGS: dict[str, Callable[[PhaseFronts], object]] = {
    "bucketing strategy": lambda fronts: fronts.strategy,
    "--max-num-seqs": lambda fronts: fronts.variant.base.settings.max_num_seqs,
    "--max-num-batched-tokens": lambda fronts: fronts.variant.base.settings.max_num_batched_tokens,
    "prompt batch size": lambda fronts: fronts.variant.plan.max_prompt_batch,
    CONTIGUOUS_PA: lambda fronts: fronts.variant.plan.contiguous_pa,
    GRAPH_RESERVE: lambda fronts: graph_reserve_share(fronts.variant.base),
}


def knobs(table: ScreenedTable, baseline: BucketPlan) -> tuple[Knob, ...]:
    """Each is moved alone over its safe values, from the cheapest config near the best of its kind."""
    found = [*_setting_knobs(table), *_list_knobs(table), *_range_knobs(table)]
    found.sort(key=lambda knob: (-round(knob.throughput, 3), -knob.warmup_seconds))
    for each in baseline.effects:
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


def _figures(table: ScreenedTable, row: int) -> Figures:
    return float(table.throughput[row]), float(table.warmup_seconds[row]), float(table.graph_memory_gib[row])


def _setting_knobs(table: ScreenedTable) -> Iterator[Knob]:
    for name, value_of in _SETTINGS.items():
        values = list(dict.fromkeys(map(value_of, table.all_fronts)))
        if len(values) > 1:
            places = np.array([values.index(value_of(each)) for each in table.all_fronts])[table.origin[:, 0]]
            rows = [table.knee(places == place, NEARLY) for place in range(len(values))]
            span = f"Among {', '.join(str(value).lower() for value in values)}, each tuned"
            yield _knob(name, "setting", span, [_figures(table, row) for row in rows])


def _list_knobs(table: ScreenedTable) -> Iterator[Knob]:
    if not (files := table.where(lambda fronts: fronts.strategy == "file")).any():
        return
    knee = table.knee(files, NEARLY)
    for column, phase in enumerate(PHASES, start=1):
        rows = np.flatnonzero((table.origin == table.origin[knee])[:, [0, 3 - column]].all(axis=1))
        counts = [point.count for point in getattr(table.fronts_of(knee), phase)]
        low, high, figures = min(counts), max(counts), [_figures(table, int(row)) for row in rows]
        yield _knob(
            f"placed {phase} buckets", "placed_buckets", f"From {low} to {high}", figures, low=low, high=high
        )


def _range_knobs(table: ScreenedTable) -> Iterator[Knob]:
    if not (searched := table.where(lambda fronts: fronts.searches and fronts.strategy != "exp")).any():
        return
    knee = table.knee(searched, NEARLY)
    fronts = table.fronts_of(knee)
    whole = fronts.variant.totals[0]
    for column, phase in enumerate(PHASES, start=1):
        centre, search = getattr(fronts, phase)[table.origin[knee, column]], fronts.searches[phase]
        chosen = dict(centre.phase_buckets.variables)
        for name, allowed in search.space.choices.items():
            if name == REPAIR_COVERAGE:
                continue
            points = (search.at(chosen | {name: value}) for value in {*allowed, chosen[name]})
            # By the value that is really set, since a choice is rounded to its step.
            tried = {dict(point.phase_buckets.variables)[name]: point for point in points if point}
            safe = {
                value: (
                    1 / (whole + point.seconds[0] - centre.seconds[0]),
                    point.warmup_seconds,
                    point.graph_memory_gib,
                )
                for value, point in tried.items()
                if not point.uncovered and point.usage.missed <= centre.usage.missed
            }
            if len(safe) > 1:
                span = f"From {min(safe)} to {max(safe)} under {fronts.strategy}"
                yield _knob(name, "range", span, list(safe.values()), low=min(safe), high=max(safe))
            elif name in search.space.bounds:
                yield _unvaried(
                    name, "held", f"Held at {chosen[name]} by the study file.", value=chosen[name]
                )
            else:
                why = f"Nothing to tune: cover fixes it at {chosen[name]}."
                yield _unvaried(name, "fixed_by_cover", why, value=chosen[name])
