"""The picks, from the table, the named configs and the trials so far."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from autotune.core.candidate import Candidate
from autotune.core.messages.message import Message
from autotune.engine.variables import graph_reserve_share, skips_warmup, with_warmup, without_bucketing
from autotune.search.picks.evaluator import Evaluator
from autotune.search.picks.rules import Objectives, choose
from autotune.search.picks.shortlist import Shortlist
from autotune.search.placement.first_fit import Mask
from autotune.search.screening.table import ScreenedTable

_UNSTARTED_SLACK = 0.97  # of a budget, so that the model's error does not waste a trial
_FAILURES_TO_DROP_STRATEGY = 2  # one may be the config's own fault
_SIMILAR_MEMORY = 0.95  # of a config that ran out: a smaller saving would most likely waste another trial


@dataclass(frozen=True)
class Selection:
    picks: dict[str, Objectives]
    notes: list[Message]


def reference_baseline(evaluator: Evaluator) -> Objectives | None:
    """The baseline, unless it fails, breaks a budget or cannot keep the targets."""
    own, baseline = evaluator.baseline.objectives, evaluator.spec.baseline
    if own and skips_warmup(baseline) and (warmed := evaluator.evaluate(with_warmup(baseline)).objectives):
        own = replace(own, throughput=warmed.throughput)  # stalls pass, so a pick must keep its later speed
    own = own if own and evaluator.keeps_targets(baseline) else None
    return own if own and not evaluator.baseline.fails and own.within(evaluator.spec.budgets) else None


def needs_stress(evaluator: Evaluator, candidate: Candidate) -> bool:
    """A lower reserve stands only once a trial has run the largest buckets with the cache full."""
    return graph_reserve_share(candidate) < graph_reserve_share(evaluator.spec.baseline)


def select(evaluator: Evaluator, table: ScreenedTable | None) -> Selection:
    """Without a table, only among configs that were started."""
    spec, history = evaluator.spec, evaluator.history
    admitted: dict[object, Objectives] = {}

    def admit(candidate: Candidate) -> Objectives | None:
        evaluation = evaluator.evaluate(candidate)
        objectives, seen = evaluation.objectives, history.result(candidate)
        if objectives is None or evaluation.unsafe or not objectives.within(spec.budgets):
            return None
        unproven = not seen.stressed if seen else spec.mode == "predict"
        if (table is None and seen is None) or (unproven and needs_stress(evaluator, candidate)):
            return None
        return admitted.setdefault(_behaviour(evaluator, candidate), objectives)

    for known in (spec.baseline, *history.candidates.values(), *spec.configs.values()):
        admit(known)
    baseline, predicted = reference_baseline(evaluator), evaluator.baseline.objectives
    if table is not None:
        shortlist, rows = Shortlist(table, admit, evaluator.limits), open_rows(evaluator, table)
        for part in table.parts():
            shortlist.explore(rows & part, baseline, predicted)
    eligible = [each for each in admitted.values() if evaluator.keeps_targets(each.candidate)]
    return Selection(*choose(eligible, baseline, evaluator.limits, predicted))


def open_rows(evaluator: Evaluator, table: ScreenedTable) -> Mask:
    """The rows within the budgets that no crash has ruled out."""
    budgets = evaluator.spec.budgets
    rows = table.within(budgets, _UNSTARTED_SLACK if evaluator.spec.mode == "measure" else 1.0)
    rows = rows if rows.any() else table.within(budgets)
    fitting = rows & table.fits
    return (fitting if fitting.any() else rows) & ~_ruled_out(evaluator, table)


def _behaviour(evaluator: Evaluator, candidate: Candidate) -> object:
    """Equal for configs that warm the same buckets and pad alike: those are one candidate."""
    plan = evaluator.predictor.plan(candidate)
    padding = [values[:2] for values in plan.ranges.values()] if plan.family.pads_each_dimension else []
    rest = sorted(without_bucketing(candidate.env).items())
    buckets = plan.prompt, plan.decode, plan.max_prompt_batch
    return candidate.settings, buckets, plan.strategy == "file", str((padding, rest))


def _ruled_out(evaluator: Evaluator, table: ScreenedTable) -> Mask:
    history = evaluator.history
    out = np.zeros(len(table), dtype=bool)
    failures: Counter[str] = Counter()
    worked = set()
    for candidate in history.candidates.values():
        evaluation, failure = evaluator.evaluate(candidate), history.failure(candidate)
        if not evaluation.predicted.ok:
            continue
        strategy = evaluator.predictor.plan(candidate).strategy
        if failure is None:
            worked.add(strategy)
        elif failure.status == "out_of_memory":
            out |= _needs_as_much_memory(evaluator, table, candidate)
        elif candidate != evaluator.spec.baseline:
            failures[strategy] += 1
    dropped = {name for name, count in failures.items() if count >= _FAILURES_TO_DROP_STRATEGY} - worked
    return out | table.where(lambda fronts: fronts.strategy in dropped)


def _needs_as_much_memory(evaluator: Evaluator, table: ScreenedTable, crashed: Candidate) -> Mask:
    """Rows that need as much memory as a config that ran out of it, with no more room."""
    need = evaluator.evaluate(crashed).predicted.graph_memory_gib or 0.0
    share = graph_reserve_share(crashed)
    proven = [
        evaluator.evaluate(candidate).predicted.graph_memory_gib or 0.0
        for candidate in evaluator.history.candidates.values()
        if not evaluator.history.failure(candidate) and graph_reserve_share(candidate) <= share
    ]
    # Where a trial with the same need worked, memory does not explain the crash.
    if any(known >= need for known in proven):
        return np.zeros(len(table), dtype=bool)
    tight = table.where(lambda fronts: graph_reserve_share(fronts.variant.base) <= share)
    return tight & (table.graph_memory_gib > max([_SIMILAR_MEMORY * need, *proven]))
