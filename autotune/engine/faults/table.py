"""Every known fault. None was reproduced here: `source` says who saw it.

`#N` is a pull request of vllm-project/vllm-gaudi, and `cookbook NAME` a page of thediymaker/gaudi-cookbook.
One more fault, decode buckets far above the cache, is `decode_bucket_above_cache` in `checks/buckets.py`.
"""

from autotune.engine import variables as names
from autotune.engine.faults import triggers, workarounds
from autotune.engine.faults.fault import Fault
from autotune.engine.faults.traits import INPUT_REUSE, READY_TIMEOUT
from autotune.engine.layout import compact_gdn
from autotune.engine.releases import ReleaseSpan

_ONLY_26 = ReleaseSpan("plugin-0.26", "plugin-0.30")
_FROM_26 = ReleaseSpan("plugin-0.26")  # no fix is known
_24_AND_26 = ReleaseSpan("plugin-0.24", "plugin-0.30")
_26_AND_30 = ReleaseSpan("plugin-0.26", "plugin-0.33")
_UNTIL_33 = ReleaseSpan("plugin-0.10", "plugin-0.33")  # its start is unknown
_NO_PREEMPTION = "Lower --max-num-seqs or --max-model-len until the cache cannot fill"
_NO_CACHING = "Pass --no-enable-prefix-caching."
_NO_CONTIGUOUS_PA = f"Set {names.CONTIGUOUS_PA}=false."
_COMPILED = f"Set {names.LAZY_MODE}=0."
_ROPE_POSITIONS = 131_072
_LONG_PROMPTS, _LARGE_BUDGET = 32_768, 8192

