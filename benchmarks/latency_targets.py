"""What a sweep for latency targets gains, whether `plan` agrees, and what the targets cost in CPU time.

python -m benchmarks.latency_targets AZURE_CONVERSATION_TRACE [CHECKOUT]

CHECKOUT is another commit, whose default sweep is the measure of time. Every rate is predicted.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import LLAMA_8B

LARGE = ("--model", "meta-llama/Llama-3.3-70B-Instruct", "--device", "gaudi3", "--tensor-parallel-size", 4)
TARGETS = ("--ttft-p99", "2s", "--tpot-p99", "50ms")
LEAST_GAIN, AGREEMENT, MOST_TIME = 0.04, 0.01, 2.0


def run(*args, checkout="."):
    """Its JSON and CPU seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "autotune", *map(str, args), "--json"]
    env = os.environ | {"PYTHONPATH": str(Path(checkout).absolute())}
    done = subprocess.run(command, capture_output=True, text=True, cwd=checkout, env=env, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def gain_holds(sweep, study):
    swept, _ = run(*sweep, *LARGE, *TARGETS, "--study", study)
    baseline, pick = swept["baseline"], swept["picks"]["recommended"]
    for name, each in {"baseline": baseline, **swept["picks"]}.items():
        worst = each["worst_case"]["slowdown"] if each["worst_case"] else 0
        print(
            f"{name:15}{each['requests_per_second']:6.3f} requests/s, {each['warmup_seconds']:4.0f} s, "
            f"{each['buckets']} buckets, at most {worst:.1%} slower on other traffic"
        )
    gain = pick["gain"]["value"]
    print(f"sweep: {gain:+.2%} (target: {LEAST_GAIN:+.0%})")
    met = gain >= LEAST_GAIN and pick["startup_seconds"] <= baseline["startup_seconds"]
    for fleet_rate in (10, 100):
        configs = run("plan", study, "--request-rate", fleet_rate, *TARGETS)[0]["configs"]
        own, usual = (
            configs[name]["requests_per_second_per_replica"] for name in ("recommended", "baseline")
        )
        print(f"plan for {fleet_rate} requests/s: {own / usual - 1:+.2%} (target: within one point)")
        met &= abs(own / usual - 1 - gain) <= AGREEMENT
    return met and pick["worst_case"]["within_bound"]


def main(trace, checkout="."):
    sweep = ("sweep", "--mode", "predict", "--workload", Path(trace).absolute())
    with tempfile.TemporaryDirectory() as scratch:
        met = gain_holds(sweep, Path(scratch, "large"))
        small = (*sweep, "--model", LLAMA_8B, "--study")
        run("predict", "--model", LLAMA_8B, checkout=checkout)  # compiles its replay
        _, usual = run(*small, Path(scratch, "default"), checkout=checkout)
        _, own = run(*small, Path(scratch, "targets"), *TARGETS)
    print(f"CPU time: {own:.1f} s with targets, {usual:.1f} s without (target: {MOST_TIME:g} times)")
    return 0 if met and own <= MOST_TIME * usual else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else __doc__)
