"""Published vLLM runs on Gaudi, each rebuilt as a config and a load that the replay can play."""

import csv
import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from autotune.core.candidate import Candidate
from autotune.core.result import LoadPoint
from autotune.core.traffic import Load, Workload
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.settings import default_settings
from autotune.predict.calibration.busy_time import BusyTime, busy_time
from autotune.predict.calibration.factors import Factors
from autotune.predict.cost.served_model import served_model
from autotune.predict.cost.speed import SpeedConstants, speed_law
from autotune.predict.models.load import load_model
from autotune.predict.predictor import Predictor
from autotune.predict.replay.run import replay

_WAVES = 3  # requests per client; the sources rarely say
_SHORT_PROMPT = 10
_SAME_RUN = ("source", "model", "cards", "input_len", "output_len", "batch")


@dataclass(frozen=True, eq=False)
class PublishedRun:
    row: dict[str, str]
    latencies_ms: dict[str, float]  # other metrics of the same run, such as tpot_mean

    @property
    def throughput(self) -> float:
        return float(self.row["value"])

    @property
    def shape(self) -> tuple[int, int, int]:
        """Prompt tokens, output tokens and clients."""
        row = self.row
        return int(row["input_len"] or _SHORT_PROMPT), int(row["output_len"]), int(row["batch"])

    @cached_property
    def predictor(self) -> Predictor:
        prompt, output, clients = self.shape
        requests = np.ones(_WAVES * clients, dtype=np.int64)
        workload = Workload("published", prompt * requests, output * requests)
        return Predictor(load_model(self.row["shape"]), workload, Load(kind="concurrency", value=clients))

    @cached_property
    def plan(self) -> BucketPlan:
        """The release's default buckets, since no source lists its own."""
        row, (prompt, output, _) = self.row, self.shape
        fp8 = row["dtype"] == "fp8"
        cache_stays_bf16 = "KV cache not quantized" in row["note"] or "FP8-dynamic" in row["model"]
        settings = default_settings(
            _release(row["release"]),
            max_model_len=max(2048, 1024 * math.ceil((prompt + output + 1) / 1024)),
            device=row["device"],
            tensor_parallel_size=int(row["cards"]),
            quantization="inc" if fp8 else None,
            kv_cache_dtype="fp8_inc" if fp8 and not cache_stays_bf16 else None,
        )
        env = {"PT_HPU_LAZY_MODE": "1"} if row["mode"] == "lazy" else {}
        env |= {"VLLM_CONTIGUOUS_PA": "true"} if "contiguous PA" in row["note"] else {}
        return self.predictor.plan(Candidate(settings=settings, env=env))

    @cached_property
    def busy(self) -> BusyTime:
        """Under a fixed concurrency the steps do not depend on the speed, so one replay serves every fit."""
        candidate = self.plan.candidate
        return busy_time(
            self.predictor.replay(candidate), self.plan, served_model(candidate, self.predictor.model)
        )

    def log_error(self, constants: SpeedConstants) -> float:
        seconds = self.busy.seconds(speed_law(self.busy.served, Factors(), constants))
        return math.log(self.predictor.workload.output_tokens.sum() / seconds / self.throughput)

    def replayed(self, constants: SpeedConstants) -> LoadPoint:
        """Without compile stalls, as on a server that has run for a while."""
        law = speed_law(self.busy.served, Factors(), constants)._replace(compile=0.0)
        return replay(self.predictor.workload, self.plan, law, self.predictor.load).point


def read_runs(path: Path) -> list[PublishedRun]:
    with path.open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["stack"] != "optimum-habana"]
    return [
        PublishedRun(row, _latencies(row, rows))
        for row in rows
        if row["metric"] == "output_throughput" and row["fit"] == "1"
    ]


def _latencies(run: dict[str, str], rows: list[dict[str, str]]) -> dict[str, float]:
    same = [row for row in rows if all(row[key] == run[key] for key in _SAME_RUN)]
    return {row["metric"]: float(row["value"]) for row in same if row["metric"].startswith(("ttft", "tpot"))}


def _release(text: str) -> str:
    if "vllm-fork" in text:
        return "fork-" + ".".join(text.split()[0].split(".")[:2])
    numbered = re.search(r"vllm-gaudi (0\.\d+)", text)
    return f"plugin-{numbered[1] if numbered else '0.24'}"  # mid-2026