# fmt: off
_WRONG_OUTPUT = (
    Fault(
        "resumed_request_repeats", ReleaseSpan("plugin-0.11", "plugin-0.33"), "A", "#1849",
        "When the cache fills, a preempted request that resumes with a prefix-cache hit repeats its text.",
        f"{_NO_PREEMPTION}, or turn prefix caching off.",
        lambda c: c.prefix_caching and c.batches_decodes, triggers.can_preempt,
    ),
    Fault(
        "shared_prefix_leaks", _FROM_26, "B", "#1918",
        "When two requests with a shared prefix start in one step, an answer can hold text of another "
        "request.",
        _NO_CACHING,
        lambda c: c.prefix_caching and c.batches_decodes,
    ),
    Fault(
        "async_step_missed", _FROM_26, "B", "#1919",
        "When a decoding request misses a step, by preemption or a spent token budget, its text can derail.",
        "Avoid preemption. On one card, --no-async-scheduling avoids it.",
        lambda c: c.is_async and c.batches_decodes,
    ),
    Fault(
        "contiguous_pa_corrupts_chunks", ReleaseSpan("plugin-0.11", "plugin-0.24"), "A", "#1546",
        "With contiguous PA, a prompt that runs in chunks gives garbage.",
        _NO_CONTIGUOUS_PA,
        lambda c: c.contiguous_pa and c.cuts_prompts, avoid=workarounds.without_contiguous_pa,
    ),
    Fault(
        "contiguous_pa_corrupts_windows", _ONLY_26, "A", "#1715",
        "With contiguous PA, sliding-window layers attend to the wrong blocks, so the output is wrong.",
        _NO_CONTIGUOUS_PA,
        lambda c: c.contiguous_pa and c.interleaved_windows, avoid=workarounds.without_contiguous_pa,
    ),
    Fault(
        "prompt_bucket_returns_nan", ReleaseSpan("plugin-0.10"), "A", "#1749",
        "A prompt bucket whose attention mask reaches 2 GiB returns NaN, with nothing in the log.",
        f"Lower --max-num-batched-tokens, or from plugin-0.30 set {names.QUERY_TILING}=true.",
        lambda c: not names.tiles_queries(c.candidate),
        triggers.overflowing_masks, workarounds.with_small_masks,
    ),
    Fault(
        "lazy_long_prompt_corrupts", _ONLY_26, "B", "cookbook qwen3-coder-30b-a3b-instruct",
        "In lazy mode, a prompt bucket with an attention mask above 1 GiB gave token 0, or killed the "
        "engine.",
        "Keep --max-num-batched-tokens times --max-model-len within 2^28, such as 2048 at 131,072.",
        lambda c: c.lazy, triggers.large_lazy_masks,
    ),
    Fault(
        "hybrid_padding_corrupts", _26_AND_30, "A", "#1962",
        "On this hybrid model, a decode batch below its bucket pads over a live request's context, and "
        "corrupts its output.",
        "List a decode bucket for every batch size, which makes warm-up far longer.",
        lambda c: c.hybrid and c.layout.kernel_blocks > 1 and c.batches_decodes,
        triggers.padded_batches,
    ),
    Fault(
        "hybrid_prefix_hits_wrong", _ONLY_26, "A", "#1827",
        "With prefix caching, a Gated DeltaNet model resumes a hit from a wrong state, so the output is "
        "wrong.",
        _NO_CACHING,
        lambda c: c.gdn and c.prefix_caching, avoid=workarounds.without_prefix_caching,
    ),
    Fault(
        "compact_gdn_prefix_hits_wrong", ReleaseSpan("plugin-0.30"), "A", "#1827",
        f"With {names.COMPACT_GDN} forced on, a prefix-cache hit resumes from a wrong state, so the "
        "output is wrong.",
        f"Unset {names.COMPACT_GDN}, or turn prefix caching off.",
        lambda c: compact_gdn(c.candidate) and c.prefix_caching, avoid=workarounds.without_prefix_caching,
    ),
    Fault(
        "slicing_returns_nan", ReleaseSpan("plugin-0.21", "plugin-0.33"), "A", "#1906",
        f"{names.STRATEGY}=pad turns on attention slicing, which returns NaN when padding fills a whole "
        "slice.",
        f"Set {names.SLICING}=false.",
        lambda c: c.slices_attention, avoid=workarounds.with_variable(names.SLICING, "false"),
    ),
    Fault(
        "fp8_cache_corrupts", _UNTIL_33, "A", "#1931",
        "On Gaudi 2, batched decodes with --kv-cache-dtype fp8_inc give corrupt output.",
        "Pass --kv-cache-dtype auto, and leave the KV cache out in the QUANT_CONFIG file.",
        lambda c: c.settings.device == "gaudi2" and c.fp8_cache and c.batches_decodes,
        avoid=workarounds.with_bf16_cache,
    ),
    Fault(
        "compact_gdn_state_corrupts", _ONLY_26, "A", "#1753",
        "Under torch.compile, the compact Gated DeltaNet state can be overwritten, so the output is wrong.",
        f"Set {INPUT_REUSE}=0, as later releases do.",
        lambda c: compact_gdn(c.candidate) and not c.lazy and names.truthy(c.env.get(INPUT_REUSE, "1")),
        avoid=workarounds.with_variable(INPUT_REUSE, "0"),
    ),
    Fault(
        "hybrid_context_lost", _26_AND_30, "A", "#1986",
        "This hybrid model's kernel block is larger than the block of its prompt buckets, so a prompt's "
        "later chunks lose their context, and the output is wrong.",
        "Use a --block-size or --kv-cache-dtype that gives a block size other than a multiple of 768.",
        lambda c: c.kernel_block_too_large and (c.cuts_prompts or c.prefix_caching),
        avoid=workarounds.with_usual_block_size,
    ),
    Fault(
        "pooling_prompts_cut", _FROM_26, "A", "the runner's source",
        "With chunked prefill, an input that the token budget cuts is pooled from wrong positions, so its "
        "result is wrong.",
        "Pass --no-enable-chunked-prefill, with --max-num-batched-tokens at least --max-model-len.",
        lambda c: c.pooling and c.cuts_prompts, avoid=workarounds.with_whole_prompts,
    ),
    Fault(
        "long_positions_wrong", _ONLY_26, "A", "cookbook rope-cpu-cache",
        f"A request that passes {_ROPE_POSITIONS:,} tokens gets a wrong RoPE table, so its output is wrong.",
        f"Pass --max-model-len {_ROPE_POSITIONS}, which refuses such requests.",
        lambda c: c.length > _ROPE_POSITIONS,
    ),
    Fault(
        "window_context_wrong", _UNTIL_33, "A", "#1850",
        "When every layer has a sliding window, a prompt with cached context attends to the wrong tokens.",
        "Keep prompts within the window.",
        lambda c: (c.uniform_window or c.length) < c.length and (c.prefix_caching or c.cuts_prompts),
    ),
    Fault(
        "decode_window_too_wide", _FROM_26, "B", "cookbook swa-decode-window",
        "gpt-oss decodes over 129 to 256 tokens in place of its window of 128, which changes its output.",
        "No setting avoids it.",
        lambda c: c.model_type == "gpt_oss",
    ),
    Fault(
        "async_penalties_wrong", _ONLY_26, "A", "#1761",
        "Requests that ask for sampling penalties get wrong ones under async scheduling.",
        "If yours do, pass --no-async-scheduling on one card.",
        lambda c: c.is_async,
    ),
    Fault(
        "sampling_parameters_mixed", _FROM_26, "B", "cookbook sampling-rows-refresh",
        "Beside a prompt longer than the token budget, a request can get a neighbour's sampling parameters.",
        "If requests differ in them, raise --max-num-batched-tokens to the longest prompt.",
        lambda c: c.batches_decodes and c.length > c.budget,
    ),
    Fault(
        "fast_softmax_loses_recall", _FROM_26, "B", "cookbook platform-findings",
        "On one large MoE model, the prompt kernel's fast softmax lost recall from 32K tokens.",
        "Test yours. VLLM_FP32_SOFTMAX=true costs 4.5 times the attention time.",
        lambda c: c.moe and c.length >= _LONG_PROMPTS and not c.fp32_softmax,
    ),
    Fault(
        "long_window_prompt_corrupts", ReleaseSpan("plugin-0.30"), "C", "cookbook swa-window-context",
        "On one sliding-window model, a prompt of 120K tokens gave garbage for later requests too, then ran "
        "out of memory.",
        "Lower --max-model-len.",
        lambda c: c.interleaved_windows and not c.model_type.startswith("gemma4") and c.length >= 120_000,
    ),
)

