"""Findings about reachable shapes that would compile under traffic."""

from collections.abc import Iterator

import numpy as np

from autotune.core.candidate import PHASES, Phase
from autotune.core.messages.finding import Finding, finding
from autotune.core.messages.wording import plural
from autotune.engine.bucketing.lookup import Ints
from autotune.engine.bucketing.plan import BucketPlan, as_array
from autotune.engine.coverage import reach
from autotune.engine.coverage.advice import how_to_cover
from autotune.engine.coverage.cover import gaps
from autotune.engine.coverage.guards import guard_buckets
from autotune.engine.coverage.windows import window_gaps
from autotune.engine.faults.avoid import faulty_prompt_buckets
from autotune.engine.releases import first_release
from autotune.engine.variables import SKIP_WARMUP, is_padding_aware, skips_warmup
from autotune.engine.wording import as_printed, some, trigger

_SHARING_SEEN = 2  # with prefix caching, decode block counts of twice the cache have been reported


def gap_findings(plan: BucketPlan, bound: int | None) -> Iterator[Finding]:
    if skips_warmup(plan.candidate):
        yield _warmup_skipped(plan)
        return
    if not plan.warms_buckets:  # a pooling model, which has a finding of its own
        return
    for phase in PHASES:
        shapes, runs, avoidable = gaps(plan, phase, bound)
        if phase == "prompt" and (fatal := runs[:, 1] < plan.layout.chunk_size).any():
            yield _with_examples(_fatal_gap(plan), plan, phase, shapes[fatal], runs[fatal])
        if avoidable.any():
            found = _avoidable(plan, phase, shapes[avoidable], bound)
            yield _with_examples(found, plan, phase, shapes[avoidable], runs[avoidable])
        if not avoidable.all():
            found = finding(f"{phase}_shapes_uncoverable", *_why_unavoidable(plan, phase))
            yield _with_examples(found, plan, phase, shapes[~avoidable], runs[~avoidable])
    yield from _windows(plan, bound)
    yield from _shared_blocks(plan)


def _fatal_gap(plan: BucketPlan) -> Finding:
    return finding(
        "hybrid_gap_crash",
        f"On a hybrid model, a one-token chunk that no prompt bucket covers runs below the chunk size, "
        f"{plan.layout.chunk_size}, and kills the server.",
        "Cover every context with a bucket file from `autotune sweep`.",
    )


def _windows(plan: BucketPlan, bound: int | None) -> Iterator[Finding]:
    """Its evidence lists every such shape, since a preset's header must."""
    if not len(shapes := window_gaps(plan, bound)):
        return
    rows: dict[tuple[int, int], list[int]] = {}
    for batch, _, blocks, window in shapes.tolist():
        rows.setdefault((batch, window), []).append(blocks)
    layers = "chunked-attention" if plan.layout.chunked_attention else "sliding-window"
    yield finding(
        "window_shapes_unwarmed",
        f"A decode pads a second block list for the {layers} layers, and warm-up sees one size of it for "
        f"each bucket. Traffic can reach {plural(len(shapes), 'other shape')} (batch, 1, blocks, second "
        "list). Each compiles while requests wait, with nothing in the log.",
        "`autotune sweep` finds a list that warms those of your traffic.",
        (f"({batch}, 1, {blocks}, {window})" for (batch, window), blocks in sorted(rows.items())),
    )


def _warmup_skipped(plan: BucketPlan) -> Finding:
    # Eager mode is a choice that no bucket config can undo, and it compiles no whole graphs.
    eager = skips_warmup(plan.candidate.but(env={}))
    cause = "--enforce-eager" if eager else SKIP_WARMUP
    message = f"{cause} leaves all {plan.count:,} buckets unwarmed: each compiles on its first request."
    fix = f"Remove {cause}. If the start takes too long, use fewer buckets."
    return finding("warmup_skipped", message, fix, severity="warning" if eager else "error")


def _with_examples(found: Finding, plan: BucketPlan, phase: Phase, shapes: Ints, runs: Ints) -> Finding:
    """The simplest, a middling and the most extreme of the shapes."""
    order = np.lexsort((shapes[:, 1], shapes[:, 2], shapes[:, 0]))
    picks = order[np.linspace(0, len(order) - 1, 3).astype(int)]
    lines = []
    for i in picks:
        shape, padded = (as_printed(plan.release, phase, each[i]) for each in (shapes, runs))
        how = "is not warmed" if shape == padded else f"runs unwarmed as {padded}"
        lines.append(f"{shape} {how}: {trigger(plan, phase, shapes[i])}")
    return found.but(evidence=tuple(dict.fromkeys(lines)), trigger=trigger(plan, phase, shapes[picks[0]]))


