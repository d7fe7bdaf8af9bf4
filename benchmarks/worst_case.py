"""How much slower than the engine's default the picks are on traffic that they were not tuned for.

    python -m benchmarks.worst_case TRACES_FOLDER [OTHER_CHECKOUT]

Each trace is swept by this checkout and, if given, by another. The picks are judged by the stand-in's law
on their own trace, on the others and on 200 random steady loads. Compile stalls are left out of the
speeds, since steady traffic pays each once; the shapes that compile are counted. No figure is from a Gaudi.
"""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from autotune.core.traffic import Load, Prefixes, Workload
from autotune.study.store import load_study
from autotune.workload.load import load_workload
from autotune.workload.select import sample, within_length
from benchmarks.search_gain import RoomyTruth
from tests.support import LLAMA_8B

LENGTHS = {"azure-*.csv": 8192, "burstgpt*.csv": 8192, "vidur-*.csv": 8192, "mooncake-*.jsonl": 131072}
PICKS = ("recommended", "ranges")
SEQS, LOADS, TRACE_REQUESTS, LONGEST_OUTPUT = 128, 200, 1000, 1024
SLOWEST, GAIN_KEPT = 0.87, 0.01


def swept(checkout, trace, length):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "autotune", "sweep", "--mode", "predict", "--model", LLAMA_8B]
        command += ["--engine", "plugin-0.26", "--workload", trace, "--max-model-len", length]
        command += ["--max-num-seqs", SEQS, "--study", Path(folder) / "study"]
        env = os.environ | {"PYTHONPATH": str(checkout)}
        subprocess.run(list(map(str, command)), cwd=folder, env=env, check=True, capture_output=True)
        return load_study(Path(folder) / "study")


def steady_loads(length):
    """Lengths and users are spread evenly by ratio. Half of the loads vary, and a third share a prefix."""
    draw = np.random.default_rng(0)

    def by_ratio(low, high):
        return round(float(np.exp(draw.uniform(np.log(low), np.log(high)))))

    for _ in range(LOADS):
        users, output = by_ratio(1, SEQS), by_ratio(1, LONGEST_OUTPUT)
        prompt, count = by_ratio(8, length - output), max(2 * users, 16)
        shared = int(prompt * draw.uniform(0.5, 1)) // 128 * 128 if draw.random() < 1 / 3 else 0
        shares = draw.uniform(draw.choice([0.7, 1]), 1, (2, count))
        lengths = np.ceil(shares * [[prompt - shared], [output]]).astype(np.int64)
        prefixes = Prefixes(np.arange(count + 1), np.zeros(count, dtype=np.int64), shared) if shared else None
        name = f"{users} x {prompt} in ({shared} shared), {output} out"
        yield (
            Workload(name, shared + lengths[0], lengths[1], prefixes=prefixes),
            Load(kind="concurrency", value=users),
        )


def judged(model, baseline, candidates, workload, load):
    """Each candidate's speed over the baseline's, and the shapes that only it compiles."""
    truth = RoomyTruth(model, workload, load)
    points = [truth.point(each) for each in (baseline, *candidates)]
    seconds = [point.requests / point.requests_per_second - point.stall_seconds for point in points]
    stalls = [max(0, point.unwarmed_shapes - points[0].unwarmed_shapes) for point in points[1:]]
    return seconds[0] / np.array(seconds[1:]), np.array(stalls)


def table(traces, length, checkouts):
    studies = {
        (trace.name, label): swept(checkout, trace, length)
        for trace, own_length in traces.items()
        if own_length == length
        for label, checkout in checkouts.items()
    }
    rows = {(*key, pick): study.outcome.picks[pick] for key, study in studies.items() for pick in PICKS}
    study = next(iter(studies.values()))
    candidates = [
        pick.candidate.but(settings=pick.candidate.settings.but(model_shape=study.spec.model))
        for pick in rows.values()
    ]
    loads = list(steady_loads(length))
    for trace in traces:
        requests = within_length(load_workload(str(trace)), length)
        loads.append((replace(sample(requests, TRACE_REQUESTS, 0), name=trace.name), Load()))
    results = [judged(study.spec.model, study.spec.baseline, candidates, *each) for each in loads]
    speeds, stalls = (np.array(each).T for each in zip(*results, strict=True))
    names, default, gains, met = (
        [each.name for each, _ in loads],
        study.outcome.baseline.result.buckets,
        {},
        True,
    )
    print(f"Length {length}; the default has {default} buckets")
    for (key, pick), speed, stalled in zip(rows.items(), speeds, stalls, strict=True):
        trace, label, name = key
        gains[key] = speed[names.index(trace)] - 1
        others = [each for each, other in zip(speed[LOADS:], names[LOADS:], strict=True) if other != trace]
        misses = ["too slow"] * bool(speed.min() < SLOWEST)
        if name == "recommended":
            misses += ["more buckets"] * (pick.result.buckets > default)
            misses += ["gain lost"] * bool(gains[key] < gains.get((trace, "other", name), -1) - GAIN_KEPT)
        met &= label == "other" or not misses
        print(
            f"  {trace:31}{label:6}{name:12}{pick.result.buckets:4} buckets, own {gains[key]:+6.1%}, "
            f"other traces {min(others):.2f}, steady {speed[:LOADS].min():.2f} "
            f"({names[speed[:LOADS].argmin()]}), "
            f"{np.count_nonzero(stalled)} loads compile"
            + (f": MISSED, {', '.join(misses)}" if misses and label == "this" else ""),
            flush=True,
        )
    return met


def main(folder, other=None):
    traces = {path: length for pattern, length in LENGTHS.items() for path in sorted(folder.glob(pattern))}
    checkouts = ({"other": other} if other else {}) | {"this": Path(__file__).parents[1]}
    verdicts = [table(traces, length, checkouts) for length in sorted(set(traces.values()))]
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(*(Path(each).resolve() for each in sys.argv[1:])) if len(sys.argv) in (2, 3) else __doc__)
