"""Whether picks from short or sorted traces hold on the traffic that follows.

    python -m benchmarks.little_data TRACE [DRAWS]

Each draw tunes on the rows from a random place in the trace, and is judged by the stand-in's law on the
3,000 rows after them, in their real order. No figure is from a Gaudi.
"""

import sys
from dataclasses import replace
from statistics import median

import numpy as np

from autotune.search.trials.gains import Gains
from autotune.sweep.analysis import Screener
from autotune.sweep.request import search_predictor
from autotune.workload.select import take
from autotune.workload.summary import summarize
from tests.standin.truth import Truth
from tests.sweep.in_process import request_for

CASES = ((40, False), (200, False), (1000, False), (3000, True))  # rows, and whether sorted by length
FOLLOWING = 3000
SETTINGS = {"mode": "predict", "max_num_seqs": 128, "max_num_batched_tokens": 2048, "strategies": "file"}


def draw(request, rows, is_sorted, start):
    """The claimed gain, and the true one."""
    trace = replace(request.workload, arrival_seconds=None)
    given = take(trace, np.arange(start, start + rows))
    if is_sorted:
        given = take(given, np.argsort(given.prompt_tokens))
    spec = request.spec.but(workload=summarize(given))
    analysis = Screener(spec, search_predictor(spec, given, None)).analyze()
    pick = analysis.picked.picks["recommended"].candidate
    truth = Truth(spec.model, take(trace, np.arange(FOLLOWING) + start + rows))
    return Gains(analysis.evaluator).of(pick), truth.throughput(pick) / truth.throughput(spec.baseline) - 1


def meets_targets(request, rows, is_sorted, draws):
    starts = np.random.default_rng(rows).integers(len(request.workload) - rows - FOLLOWING, size=draws)
    results = [draw(request, rows, is_sorted, start) for start in starts]
    true = [each for _, each in results]
    inside = sum(gain.low <= each <= gain.high for gain, each in results)
    met = min(true) >= 0 and inside >= 0.9 * draws
    value, low, high = (
        median(getattr(gain, name) for gain, _ in results) for name in ("value", "low", "high")
    )
    print(
        f"{rows:5,} rows{', sorted' * is_sorted:9} claimed {value:+.1%} ({low:+.1%} to {high:+.1%}), "
        f"true {median(true):+.1%} (medians), least {min(true):+.1%}; in range in {inside} of {draws}: "
        f"{'met' if met else 'MISSED'}",
        flush=True,
    )
    return met


def main(trace, draws="10"):
    request = request_for(workload=trace, max_model_len=8192, **SETTINGS)
    verdicts = [meets_targets(request, *case, int(draws)) for case in CASES]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else __doc__)
