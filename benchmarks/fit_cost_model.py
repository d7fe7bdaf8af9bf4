"""Fit the speed constants to published vLLM runs through the replay, and print the held-out error.

    python -m benchmarks.fit_cost_model DATA [--runs]

DATA holds measurements/ and logs/. Fails if a target is missed, or if the constants in
autotune/predict/cost/speed.py are not those fitted here.
"""

import argparse
import math
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from autotune.predict.cost.law import SpeedLaw
from autotune.predict.cost.speed import CONSTANTS, SpeedConstants, roofline
from autotune.predict.cost.uncertainty import throughput_ratio
from benchmarks.published_logs import PUBLISHED_LOGS, TUNING_GUIDE
from benchmarks.published_runs import PublishedRun, read_runs

# Where each constant is expected before any vLLM run is seen, and within what factor. The efficiencies and
# links are from a fit to 492 optimum-habana runs, which have no scheduler to replay; the rest are guesses.
PRIORS = {
    "gaudi2.compute_efficiency": (0.608, 1.3),
    "gaudi3.compute_efficiency": (0.468, 1.3),
    "gaudi2.link_latency_seconds": (30e-6, 3.0),
    "gaudi3.link_latency_seconds": (30e-6, 3.0),
    "fp8_speedup": (1.6, 1.15),
    "weight_efficiency": (0.9, 1.03),
    "kv_efficiency": (0.75, 1.1),
    "step_seconds": (0.002, 2.0),
    "layer_seconds": (50e-6, 2.0),
    "prompt_seconds": (0.003, 1.5),
    "sequence_seconds": (30e-6, 2.0),
    "expert_seconds": (5e-6, 3.0),
    "expert_slowdown": (2.0, 2.0),
    "scan_efficiency": (0.05, 3.0),
}
_SCATTER = 0.15  # of the logarithm of one model's runs, beyond which an error counts for less
DENSE_TARGET, OVERALL_TARGET, INSIDE_TARGET, KV_TARGET = 0.20, 0.35, 0.8, 0.02
Cards = dict[str, SpeedConstants]


def _constants(logs: np.ndarray) -> Cards:
    values = dict(zip(PRIORS, np.exp(logs).tolist(), strict=True))
    return {
        card: shipped._replace(
            **{
                name: value
                for name in shipped._fields
                if (value := values.get(f"{card}.{name}", values.get(name)))
            }
        )
        for card, shipped in CONSTANTS.items()
    }


def laws_of(runs: Sequence[PublishedRun], cards: Cards) -> list[SpeedLaw]:
    return [roofline(run.busy.served, cards[run.busy.served.device]) for run in runs]


def _size(run: PublishedRun) -> tuple[int, ...]:
    """What editions and precisions of one model have in common."""
    return run.model.layers, run.model.hidden, run.model.experts, run.model.vocab


def fit(runs: Sequence[PublishedRun]) -> Cards:
    """A model's runs err together, so n of them weigh as much as the square root of n."""
    centre, spread = np.log(list(PRIORS.values())).T
    counts = Counter(map(_size, runs))
    weights = np.array([counts[_size(run)] ** -0.25 for run in runs])

    def residuals(logs: np.ndarray) -> np.ndarray:
        errors = np.array(list(map(PublishedRun.log_error, runs, laws_of(runs, _constants(logs))))) / _SCATTER
        softened = errors * np.sqrt(2 / (1 + np.hypot(1, errors)))  # its square is the soft L1 loss
        return np.concatenate([weights * softened, (logs - centre) / spread])

    return _constants(least_squares(residuals, centre, x_scale=spread, ftol=1e-5).x)


def held_out(runs: Sequence[PublishedRun]) -> dict[PublishedRun, SpeedLaw]:
    """For each run, the law that was fitted without its model."""
    without = {size: fit([run for run in runs if _size(run) != size]) for size in set(map(_size, runs))}
    return {run: laws_of([run], without[_size(run)])[0] for run in runs}


