"""Published vLLM runs on Gaudi, each rebuilt as a config and a load that the replay can play."""

import csv
import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from autotune.core.candidate import Candidate
from autotune.core.model.shape import ModelShape
from autotune.core.result import LoadPoint
from autotune.core.traffic import Load, Workload
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.settings import default_settings
from autotune.predict.calibration.busy_time import BusyTime, busy_time
from autotune.predict.cost.law import SpeedLaw
from autotune.predict.cost.served_model import served_model
from autotune.predict.models.load import load_model
from autotune.predict.predictor import Predictor
from autotune.predict.replay.run import replay

_TABLES = ("throughput.csv", "recent/throughput.csv")
# Where a source does not say.
_WAVES = 3  # requests per client
_SHORT_PROMPT = 10
_OUTPUT = 256
_HYBRID_SEQUENCES, _HYBRID_MEMORY_SHARE = 32, 0.5  # the state would not fit under the engine's defaults
_DEVICE = "gaudi3"  # the one such run is Intel's Gaudi 3 recipe, and is too large for Gaudi 2
_SAME_RUN = ("source", "model", "cards", "input_len", "output_len", "batch")


@dataclass(frozen=True, eq=False)
class PublishedRun:
    row: dict[str, str]
    latencies_ms: dict[str, float]  # other metrics of the same run, such as tpot_mean

    @property
    def throughput(self) -> float:
        value, (_, output, clients) = float(self.row["value"]), self.shape
        return output * clients / value if self.row["metric"] == "batch_latency" else value

    @property
    def shape(self) -> tuple[int, int, int]:
        """Prompt tokens, output tokens and clients."""
        row = self.row
        return int(row["input_len"] or _SHORT_PROMPT), int(row["output_len"] or _OUTPUT), int(row["batch"])

    @cached_property
    def model(self) -> ModelShape:
        return load_model(self.row.get("shape") or self.row["model"])

    @property
    def family(self) -> str:
        """Each model counts once, under its hardest trait."""
        model = self.model
        if model.recurrent:
            return "hybrid"
        return "experts" if model.experts else "window" if model.local_attention else "dense"

    def _noted(self, pattern: str) -> float | None:
        found = re.search(pattern, self.row["note"])
        return float(found[1]) if found else None

    @cached_property
    def predictor(self) -> Predictor:
        prompt, output, clients = self.shape
        waves = 1 if self.row["load"] == "static" else _WAVES
        count = int(self._noted(r"(\d+) (?:requests|prompts)") or waves * clients)
        spread = (self._noted(r"lengths \+-(\d+)%") or 0) / 100
        shares = np.random.default_rng(0).uniform(1 - spread, 1 + spread, (2, count))
        prompts, outputs = np.rint(shares * [[prompt], [output]]).astype(np.int64)
        return Predictor(
            self.model, Workload("published", prompts, outputs), Load(kind="concurrency", value=clients)
        )

    @cached_property
    def plan(self) -> BucketPlan:
        """The release's default buckets, since no source lists its own."""
        row, (prompt, output, _) = self.row, self.shape
        inc = row["dtype"] == "fp8" and not self.model.fp8_checkpoint
        length, sequences, budget = (int(self._noted(rf"\b{name} (\d+)") or 0) for name in "LST")
        settings = default_settings(
            _release(row["release"]),
            model_shape=self.model,
            max_model_len=length or max(2048, 1024 * math.ceil((prompt + output + 1) / 1024)),
            max_num_seqs=sequences or (_HYBRID_SEQUENCES if self.model.recurrent else None),
            max_num_batched_tokens=budget or None,
            gpu_memory_utilization=self._noted(r"memory share ([\d.]+)")
            or (_HYBRID_MEMORY_SHARE if self.model.recurrent else None),
            device=row["device"] or _DEVICE,
            tensor_parallel_size=int(row["cards"]),
            quantization="inc" if inc else None,
            kv_cache_dtype="fp8_inc" if inc and "FP8-dynamic" not in row["model"] else None,
        )
        env = {"PT_HPU_LAZY_MODE": "1"} if row["mode"] == "lazy" else {}
        env |= {"VLLM_CONTIGUOUS_PA": "true"} if "contiguous PA" in row["note"] else {}
        return self.predictor.plan(Candidate(settings=settings, env=env))

    @cached_property
    def busy(self) -> BusyTime:
        """Under a fixed concurrency the steps do not depend on the speed, so one replay serves every fit."""
        candidate = self.plan.candidate
        busy = busy_time(self.predictor.replay(candidate), self.plan, served_model(candidate, self.model))
        if "probably cached" in self.row["note"]:
            return replace(busy, counts=busy.counts | {"prompt": 0 * busy.counts["prompt"]})
        return busy

    @cached_property
    def seconds(self) -> float:
        return float(self.predictor.workload.output_tokens.sum()) / self.throughput

    def log_error(self, law: SpeedLaw) -> float:
        """Of the throughput."""
        return math.log(self.seconds / self.busy.seconds(law))

    def replayed(self, law: SpeedLaw) -> LoadPoint:
        """Without compile stalls, as on a server that has run for a while."""
        return replay(
            self.predictor.workload, self.plan, law._replace(compile=0.0), self.predictor.load
        ).point


def read_runs(measurements: Path) -> list[PublishedRun]:
    rows = []
    for table in _TABLES:
        with (measurements / table).open(encoding="utf-8", newline="") as file:
            rows += [row for row in csv.DictReader(file) if row["stack"] == "vllm"]
    return [
        PublishedRun(row, _latencies(row, rows))
        for row in rows
        if row["metric"] in ("output_throughput", "batch_latency") and row.get("fit", "1") == "1"
    ]


def _latencies(run: dict[str, str], rows: list[dict[str, str]]) -> dict[str, float]:
    same = [row for row in rows if all(row[key] == run[key] for key in _SAME_RUN)]
    return {row["metric"]: float(row["value"]) for row in same if row["metric"].startswith(("ttft", "tpot"))}


def _release(text: str) -> str:
    if "vllm-fork" in text:
        return "fork-" + ".".join(text.split()[0].split(".")[:2])
    numbered = re.search(r"(?:vllm-gaudi |plugin-)(0\.\d+)", text)
    if numbered:
        return f"plugin-{numbered[1]}"
    return "plugin-0.26" if text.startswith("main") else "plugin-0.24"  # of August and of mid-2026
