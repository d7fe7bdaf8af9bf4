"""Eight model-guided engine starts against sixty of plain Optuna TPE, both over ranges only.

    python -m benchmarks.few_starts TRACE

Both see the stand-in card with 2% noise, and are scored by the best noise-free throughput among their
starts whose warm-up is at most half the baseline's. TPE need not cover shapes that the trace lacks.
"""

import sys
from statistics import median

import optuna

from autotune.engine.coverage.configure import with_ranges
from tests.standin.truth import Truth
from tests.sweep.in_process import Cards, request_for, run_trials, screener_for

SETTINGS = {"max_num_seqs": 128, "max_num_batched_tokens": 2048, "max_model_len": 8192}
SEEDS, NOISE, TPE_STARTS = range(5), 0.02, 60
CHOICES = {
    "PROMPT_QUERY": {"MIN": (32, 1024), "STEP": (32, 2048), "MAX": (2048, 2048)},
    "PROMPT_CTX": {"MIN": (0, 0), "STEP": (1, 64), "MAX": (64, 64)},
    "DECODE_BS": {"MIN": (1, 128), "STEP": (2, 128), "MAX": (128, 128)},
    "DECODE_BLOCK": {"MIN": (32, 1024), "STEP": (64, 4096), "MAX": (1024, 8192)},
}


def suggest(trial):
    """Powers of two between the ends, as operators write them."""
    return {
        f"VLLM_{dimension}_BUCKET_{field}": low
        and 2 ** trial.suggest_int(f"{dimension} {field}", low.bit_length() - 1, high.bit_length() - 1)
        for dimension, fields in CHOICES.items()
        for field, (low, high) in fields.items()
    }


def tpe_starts(request, truth, budget, seed):
    started = []

    def objective(trial):
        candidate = with_ranges(request.spec.baseline, "lin", suggest(trial))
        result = truth.result(candidate, request.trial_loads[:1], NOISE, f"{seed} {trial.number}")
        trial.set_constraint("warm-up", result.warmup_seconds / budget - 1 if result.ok else 100)
        started.extend([candidate] * result.ok)
        return result.output_tokens_per_second or 0

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, n_trials=TPE_STARTS)
    return started


def best(truth, candidates, budget):
    return max(
        (truth.throughput(each) for each in candidates if truth.warmup_seconds(each) <= budget), default=0
    )


def main(trace):
    plain = request_for(workload=trace, **SETTINGS)
    truth = Truth(plain.spec.model, plain.workload)
    budget, baseline = truth.warmup_seconds(plain.spec.baseline) / 2, truth.throughput(plain.spec.baseline)
    print(f"Baseline: {baseline:,.0f} tokens/s; half its warm-up is {budget:.0f} s (stand-in, not a Gaudi)")
    ours, theirs = [], []
    for seed in SEEDS:
        stated = {"strategies": "lin,pad,exp", "max_warmup": budget, "seed": seed, "trials": 8}
        request = request_for(workload=trace, **SETTINGS, **stated)
        loop = run_trials(request, Cards(request, NOISE, seed, truth=truth), screener_for(request))
        ours.append(best(truth, [trial.candidate for trial in loop.trials if trial.result.ok], budget))
        theirs.append(best(truth, tpe_starts(request, truth, budget, seed), budget))
        print(f"seed {seed}: autotune {ours[-1]:,.0f} in {loop.used} starts, TPE {theirs[-1]:,.0f}")
    lead = median(ours) / median(theirs) - 1
    print(f"Medians: autotune {median(ours):,.0f}, TPE {median(theirs):,.0f} ({lead:+.2%}; least: -0.5%)")
    return 0 if lead >= -0.005 else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