def score(laws: dict[PublishedRun, SpeedLaw], family: str | None = None) -> tuple[float, float]:
    """The median absolute error in throughput, and the share of runs inside their stated range."""
    errors = {run: run.log_error(law) for run, law in laws.items() if family in (None, run.family)}
    inside = [abs(error) <= math.log(throughput_ratio(run.busy.served)) for run, error in errors.items()]
    return float(np.median(np.abs(np.expm1(list(errors.values()))))), float(np.mean(inside))


def print_families(laws: dict[PublishedRun, SpeedLaw]) -> None:
    print("| Family | Models | Runs | Median error | 8 in 10 within a factor of | Inside their range |")
    print("|---|--:|--:|--:|--:|--:|")
    for family in (*sorted({run.family for run in laws}), None):
        runs = [run for run in laws if family in (None, run.family)]
        ratio = math.exp(np.percentile([abs(run.log_error(laws[run])) for run in runs], 80))
        median, inside = score(laws, family)
        models = len(set(map(_size, runs)))
        print(f"| {family or 'all'} | {models} | {len(runs)} | {median:.0%} | {ratio:.2f} | {inside:.0%} |")


def print_runs(laws: dict[PublishedRun, SpeedLaw]) -> None:
    print("| Model | Cards | Precision | In / out | Clients | Published | Predicted | Error |")
    print("|---|--:|---|---|--:|--:|--:|--:|")
    for run, law in laws.items():
        ratio, (prompt, output, clients) = math.exp(run.log_error(law)), run.shape
        print(
            f"| {run.model.name.partition('/')[2].partition('-Instruct')[0]} "
            f"| {run.row['cards']} {run.busy.served.card.title} "
            f"| {run.row['dtype'].upper()} | {prompt} / {output} | {clients} "
            f"| {run.throughput:.0f} | {run.throughput * ratio:.0f} | {ratio - 1:+.0%} |"
        )


def print_latencies(laws: dict[PublishedRun, SpeedLaw]) -> None:
    """No latency is in any fit. They set the ranges in autotune/predict/cost/uncertainty.py."""
    logs: dict[tuple[str, str], list[float]] = {}
    for run, law in laws.items():
        point = run.replayed(law) if run.latencies_ms else None
        for metric, published in run.latencies_ms.items():
            name, _, statistic = metric.replace("median", "p50").partition("_")
            predicted = getattr(getattr(point, f"{name}_ms"), statistic or "mean")
            logs.setdefault((name, run.family), []).append(math.log(predicted / published))
    for (name, family), values in sorted(logs.items()):
        median, most = np.exp(np.percentile(np.abs(values), (50, 80)))
        print(f"{name}, {family}: off by {median:.2f} (median), {most:.2f} (p80), {len(values)} figures")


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
    parser.add_argument("--runs", action="store_true", help="print every run")
    options = parser.parse_args()
    runs, logs = read_runs(options.data / "measurements"), options.data / "logs"
    fitted, held = fit(runs), held_out(runs)
    for device, constants in fitted.items():
        print(device, ", ".join(f"{name}={value:.3g}" for name, value in constants._asdict().items()))
    print("\nOutput tokens/s, each model left out of its own fit")
    if options.runs:
        print_runs(held)
    print_families(held)
    print(
        f"Targets: {DENSE_TARGET:.0%} for dense, {OVERALL_TARGET:.0%} over all, {INSIDE_TARGET:.0%} inside\n"
    )
    print_latencies(held)
    print("\nStart-up, predicted / logged. The start-up constants were read from these logs")
    print_logs(logs)
    kv_error = TUNING_GUIDE.predicted().kv_blocks / TUNING_GUIDE.logged(logs).kv_blocks - 1
    print(f"\nKV blocks of {TUNING_GUIDE.title}: {kv_error:+.2%} (target {KV_TARGET:.0%})")
    shipped = all(np.allclose(fitted[device], CONSTANTS[device], rtol=0.02, atol=0) for device in fitted)
    if not shipped:
        print("The constants in autotune/predict/cost/speed.py differ from these.")
    (dense, _), (overall, inside) = score(held, "dense"), score(held)
    met = dense <= DENSE_TARGET and overall <= OVERALL_TARGET and inside >= INSIDE_TARGET
    return int(not (shipped and met and abs(kv_error) <= KV_TARGET))


if __name__ == "__main__":
    sys.exit(main())
