"""How the engine divides a card's memory, and which graphs it captures within its budget."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from autotune.core.candidate import PHASES, Bucket, Candidate, EngineSettings, Phase
from autotune.core.errors import InputError
from autotune.core.model.shape import ModelShape
from autotune.core.result import Memory
from autotune.core.units import GIB
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.flags import flag_value, parse_count, without_flags
from autotune.engine.layout import compact_gdn, layout_of
from autotune.engine.releases import get_release
from autotune.engine.variables import enforces_eager, graph_reserve_share, is_lazy, read_share, skips_warmup

GraphSize = Callable[[Phase, Bucket], float]
_DEFAULT_ORDER = {"prompt": "min_tokens", "decode": "max_bs"}
_SPARE_SLOTS = 2
_CAPTURE_SIZE = "--max-cudagraph-capture-size"
BLOCKS_OVERRIDE = "--num-gpu-blocks-override"


class BlockPool(NamedTuple):
    """Bytes on one card."""

    block_bytes: int  # of one of the scheduler's blocks, with the recurrent state that it carries
    dummy_bytes: int  # kept back from the budget
    slot_bytes: int = 0  # of one slot of compact state, which the budget leaves out
    slots_per_sequence: int = 0

    def state_gib(self, max_num_seqs: int) -> float:
        return (max_num_seqs * self.slots_per_sequence + _SPARE_SLOTS) * self.slot_bytes / GIB


def block_pool(candidate: Candidate, model: ModelShape, element_bytes: int) -> BlockPool:
    layout, cards = layout_of(candidate), candidate.settings.tensor_parallel_size
    dummies = get_release(candidate.settings.engine).dummy_blocks
    block = layout.scheduler_block_size * model.kv_bytes_per_token(cards, element_bytes)
    if not (layout.hybrid and model.recurrent):
        return BlockPool(block, dummies * block)
    # Each attention layer is paired with one recurrent layer of every group, whose page is padded to its own.
    slot = model.cached_layers * model.recurrent.state_bytes_per_sequence(cards)
    dummy = dummies * (block + block // model.cached_layers * model.recurrent.count)
    if compact_gdn(candidate):
        return BlockPool(block, dummy, slot, layout.state_groups)
    return BlockPool(block + slot, dummy)


def split_memory(candidate: Candidate, free_gib: float, pool: BlockPool | int) -> tuple[Memory, int]:
    """Divide what is free after loading and profiling. The block count ignores a pinned `kv_blocks`.

    For a plain model, the bytes of a block will do as `pool`.
    """
    if isinstance(pool, int):
        pool = BlockPool(pool, pool * get_release(candidate.settings.engine).dummy_blocks)
    free = max(free_gib, 0.0)
    usable = free * candidate.settings.gpu_memory_utilization
    reserve = usable * graph_reserve_share(candidate)
    # Without a KV cache, vLLM still counts one block.
    blocks = int(((usable - reserve) * GIB - pool.dummy_bytes) // pool.block_bytes) if pool.block_bytes else 1
    if (override := blocks_override(candidate.settings)) is not None:
        blocks = override
    return Memory(kv_cache=usable - reserve, graph_reserve=reserve, margin=free - usable), max(blocks, 0)


def blocks_override(settings: EngineSettings) -> int | None:
    """The cache size that the engine is told to take, whatever memory it finds."""
    stated = flag_value(settings.extra_args, BLOCKS_OVERRIDE)
    return parse_count(stated, BLOCKS_OVERRIDE) if stated else None


def states_cache_size(settings: EngineSettings) -> bool:
    return bool(settings.kv_blocks or blocks_override(settings))


def with_blocks_override(settings: EngineSettings, blocks: int | None) -> EngineSettings:
    if blocks == blocks_override(settings):
        return settings
    kept = without_flags(settings.extra_args, {BLOCKS_OVERRIDE})
    return settings.but(extra_args=(*kept, *((BLOCKS_OVERRIDE, str(blocks)) if blocks else ())))


def without_cache_size(settings: EngineSettings) -> EngineSettings:
    """For comparing settings whose cache sizes are compared apart."""
    return with_blocks_override(settings, None).but(kv_blocks=None)


def profile_shape(plan: BucketPlan) -> Bucket | None:
    """The prompt that the fork runs before it sizes the cache. The plugin runs none."""
    rule, inputs = plan.release.profile, plan.inputs
    if rule == "none":
        return None
    if rule == "longest":
        query = min(max(bucket[1] for bucket in plan.prompt), inputs.max_num_batched_tokens)
        return min(inputs.max_num_seqs, inputs.max_num_batched_tokens // query), query, 0
    batch, query = plan.ranges["PROMPT_BS"][2], plan.ranges["PROMPT_SEQ"][2]
    return batch, query if rule == "maxima" else max(1, min(query, inputs.max_num_batched_tokens // batch)), 0


def graph_token_limit(candidate: Candidate) -> int | None:
    """In lazy mode, the plugin keeps no graph of a prompt of more tokens than this, with its context."""
    settings = candidate.settings
    if not get_release(settings.engine).v1 or not is_lazy(candidate):
        return None
    stated = flag_value(settings.extra_args, _CAPTURE_SIZE)
    return parse_count(stated, _CAPTURE_SIZE) if stated else settings.max_num_batched_tokens


def capture_order(plan: BucketPlan, phase: Phase) -> list[Bucket]:
    buckets = plan.prompt if phase == "prompt" else plan.decode
    if plan.release.graph_prompt_ratio is None:
        return list(reversed(buckets))
    name, second = f"VLLM_GRAPH_{phase.upper()}_STRATEGY", 1 if phase == "prompt" else 2
    order = plan.candidate.env.get(name, _DEFAULT_ORDER[phase])
    if order == "min_tokens":
        return sorted(buckets, key=lambda bucket: (bucket[0] * bucket[second], bucket[second], bucket[0]))
    if order == "max_bs":
        return sorted(buckets, key=lambda bucket: (-bucket[0], bucket[second]))
    raise InputError(f"{name}={order} stops the engine in warm-up.", "Set it to min_tokens or max_bs.")


@dataclass
class _Walk:
    """One phase's way through its capture order."""

    phase: Phase
    order: list[Bucket]
    captured: dict[Bucket, float] = field(default_factory=dict)
    used: float = 0.0
    weight: float = 0.001  # as in the engine, which divides by it

    def capture(self, available: float, graph_gib: GraphSize) -> None:
        for bucket in self.order:
            weight = bucket[0] * bucket[1]
            if bucket in self.captured or weight / self.weight * self.used >= available:
                continue
            size = self.captured[bucket] = graph_gib(self.phase, bucket)
            available -= size
            self.used += size
            self.weight += weight


def captured_graphs(
    plan: BucketPlan, budget_gib: float, graph_gib: GraphSize
) -> dict[Phase, dict[Bucket, float]]:
    """What a release with a graph budget captures in lazy mode, in capture order, with sizes in GiB."""
    candidate, ratio = plan.candidate, plan.release.graph_prompt_ratio
    if ratio is None or not is_lazy(candidate) or enforces_eager(candidate) or skips_warmup(candidate):
        return {phase: {} for phase in PHASES}
    ratio = read_share(candidate.env, "VLLM_GRAPH_PROMPT_RATIO", ratio)
    walks = [_Walk(phase, capture_order(plan, phase)) for phase in PHASES]
    for walk, share in zip(walks, (ratio, 1 - ratio), strict=True):
        walk.capture(share * budget_gib, graph_gib)
    unfinished = [walk for walk in walks if len(walk.captured) < len(walk.order)]
    if len(unfinished) == 1 and unfinished[0].phase in plan.release.second_walk:
        unfinished[0].capture(budget_gib - sum(walk.used for walk in walks), graph_gib)
    return {walk.phase: walk.captured for walk in walks}
