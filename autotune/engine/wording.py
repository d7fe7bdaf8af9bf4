"""Shapes in words, as the release prints them and as the requests that cause them."""

from collections.abc import Sequence

from autotune.core.candidate import Phase
from autotune.core.messages.wording import plural
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.releases import Release

_LISTED = 4


def as_printed(release: Release, phase: Phase, shape: Sequence[int]) -> tuple[int, ...]:
    """A pair for the two-dimensional releases, otherwise the triple."""
    batch, query, blocks = (int(value) for value in shape)
    if release.dimensions == 3:
        return batch, query, blocks
    return batch, query if phase == "prompt" else blocks


def some(release: Release, phase: Phase, shapes: Sequence[Sequence[int]]) -> str:
    shown = ", ".join(str(as_printed(release, phase, shape)) for shape in shapes[:_LISTED])
    return shown + (f" and {len(shapes) - _LISTED:,} more" if len(shapes) > _LISTED else "")


def trigger(plan: BucketPlan, phase: Phase, shape: Sequence[int]) -> str:
    """The traffic that leads to a shape."""
    inputs, (count, query, blocks) = plan.inputs, (int(value) for value in shape)
    if phase == "decode":
        running = f"{plural(count, 'request')} decoding"
        if plan.release.decode_in_tokens:
            return f"{running}, the longest at {plural(blocks, 'token')}"
        if inputs.contiguous_pa:
            return f"{running} while block {blocks - 1:,} of the cache is in use"
        each = min(blocks * inputs.block_size // count, inputs.max_model_len - 1)
        return f"{running} at about {each:,} tokens each"
    before = blocks * inputs.block_size - (inputs.block_size - 1 if plan.release.v1 and blocks else 0)
    prompt = f"a prompt of {plural(before + query, 'token')}"
    if before:
        prompt += f" with the first {before:,} already {'computed' if plan.release.v1 else 'cached'}"
    return prompt + (f", batched with {plural(count - 1, 'shorter one')}" if count > 1 else "")
