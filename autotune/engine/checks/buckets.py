"""Findings about the listed buckets: those that are dropped, never warmed, too large or too many."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from autotune.core.candidate import PHASES, Bucket, Phase
from autotune.core.messages.finding import Finding, finding
from autotune.core.messages.wording import plural
from autotune.core.units import format_seconds
from autotune.engine.bucketing.axes import axes_of
from autotune.engine.bucketing.limits import CACHES_THAT_FIT, UNFILTERED_TOKENS_THAT_FIT
from autotune.engine.bucketing.plan import BucketPlan, as_buckets
from autotune.engine.coverage.advice import how_to_cover
from autotune.engine.variables import PROMPT_BATCH, is_padding_aware
from autotune.engine.wording import as_printed, some

# Reported warm-up runs from about 1 s a bucket for a small model to 14 s for Llama 4 Maverick.
_SECONDS_PER_BUCKET = (1, 14)
_MANY_BUCKETS, _FAR_TOO_MANY_BUCKETS = 100, 500  # at those rates: minutes, and up to two hours
_WIDE_GAP_SHARE, _WIDE_GAP_BLOCKS = 0.4, 8  # near a doubling, and long enough to cost time


def bucket_findings(plan: BucketPlan) -> Iterator[Finding]:
    yield from _decode_too_large(plan)
    yield from _prompt_too_large(plan)
    yield from _dropped_from_file(plan) if plan.strategy == "file" else _over_budget(plan)
    if plan.warms_buckets:
        for phase in PHASES:
            yield from _never_warmed(plan, phase)
        yield from _many(plan)
    yield from _wide_gaps(plan)


def _decode_too_large(plan: BucketPlan) -> Iterator[Finding]:
    if not plan.decode:
        return
    inputs, release = plan.inputs, plan.release
    top = max(plan.decode, key=lambda bucket: (bucket[2], bucket[0]))
    blocks = top[0] * top[2] // inputs.block_size if release.decode_in_tokens else top[2]
    far_above = blocks > CACHES_THAT_FIT * inputs.cache_blocks and blocks > inputs.block_size
    missing = inputs.contiguous_pa and plan.family.lists_blocks_above_cache and blocks > inputs.cache_blocks
    if not (far_above or missing):
        return
    if release.decode_in_tokens:
        fix = "Lower --max-num-seqs or VLLM_DECODE_SEQ_BUCKET_MAX."
    elif plan.strategy == "file":
        fix = f"Cap the file's decode blocks at the cache size, {inputs.cache_blocks}."
    else:
        fix = f"Cap decode blocks near the cache size, {inputs.cache_blocks}. {how_to_cover(plan, 'decode')}"
    yield finding(
        "decode_bucket_above_cache",
        f"Decode bucket {as_printed(release, 'decode', top)} spans {blocks:,} blocks, "
        f"{blocks / inputs.cache_blocks:.1f} times the {inputs.cache_blocks:,} in the KV cache. "
        + ("Such buckets can run out of memory in warm-up." if far_above else "Those blocks do not exist."),
        fix,
        severity="error" if far_above and not release.decode_in_tokens else "warning",
    )


def _prompt_too_large(plan: BucketPlan) -> Iterator[Finding]:
    if not plan.prompt or plan.family.enforces_token_budget:
        return
    inputs, tokens = plan.inputs, plan.buckets("prompt")[:, :2].prod(axis=1)
    if tokens.min() > inputs.max_num_batched_tokens:
        # The padding-aware scheduler never admits a prompt that pads past the budget.
        risk = (
            "no prompt can be scheduled" if is_padding_aware(plan.candidate) else "it may run out of memory"
        )
        smallest = as_printed(plan.release, "prompt", plan.prompt[int(tokens.argmin())])
        yield finding(
            "token_budget_ignored",
            f"Even the smallest prompt bucket, {smallest}, has {tokens.min():,} tokens, above the "
            f"token budget of {inputs.max_num_batched_tokens:,}. The engine warms them all "
            f"regardless, and {risk}.",
            "Lower VLLM_PROMPT_BS_BUCKET_MIN and VLLM_PROMPT_SEQ_BUCKET_MIN, or raise "
            "--max-num-batched-tokens.",
        )
    elif tokens.max() > max(2 * UNFILTERED_TOKENS_THAT_FIT, inputs.max_num_batched_tokens):
        largest = as_printed(plan.release, "prompt", plan.prompt[int(tokens.argmax())])
        yield finding(
            "prompt_bucket_too_large",
            f"Prompt bucket {largest} has {tokens.max():,} tokens. The engine also profiles at that "
            "size, which takes memory from the KV cache, or runs out of it.",
            "Lower VLLM_PROMPT_BS_BUCKET_MAX.",
        )


def _dropped_from_file(plan: BucketPlan) -> Iterator[Finding]:
    inputs = plan.inputs

    def kept(bucket: Bucket) -> bool:
        return plan.keeps_prompt(bucket) if bucket[1] != 1 else inputs.contiguous_pa or bucket[0] <= bucket[2]

    if lost := [bucket for bucket in plan.candidate.bucket_list or () if not kept(bucket)]:
        yield finding(
            "buckets_dropped",
            f"The engine drops {plural(len(lost), 'bucket')} of the file: "
            f"{some(plan.release, 'prompt', lost)}.",
            f"A prompt bucket must fit the token budget ({inputs.max_num_batched_tokens}) and the model "
            f"length ({inputs.max_model_len}); a decode bucket needs at least as many blocks as its "
            "batch size.",
        )


def _over_budget(plan: BucketPlan) -> Iterator[Finding]:
    """Only where the user asked for prompt batches: the defaults always ask for more than fits."""
    inputs = plan.inputs
    if PROMPT_BATCH not in inputs.env or plan.max_prompt_batch == 1 or plan.release.decode_in_tokens:
        return
    batches, queries = list(axes_of(inputs, plan.ranges).values())[:2]
    over = [
        (batch, query, 0)
        for batch in batches
        for query in queries
        if batch * query > inputs.max_num_batched_tokens
    ]
    if over and over[0] not in plan.prompt:
        yield finding(
            "buckets_over_token_budget",
            f"The token budget of {inputs.max_num_batched_tokens:,} drops "
            f"{plural(len(over), 'pair')} of batch size and length: "
            f"{some(plan.release, 'prompt', over)}. Early plugin builds kept such buckets, and "
            "failed on them with a ValueError.",
            "To batch that many tokens, raise --max-num-batched-tokens.",
        )


def _never_warmed(plan: BucketPlan, phase: Phase) -> Iterator[Finding]:
    listed = plan.buckets(phase)
    if np.array_equal(listed, plan.warmed(phase)):
        return
    warmed, runs = set(as_buckets(plan.warmed(phase))), as_buckets(plan.warmup_shapes(phase))
    missed = [
        (bucket, run) for bucket, run in zip(as_buckets(listed), runs, strict=True) if bucket not in warmed
    ]
    if missed:
        yield finding(
            "buckets_never_warmed",
            f"Warm-up never runs {len(missed):,} of the {len(listed):,} {phase} buckets: their dummy "
            "steps land in other buckets. A request that lands in one compiles.",
            _how_to_warm(plan, phase),
            tuple(
                f"{as_printed(plan.release, phase, bucket)} is warmed as "
                f"{as_printed(plan.release, phase, run)}"
                for bucket, run in missed[:3]
            ),
        )


def _how_to_warm(plan: BucketPlan, phase: Phase) -> str:
    if not plan.family.has_context_range:
        return f"Keep lengths multiples of {plan.inputs.block_size}, and set each minimum to its step."
    if phase == "decode":
        return "Keep each decode bucket's blocks between twice its batch size and the cache size."
    return (
        "For each query, list at most one context that reaches the model length. Keep batch sizes within "
        "VLLM_PROMPT_BS_BUCKET_MAX"
        + (", and at 1 with a context." if plan.release.context_runs_alone else ".")
    )


def _many(plan: BucketPlan) -> Iterator[Finding]:
    if plan.count < _MANY_BUCKETS:
        return
    least, most = (format_seconds(plan.count * seconds) for seconds in _SECONDS_PER_BUCKET)
    batches, _, blocks = (len(np.unique(column)) for column in plan.buckets("decode").T)
    yield finding(
        "many_buckets",
        f"Every cold start warms {len(plan.prompt):,} prompt and {len(plan.decode):,} decode buckets "
        f"({plural(batches, 'batch size')}, {plural(blocks, 'context size')}). "
        "At the 1 to 14 s a bucket that others have "
        f"reported, that is {least} to {most}.",
        "Use larger steps, and size the start-up probe for it. `autotune predict` estimates the time for "
        "your model; `autotune sweep --max-warmup 5m` finds buckets that fit.",
        severity="warning" if plan.count >= _FAR_TOO_MANY_BUCKETS else "note",
    )


def _wide_gaps(plan: BucketPlan) -> Iterator[Finding]:
    """The exp strategy's gaps are wide by design, whatever the traffic."""
    wide = _WIDE_GAP_BLOCKS * plan.inputs.block_size
    for phase in PHASES if plan.strategy == "exp" else ():
        buckets = plan.buckets(phase)
        if not len(buckets):
            continue
        batch, column, unit = (
            (buckets[0, 0], 1, "tokens") if phase == "prompt" else (buckets[-1, 0], 2, "blocks")
        )
        values = np.unique(buckets[buckets[:, 0] == batch, column]).tolist()
        steps = [(1 - (low + 1) / high, low, high) for low, high in pairwise(values) if high - low >= wide]
        share, low, high = max(steps, default=(0, 0, 0))
        if share >= _WIDE_GAP_SHARE:
            yield finding(
                "heavy_padding",
                f"A {phase} step of {low + 1:,} {unit} pads to {high:,}: {share:.0%} is padding.",
                "`autotune sweep` places buckets where your traffic is."
                + (" The pad strategy bounds padding too." if "pad" in plan.release.strategies else ""),
            )
