"""When each request is sent. The replay and the load client share this, so they see the same traffic."""

import math

import numpy as np

from autotune.core.errors import InputError
from autotune.core.traffic import Floats, Load, Workload


def arrival_times(workload: Workload, load: Load, seed: int = 0) -> Floats:
    """Seconds from the start, ascending. All 0 when only the queue or the concurrency holds them back."""
    if load.kind == "full":
        return np.zeros(len(workload))
    if load.kind == "trace" and load.value is None:
        return _own_times(workload)
    if load.value is None or not 0 < load.value < math.inf:
        flag = "--concurrency" if load.kind == "concurrency" else "--request-rate"
        raise InputError(f"{flag} is {load.value}.", "Give a number above 0.")
    if load.kind == "concurrency":
        return np.zeros(len(workload))
    if load.kind == "trace":
        times = _own_times(workload)
    else:
        times = np.random.default_rng(abs(seed)).exponential(size=len(workload)).cumsum()
    # As in `vllm bench serve`, the gaps are scaled so that their total is exactly what the rate asks for.
    return times * (len(workload) / load.value / times[-1]) if times.any() else times


def _own_times(workload: Workload) -> Floats:
    if workload.arrival_seconds is None:
        raise InputError(
            f"The workload {workload.name} has no arrival times.",
            "Use --request-rate or --concurrency, or a trace with a time column.",
        )
    return workload.arrival_seconds
