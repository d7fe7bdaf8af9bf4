"""What the user stated, by flag, study file or API call. None means not stated."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any


@dataclass
class Options:
    # Engine
    model: str | None = None
    engine: str | None = None
    device: str | None = None
    tensor_parallel_size: int | None = None
    dtype: str | None = None
    quantization: str | None = None
    kv_cache_dtype: str | None = None
    max_model_len: int | None = None
    block_size: int | None = None
    gpu_memory_utilization: float | None = None
    enable_prefix_caching: bool | None = None
    kv_blocks: int | None = None
    env: dict[str, str] = field(default_factory=dict)
    env_file: str | None = None
    select: str | None = None
    from_log: str | None = None
    engine_python: str | None = None
    benchmark_script: str | None = None
    engine_args: list[str] = field(default_factory=list)
    # A running service
    server: list[str] = field(default_factory=list)
    prometheus: str | None = None
    selector: str | None = None
    since: str | None = None
    # Workload
    workload: str | list[str] | None = None  # several are a mix
    workload_weights: list[float] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    input_len: int | None = None
    output_len: int | None = None
    batch_size: int | None = None
    concurrency: int | None = None
    request_rate: float | None = None
    trace_times: bool | None = None
    calibrate: list[str] = field(default_factory=list)
    seed: int | None = None
    # Sweep
    study: str | None = None
    mode: str | None = None
    trials: int | None = None
    time_limit: str | None = None
    strategies: list[str] = field(default_factory=list)
    max_warmup: str | None = None
    max_graph_memory: str | None = None
    max_slowdown: str | None = None
    ttft_p99: str | None = None
    tpot_p99: str | None = None
    max_buckets: int | None = None
    # Listed values are searched; the first sequence count and token budget are the baseline's.
    max_num_seqs: list[int] = field(default_factory=list)
    max_num_batched_tokens: list[int] = field(default_factory=list)
    prompt_batch_size: list[int] = field(default_factory=list)
    contiguous_pa: list[bool] = field(default_factory=list)
    tune_settings: bool | None = None
    ranges: dict[str, list[int]] = field(default_factory=dict)
    configs: dict[str, dict[str, str]] = field(default_factory=dict)
    benchmark: str | None = None
    stall_timeout: str | None = None
    load_duration: str | None = None
    iterations: int | None = None
    warm_restart: bool | None = None
    parallel: int | None = None
    ray: str | None = None

    @property
    def workloads(self) -> list[str]:
        return [self.workload] if isinstance(self.workload, str) else self.workload or []

    def stated(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value not in (None, [], {})}


NAMES = [option.name for option in fields(Options)]
SEARCHED = ("max_num_seqs", "max_num_batched_tokens")  # other commands take one value
SWEEP_ONLY = set(NAMES[NAMES.index("study") :]) - set(SEARCHED)
_REPEATED = {"columns": "--column", "ranges": "--range"}


def flag_of(name: str) -> str:
    return _REPEATED.get(name, "--" + name.replace("_", "-"))
