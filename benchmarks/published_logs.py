"""Published start-up logs, each with the settings that it was started with."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from autotune.core.candidate import Candidate
from autotune.core.result import Result
from autotune.engine.settings import default_settings
from autotune.logs.reader import read_log
from autotune.logs.start import LoggedStart
from autotune.predict.models.load import load_model
from autotune.predict.predictor import Predictor
from autotune.workload.fixed import fixed_workload


def _ranges(**dimensions: tuple[int, int, int]) -> dict[str, str]:
    return {
        f"VLLM_{dimension}_BUCKET_{name}": str(value)
        for dimension, values in dimensions.items()
        for name, value in zip(("MIN", "STEP", "MAX"), values, strict=True)
    }


@dataclass(frozen=True)
class PublishedLog:
    title: str
    files: str  # a pattern; the last start of the last file is read, unless `start` says otherwise
    engine: str
    settings: dict[str, Any]
    env: dict[str, str] = field(default_factory=dict)
    start: int = -1
    model: str = "meta-llama/Llama-3.1-8B-Instruct"

    def logged(self, folder: Path) -> LoggedStart:
        return read_log(str(sorted(folder.glob(self.files))[-1]))[self.start]

    def predicted(self) -> Result:
        """From the settings alone."""
        settings = default_settings(self.engine, **{"device": "gaudi2", **self.settings})
        predictor = Predictor(load_model(self.model), fixed_workload(128, 2, 1))
        return predictor.evaluate(Candidate(settings=settings, env=self.env))


_REPORT = {"max_model_len": 8192, "max_num_seqs": 128}
_REPORT_DECODES = _ranges(DECODE_SEQ=(128, 128, 1152))

TUNING_GUIDE = PublishedLog(
    "vllm-gaudi's tuning guide",
    "02-*.log",
    "fork-1.18",
    {"max_model_len": 131072, "max_num_seqs": 4},
    {"VLLM_GRAPH_RESERVED_MEM": "0.1"},
)
PUBLISHED_LOGS = (
    PublishedLog(
        "vllm-fork report, one prompt bucket",
        "00-*.log",
        "fork-1.17",
        _REPORT,
        _REPORT_DECODES | _ranges(PROMPT_BS=(1, 1, 1), PROMPT_SEQ=(1, 1, 1)),
        start=0,
    ),
    PublishedLog(
        "vllm-fork report, 64 prompt buckets",
        "00-*.log",
        "fork-1.17",
        _REPORT,
        _REPORT_DECODES | _ranges(PROMPT_BS=(1, 64, 128)),
    ),
    PublishedLog(
        "vllm-gaudi's warm-up guide",
        "01-*.log",
        "fork-1.17",
        {"max_model_len": 8192, "max_num_seqs": 4, "gpu_memory_utilization": 0.5},
    ),
    TUNING_GUIDE,
    PublishedLog("Gaudi-tutorials notebook", "10-*.log", "fork-1.18", {"max_model_len": 131072}),
    PublishedLog(
        "vllm-gaudi PR 759, text part",
        "20-*.log",
        "plugin-0.14",
        {"device": "gaudi3", "max_model_len": 32768, "max_num_batched_tokens": 32768, "max_num_seqs": 64}
        | {"gpu_memory_utilization": 0.75, "quantization": "fp8"},
        {
            "VLLM_EXPONENTIAL_BUCKETING": "false",
            "VLLM_GRAPH_RESERVED_MEM": "0.4",
            "VLLM_CONTIGUOUS_PA": "true",
        }
        | _ranges(PROMPT_SEQ=(5120, 1024, 20480), PROMPT_CTX=(0, 12, 24))
        | _ranges(DECODE_BS=(1, 4, 64), DECODE_BLOCK=(256, 128, 1152)),
        model="Qwen/Qwen3-32B",
    ),
)
