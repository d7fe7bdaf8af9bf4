"""Each setting of a config with the place that gave it, and the place that a finding is about."""

from typing import Any

from autotune.core.candidate import Candidate
from autotune.core.messages.finding import Finding
from autotune.core.origin import Origin
from autotune.engine import variables as names
from autotune.engine.flags import flags
from autotune.inputs.resolve import Setup

_BUDGET, _LENGTH, _SEQS = "max_num_batched_tokens", "max_model_len", "max_num_seqs"
_CACHING = "enable_prefix_caching"
_PICKS_LISTS = (names.FROM_FILE, names.EXPONENTIAL, names.STRATEGY)
# The settings behind each finding, the likeliest first. A name stands for all that begin with it.
_BEHIND = {
    ("VLLM_DECODE_BLOCK_BUCKET_MAX", "VLLM_DECODE_", names.FROM_FILE, _SEQS, _LENGTH): (
        "decode_blocks_above_top decode_bucket_above_cache shared_blocks_above_top"
    ),
    ("VLLM_DECODE_", *_PICKS_LISTS, _SEQS): (
        "decode_shapes_uncovered decode_shapes_uncoverable hybrid_padding_corrupts window_shapes_unwarmed"
    ),
    ("VLLM_PROMPT_", *_PICKS_LISTS, _LENGTH): (
        "prompt_shapes_uncovered prompt_shapes_uncoverable prompt_bucket_too_large token_budget_ignored "
        "query_below_chunk hybrid_gap_crash"
    ),
    (*_PICKS_LISTS, _LENGTH): (
        "buckets_dropped buckets_never_warmed bucket_lines_skipped many_buckets heavy_padding slow_start "
        "slicing_corrupts_output slicing_stops_start slicing_returns_nan"
    ),
    (names.PROMPT_BATCH, names.FROM_FILE, _SEQS): (
        "batch_above_max_num_seqs buckets_over_token_budget hybrid_prompt_batch_crash"
    ),
    (_BUDGET, _LENGTH): (
        "prompt_bucket_returns_nan lazy_long_prompt_corrupts budget_off_chunk_grid token_budget_too_small "
        "workspace_grows sampling_parameters_mixed pooling_prompts_cut"
    ),
    (_LENGTH,): "kv_cache_too_small long_positions_wrong long_window_prompt_corrupts window_context_wrong",
    (_SEQS, _LENGTH): "async_preemption_crash resumed_request_repeats",
    (names.GRAPH_RESERVE, "gpu_memory_utilization"): "large_graph_reserve warmup_out_of_memory",
    (names.SKIP_WARMUP, "--enforce-eager"): "warmup_skipped lazy_graphs_pile_up",
    (names.CONTIGUOUS_PA,): (
        "contiguous_pa_corrupts_chunks contiguous_pa_corrupts_windows hybrid_defrag_memory "
        "prefix_caching_disabled"
    ),
    (_CACHING,): (
        "hybrid_prefix_hits_wrong hybrid_prefix_caching_crash shared_prefix_leaks cached_prefixes_unwarmed"
    ),
    (names.COMPACT_GDN,): "compact_gdn_prefix_hits_wrong compact_gdn_state_corrupts",
    (names.LAZY_MODE,): (
        "lazy_collectives_off lazy_hybrid_crash lazy_seeded_sampling_crash fp32_softmax_graphs_large"
    ),
    ("quantization", "kv_cache_dtype"): "quant_config_missing quantization_unsupported",
    ("block_size", "kv_cache_dtype"): "hybrid_context_lost",
    ("kv_cache_dtype",): "fp8_cache_corrupts",
    ("QUANT_CONFIG",): "fp8_by_quant_config",
    ("PT_HPU_RECIPE_CACHE_CONFIG",): "recipe_cache",
    ("tensor_parallel_size",): "does_not_fit worker_exception_corrupts",
    (
        "--no-async-scheduling",
        "--async-scheduling",
    ): "sync_chunks_crash async_step_missed async_penalties_wrong",
    ("--pipeline-parallel-size",): "pipeline_parallel_unsupported",
    ("--data-parallel-size",): "engine_ready_timeout",
    ("--limit-mm-per-prompt",): "video_limit_zero tower_not_tuned",
}
SETTINGS_BEHIND = {code: settings for settings, codes in _BEHIND.items() for code in codes.split()}


def setting_values(candidate: Candidate) -> dict[str, Any]:
    """The fields of its settings, and its other flags by their long names."""
    settings = candidate.settings
    values = settings.model_dump(exclude={"model_shape", "extra_args"}, exclude_none=True)
    values |= {flag.name: flag.value or True for flag in flags(settings.extra_args) if flag.name}
    return {name: value for name, value in values.items() if value != ""}


def source(origin: Origin) -> dict[str, Any]:
    return {"source": origin.kind, "file": origin.path, "line": origin.line}


def sourced_settings(setup: Setup) -> list[dict[str, Any]]:
    values = setting_values(setup.candidate) | setup.candidate.env
    return [
        {"name": name, "value": value, **source(setup.inputs.origin(name))} for name, value in values.items()
    ]


def placed(found: Finding, setup: Setup) -> dict[str, Any]:
    place = _place_of(found, setup)
    return found.model_dump() | {"file": place and place.path, "line": place and place.line}


def _place_of(found: Finding, setup: Setup) -> Origin | None:
    """The line to look at: that of a setting behind it, else of the server. None without a file."""
    origins = {name: origin for name, origin in setup.inputs.origins.items() if origin.kind == "file"}
    for start in (*found.about, *SETTINGS_BEHIND.get(found.code, ()), "model", ""):
        if lined := [origin for name, origin in origins.items() if name.startswith(start) and origin.line]:
            return lined[0]
    return next(iter(origins.values()), None)
