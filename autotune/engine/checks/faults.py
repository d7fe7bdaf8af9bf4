"""Findings about the engine's own bugs."""

from collections.abc import Iterator

from autotune.core.messages.finding import Finding, finding
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.faults.fault import Fault
from autotune.engine.faults.table import FAULTS
from autotune.engine.faults.traits import Traits


def fault_findings(plan: BucketPlan) -> Iterator[Finding]:
    traits = Traits(plan.candidate)
    for fault in FAULTS.values():
        if fault.applies(traits) and (how := fault.in_plan(plan) if fault.in_plan else "") is not None:
            avoided = fault.avoid(plan.candidate) if fault.avoid else plan.candidate
            fix, budget = advice(fault), (avoided or plan.candidate).settings.max_num_batched_tokens
            if budget < traits.budget:
                fix += f" A budget of {budget} is low enough."
            mild = avoided is None or fault.rare(traits)
            yield finding(fault.code, fault.happens, fix, [how] if how else [], "warning" if mild else None)


def advice(fault: Fault) -> str:
    fixed = fault.releases.fixed_in
    return fault.workaround + (f" Fixed in {fixed}." if fixed else "")
