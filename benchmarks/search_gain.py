"""What placed buckets gain over the engine's defaults on public traces.

    python -m benchmarks.search_gain TRACES_FOLDER

Buckets are chosen on the first 60% of each trace with the product's cost model, uncalibrated and after
one measured study. They are judged on the last 40%, and on the other traces, with the stand-in's law.
No figure is from a Gaudi.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from autotune.core.spec import BenchmarkSettings, Budgets
from autotune.sweep.analysis import Screener
from autotune.sweep.request import search_predictor
from autotune.workload.load import load_workload
from autotune.workload.select import take, within_length
from tests.standin.launch import Launch
from tests.standin.truth import Truth
from tests.sweep.in_process import Cards, request_for, run_trials

# The model length, and the share of the default's padding time that has to go.
TRACES = {
    "azure-conv-2023.csv": (8192, 1 / 3),
    "azure-code-2023.csv": (8192, 1 / 3),
    "burstgpt.csv": (8192, 1 / 3),
    "mooncake-conversation.jsonl": (131072, 1 / 2),
}
SETTINGS = {"mode": "predict", "max_num_seqs": 128, "max_num_batched_tokens": 2048, "strategies": "file"}


class RoomyLaunch(Launch):
    def check_running(self, workspace_gib):
        """Nor does a shape under load run out."""


class RoomyTruth(Truth):
    """At long context the default runs out of memory in warm-up, which would leave nothing to compare."""

    def launch(self, candidate):
        return RoomyLaunch(self.model, candidate)


def parts(workload):
    cut = int(0.6 * len(workload))
    return take(workload, np.arange(cut)), take(workload, np.arange(cut, len(workload)))


def padding_seconds(truth, candidate):
    """Per output token."""
    return 1 / truth.throughput(candidate) - 1 / truth.zero_padding_throughput(candidate)


def meets_targets(name, folder, later):
    length, share_to_go = TRACES[name]
    request = request_for(workload=str(folder / name), max_model_len=length, **SETTINGS)
    spec = request.spec
    predictor = search_predictor(spec, parts(request.workload)[0], None)
    truths = {other: Truth(spec.model, within_length(part, length)) for other, part in later.items()}
    truth, count = truths[name], predictor.plan(spec.baseline).count
    roomy = RoomyTruth(spec.model, truth.workload)
    default, wasted = roomy.throughput(spec.baseline), padding_seconds(roomy, spec.baseline)
    limit = roomy.zero_padding_throughput(spec.baseline) / default - 1
    print(f"{name} at length {length}: the default has {count} buckets; zero padding would gain {limit:.1%}")
    if not (started := truth.result(spec.baseline)).ok:
        print(f"  (the default ends as {started.status}, so it is timed as if memory sufficed)")
    verdicts = []
    for label, model in (("uncalibrated", predictor), ("calibrated", calibrated(request, predictor))):
        for most in (count // 3, count):
            analysis = Screener(spec.but(budgets=Budgets(max_buckets=most)), model).analyze()
            pick = analysis.picked.picks["max-throughput"]
            gain = truth.throughput(pick.candidate) / default - 1
            gone = 1 - padding_seconds(truth, pick.candidate) / wasted
            unwarmed = sum(each.unwarmed(pick.candidate) for each in truths.values())
            verdicts.append(not unwarmed and (gone >= share_to_go if most == count else gain >= 0))
            print(
                f"  {label:13}{pick.buckets:3} buckets: {gain:+.1%} throughput, {gone:.0%} of padding time "
                f"gone, {unwarmed} unwarmed shapes on four traces: {'met' if verdicts[-1] else 'MISSED'}"
            )
    return all(verdicts)


def calibrated(request, predictor):
    """On the first part of the trace, by the starts of one measured study with 2% noise."""
    spec = request.spec.but(mode="measure", launcher=BenchmarkSettings(benchmark="serve"))
    measured = replace(request, spec=spec, workload=predictor.workload)
    return run_trials(measured, Cards(measured, noise=0.02)).analysis.predictor


def main(folder):
    later = {
        name: replace(parts(load_workload(str(folder / name)))[1], arrival_seconds=None) for name in TRACES
    }
    verdicts = [meets_targets(name, folder, later) for name in TRACES]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