_SERVER_DIES = (
    Fault(
        "async_preemption_crash", _24_AND_26, "A", "cookbook async-discard-counter",
        "When the cache fills, preemption under async scheduling can kill the server.",
        f"{_NO_PREEMPTION}, or on one card pass --no-async-scheduling.",
        lambda c: c.is_async and c.batches_decodes, triggers.can_preempt,
    ),
    Fault(
        "sync_chunks_crash", _FROM_26, "B", "cookbook logits-empty-guard",
        "On several cards without async scheduling, a prompt that runs in chunks kills the server.",
        "Keep async scheduling on.",
        lambda c: c.several_cards and not c.is_async and c.cuts_prompts and not c.pooling,
    ),
    Fault(
        "worker_exception_corrupts", _FROM_26, "B", "cookbook rank-exception-fatal",
        "After an exception on any card but the first, every answer is garbage while /health gives 200.",
        "Restart on the log line `WorkerProc hit an exception`, and leave memory free for long prompts.",
        lambda c: c.several_cards,
    ),
    Fault(
        "lazy_graphs_pile_up", _FROM_26, "B", "cookbook hpu-graph-lru",
        "In lazy mode without warm-up, graphs pile up until the card runs out of memory.",
        "Warm a list that covers the traffic, or lower --max-cudagraph-capture-size.",
        lambda c: c.lazy and names.skips_warmup(c.candidate) and not names.enforces_eager(c.candidate),
    ),
    Fault(
        "workspace_grows", _24_AND_26, "B", "cookbook platform-findings",
        "On several cards, long prompts with a large token budget grew the workspace by 4 GiB a card, and "
        "killed the server.",
        f"Lower --max-num-batched-tokens, or raise {names.GRAPH_RESERVE}.",
        lambda c: c.several_cards and c.length >= _LONG_PROMPTS and c.budget >= _LARGE_BUDGET,
    ),
    Fault(
        "fp32_softmax_graphs_large", ReleaseSpan("plugin-0.11"), "A", "logs of Qwen2.5 starts",
        "In lazy mode with fp32 softmax, decode graphs took 12.6 GiB for 128 sequences of 2,048 tokens, and "
        "grow with every decode bucket's blocks.",
        f"Use fewer and smaller decode buckets, or set {names.LAZY_MODE}=0.",
        lambda c: c.lazy and c.fp32_softmax and not c.pooling,
    ),
    Fault(
        "hybrid_prompt_batch_crash", _ONLY_26, "A", "#1725",
        f"With {names.PROMPT_BATCH} above 1, a hybrid model dies on an assertion when two prompts share a "
        "forward.",
        f"Set {names.PROMPT_BATCH}=1.",
        lambda c: c.hybrid and c.batches_decodes and names.max_prompt_batch(c.candidate) > 1,
        avoid=workarounds.with_variable(names.PROMPT_BATCH, "1"),
    ),
    Fault(
        "hybrid_prefix_caching_crash", _26_AND_30, "A", "#1890",
        "With prefix caching, this hybrid model dies on an assertion if load makes the token budget cut a "
        "prompt off the chunk grid.",
        _NO_CACHING,
        # A Mamba2 model's cuts are aligned by the async scheduler alone.
        lambda c: c.prefix_caching and c.cuts_prompts and (c.gdn or (c.hybrid and not c.is_async)),
        avoid=workarounds.without_prefix_caching,
        rare=lambda c: c.budget >= 2 * c.length,  # three or more of the longest prompts must meet in a step
    ),
    Fault(
        "hybrid_defrag_memory", ReleaseSpan("plugin-0.19"), "B", "#1294",
        "On a hybrid model, the defragmenter of contiguous PA took about 32 GiB, and ran out of memory.",
        _NO_CONTIGUOUS_PA,
        lambda c: c.hybrid and c.contiguous_pa and names.uses_defragmenter(c.candidate),
    ),
    Fault(
        "engine_ready_timeout", _FROM_26, "A", "logs of richard-rhino/gaudi2-setup",
        "With data parallelism, the server gives up on a start that takes over 600 s.",
        f"Set {READY_TIMEOUT} above the start-up time.",
        lambda c: c.data_parallel and READY_TIMEOUT not in c.env,
    ),
    Fault(
        "lazy_hybrid_crash", _FROM_26, "B", "richard-rhino/gaudi2-setup",
        "In lazy mode, a Gated DeltaNet model dies with `Neither storage attached to input tensor`.",
        _COMPILED,
        lambda c: c.lazy and c.gdn,
    ),
    Fault(
        "lazy_seeded_sampling_crash", _FROM_26, "B", "cookbook platform-findings",
        "In lazy mode on several cards, seeded sampling at full load ended in a segfault about every hour.",
        _COMPILED,
        lambda c: c.lazy and c.several_cards and not c.pooling,
    ),
)
# fmt: on

FAULTS = {fault.code: fault for fault in (*_WRONG_OUTPUT, *_SERVER_DIES)}

# Where `checks/start.py` finds a start failure that only some releases have.
CHECKS_CHUNK_GRID = ReleaseSpan("plugin-0.17")
WARMS_VIDEO = ReleaseSpan("plugin-0.14")
UNSUPPORTED_MODELS = {"nemotron_h": ReleaseSpan(None, "plugin-0.30")}
