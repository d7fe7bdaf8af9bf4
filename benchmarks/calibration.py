"""How well a calibration predicts configs that were never started, judged by the stand-in card.

    python benchmarks/calibration.py [--seeds 5]

The stand-in has a speed law of its own. These errors show that the method works; they are not
measurements of a Gaudi.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from autotune.core.candidate import Candidate
from autotune.core.traffic import Load, TrialLoad
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.coverage.configure import range_dimensions, with_bucket_list, with_ranges
from autotune.engine.coverage.guards import guard_buckets
from autotune.engine.settings import default_settings
from autotune.predict.calibration.calibrate import calibrate
from autotune.predict.models.load import load_model
from autotune.predict.predictor import Predictor
from autotune.workload.load import load_workload
from autotune.workload.select import sample, take, within_length
from tests.predict.starts import observe
from tests.standin.truth import Truth

LENGTH, SEQUENCES, NOISE = 8192, 128, 0.01
TARGETS = {"warm-up": 0.10, "graph memory": 0.10, "KV blocks": 0.10, "throughput": 0.03}


@dataclass(frozen=True)
class Scenario:
    engine: str = "plugin-0.26"
    workload: str = "chat"
    lazy: bool = False
    device: str = "gaudi3"
    model: str = "meta-llama/Llama-3.1-8B-Instruct"
    cards: int = 1

    def __str__(self) -> str:
        size = self.model.split("-")[-2]
        return f"{size}, {self.device}, {self.engine}, {'lazy' if self.lazy else 'compiled'}, {self.workload}"

    @property
    def baseline(self) -> Candidate:
        settings = default_settings(
            self.engine,
            max_model_len=LENGTH,
            max_num_seqs=SEQUENCES,
            device=self.device,
            tensor_parallel_size=self.cards,
        )
        return Candidate(settings=settings, env={"PT_HPU_LAZY_MODE": str(int(self.lazy))})


SCENARIOS = (
    Scenario(),
    Scenario(workload="code", lazy=True),
    Scenario(model="meta-llama/Llama-3.1-70B-Instruct", cards=4, workload="rag"),
    Scenario("fork-1.21", lazy=True, device="gaudi2"),
    Scenario("fork-1.22", lazy=True),
)


def other_configs(plan: BucketPlan, rng: np.random.Generator) -> Iterator[Candidate]:
    """Random ranges and bucket files, from a few buckets to several hundred."""
    while True:
        if plan.release.reads_bucket_file and rng.random() < 0.4:
            kept = rng.uniform(0.1, 0.7)
            listed = [bucket for bucket in plan.prompt + plan.decode if rng.random() < kept]
            within_cache = [bucket for bucket in listed if bucket[2] <= plan.kv_blocks]
            yield with_bucket_list(plan.candidate, within_cache + guard_buckets(plan))
        else:
            yield with_ranges(plan.candidate, "lin", _random_ranges(plan, rng))


def _random_ranges(plan: BucketPlan, rng: np.random.Generator) -> dict[str, int]:
    choices = {  # minima, steps, what the maximum must reach
        "PROMPT_QUERY": ((128, 256), (256, 512, 1024), plan.candidate.settings.max_num_batched_tokens),
        "PROMPT_SEQ": ((128, 256), (256, 512, 1024, 2048), LENGTH),
        "PROMPT_CTX": ((0,), (4, 8, 16, 32), LENGTH // 128),
        "DECODE_BS": ((1, 4, 16), (16, 32, 64), SEQUENCES),
        "DECODE_BLOCK": ((128, 256), (256, 512, 1024, 2048), min(plan.kv_blocks, SEQUENCES * LENGTH // 128)),
    }
    variables = {}
    for dimension in sum(range_dimensions(plan.release, "lin").values(), ()):
        if dimension in choices:
            minima, steps, reach = choices[dimension]
            step = int(rng.choice(steps))
            values = {"MIN": int(rng.choice(minima)), "STEP": step, "MAX": -(-reach // step) * step}
            variables |= {f"VLLM_{dimension}_BUCKET_{name}": value for name, value in values.items()}
    return variables


def study(scenario: Scenario, seed: int, judged: int = 12) -> tuple[dict[str, dict[int, list[float]]], float]:
    """Errors by figure and number of starts, and the seconds that the last fit took.

    The starts run on the first half of the workload, and the judging on the second.
    """
    model = load_model(scenario.model)
    whole = within_length(load_workload(scenario.workload), LENGTH - 1)
    first, second = (take(whole, half) for half in np.array_split(np.arange(min(len(whole), 3000)), 2))
    predictor, truth = Predictor(model, second), Truth(model, second)
    trial_loads = tuple(
        TrialLoad(load, sample(first, requests, seed))
        for load, requests in (
            (Load(), 600),
            (Load(kind="concurrency", value=16), 100),
            (Load(kind="concurrency", value=1), 10),
        )
    )
    others = other_configs(predictor.plan(scenario.baseline), np.random.default_rng(seed))
    started = [scenario.baseline, *(next(others) for _ in range(3))]
    observations = [observe(truth, config, trial_loads, NOISE, seed) for config in started]
    predictors = {0: predictor}
    for starts in (1, 4):
        began = time.process_time()
        predictors[starts] = predictor.with_calibration(calibrate(predictor, observations[:starts]))
    seconds = time.process_time() - began

    errors: dict[str, dict[int, list[float]]] = {}
    fields = dict(
        zip(
            TARGETS,
            ("warmup_seconds", "graph_memory_gib", "kv_blocks", "output_tokens_per_second"),
            strict=True,
        )
    )
    for config in (next(others) for _ in range(judged)):
        if not (true := truth.result(config)).ok:
            continue
        for starts, calibrated in predictors.items():
            result = calibrated.evaluate(config)
            for figure, name in fields.items():
                value, span = getattr(true, name), result.intervals[name]
                errors.setdefault(figure, {}).setdefault(starts, []).append(getattr(result, name) / value - 1)
                errors.setdefault(f"{figure} in range", {}).setdefault(starts, []).append(
                    span.low <= value <= span.high
                )
    return errors, seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    seeds, missed, slowest = range(parser.parse_args().seeds), [], 0.0
    print("Median / worst error, and the share of true values inside the predicted range\n")
    print("| Set-up | Figure | No start | One start | Four starts |\n|---|---|--:|--:|--:|")
    for scenario in SCENARIOS:
        studies = [study(scenario, seed) for seed in seeds]
        slowest = max(slowest, *(seconds for _, seconds in studies))
        for figure, target in TARGETS.items():
            cells = []
            for starts in (0, 1, 4):
                error = np.abs([value for errors, _ in studies for value in errors[figure][starts]])
                inside = np.mean(
                    [value for errors, _ in studies for value in errors[f"{figure} in range"][starts]]
                )
                cells.append(f"{np.median(error):.1%} / {error.max():.1%} ({inside:.0%})")
                if starts == (4 if figure == "throughput" else 1) and error.max() > target:
                    missed.append(
                        f"{scenario}: {np.mean(error > target):.0%} of configs miss {target:.0%} for {figure}"
                    )
            print(f"| {scenario} | {figure} | {' | '.join(cells)} |", flush=True)
    print(f"\nThe slowest fit to four starts took {slowest:.2f} s.", *missed, sep="\n")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
