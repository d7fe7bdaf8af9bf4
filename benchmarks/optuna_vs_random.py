"""Optuna's sampler against a random one, on the joint search of --tune-settings. All is predicted.

    python -m benchmarks.optuna_vs_random WORKLOAD

Both get the same space, the same first ten trials and as many evaluations. A front's hypervolume is taken
over throughput, warm-up and graph memory, from a point with 0.9 of the baseline's throughput and twice its
warm-up and memory. It is shown as a share of that of all runs together.
"""

import sys
from statistics import median

import numpy as np
import optuna

from autotune.search.joint.optimize import TRIALS, joint_sampler
from autotune.search.screening.phases import undominated
from autotune.search.screening.screen import TrialFacts, joint_search
from tests.sweep.in_process import request_for

SETTINGS = {"max_num_seqs": 128, "max_num_batched_tokens": 2048, "max_model_len": 8192}
SEEDS, LEAST_WINS = range(10), 9  # a sign test: by chance, once in a hundred
REFERENCE = np.array([-0.9, 2.0, 2.0])
SAMPLERS = {"Optuna": joint_sampler, "random": lambda seed: optuna.samplers.RandomSampler(seed=seed)}


def hypervolume(costs, reference):
    """Of three costs, slice by slice. Optuna's own function is private."""
    costs = costs[(costs < reference).all(axis=1)]
    costs = costs[undominated(costs)]
    costs = costs[np.argsort(costs[:, 2])]
    volume = 0.0
    for count, depth in enumerate(np.diff(costs[:, 2], append=reference[2]), start=1):
        first, second = costs[:count][np.argsort(costs[:count, 0]), :2].T
        volume += depth * np.diff(first, append=reference[0]) @ (reference[1] - np.minimum.accumulate(second))
    return volume


def main(workload):
    request = request_for(mode="predict", workload=workload, **SETTINGS)
    search = joint_search(request.predictor(), request.spec, TrialFacts())
    own = search.settings.own
    startup = own.predictor.startup(own.plan)
    scale = [-own.speed, startup.warmup_seconds, startup.graph_memory_gib]

    def costs(sampler, seed):
        return (
            np.array([point.figures for point in search.run(sampler(seed), TRIALS, seed)]).reshape(-1, 3)
            / scale
        )

    runs = {name: [costs(sampler, seed) for seed in SEEDS] for name, sampler in SAMPLERS.items()}
    whole = hypervolume(np.concatenate([run for each in runs.values() for run in each]), REFERENCE)
    shares = {name: [hypervolume(run, REFERENCE) / whole for run in each] for name, each in runs.items()}
    for name, each in shares.items():
        allowed, best = median(map(len, runs[name])), median(-run[:, 0].min(initial=0) for run in runs[name])
        print(f"{name}: hypervolume {median(each):.3f} ({' '.join(f'{share:.2f}' for share in each)});")
        print(f"  {allowed:.0f} of {TRIALS} trials keep the rules; best throughput {best - 1:+.1%} (medians)")
    wins = sum(ours > theirs for ours, theirs in zip(*shares.values(), strict=True))
    print(f"Optuna wins {wins} of {len(SEEDS)} seeds (least: {LEAST_WINS}). Predicted, not measured.")
    return 0 if wins >= LEAST_WINS else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
