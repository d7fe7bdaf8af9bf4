"""Every finding that any command gives. Codes are released, so none is ever renamed."""

from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]  # the gravest first; an error makes a config unsafe
Impact = Literal[
    "corrupts_output",
    "may_corrupt_output",  # under some load or request
    "will_not_start",
    "crashes",  # or may, at the start or under traffic
    "stalls_traffic",  # the traffic that was given or logged
    "may_stall",  # on a request that this traffic may lack
    "waste",
    "information",
]


class FindingKind(NamedTuple):
    code: str
    severity: Severity  # the usual one; a check that knows more gives another
    impact: Impact
    twins: tuple[str, ...] = ()  # the codes under which other commands give it
    unavoidable: bool = False  # no bucket config of this kind cures it in this release
    weight: float = 0  # roughly the share of the service that is lost; it orders the findings of a log


# The engine's own bugs. `engine/faults/table.py` has the trigger and the releases of each.
FAULT_KINDS = (
    FindingKind("compact_gdn_prefix_hits_wrong", "error", "corrupts_output"),
    FindingKind("compact_gdn_state_corrupts", "error", "corrupts_output"),
    FindingKind("contiguous_pa_corrupts_chunks", "error", "corrupts_output"),
    FindingKind("contiguous_pa_corrupts_windows", "error", "corrupts_output"),
    FindingKind("fp8_cache_corrupts", "error", "corrupts_output"),
    FindingKind("hybrid_prefix_hits_wrong", "error", "corrupts_output"),
    FindingKind("prompt_bucket_returns_nan", "error", "corrupts_output"),
    FindingKind("slicing_returns_nan", "error", "corrupts_output"),
    FindingKind("async_step_missed", "warning", "may_corrupt_output"),
    FindingKind("decode_window_too_wide", "warning", "may_corrupt_output"),
    FindingKind("hybrid_padding_corrupts", "warning", "may_corrupt_output"),
    FindingKind("lazy_long_prompt_corrupts", "warning", "may_corrupt_output"),
    FindingKind("long_positions_wrong", "warning", "may_corrupt_output"),
    FindingKind("resumed_request_repeats", "warning", "may_corrupt_output"),
    FindingKind("shared_prefix_leaks", "warning", "may_corrupt_output"),
    FindingKind("window_context_wrong", "warning", "may_corrupt_output"),
    FindingKind("worker_exception_corrupts", "warning", "may_corrupt_output"),
    FindingKind("async_penalties_wrong", "note", "may_corrupt_output"),
    FindingKind("fast_softmax_loses_recall", "note", "may_corrupt_output"),
    FindingKind("long_window_prompt_corrupts", "note", "may_corrupt_output"),
    FindingKind("sampling_parameters_mixed", "note", "may_corrupt_output"),
    FindingKind("hybrid_prefix_caching_crash", "error", "crashes"),
    FindingKind("hybrid_prompt_batch_crash", "error", "crashes"),
    FindingKind("async_preemption_crash", "warning", "crashes"),
    FindingKind("fp32_softmax_graphs_large", "warning", "crashes"),
    FindingKind("hybrid_defrag_memory", "warning", "crashes"),
    FindingKind("lazy_graphs_pile_up", "warning", "crashes"),
    FindingKind("lazy_hybrid_crash", "warning", "crashes"),
    FindingKind("lazy_seeded_sampling_crash", "warning", "crashes"),
    FindingKind("sync_chunks_crash", "warning", "crashes"),
    FindingKind("workspace_grows", "warning", "crashes"),
    FindingKind("engine_ready_timeout", "warning", "will_not_start"),
)
KINDS = (
    *FAULT_KINDS,
    FindingKind("slicing_corrupts_output", "error", "corrupts_output", weight=1),
    FindingKind("bad_output", "error", "corrupts_output"),
    FindingKind("fault_likelier", "error", "may_corrupt_output"),
    FindingKind("pooling_prompts_cut", "warning", "may_corrupt_output"),
    FindingKind("batch_above_max_num_seqs", "error", "will_not_start"),
    FindingKind("budget_off_chunk_grid", "error", "will_not_start"),
    FindingKind("model_unsupported", "error", "will_not_start"),
    FindingKind("quant_config_missing", "error", "will_not_start"),
    FindingKind("quantization_unsupported", "error", "will_not_start"),
    FindingKind("query_below_chunk", "error", "will_not_start"),
    FindingKind("video_limit_zero", "error", "will_not_start"),
    FindingKind("bad_buckets", "error", "will_not_start"),
    FindingKind("bad_value", "error", "will_not_start"),
    FindingKind("bucket_over_token_budget", "error", "will_not_start"),
    FindingKind("device_unavailable", "error", "will_not_start"),
    FindingKind("does_not_fit", "error", "will_not_start"),
    FindingKind("kv_cache_too_small", "error", "will_not_start"),
    FindingKind("profiling_exit", "error", "will_not_start"),
    FindingKind("restart_loop", "error", "will_not_start", weight=0.9),
    FindingKind("slicing_stops_start", "error", "will_not_start"),
    FindingKind("token_budget_too_small", "error", "will_not_start"),
    FindingKind("warmup_may_not_fit", "error", "will_not_start", ("warmup_out_of_memory",)),
    FindingKind("warmup_cut_off", "warning", "will_not_start", weight=0.8),
    FindingKind("crash", "error", "crashes"),
    FindingKind("engine_timeout", "error", "crashes"),
    FindingKind("hang", "error", "crashes"),
    FindingKind("out_of_memory", "error", "crashes"),
    FindingKind("pipeline_parallel_unsupported", "error", "crashes"),
    FindingKind("token_budget_ignored", "error", "crashes", weight=0.3),
    FindingKind("decode_bucket_above_cache", "warning", "crashes"),
    FindingKind("graph_reserve_exceeded", "warning", "crashes", weight=0.3),
    FindingKind("lazy_collectives_off", "warning", "crashes"),
    FindingKind("little_free_memory", "warning", "crashes", weight=0.25),
    FindingKind("prompt_bucket_too_large", "warning", "crashes"),
    FindingKind("weights_crowd_card", "warning", "crashes", weight=0.6),
    FindingKind("traffic_unwarmed", "error", "stalls_traffic", ("compiled_under_load", "unwarmed_shapes")),
    FindingKind("latency_outliers", "warning", "stalls_traffic"),
    FindingKind("preemption", "warning", "stalls_traffic"),
    FindingKind("prompt_buckets_unusable", "warning", "stalls_traffic", weight=0.5),
    FindingKind("slow_first_iteration", "warning", "stalls_traffic"),
    FindingKind("warmup_skipped", "warning", "stalls_traffic", weight=0.5),
    FindingKind("decode_blocks_above_top", "error", "may_stall"),
    FindingKind("decode_shapes_uncovered", "error", "may_stall"),
    FindingKind("prompt_shapes_uncovered", "error", "may_stall"),
    FindingKind("decode_shapes_uncoverable", "warning", "may_stall", unavoidable=True),
    FindingKind("prompt_shapes_uncoverable", "warning", "may_stall", unavoidable=True),
    FindingKind("pooling_unwarmed", "warning", "may_stall", unavoidable=True),
    FindingKind("tower_not_tuned", "note", "may_stall"),
    FindingKind("bucket_lines_skipped", "warning", "may_stall"),
    FindingKind("buckets_dropped", "warning", "may_stall", ("file_buckets_dropped",), weight=0.1),
    FindingKind("buckets_never_warmed", "warning", "may_stall"),
    FindingKind("cached_prefixes_unwarmed", "warning", "may_stall"),
    FindingKind("shared_blocks_above_top", "warning", "may_stall"),
    FindingKind("graph_reserve_unused", "warning", "waste"),
    FindingKind("graphs_not_captured", "warning", "waste"),
    FindingKind("slow_start", "warning", "waste", ("warmup_long",)),
    FindingKind("heavy_padding", "note", "waste"),
    FindingKind("large_graph_reserve", "note", "waste", ("graph_reserve_large",), weight=0.05),
    FindingKind("many_buckets", "note", "waste"),
    FindingKind("not_applied", "error", "information"),
    FindingKind("buckets_differ", "warning", "information", weight=0.02),
    FindingKind("buckets_not_logged", "warning", "information"),
    FindingKind("no_warm_restart", "warning", "information"),
    FindingKind("nothing_recognised", "warning", "information", weight=1),
    FindingKind("ran_on_cpu", "warning", "information", ("cpu_fallback",), weight=1),
    FindingKind("requests_failed", "warning", "information", weight=0.9),
    FindingKind("unclean_exit", "warning", "information"),
    FindingKind("unmodelled_features", "warning", "information", weight=0.01),
    FindingKind("variable_misspelt", "warning", "information"),
    FindingKind("variables_ignored", "warning", "information", ("ignored_variables",), weight=0.15),
    FindingKind("buckets_over_token_budget", "note", "information"),
    FindingKind("fp8_by_quant_config", "note", "information"),
    FindingKind("maximum_off_grid", "note", "information"),
    FindingKind("prefix_caching_disabled", "note", "information"),
    FindingKind("recipe_cache", "note", "information"),
    FindingKind("release_mismatch", "note", "information", weight=0.02),
    FindingKind("repeated_prompts", "note", "information"),
    FindingKind("starts_left_out", "note", "information"),
)
KIND_OF = {code: kind for kind in KINDS for code in (kind.code, *kind.twins)}
