"""Budgets and bounds that no safe config can meet."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from autotune.core.candidate import Candidate
from autotune.core.errors import InputError
from autotune.core.spec import Budgets
from autotune.core.traffic import Floats
from autotune.core.units import format_gib, format_seconds
from autotune.engine.coverage.configure import range_dimensions, with_bucket_list, with_ranges
from autotune.engine.coverage.cover import covering_ranges, guard_buckets
from autotune.engine.variables import range_variable, skips_warmup
from autotune.search.screening.screen import strategies_of
from autotune.search.screening.variants import bases, unbucketed
from autotune.sweep.analysis import StudyAnalysis

# In the order of `Budgets`: the flag, the figure that it limits, and how to write that.
_BUDGETS: tuple[tuple[str, str, Callable[[float], str]], ...] = (
    ("--max-warmup", "warmup_seconds", format_seconds),
    ("--max-graph-memory", "graph_memory_gib", format_gib),
    ("--max-buckets", "buckets", "{:,.0f}".format),
)
_SEARCH_MAY_SAVE = 0.6  # of the barest cover that is found without a search
_COARSEST = 2**20


def refuse_the_impossible(view: StudyAnalysis) -> None:
    """Before a search, and before any card time. Only what neither of those could change."""
    spec, limits = view.spec, _limits(view.spec.budgets)
    if skips_warmup(unbucketed(spec.baseline)):
        raise InputError(
            "With these arguments the engine warms no bucket, so there is nothing to tune.",
            "Leave out --enforce-eager.",
        )
    if spec.unmodelled:
        return
    barest = np.array(list(_barest_figures(view)) if np.isfinite(limits).any() else [])
    if len(barest) and not (_SEARCH_MAY_SAVE * _lowest_shares(view) * barest <= limits).all(axis=1).any():
        raise _over_budget(limits, barest)
    if spec.space.bounds and not len(view.table):
        raise nothing_fits(view)


def nothing_fits(view: StudyAnalysis) -> InputError:
    """Why a search has found nothing to pick."""
    spec, table = view.spec, view.table
    if len(table) and not table.within(spec.budgets).any():
        figures = np.column_stack([getattr(table, figure) for _, figure, _ in _BUDGETS])
        return _over_budget(_limits(spec.budgets), figures)
    if unsafe := view.judge.assess(_barest(view, unbucketed(spec.baseline))).unsafe:
        return InputError(f"No config is safe with these settings. {unsafe[0].message}", unsafe[0].fix)
    if len(table):
        return InputError(
            "Every config within the budgets has failed, is unsafe, or is predicted not to fit in memory.",
            "Lower --max-model-len or --max-num-seqs, raise --tensor-parallel-size, or raise the budgets.",
        )
    return InputError(
        f"No config under {', '.join(strategies_of(spec))} warms every reachable shape.",
        "Loosen the bounded ranges." if spec.space.bounds else "Allow more --strategies.",
    )


def _lowest_shares(view: StudyAnalysis) -> Floats:
    """How far below its prediction a measurement of each figure may turn out."""
    shares = np.ones(len(_BUDGETS))
    if view.spec.mode == "measure":
        predicted = view.judge.baseline.predicted
        for column, (_, figure, _) in enumerate(_BUDGETS):
            if (span := predicted.intervals.get(figure)) and span.high:
                shares[column] = span.low / getattr(predicted, figure)
    return shares


def _limits(budgets: Budgets) -> Floats:
    return np.array([np.inf if limit is None else limit for _, limit in budgets], dtype=np.float64)


def _over_budget(limits: Floats, figures: Floats) -> InputError:
    nearest = figures[(figures / limits).max(axis=1).argmin()]
    broken = [(*_BUDGETS[each], limits[each], nearest[each]) for each in np.flatnonzero(nearest > limits)]
    asked = " and ".join(f"{flag} {show(limit)}" for flag, _, show, limit, _ in broken)
    needed = " and ".join(show(need) for _, _, show, _, need in broken)
    return InputError(
        f"No safe config meets {asked}: the nearest needs {needed} (predicted).",
        "Raise the budget above that, or lower --max-model-len or --max-num-seqs.",
    )


def _barest_figures(view: StudyAnalysis) -> Iterator[tuple[float, float, int]]:
    predictor = view.predictor
    for base in bases(view.spec.baseline, view.spec.space):
        with contextlib.suppress(InputError):  # a listed value with which the engine would not start
            plan = predictor.plan(_barest(view, base))
            startup = predictor.startup(plan)
            yield startup.warmup_seconds, startup.graph_memory_gib, plan.count


def _barest(view: StudyAnalysis, base: Candidate) -> Candidate:
    plan = view.predictor.plan(base)
    if "file" in strategies_of(view.spec):
        return with_bucket_list(base, guard_buckets(plan))
    names = [name for each in range_dimensions(plan.release, "lin").values() for name in each]
    wishes = {range_variable(name, field): _COARSEST for name in names for field in ("MIN", "STEP")}
    return with_ranges(base, "lin", covering_ranges(plan, wishes))
