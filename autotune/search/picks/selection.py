"""The picks, from the table, the named configs and the starts so far."""

from dataclasses import dataclass

import numpy as np

from autotune.core.candidate import Candidate
from autotune.core.messages.message import Message
from autotune.engine.variables import graph_reserve_share, without_bucketing
from autotune.search.picks.evaluator import Evaluator
from autotune.search.picks.rules import Objectives, choose, within
from autotune.search.picks.shortlist import Shortlist
from autotune.search.placement.first_fit import Mask
from autotune.search.screening.table import ScreenedTable

_UNSTARTED_SLACK = 0.97  # of a budget, so that the model's error does not waste a start
_FAILURES_TO_DROP_STRATEGY = 2


@dataclass(frozen=True)
class Selection:
    picks: dict[str, Objectives]
    notes: list[Message]


def yardstick(judge: Evaluator) -> Objectives | None:
    """The baseline, unless it fails or breaks a budget."""
    contender = judge.baseline.contender
    return (
        contender
        if contender and not judge.baseline.fails and within(judge.spec.budgets, contender)
        else None
    )


def needs_stress(judge: Evaluator, candidate: Candidate) -> bool:
    """A lower reserve stands only once a start has run the largest buckets with the cache full."""
    return graph_reserve_share(candidate) < graph_reserve_share(judge.spec.baseline)


def select(judge: Evaluator, table: ScreenedTable | None) -> Selection:
    """Without a table, only among configs that were started."""
    spec, evidence = judge.spec, judge.evidence
    admitted: dict[object, Objectives] = {}

    def admit(candidate: Candidate) -> Objectives | None:
        assessed = judge.assess(candidate)
        contender, seen = assessed.contender, evidence.result(candidate)
        if contender is None or assessed.unsafe or not within(spec.budgets, contender):
            return None
        unproven = not seen.stressed if seen else spec.mode == "predict"
        if (table is None and seen is None) or (unproven and needs_stress(judge, candidate)):
            return None
        return admitted.setdefault(_behaviour(judge, candidate), contender)

    for known in (spec.baseline, *evidence.candidates.values(), *spec.configs.values()):
        admit(known)
    baseline = yardstick(judge)
    if table is not None:
        shortlist, rows = Shortlist(table, admit, judge.slowdown), open_rows(judge, table)
        files = table.of([family for family in table.families if family.strategy == "file"])
        shortlist.explore(rows & files, baseline)
        shortlist.explore(rows & ~files, baseline)
    return Selection(*choose(list(admitted.values()), baseline, judge.slowdown))


def open_rows(judge: Evaluator, table: ScreenedTable) -> Mask:
    """The rows within the budgets that no crash has ruled out."""
    budgets = judge.spec.budgets
    rows = table.within(budgets, _UNSTARTED_SLACK if judge.spec.mode == "measure" else 1.0)
    rows = rows if rows.any() else table.within(budgets)
    fitting = rows & table.fits
    return (fitting if fitting.any() else rows) & ~_ruled_out(judge, table)


def _behaviour(judge: Evaluator, candidate: Candidate) -> object:
    """Equal for configs that warm the same buckets and pad alike: those are one candidate."""
    plan = judge.predictor.plan(candidate)
    padding = [values[:2] for values in plan.ranges.values()] if plan.family.pads_each_dimension else []
    rest = sorted(without_bucketing(candidate.env).items())
    return (
        candidate.settings,
        plan.prompt,
        plan.decode,
        plan.max_prompt_batch,
        plan.strategy == "file",
        str((padding, rest)),
    )


def _ruled_out(judge: Evaluator, table: ScreenedTable) -> Mask:
    evidence = judge.evidence
    out = np.zeros(len(table), dtype=bool)
    failures: dict[str, int] = {}
    worked = set()
    for candidate in evidence.candidates.values():
        assessed, failure = judge.assess(candidate), evidence.failure(candidate)
        if not assessed.predicted.ok:
            continue
        strategy = judge.predictor.plan(candidate).strategy
        if failure is None:
            worked.add(strategy)
        elif failure.result.status == "out_of_memory":
            out |= _as_hungry(judge, table, candidate)
        elif candidate != judge.spec.baseline:
            failures[strategy] = failures.get(strategy, 0) + 1
    dropped = {name for name, count in failures.items() if count >= _FAILURES_TO_DROP_STRATEGY} - worked
    return out | table.of([family for family in table.families if family.strategy in dropped])


def _as_hungry(judge: Evaluator, table: ScreenedTable, crashed: Candidate) -> Mask:
    """Rows that need as much memory as a config that ran out of it, with no more room."""
    need = judge.assess(crashed).predicted.graph_memory_gib or 0.0
    share = graph_reserve_share(crashed)
    proven = [
        judge.assess(candidate).predicted.graph_memory_gib or 0.0
        for candidate in judge.evidence.candidates.values()
        if not judge.evidence.failure(candidate) and graph_reserve_share(candidate) <= share
    ]
    # Where a start with the same need worked, memory does not explain the crash.
    if any(known >= need for known in proven):
        return np.zeros(len(table), dtype=bool)
    tight = table.of(
        [family for family in table.families if graph_reserve_share(family.setting.base) <= share]
    )
    return tight & (table.graph_memory_gib > max([0.95 * need, *proven]))
