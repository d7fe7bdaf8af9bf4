"""Fit the speed constants to published vLLM runs through the replay, and print the held-out error.

    python -m benchmarks.fit_cost_model DATA

DATA holds measurements/throughput.csv and logs/. Fails if a target is missed, or if the constants in
autotune/predict/cost/speed.py are not those fitted here.
"""

import argparse
import math
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from autotune.predict.cost.speed import CONSTANTS, SpeedConstants
from benchmarks.published_logs import PUBLISHED_LOGS, TUNING_GUIDE
from benchmarks.published_runs import PublishedRun, read_runs

# The other constants come from a fit to 492 optimum-habana runs, which have no scheduler to replay.
# The search starts from neutral values, so that a held-out model has no say in its own fit.
FITTED = {
    "compute_efficiency": 0.5,
    "kv_efficiency": 0.7,
    "overhead_seconds": 0.003,
    "sequence_seconds": 1e-5,
}
MEDIAN_TARGET, P90_TARGET, KV_TARGET = 0.20, 0.35, 0.02


def fit(runs: Sequence[PublishedRun], base: SpeedConstants, free: dict[str, float]) -> SpeedConstants:
    def constants(logs: np.ndarray) -> SpeedConstants:
        return base._replace(**dict(zip(free, np.exp(logs).tolist(), strict=True)))

    best = least_squares(
        lambda logs: [run.log_error(constants(logs)) for run in runs],
        np.log(list(free.values())),
        bounds=(-np.inf, [0.0 if name.endswith("efficiency") else np.inf for name in free]),
        loss="soft_l1",
        f_scale=0.1,
    )
    return constants(best.x)


def held_out(runs: Sequence[PublishedRun]) -> dict[PublishedRun, SpeedConstants]:
    """For each run, the constants fitted without its model."""
    sizes = {run: run.predictor.model.parameters for run in runs}
    without = {
        size: fit([run for run in runs if sizes[run] != size], CONSTANTS["gaudi3"], FITTED)
        for size in set(sizes.values())
    }
    return {run: without[sizes[run]] for run in runs}


def errors_of(constants: dict[PublishedRun, SpeedConstants]) -> tuple[float, float]:
    """The median and p90 of the absolute error in throughput."""
    errors = [abs(math.expm1(run.log_error(own))) for run, own in constants.items()]
    return float(np.median(errors)), float(np.percentile(errors, 90))


def fitted_constants(runs: Sequence[PublishedRun]) -> dict[str, SpeedConstants]:
    """Gaudi 2 has too few runs of its own: it takes the host's times from Gaudi 3, and lends the experts'."""
    gaudi3 = fit([run for run in runs if run.row["device"] == "gaudi3"], CONSTANTS["gaudi3"], FITTED)
    host = {"overhead_seconds": gaudi3.overhead_seconds, "sequence_seconds": gaudi3.sequence_seconds}
    experts = [run for run in runs if run.predictor.model.experts]
    gaudi2 = fit(experts, CONSTANTS["gaudi2"]._replace(**host), {"expert_slowdown": 1.0})
    return {"gaudi2": gaudi2, "gaudi3": gaudi3._replace(expert_slowdown=gaudi2.expert_slowdown)}


def print_runs(constants: dict[PublishedRun, SpeedConstants]) -> None:
    print("| Model | Cards | Precision | In / out | Clients | Published | Predicted | Error |")
    print("|---|--:|---|---|--:|--:|--:|--:|")
    for run, own in constants.items():
        ratio, (prompt, output, clients) = math.exp(run.log_error(own)), run.shape
        print(
            f"| {run.row['shape'].partition('/')[2].partition('-Instruct')[0]} | {run.row['cards']} "
            f"| {run.row['dtype'].upper()} | {prompt} / {output} | {clients} "
            f"| {run.throughput:.0f} | {run.throughput * ratio:.0f} | {ratio - 1:+.0%} |"
        )


def print_ratios(constants: dict[PublishedRun, SpeedConstants]) -> None:
    """The ranges in autotune/predict/cost/uncertainty.py."""
    logs = {"throughput": [run.log_error(own) for run, own in constants.items()], "tpot": [], "ttft": []}
    for run, own in constants.items():
        point = run.replayed(own)
        for metric, published in run.latencies_ms.items():
            name, statistic = metric.replace("median", "p50").split("_")
            logs[name].append(math.log(getattr(getattr(point, f"{name}_ms"), statistic) / published))
    for name, values in logs.items():
        median, p90 = np.exp(np.percentile(np.abs(values), (50, 90)))
        print(f"{name}: off by a factor of {median:.2f} (median) and {p90:.2f} (p90), {len(values)} figures")


def print_logs(folder: Path) -> None:
    print("| Log | Release | Warm-up, s | Graph memory, GiB | KV blocks |\n|---|---|--:|--:|--:|")
    for log in PUBLISHED_LOGS:
        logged, predicted = log.logged(folder), log.predicted()
        blocks = f"{predicted.kv_blocks} / {logged.kv_blocks}" if logged.kv_blocks else ""
        print(
            f"| {log.title} | {log.engine} | {predicted.warmup_seconds:.0f} / {logged.warmup_seconds:.0f} "
            f"| {predicted.graph_memory_gib:.2f} / {logged.warmup_memory_gib:.2f} | {blocks} |"
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="?", default=Path("../shared"))
    data = parser.parse_args().data
    runs = read_runs(data / "measurements/throughput.csv")
    fitted, held = fitted_constants(runs), held_out([run for run in runs if run.row["device"] == "gaudi3"])
    for device, constants in fitted.items():
        print(device, ", ".join(f"{name}={value:.3g}" for name, value in constants._asdict().items()))
    print("\nGaudi 3, output tokens/s, each model left out of its own fit")
    print_runs(held)
    median, p90 = errors_of(held)
    print(
        f"\nmedian error {median:.1%} (target {MEDIAN_TARGET:.0%}), p90 {p90:.1%} (target {P90_TARGET:.0%})"
    )
    print_ratios(held)
    print("\nGaudi 2: the expert model is in its own fit, and the dense one is in none")
    print_runs({run: fitted["gaudi2"] for run in runs if run not in held})
    print("\nStart-up, predicted / logged. The start-up constants were read from these logs")
    print_logs(data / "logs")
    kv_error = TUNING_GUIDE.predicted().kv_blocks / TUNING_GUIDE.logged(data / "logs").kv_blocks - 1
    print(f"\nKV blocks of {TUNING_GUIDE.title}: {kv_error:+.2%} (target {KV_TARGET:.0%})")
    shipped = all(np.allclose(fitted[device], CONSTANTS[device], rtol=0.02, atol=0) for device in fitted)
    if not shipped:
        print("The constants in autotune/predict/cost/speed.py differ from these.")
    return int(not shipped or median > MEDIAN_TARGET or p90 > P90_TARGET or abs(kv_error) > KV_TARGET)


if __name__ == "__main__":
    sys.exit(main())
