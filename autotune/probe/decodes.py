"""The decode bucket that running sequences are in, and how many more lead to one that is not yet timed."""

from collections.abc import Container, Sequence

import numpy as np

from autotune.core.traffic import Ints
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.bucketing.windows import run_windows, window_blocks
from autotune.engine.variables import uses_defragmenter
from autotune.measure.benchmarks.stress import longest_request
from autotune.predict.replay.config import defrag_threshold

Shape = tuple[int, ...]
CACHE_SHARE = 0.9  # the most that a probe fills, so that nothing is preempted
SHORT_PROMPT = 16
_STAGE_TOKENS = 30  # that a sequence writes while one shape is timed
_OUTPUT_ROOM = 1024
_LEAST_GROWTH = 0.08  # of the cache in use, or a fine list would take all the time at its low end


def knows_decode_blocks(plan: BucketPlan) -> bool:
    """Under contiguous PA the highest block id counts, which depends on all that the server ran before."""
    return not (plan.contiguous_pa and plan.release.v1 and not uses_defragmenter(plan.candidate))


def filling_prompt(plan: BucketPlan) -> int:
    """The length at which a full batch fills the cache, or else the longest that leaves room to decode."""
    longest, layout = longest_request(plan), plan.layout
    blocks = CACHE_SHARE * plan.kv_blocks / plan.candidate.settings.max_num_seqs - layout.state_groups
    even = max(int(blocks * layout.scheduler_block_size), 4 * layout.scheduler_block_size)
    return max(1, min(even, longest - min(_OUTPUT_ROOM, longest // 2)))


def padded_decodes(plan: BucketPlan, batches: Sequence[Ints]) -> list[Shape | None]:
    """For each list of sequence lengths, the shape that runs, or None if that cannot be told."""
    layout, tokens = plan.layout, plan.release.decode_in_tokens
    blocks = [-(-lengths // layout.decode_block_size) for lengths in batches]
    held = np.array([each.max() for each in batches] if tokens else [each.sum() for each in blocks])
    shapes = np.column_stack([[len(each) for each in batches], np.ones_like(held), held + plan.contiguous_pa])
    padded = plan.pad("decode", shapes, held)[0]
    known = padded[:, 2] <= plan.top_decode_blocks
    if plan.contiguous_pa and plan.release.v1:  # the defragmenter leaves some holes
        holes = defrag_threshold(plan)
        known &= plan.pad("decode", shapes + np.array([0, 0, holes]), held)[0][:, 2] - padded[:, 2] <= holes
    if layout.window_blocks:
        own = np.array([window_blocks(layout, each).sum() for each in blocks])
        padded = run_windows(plan, padded, shapes[:, 2] if plan.window_list_by_highest_id else own)
    return [tuple(shape) if sure else None for shape, sure in zip(padded.tolist(), known, strict=True)]


def sequences_to_add(plan: BucketPlan, running: Sequence[int], prompt: int, timed: Container[Shape]) -> int:
    """The fewest prompts of this length that lead to a new shape and stay in it for a while, or 0."""
    settings, layout = plan.candidate.settings, plan.layout
    full_batches = {min(batch, settings.max_num_seqs) for batch, _, _ in plan.decode}
    counts, batches = [], []
    for count in range(1, settings.max_num_seqs - len(running) + 1):
        if prompt <= SHORT_PROMPT and len(running) + count not in full_batches:
            continue  # these cost nothing, and a full batch is right even if the buckets are not as stated
        if prompt > SHORT_PROMPT and count * prompt < _LEAST_GROWTH * sum(running):
            continue
        steps = count * prompt // settings.max_num_batched_tokens + 1  # they all decode meanwhile
        lengths = np.concatenate(
            [np.array(running, np.int64) + steps, np.full(count, prompt + steps // 2 + 1)]
        )
        later = lengths + _STAGE_TOKENS
        held = (-(-later // layout.scheduler_block_size) + layout.state_groups).sum()
        if held > CACHE_SHARE * plan.kv_blocks:
            break
        counts.append(count)
        batches += [lengths, later]
    shapes = padded_decodes(plan, batches) if batches else []
    steady = zip(counts, shapes[::2], shapes[1::2], strict=True)
    return next((count for count, now, then in steady if now and now == then and now not in timed), 0)
