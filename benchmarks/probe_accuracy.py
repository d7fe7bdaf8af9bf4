"""Three minutes of probes on stand-in cards whose speed is a staircase: how well do they predict?

    python -m benchmarks.probe_accuracy [FIRST_SEED [SEEDS]]

The probe runs in the card's virtual time, with every step scattered by 2%. Throughput is then predicted for
other traffic and other bucket lists, and a fleet is planned. No figure here says anything about Gaudi.
"""

import sys
from statistics import median

from autotune.capacity.planner import Planner
from autotune.core.capacity import Targets
from autotune.core.traffic import Load
from autotune.engine.coverage.configure import with_ranges
from autotune.predict.predictor import Predictor
from autotune.search.rate.sustained import SustainedRates
from autotune.workload.load import load_workload
from autotune.workload.select import sample, within_length
from tests.probe.virtual import calibration_of, probe_virtually
from tests.standin.truth import Truth
from tests.sweep.in_process import request_for, screener_for

SETTINGS = {"max_num_seqs": 128, "max_num_batched_tokens": 2048, "max_model_len": 8192, "mode": "predict"}
SERVERS = (  # the seeds take them in turn
    {},
    {"enable_prefix_caching": False, "max_num_seqs": 64, "max_num_batched_tokens": 4096},
    {"model": "meta-llama/Llama-3.1-70B-Instruct", "tensor_parallel_size": 4, "max_num_seqs": 64},
)
TRAFFIC = (("chat", Load()), ("code", Load()), ("rag", Load()), ("chat", Load(kind="concurrency", value=24)))
REQUESTS, RATE, MOST_ERROR, MOST_RANGE = 1500, 500, 0.03, 0.10
TARGETS = Targets(ttft_p99_ms=6000, tpot_p99_ms=200)
STEPS = {"PROMPT_QUERY": 256, "PROMPT_CTX": 8, "DECODE_BS": 16, "DECODE_BLOCK": 256}


def bucket_lists(request, predictor):
    """The server's own, an even grid, and what a sweep of this calibration recommends."""
    screener = screener_for(request, effort=0.3)
    screener.predictor = screener.predictor.with_calibration(predictor.calibration)
    grid = {f"VLLM_{name}_BUCKET_STEP": step for name, step in STEPS.items()}
    return {
        "own": request.spec.baseline,
        "grid": with_ranges(request.spec.baseline, "lin", grid),
        "pick": screener.analyze().picked.picks["recommended"].candidate,
    }


def throughput_errors(model, calibration, lists, seed):
    """Rows of: bucket list, error with the probe, error without, and whether the range holds the truth."""
    for name, load in TRAFFIC:
        workload = sample(within_length(load_workload(name), SETTINGS["max_model_len"]), REQUESTS, 0)
        truth = Truth(model, workload, load, staircase=seed)
        for label, listed in lists.items():
            real = truth.throughput(listed)
            # A running server tells its cache size.
            candidate = listed.but(settings=listed.settings.but(kv_blocks=truth.launch(listed).kv_blocks))
            probed, plain = (
                Predictor(model, workload, load, each).evaluate(candidate) for each in (calibration, None)
            )
            span = probed.intervals["output_tokens_per_second"]
            errors = (each.output_tokens_per_second / real - 1 for each in (probed, plain))
            yield label, *errors, span.low <= real <= span.high


def planned(request, calibration, seed):
    """The widest end of the range over the count, and whether the true count lies inside the range."""
    spec, truth = request.spec, Truth(request.spec.model, request.workload, staircase=seed)
    candidate = spec.baseline.but(
        settings=spec.baseline.settings.but(kv_blocks=truth.launch(spec.baseline).kv_blocks)
    )
    planner = Planner(SustainedRates(spec, request.workload, calibration, 10e6))
    row = planner.capacity("baseline", candidate, None, RATE, TARGETS)
    low, rate, high = row.requests_per_second_low, row.requests_per_second, row.requests_per_second_high
    on_card = Truth(spec.model, planner.rates.replayed[0], staircase=seed)

    def keeps_targets(each):
        point = on_card.point(spec.baseline, Load(kind="rate", value=each))
        in_time = point.ttft_ms.p99 <= TARGETS.ttft_p99_ms and point.tpot_ms.p99 <= TARGETS.tpot_p99_ms
        return in_time and each <= on_card.point(spec.baseline).requests_per_second

    text = f"{RATE / rate:.0f} replicas ({RATE / high:.0f} to {RATE / low:.0f})"
    return text, max(rate / low - 1, 1 - rate / high), keeps_targets(low) and not keeps_targets(high)


def main(first=1, seeds=6):
    rows, plans = [], []
    for seed in range(first, first + seeds):
        server = SERVERS[seed % len(SERVERS)]
        request = request_for(workload="chat", **SETTINGS | server)
        model, baseline = request.spec.model, request.spec.baseline
        timer = probe_virtually(
            Truth(model, request.workload, staircase=seed).launch(baseline), model, seed=seed
        )
        calibration = calibration_of(timer, model)
        lists = bucket_lists(request, request.predictor().with_calibration(calibration))
        found = list(throughput_errors(model, calibration, lists, seed))
        print(f"card {seed} {server}: {len(timer.times.shapes)} shapes")
        for label in lists:
            errors = " ".join(f"{row[1]:+6.1%}" for row in found if row[0] == label)
            plain = " ".join(f"{row[2]:+5.0%}" for row in found if row[0] == label)
            print(f"  {label:5} probed {errors}   uncalibrated {plain}")
        text, width, holds = planned(request, calibration, seed)
        print(f"  plan  {text}, within {width:.1%}, {'holds' if holds else 'misses'} the truth")
        print(f"        uncalibrated {planned(request, None, seed)[0]}")
        rows += found
        plans.append(width <= MOST_RANGE and holds)
    errors = [abs(row[1]) for row in rows]
    print(
        f"Throughput: median error {median(errors):.1%}, worst {max(errors):.1%}, "
        f"{sum(error <= MOST_ERROR for error in errors)} of {len(rows)} within {MOST_ERROR:.0%}, "
        f"{sum(row[3] for row in rows)} inside their range. "
        f"Uncalibrated: median {median(abs(row[2]) for row in rows):.0%}. "
        f"Plans: {sum(plans)} of {len(plans)}."
    )
    return 0 if max(errors) <= MOST_ERROR and all(plans) else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
