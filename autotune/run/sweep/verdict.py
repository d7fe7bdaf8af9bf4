"""A study's conclusion in one sentence, and the budgets that it cannot meet."""

from collections.abc import Mapping

import numpy as np

from autotune.core.errors import InputError
from autotune.core.outcome import Config, Gain
from autotune.core.result import Result
from autotune.core.spec import Spec
from autotune.core.units import format_gib, format_seconds
from autotune.search.table import Table

_LEADS = {"predicted": "Predicted", "measured": "Measured", "cpu": "Rehearsed on a CPU, not on a Gaudi"}


def verdict(spec: Spec, baseline: Config, picks: Mapping[str, Config]) -> str:
    if not (pick := picks.get("recommended")):
        if spec.unmodelled and spec.mode == "predict":
            features = ", ".join(spec.unmodelled)
            return f"No pick: predictions do not model {features}, so this needs --mode measure."
        return "No pick: no config that is safe and within the budgets has been found."
    lead = _LEADS[pick.result.source]
    if pick.candidate == baseline.candidate:
        return f"{lead}: keep the baseline, since no config beats it within the rules."
    if not baseline.result.ok:
        warmup, fault = format_seconds(pick.result.warmup_seconds), baseline.result.status
        return f"{lead}: the baseline fails ({fault}), and the recommended preset warms up in {warmup}."
    parts = [_throughput(pick.gain, pick.result), *_warmup(pick.result, baseline.result)]
    ending = "; the baseline is also unsafe" if baseline.unsafe else ""
    return f"{lead}: against the baseline, the recommended preset {' and '.join(parts)}{ending}."


def _throughput(gain: Gain | None, result: Result) -> str:
    if gain is None or gain.value is None:
        return "has an unknown throughput"
    source = " (predicted)" if gain.source != result.source else ""
    if gain.significant:
        return f"gives {gain.value:.1%} more throughput{source}"
    if gain.high is not None and gain.high < 0 and gain.value <= -0.01:
        return f"gives {-gain.value:.1%} less throughput{source}"
    return f"shows no measurable difference in throughput{source}"


def _warmup(own: Result, base: Result) -> list[str]:
    if own.warmup_seconds is None or base.warmup_seconds is None:
        return []
    return [
        f"warms up in {format_seconds(own.warmup_seconds)} instead of {format_seconds(base.warmup_seconds)}"
    ]


def nothing_fits(spec: Spec, table: Table) -> InputError:
    """Why a search has found nothing to pick."""
    if not len(table):
        fix = "Loosen the bounded ranges." if spec.space.bounds else "Allow more --strategies."
        return InputError(
            f"No config under {', '.join(spec.space.strategies)} warms every reachable shape.", fix
        )
    budgets = [
        ("--max-warmup", spec.budgets.max_warmup_seconds, table.warmup_seconds, format_seconds),
        ("--max-graph-memory", spec.budgets.max_graph_memory_gib, table.graph_memory_gib, format_gib),
        ("--max-buckets", spec.budgets.max_buckets, table.buckets, lambda value: f"{value:,.0f}"),
    ]
    stated = [(flag, limit, column, show) for flag, limit, column, show in budgets if limit is not None]
    if not stated or table.within(spec.budgets).any():
        return InputError(
            "Every config that was screened is unsafe, or is predicted not to fit in device memory.",
            "Lower --max-model-len or --max-num-seqs, or raise --tensor-parallel-size. "
            "`autotune buckets` with the same options names the cause.",
        )
    nearest = int(np.max([column / limit for _, limit, column, _ in stated], axis=0).argmin())
    broken = [(flag, limit, float(column[nearest]), show) for flag, limit, column, show in stated]
    broken = [each for each in broken if each[2] > each[1]]
    return InputError(
        f"No safe config meets {' and '.join(f'{flag} {show(limit)}' for flag, limit, _, show in broken)}: "
        f"the nearest needs {' and '.join(show(need) for _, _, need, show in broken)} (predicted).",
        "Raise the budget above that, or lower --max-model-len or --max-num-seqs.",
    )
