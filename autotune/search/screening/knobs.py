"""What each knob shifts and which way, with the baseline's value and the best one."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from autotune.core.candidate import PHASES, Candidate
from autotune.core.outcome import Direction, Knob, KnobCode, KnobValue
from autotune.core.units import format_gib, format_seconds
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.bucketing.ranges import LIN_FIELDS, PAD_FIELDS
from autotune.engine.variables import range_variable
from autotune.search.joint.optimize import JointFinds
from autotune.search.picks.rules import NEARLY
from autotune.search.ranges.space import REPAIR_COVERAGE
from autotune.search.screening.fronts import PhaseFronts
from autotune.search.screening.settings import settings_of
from autotune.search.screening.table import ScreenedTable

Figures = tuple[float, float, float]  # throughput on any scale, warm-up seconds, GiB
_STRATEGY = "bucketing strategy"
_ONE_WAY = 2 / 3  # of a figure's whole shift, between the least value and the greatest


def knobs(
    table: ScreenedTable, baseline: BucketPlan, picks: Mapping[str, Candidate] | None = None
) -> tuple[Knob, ...]:
    """Each is moved alone over its safe values, from the pick or else the cheapest config near the best."""
    plans = {name: table.all_fronts[0].variant.predictor.plan(each) for name, each in (picks or {}).items()}
    knee = table.fronts_of(table.knee(np.ones(len(table), dtype=bool), NEARLY))
    best = _values(plans["recommended"]) if "recommended" in plans else _values_of(knee)
    settings = _Settings(table, _values(baseline), best)
    found = [
        *settings.knobs(),
        *_list_knobs(table, baseline, plans.get("recommended")),
        *_range_knobs(table, baseline, plans.get("ranges")),
    ]
    found.sort(key=lambda knob: (-round(knob.throughput, 3), -knob.warmup_seconds))
    for each in baseline.effects:
        if each.ignored:
            found.append(_unvaried(f"{each.name} (baseline)", "ignored", f"Shifts nothing: {each.text}."))
    return tuple(found)


def _unvaried(name: str, code: KnobCode, why: str, **fields: int) -> Knob:
    knob = Knob(name=name, throughput=0, warmup_seconds=0, graph_memory_gib=0, summary=why)
    return knob.but(code=code, span=why, fields=fields)


def _knob(name: str, code: KnobCode, span: str, by_value: Mapping[Any, Figures], **fields: int | str) -> Knob:
    figures = np.array([by_value[value] for value in sorted(by_value)])
    low, high = figures.min(axis=0), figures.max(axis=0)
    speed, seconds, gib = float(high[0] / low[0] - 1), float(high[1] - low[1]), float(high[2] - low[2])
    knob = Knob(name=name, throughput=speed, warmup_seconds=seconds, graph_memory_gib=gib, summary="")
    words = (
        f"throughput by {speed:.1%}",
        f"warm-up by {format_seconds(seconds)}",
        f"memory by {format_gib(gib)}",
    )
    moved = ", ".join(itertools.compress(words, knob.moves)) or "nothing"
    directions = tuple(map(direction, figures.T, knob.moves)) if name != _STRATEGY else ()
    summary = f"{span}, it shifts {moved}."
    return knob.but(code=code, span=span, fields=fields, summary=summary, directions=directions)


def direction(figure: np.ndarray, moves: bool) -> Direction:
    """Of one figure, at ascending values of a knob."""
    if not moves:
        return "none"
    net = (figure[-1] - figure[0]) / np.ptp(figure)
    return "up" if net >= _ONE_WAY else "down" if net <= -_ONE_WAY else "mixed"


def _figures(table: ScreenedTable, row: int) -> Figures:
    return float(table.throughput[row]), float(table.warmup_seconds[row]), float(table.graph_memory_gib[row])


def _values(plan: BucketPlan) -> dict[str, KnobValue]:
    return {_STRATEGY: plan.strategy, **settings_of(plan)}


def _values_of(fronts: PhaseFronts) -> dict[str, KnobValue]:
    return _values(fronts.variant.plan) | {_STRATEGY: fronts.strategy}


def _among(values: Mapping[Any, object]) -> str:
    return f"Among {', '.join(str(value).lower() for value in values)}"


@dataclass(frozen=True)
class _Settings:
    table: ScreenedTable
    present: Mapping[str, KnobValue]
    best: Mapping[str, KnobValue]

    def knobs(self) -> Iterator[Knob]:
        joint = self.table.all_fronts[0].joint
        for name, value in self.present.items():
            jointly = joint if joint and joint.finalists and name != _STRATEGY else None
            if knob := self._tuned(name, jointly) if jointly else self._listed(name):
                yield knob.but(baseline_value=value, best_value=self.best[name])

    def _listed(self, name: str) -> Knob | None:
        table, own = self.table, [_values_of(each)[name] for each in self.table.all_fronts]
        if len(values := list(dict.fromkeys(own))) == 1:
            return None
        places = np.array([values.index(each) for each in own])[table.origin[:, 0]]
        figures = {each: _figures(table, table.knee(places == at, NEARLY)) for at, each in enumerate(values)}
        return _knob(name, "setting", f"{_among(figures)}, each tuned", figures)

    def _tuned(self, name: str, joint: JointFinds) -> Knob | None:
        """The screened variants differ in several settings at once, so the joint search moves this one."""
        search = joint.search
        if len(search.settings.choices[name]) == 1:
            return self._listed(name)
        predictor = search.settings.predictor
        centre = max(
            joint.finalists,
            key=lambda each: len(self.best.items() & _values(predictor.plan(each.base)).items()),
        )
        figures = {value: point.figures for value, point in search.moved(centre, name).items()}
        if len(figures) > 1:
            return _knob(name, "setting", _among(figures), figures)
        return _unvaried(name, "held", "Its other values pass the bound on the harm, or risk a fault.")


def _row_of(table: ScreenedTable, rows: np.ndarray, pick: BucketPlan | None) -> int:
    """The pick's own, if it is among `rows`."""
    for index, fronts in enumerate(table.all_fronts):
        if pick and _values_of(fronts) == _values(pick):
            same = rows & (table.origin[:, 0] == index)
            for column, phase in enumerate(PHASES, start=1):
                equal = [
                    getattr(point.plan, phase) == getattr(pick, phase) for point in getattr(fronts, phase)
                ]
                same &= np.isin(table.origin[:, column], np.flatnonzero(equal))
            if same.any():
                return int(same.argmax())
    return table.knee(rows, NEARLY)


