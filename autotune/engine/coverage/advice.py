"""The edit that makes a config cover what it can, in its own terms: file lines or variables."""

from autotune.core.candidate import Phase
from autotune.engine.bucketing.effects import linear_switch
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.bucketing.ranges import LIN_FIELDS
from autotune.engine.coverage.guards import complete_bucket_list
from autotune.engine.coverage.safe_ranges import covering_ranges
from autotune.engine.variables import range_variable

_MOST_LINES = 20


def how_to_cover(plan: BucketPlan, phase: Phase, bound: int | None = None) -> str:
    if plan.strategy == "file":
        return _file_edits(plan, phase, bound)
    return f"{_range_edits(plan, phase, bound)} Or let `autotune sweep` choose."


def _file_edits(plan: BucketPlan, phase: Phase, bound: int | None) -> str:
    whole = set(complete_bucket_list(plan, plan.prompt + plan.decode, bound))
    listed = set(plan.prompt + plan.decode)
    steps = []
    for verb, buckets in (("add", whole - listed), ("remove", listed - whole)):
        if edit := sorted(bucket for bucket in buckets if (bucket[1] == 1) == (phase == "decode")):
            more = " and so on" if len(edit) > _MOST_LINES else ""
            steps.append(f"{verb} {', '.join(map(str, edit[:_MOST_LINES]))}{more}")
    return f"In the bucket file, {'; '.join(steps)}."


def _range_edits(plan: BucketPlan, phase: Phase, bound: int | None) -> str:
    if plan.strategy != "lin":
        # Both phases change strategy, and lin's own defaults can list thousands of buckets.
        return f"{linear_switch(plan.release)} Set {_spelt(covering_ranges(plan, None, bound))}."
    in_force = {
        range_variable(name, field): value
        for name, values in plan.ranges.items()
        for field, value in zip(LIN_FIELDS, values, strict=True)
    }
    needed = {
        name: value
        for name, value in covering_ranges(plan, in_force, bound).items()
        if name.startswith(f"VLLM_{phase.upper()}")
    }
    changed = {name.rpartition("_")[0] for name, value in needed.items() if in_force[name] != value}
    # A range is given whole: the engine may have repaired the value in force, or derived it from another.
    return f"Set {_spelt({n: v for n, v in needed.items() if n.rpartition('_')[0] in changed} or needed)}."


def _spelt(variables: dict[str, int]) -> str:
    return " ".join(f"{name}={value}" for name, value in variables.items())
