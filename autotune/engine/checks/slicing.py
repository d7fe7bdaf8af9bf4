"""Attention slicing, which the pad strategy switches on. It masks only PAD_MAX of a prompt's padding."""

from collections.abc import Iterator

from autotune.core.messages.finding import Finding, finding
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.bucketing.spacing import ceil_div, round_up
from autotune.engine.coverage.cover import worst_prompt_padding
from autotune.engine.faults.traits import Traits
from autotune.engine.variables import EXPONENTIAL, SLICING, STRATEGY, read_integer

_CHUNK_UNIT = 1024  # the engine rounds its chunk up to this, and refuses a lower threshold
_FIX = f"Set {SLICING}=false."


def slicing_findings(plan: BucketPlan) -> Iterator[Finding]:
    inputs = plan.inputs
    if not Traits(plan.candidate).slices_attention:
        return

    def setting(name: str, default: int) -> int:
        stated = read_integer(inputs.env, name)
        return default if stated is None else stated

    threshold = setting("VLLM_HPU_FSDPA_SLICE_SEQ_LEN_THLD", min(inputs.max_num_batched_tokens, 8192))
    chunk = round_up(setting("VLLM_HPU_FSDPA_SLICE_CHUNK_SIZE", threshold // 2), _CHUNK_UNIT)
    query_pad = setting("VLLM_PROMPT_QUERY_BUCKET_PAD_MAX", ceil_div(inputs.max_num_batched_tokens, 4))
    context_pad = setting(
        "VLLM_PROMPT_CTX_BUCKET_PAD_MAX", ceil_div(inputs.max_num_batched_tokens, inputs.block_size)
    )
    stops = {
        f"{EXPONENTIAL} is set": EXPONENTIAL in inputs.env,
        f"its threshold of {threshold} tokens (by default the token budget) is too low; 1024 is the least": (
            threshold < _CHUNK_UNIT or threshold <= inputs.block_size
        ),
        f"its chunk size of {chunk} is not between the block size and the threshold": (
            not inputs.block_size < chunk <= threshold
        ),
        "VLLM_PROMPT_QUERY_BUCKET_PAD_MAX is below the block size": query_pad < inputs.block_size,
    }
    if cause := next((cause for cause, holds in stops.items() if holds), None):
        message = f"{STRATEGY}=pad turns on attention slicing, which stops the start because {cause}."
        yield finding("slicing_stops_start", message, _FIX)
        return
    masked = (round_up(query_pad, chunk), round_up(max(0, context_pad) * inputs.block_size, chunk))
    worst = worst_prompt_padding(plan, threshold)
    unmasked = [
        f"{name} padding reaches {padding:,} tokens, and {limit:,} are masked"
        for name, padding, limit in zip(("Query", "Context"), worst, masked, strict=True)
        if padding > limit
    ]
    if unmasked:
        yield finding(
            "slicing_corrupts_output",
            f"{STRATEGY}=pad turns on attention slicing, which masks only PAD_MAX of the padding. "
            "These buckets pad by more, so the model attends to padding and its output is corrupt.",
            _FIX,
            tuple(unmasked),
        )