def _list_knobs(table: ScreenedTable, baseline: BucketPlan, pick: BucketPlan | None) -> Iterator[Knob]:
    if not (files := table.where(lambda fronts: fronts.strategy == "file")).any():
        return
    centre = _row_of(table, files, pick)
    for column, phase in enumerate(PHASES, start=1):
        rows = np.flatnonzero((table.origin == table.origin[centre])[:, [0, 3 - column]].all(axis=1))
        counts = [point.count for point in getattr(table.fronts_of(centre), phase)]
        figures = {counts[table.origin[row, column]]: _figures(table, int(row)) for row in rows}
        low, high = min(counts), max(counts)
        knob = _knob(
            f"placed {phase} buckets", "placed_buckets", f"From {low} to {high}", figures, low=low, high=high
        )
        yield knob.but(
            baseline_value=len(baseline.buckets(phase)), best_value=counts[table.origin[centre, column]]
        )


def _range_values(plan: BucketPlan) -> dict[str, int]:
    """The engine's defaults included. Other strategies do not obey these variables."""
    fields = {"lin": LIN_FIELDS, "pad": PAD_FIELDS}.get(plan.strategy, ())
    return {
        range_variable(dimension, field): value
        for dimension, values in plan.ranges.items()
        for field, value in zip(fields, values, strict=False)
    }


def _range_knobs(table: ScreenedTable, baseline: BucketPlan, pick: BucketPlan | None) -> Iterator[Knob]:
    if not (searched := table.where(lambda fronts: fronts.searches and fronts.strategy != "exp")).any():
        return
    row = _row_of(table, searched, pick)
    fronts, present = table.fronts_of(row), _range_values(baseline)
    whole = fronts.variant.totals[0]
    for column, phase in enumerate(PHASES, start=1):
        centre, search = getattr(fronts, phase)[table.origin[row, column]], fronts.searches[phase]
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
                knob = _knob(
                    name, "range", span, safe, low=min(safe), high=max(safe), strategy=fronts.strategy
                )
            elif name in search.space.bounds:
                knob = _unvaried(
                    name, "held", f"Held at {chosen[name]} by the study file.", value=chosen[name]
                )
            else:
                why = f"Nothing to tune: cover fixes it at {chosen[name]}."
                knob = _unvaried(name, "fixed_by_cover", why, value=chosen[name])
            yield knob.but(baseline_value=present.get(name), best_value=chosen[name])
