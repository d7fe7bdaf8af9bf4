"""Does a sweep of 3 engine starts, the first of them probed, pick as well as one of 8?

    python -m benchmarks.three_starts [FIRST_SEED [SEEDS]]

Each seed is a stand-in card whose speed is a staircase, with 1% of noise between starts. The picks are scored
by that card's noise-free throughput. No figure here says anything about Gaudi.
"""

import sys

from tests.probe.virtual import with_virtual_probe
from tests.standin.truth import Truth
from tests.sweep.in_process import Cards, request_for, run_trials, screener_for

SETTINGS = {"workload": "chat", "max_num_seqs": 128, "max_num_batched_tokens": 2048, "max_model_len": 8192}
NOISE, MOST_LOSS = 0.01, 0.01


def recommended(seed, starts):
    """Its true throughput and warm-up, and the baseline's throughput."""
    request = request_for(trials=starts, **SETTINGS)
    truth = Truth(request.spec.model, request.workload, request.spec.load, staircase=seed)
    cards = Cards(request, NOISE, seed, truth=truth, alter=with_virtual_probe(truth, NOISE, seed))
    pick = run_trials(request, cards, screener_for(request)).analysis.picked.picks["recommended"].candidate
    return truth.throughput(pick), truth.warmup_seconds(pick), truth.throughput(request.spec.baseline)


def main(first=1, seeds=4):
    losses = []
    for seed in range(first, first + seeds):
        (few, few_warmup, baseline), (many, many_warmup, _) = recommended(seed, 3), recommended(seed, 8)
        losses.append(1 - few / many)
        print(
            f"card {seed}: baseline {baseline:,.0f} tokens/s; "
            f"3 starts {few:,.0f} (warm-up {few_warmup:.0f} s), "
            f"8 starts {many:,.0f} ({many_warmup:.0f} s): {-losses[-1]:+.2%}"
        )
    print(f"{sum(loss <= MOST_LOSS for loss in losses)} of {seeds} lose at most {MOST_LOSS:.0%}.")
    return 0 if max(losses) <= MOST_LOSS else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
