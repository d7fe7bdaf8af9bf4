"""What a search must do so that no pick triggers a fault, or makes one likelier than the baseline does."""

import numpy as np

from autotune.core.candidate import Candidate
from autotune.core.messages.finding import Finding, finding
from autotune.core.messages.message import Message
from autotune.engine.bucketing.lookup import Ints, Mask
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.faults.table import FAULTS
from autotune.engine.faults.traits import Traits
from autotune.engine.faults.triggers import MASK_LIMIT, mask_elements, unpadded_batches

_NAN, _PADDING = FAULTS["prompt_bucket_returns_nan"], FAULTS["hybrid_padding_corrupts"]
_BY_PREEMPTION = ("async_preemption_crash", "resumed_request_repeats", "async_step_missed")


def avoid_faults(candidate: Candidate) -> tuple[Candidate, tuple[Message, ...]]:
    """The candidate with the settings that avoid every fault that is an error, and why each changed."""
    said = []
    for fault in FAULTS.values():
        if fault.avoid and fault.applies(Traits(candidate)):
            changed = fault.avoid(candidate) or candidate
            if changes := _changes(candidate, changed):
                text = f"It sets {changes} to avoid a fault of {candidate.settings.engine}. {fault.happens}"
                said.append(Message("fault_avoided", text, fault=fault.code, changes=changes))
                candidate = changed
    return candidate, tuple(said)


def _changes(before: Candidate, after: Candidate) -> str:
    old, new = before.settings, after.settings
    words = [f"{name}={value}" for name, value in after.env.items() if before.env.get(name) != value]
    if new.max_num_batched_tokens != old.max_num_batched_tokens:
        words.append(f"--max-num-batched-tokens {new.max_num_batched_tokens}")
    if new.enable_prefix_caching != old.enable_prefix_caching:
        words.append("--no-enable-prefix-caching")
    if new.kv_cache_dtype != old.kv_cache_dtype:
        words.append(f"--kv-cache-dtype {new.kv_cache_dtype} (QUANT_CONFIG must leave the KV cache out)")
    if new.block_size != old.block_size:
        words.append(f"--block-size {new.block_size}")
    return " and ".join([*words, *new.extra_args[len(old.extra_args) :]])


def faulty_prompt_buckets(candidate: Candidate, shapes: Ints, block_size: int | None = None) -> Mask:
    """Which of these return NaN. `block_size` is the unit of their contexts; by default, the model's own."""
    if not _NAN.applies(Traits(candidate)):
        return np.zeros(len(shapes), dtype=bool)
    return mask_elements(shapes, block_size or Traits(candidate).layout.prompt_block_size) >= MASK_LIMIT


def required_decode_batches(baseline: BucketPlan) -> tuple[int, ...]:
    """Where padding a batch corrupts output, a pick keeps these sizes, each up to its most blocks."""
    return tuple(sorted(unpadded_batches(baseline))) if _PADDING.applies(Traits(baseline.candidate)) else ()


def likelier_faults(
    plan: BucketPlan, baseline: BucketPlan, preemptions: int, baseline_preemptions: int
) -> tuple[Finding, ...]:
    """The faults that load triggers more often under `plan`. The preemptions are of the same traffic."""
    traits, found = Traits(plan.candidate), []
    met = [FAULTS[code] for code in _BY_PREEMPTION if FAULTS[code].applies(traits)]
    if met and preemptions > baseline_preemptions:
        message = f"It preempts {preemptions:,} times, and the baseline {baseline_preemptions:,} (predicted)."
        found.append(finding("fault_likelier", f"{message} {met[0].happens}", met[0].workaround))
    if _PADDING.applies(traits) and (lost := _newly_padded(plan, baseline)):
        message = f"It pads decode batches of {', '.join(map(str, lost))}, which the baseline does not."
        found.append(finding("fault_likelier", f"{message} {_PADDING.happens}", "Keep those batch sizes."))
    return tuple(found)


def _newly_padded(plan: BucketPlan, baseline: BucketPlan) -> list[int]:
    """A batch with more blocks than its own size's largest bucket is padded to a larger size too."""
    own, base = ({batch: blocks for batch, _, blocks in each.decode} for each in (plan, baseline))
    return [
        batch
        for batch in sorted(unpadded_batches(baseline))
        if batch <= plan.inputs.max_num_seqs
        and own.get(batch, 0) < min(base[batch], batch * plan.inputs.blocks_per_seq, plan.top_decode_blocks)
    ]
