"""One way to start the engine."""

import hashlib
import json
from typing import Any, Literal

from autotune.core.model.shape import ModelShape
from autotune.core.record import Record

Device = Literal["gaudi2", "gaudi3", "cpu"]
Phase = Literal["prompt", "decode"]
Strategy = Literal["lin", "exp", "pad", "file"]
PHASES: tuple[Phase, Phase] = ("prompt", "decode")

# Prompt: (batch size, query tokens, context blocks). Decode: (batch size, 1, blocks).
# Two-dimensional releases use the same triples: context 0, and in fork-1.17 tokens for blocks.
Bucket = tuple[int, int, int]

# What an id leaves out. Stored studies refer to candidates by id, so these never follow a changed default,
# and a new field adds the value that means "as before".
OMITTED_FROM_ID = {
    "device": "gaudi3",
    "model": "",
    "tensor_parallel_size": 1,
    "dtype": "bfloat16",
    "quantization": None,
    "kv_cache_dtype": "auto",
    "block_size": 128,
    "gpu_memory_utilization": 0.9,
    "enable_prefix_caching": False,
    "kv_blocks": None,
    "extra_args": [],
    "env": {},
    "bucket_list": None,
}


class EngineSettings(Record):
    """The release, the device and the engine's arguments, with every default filled in."""

    engine: str
    device: Device = "gaudi3"
    model: str = ""
    tensor_parallel_size: int = 1
    dtype: str = "bfloat16"
    quantization: str | None = None
    kv_cache_dtype: str = "auto"
    max_model_len: int
    max_num_seqs: int
    max_num_batched_tokens: int
    block_size: int = 128
    gpu_memory_utilization: float = 0.9
    enable_prefix_caching: bool = False
    kv_blocks: int | None = None  # pins the cache size in predictions
    extra_args: tuple[str, ...] = ()  # what followed `--`, less the flags above
    # What `model` is. Without it, as in studies of format 1, the engine is taken to run a plain model.
    model_shape: ModelShape | None = None


class Candidate(Record):
    """Settings, the whole engine env (never a secret) and perhaps a bucket file's contents.

    `env` never names the bucket file: whoever writes the file adds VLLM_BUCKETING_FROM_FILE.
    """

    settings: EngineSettings
    env: dict[str, str] = {}
    bucket_list: tuple[Bucket, ...] | None = None

    @property
    def id(self) -> str:
        """A short digest that is the same for equal candidates, in any process or release."""
        stated = _changed(self.model_dump(mode="json", exclude={"settings": {"model_shape"}}))
        stated["settings"] = _changed(stated["settings"])
        return hashlib.sha256(json.dumps(stated, sort_keys=True).encode()).hexdigest()[:10]


def _changed(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value != OMITTED_FROM_ID.get(name, ...)}
