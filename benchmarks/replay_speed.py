"""The replay's speed against a plain Python reference, and how it scales.

    python -m benchmarks.replay_speed [TRACE]

The default trace is the Azure 2023 conversation trace, if it lies in ../shared/traces.
"""

import argparse
import resource
import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from autotune.core.traffic import Load, Workload
from autotune.predict.replay.run import replay
from autotune.workload.load import load_workload
from tests.replay.cases import LAW, plan_for
from tests.replay.reference import Reference, figures_of
from tests.support import SHARED

OWN_TIMES = Load(kind="trace")


def timed(job, repeats):
    """The job's result and its best CPU time."""
    best = float("inf")
    for _ in range(repeats):
        began = time.process_time()
        result = job()
        best = min(best, time.process_time() - began)
    return result, best


def repeated(trace, count):
    laps, index = np.divmod(np.arange(count), len(trace))
    times = trace.arrival_seconds[index] + laps * trace.arrival_seconds[-1]
    return Workload(trace.name, trace.prompt_tokens[index], trace.output_tokens[index], times)


def report(passed, text):
    print("ok    " if passed else "MISSED", text)
    return passed


def against_reference(trace, plan):
    result, fast = timed(lambda: replay(trace, plan, LAW, OWN_TIMES), 15)
    expected, slow = timed(lambda: Reference(trace, plan, LAW, OWN_TIMES).run().figures(), 1)
    print(
        f"       {len(trace):,} requests, {result.steps:,} steps: {fast * 1e3:.1f} ms, reference {slow:.1f} s"
    )
    print(f"       {len(trace) / fast:,.0f} requests/s (aim: 300,000)")
    return [
        report(figures_of(result) == expected, "the same duration, stalls, preemptions and percentiles"),
        report(slow / fast >= 50, f"{slow / fast:.0f} times as fast as the reference (at least 50)"),
    ]


def scaling(trace, plan):
    small, large = repeated(trace, 200_000), repeated(trace, 2_000_000)
    # Ten small runs against one large: equal spans of time meet a busy machine's noise equally.
    rounds = [
        (
            timed(lambda: [replay(small, plan, LAW, OWN_TIMES).seconds for _ in range(10)], 1)[1] / 10,
            timed(lambda: replay(large, plan, LAW, OWN_TIMES).seconds, 1)[1],
        )
        for _ in range(3)
    ]
    short, long = np.min(rounds, axis=0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    growth = f"200,000 requests: {short:.2f} s; 2,000,000: {long:.2f} s, {long / short:.1f} times as long"
    return [
        report(long / short <= 10.5, f"{growth} (10, with 5% allowed for noise)"),
        report(peak < 1, f"peak memory of this process: {peak:.2f} GiB (under 1)"),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trace", nargs="?", default=str(SHARED / "traces" / "azure-conv-2023.csv"))
    trace = load_workload(parser.parse_args().trace)
    longest = int((trace.prompt_tokens + trace.output_tokens).max())
    plan = plan_for("plugin-0.26", max_model_len=-(-longest // 1024) * 1024, kv_blocks=6000)
    _, first = timed(lambda: replay(trace, plan, LAW, OWN_TIMES), 1)
    print(f"       first call, with compiling or loading the cache: {first:.1f} s")
    sys.exit(0 if all(against_reference(trace, plan) + scaling(trace, plan)) else 1)


if __name__ == "__main__":
    main()
