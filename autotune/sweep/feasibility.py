"""Budgets and bounds that no safe config can meet."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from autotune.core.candidate import Candidate
from autotune.core.errors import InputError
from autotune.core.traffic import Floats
from autotune.core.units import format_gib, format_seconds
from autotune.engine.coverage.configure import range_dimensions, with_bucket_list, with_ranges
from autotune.engine.coverage.guards import guard_buckets
from autotune.engine.coverage.safe_ranges import covering_ranges
from autotune.engine.variables import range_variable, skips_warmup
from autotune.search.picks.evaluator import Evaluator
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
_COARSEST = 2**20  # above any top, so that a range has as few values as cover allows


def refuse_the_impossible(analysis: StudyAnalysis) -> None:
    """Before a search, and before any card time. Only what neither of those could change."""
    spec, limits = analysis.spec, np.array(analysis.spec.budgets.limits)
    if skips_warmup(unbucketed(spec.baseline)):
        raise InputError(
            "With these arguments the engine warms no bucket, so there is nothing to tune.",
            "Leave out --enforce-eager.",
        )
    if spec.unmodelled:
        return
    barest = np.array(list(_barest_figures(analysis.evaluator)) if np.isfinite(limits).any() else [])
    if len(barest) and not (_lowest_shares(analysis.evaluator) * barest <= limits).all(axis=1).any():
        raise _over_budget(limits, barest)
    if spec.space.bounds and not len(analysis.table):
        raise nothing_fits(analysis)


def nothing_fits(analysis: StudyAnalysis) -> InputError:
    """Why a search has found nothing to pick."""
    spec, table, evaluator = analysis.spec, analysis.table, analysis.evaluator
    if len(table) and not table.within(spec.budgets).any():
        figures = np.column_stack([getattr(table, figure) for _, figure, _ in _BUDGETS])
        return _over_budget(np.array(spec.budgets.limits), figures)
    if unsafe := evaluator.evaluate(_barest(evaluator, unbucketed(spec.baseline))).unsafe:
        return InputError(f"No config is safe with these settings. {unsafe[0].message}", unsafe[0].fix)
    if spec.has_targets and (nearest := evaluator.rates.nearest_targets()) not in (None, spec.targets):
        return InputError(
            f"No config keeps {spec.targets}, even on a nearly idle replica. "
            f"The nearest possible: {nearest} (predicted).",
            "Loosen the targets, or use more cards (--tensor-parallel-size) or FP8.",
        )
    if len(table):
        return InputError(
            "Every config within the budgets has failed, is unsafe, or is predicted not to fit in memory.",
            "Lower --max-model-len or --max-num-seqs, raise --tensor-parallel-size, or raise the budgets.",
        )
    return InputError(
        f"No config under {', '.join(strategies_of(spec))} warms every reachable shape.",
        "Loosen the bounded ranges." if spec.space.bounds else "Allow more --strategies.",
    )


def _lowest_shares(evaluator: Evaluator) -> Floats:
    """How far below the barest cover's prediction each figure may end, by search and by measurement."""
    shares = np.ones(len(_BUDGETS))
    if evaluator.spec.mode == "measure":
        predicted = evaluator.baseline.predicted
        for column, (_, figure, _) in enumerate(_BUDGETS):
            if (span := predicted.intervals.get(figure)) and span.high:
                shares[column] = span.low / getattr(predicted, figure)
    return _SEARCH_MAY_SAVE * shares


def _over_budget(limits: Floats, figures: Floats) -> InputError:
    nearest = figures[(figures / limits).max(axis=1).argmin()]
    broken = [(*_BUDGETS[each], limits[each], nearest[each]) for each in np.flatnonzero(nearest > limits)]
    given = " and ".join(f"{flag} {show(limit)}" for flag, _, show, limit, _ in broken)
    needed = " and ".join(show(need) for _, _, show, _, need in broken)
    return InputError(
        f"No safe config meets {given}: the nearest needs {needed} (predicted).",
        "Raise the budget above that, or lower --max-model-len or --max-num-seqs.",
    )


def _barest_figures(evaluator: Evaluator) -> Iterator[tuple[float, float, int]]:
    predictor = evaluator.predictor
    for base in bases(evaluator.spec.baseline, evaluator.spec.space):
        with contextlib.suppress(InputError):  # a listed value with which the engine would not start
            plan = predictor.plan(_barest(evaluator, base))
            startup = predictor.startup(plan)
            yield startup.warmup_seconds, startup.graph_memory_gib, plan.count


def _barest(evaluator: Evaluator, base: Candidate) -> Candidate:
    plan = evaluator.predictor.plan(base)
    if "file" in strategies_of(evaluator.spec):
        return with_bucket_list(base, guard_buckets(plan))
    names = [name for each in range_dimensions(plan.release, "lin").values() for name in each]
    wishes = {range_variable(name, field): _COARSEST for name in names for field in ("MIN", "STEP")}
    return with_ranges(base, "lin", covering_ranges(plan, wishes))
