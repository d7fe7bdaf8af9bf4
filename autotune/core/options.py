"""What the user stated, by flag, study file or API call. None means not stated."""

from dataclasses import dataclass, field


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
    max_num_seqs: int | None = None
    max_num_batched_tokens: int | None = None
    block_size: int | None = None
    gpu_memory_utilization: float | None = None
    enable_prefix_caching: bool | None = None
    kv_blocks: int | None = None
    env: dict[str, str] = field(default_factory=dict)
    env_file: str | None = None
    from_log: str | None = None
    engine_python: str | None = None
    benchmark_script: str | None = None
    engine_args: list[str] = field(default_factory=list)
    # Workload
    workload: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    input_len: int | None = None
    output_len: int | None = None
    batch_size: int | None = None
    concurrency: int | None = None
    request_rate: float | None = None
    trace_times: bool | None = None
    calibrate: list[str] = field(default_factory=list)
    seed: int | None = None