def _avoidable(plan: BucketPlan, phase: Phase, shapes: Ints, bound: int | None) -> Finding:
    code = f"{phase}_shapes_uncovered"
    message = f"Traffic can reach {phase} shapes that are never warmed. Each compiles while requests wait."
    top = plan.top_decode_blocks
    if phase == "decode" and not plan.release.decode_in_tokens and shapes[:, 2].max() > top:
        code = "decode_blocks_above_top"
        raw = plan.release.fallback_blocks != "cache" and plan.release.decode_overflow == "raw"
        message = (
            f"The largest decode bucket has {top:,} blocks, but a batch can reach "
            f"{reach.most_decode_blocks(plan, bound):,}. Above it, "
            + (
                "each step runs at its raw size, so every new count compiles."
                if raw
                else "steps compile under traffic."
            )
        )
    if not plan.release.logs_misses:
        message += f" {plan.release.id} logs nothing when this happens."
    return finding(code, message, how_to_cover(plan, phase, bound))


def _why_unavoidable(plan: BucketPlan, phase: Phase) -> tuple[str, str]:
    release, inputs = plan.release, plan.inputs
    if phase == "decode":
        most, unit = reach.most_coverable_blocks(plan), "tokens" if release.decode_in_tokens else "blocks"
        file_helps = release.reads_bucket_file and inputs.strategy != "file"
        by_file = "A bucket file can cover them: see `autotune sweep`."
        return (
            f"{'Ranges' if file_helps else 'Buckets'} of {release.id} cannot both warm and fit the fullest "
            f"decode batches (up to about {most:,} {unit} can be covered).",
            by_file if file_helps else "Lower --max-num-seqs or --max-model-len.",
        )
    if plan.family.has_context_range:
        if inputs.strategy != "file" and release.prompt_overhang:
            guard = guard_buckets(plan)[:1]
            sound = not faulty_prompt_buckets(plan.candidate, as_array(guard)).any()
            how = f"with {some(release, phase, guard)}" if sound else "at a lower token budget"
            return (
                "No ranges can warm the last chunk of the longest prompts, or a length off the block grid.",
                f"A bucket file can, {how}. Otherwise keep "
                f"--max-model-len and --max-num-batched-tokens multiples of {inputs.block_size}, and prompts "
                "a block short of the model length.",
            )
        return (
            f"{release.id} filters out the buckets that would cover the last chunk of the longest prompts.",
            f"Keep --max-model-len at least {inputs.block_size} tokens above the longest prompt.",
        )
    if release.v1:
        return (
            f"{release.id} warms a prompt chunk's context only with prefix caching, and only while query "
            "plus context fit the token budget.",
            "Turn prefix caching on and raise --max-num-batched-tokens to the model length, or upgrade.",
        )
    if not is_padding_aware(plan.candidate):
        upgrade = f"Use {first_release(lambda row: row.padding_aware == 'default')} or later."
        return (
            "Without padding-aware scheduling, one long prompt among short ones pads to a bucket above the "
            "token budget, which is not warmed and may not fit in memory.",
            upgrade if release.padding_aware == "absent" else "Pass --use-padding-aware-scheduling.",
        )
    return (
        "Some prompts pad to more than the token budget, and the engine lists no such bucket.",
        f"Raise --max-num-batched-tokens, and keep it a multiple of {inputs.block_size}.",
    )


def _shared_blocks(plan: BucketPlan) -> Iterator[Finding]:
    inputs, top = plan.inputs, plan.top_decode_blocks
    if not inputs.prefix_caching or inputs.contiguous_pa or plan.release.decode_in_tokens:
        return
    possible = min(inputs.max_num_seqs * inputs.blocks_per_seq, _SHARING_SEEN * inputs.cache_blocks)
    if possible > max(top, inputs.cache_blocks):
        raises = plan.family.lists_blocks_above_cache
        yield finding(
            "shared_blocks_above_top",
            "With prefix caching a shared block counts once per request, so a decode batch can pass "
            f"the cache size. The largest decode bucket has {top:,} blocks; {possible:,} are plausible.",
            f"If requests share long prefixes, {f'add a decode bucket of {possible:,} blocks, ' * raises}"
            "lower --max-num-seqs or turn prefix caching off.",
        )
