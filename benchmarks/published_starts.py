"""Predict published starts of vllm-gaudi 0.26 from their settings, and set them beside their logs.

    python -m benchmarks.published_starts DATA

DATA holds measurements/recent/startups.csv. Fails if a figure misses its target.
"""

import argparse
import csv
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from autotune.core.candidate import Candidate
from autotune.engine.settings import default_settings
from autotune.predict.models.load import built_in_name, load_model
from autotune.predict.predictor import Predictor
from autotune.workload.fixed import fixed_workload

# The lowest and highest ratio of predicted to logged that meets each target.
TARGETS = {"KV blocks": (0.99, 1.01), "graph GiB": (0.75, 1.25), "warm-up s": (1 / 1.5, 1.5)}
FITTED_ON = """Fitted on these rows, so not held out:
- KV blocks: the rotary tables, and the 0.65 GiB that a tower takes in lazy mode, on Qwen3.8 and Gemma.
- Graph memory: the small terms of the lazy law, on all five lazy rows. The compiled row is held out.
- Warm-up: the lazy prices, on all lazy rows. The compiled row is held out."""


class Figure(NamedTuple):
    start: str
    name: str
    predicted: float
    logged: float

    @property
    def met(self) -> bool:
        low, high = TARGETS[self.name]
        return low <= self.predicted / self.logged <= high


def read_starts(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def can_rebuild(row: dict[str, str]) -> bool:
    return bool(row["S"] and row["T"] and built_in_name(row["model"]))


def figures(row: dict[str, str]) -> Iterator[Figure]:
    """A row that states no memory share is started with the engine's default."""
    model = load_model(row["model"])
    settings = default_settings(
        row["release"],
        device=row["device"],
        model_shape=model,
        tensor_parallel_size=int(row["cards"]),
        max_model_len=int(row["L"]),
        max_num_seqs=int(row["S"]),
        max_num_batched_tokens=int(row["T"]),
        gpu_memory_utilization=float(row["memory_share"]) if row["memory_share"] else None,
    )
    candidate = Candidate(settings=settings, env={"PT_HPU_LAZY_MODE": str(int(row["mode"] == "lazy"))})
    predictor = Predictor(model, fixed_workload(128, 2, 1))
    plan = predictor.plan(candidate)
    startup = predictor.startup(plan)
    title = f"{row['model'].partition('/')[2]}, {row['mode']}, {row['S']} sequences"
    for name, predicted, column in (
        ("KV blocks", plan.kv_blocks, "kv_blocks"),
        ("graph GiB", startup.graph_memory_gib, "warmup_gib"),
        ("warm-up s", startup.warmup_seconds, "warmup_s"),
    ):
        if row[column]:
            yield Figure(title, name, predicted, float(row[column]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="?", default=Path("../shared"))
    rows = read_starts(parser.parse_args().data / "measurements/recent/startups.csv")
    found = [figure for row in rows if can_rebuild(row) for figure in figures(row)]
    print("| Start | Figure | Predicted | Logged | Error |\n|---|---|--:|--:|--:|")
    for each in found:
        error = f"{each.predicted / each.logged - 1:+.1%}{'' if each.met else ' MISSED'}"
        print(f"| {each.start} | {each.name} | {each.predicted:.4g} | {each.logged:.4g} | {error} |")
    for row in rows:
        if not can_rebuild(row):
            print(f"Left out, for want of its settings or its model's config: {row['model']}")
    print(FITTED_ON)
    return int(not all(figure.met for figure in found))


if __name__ == "__main__":
    sys.exit(main())
