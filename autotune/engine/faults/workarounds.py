"""The changes of settings that avoid faults."""

from collections.abc import Callable

from autotune.core.candidate import Candidate
from autotune.engine import variables as names
from autotune.engine.bucketing.spacing import round_up
from autotune.engine.faults.traits import Traits, least_token_budget
from autotune.engine.faults.triggers import MASK_LIMIT
from autotune.engine.layout import USUAL_BLOCK_SIZE, layout_of
from autotune.engine.memory import blocks_override, with_blocks_override

_BUDGET_STEPS = (1024, 256)  # multiples of every chunk size; attention slicing needs the first


def with_variable(name: str, value: str) -> Callable[[Candidate], Candidate]:
    return lambda candidate: candidate.but(env=candidate.env | {name: value})


def without_prefix_caching(candidate: Candidate) -> Candidate:
    return candidate.but(settings=candidate.settings.but(enable_prefix_caching=False))


def without_contiguous_pa(candidate: Candidate) -> Candidate:
    """Prefix caching, which contiguous PA overruled, stays off."""
    off = {names.CONTIGUOUS_PA: "false"} | {
        name: "false" for name in ("VLLM_DEFRAG",) if name in candidate.env
    }
    return without_prefix_caching(candidate).but(env=candidate.env | off)


def with_bf16_cache(candidate: Candidate) -> Candidate:
    return _with_blocks_scaled(candidate.but(settings=candidate.settings.but(kv_cache_dtype="auto")), 1, 2)


def _with_blocks_scaled(candidate: Candidate, old: int, new: int) -> Candidate:
    """A stated cache keeps its memory when a block grows from `old` to `new`."""
    stated = candidate.settings.kv_blocks, blocks_override(candidate.settings)
    pinned, forced = (blocks and max(1, blocks * old // new) for blocks in stated)
    return candidate.but(settings=with_blocks_override(candidate.settings.but(kv_blocks=pinned), forced))


def with_usual_block_size(candidate: Candidate) -> Candidate | None:
    settings = candidate.settings
    changed = candidate.but(settings=settings.but(block_size=USUAL_BLOCK_SIZE))
    if Traits(changed).kernel_block_too_large:
        return None
    old, new = (layout_of(each).scheduler_block_size for each in (candidate, changed))
    return _with_blocks_scaled(changed, old, new)


def with_whole_prompts(candidate: Candidate) -> Candidate | None:
    """None where a whole prompt of the model length would return NaN instead."""
    settings = candidate.settings
    budget = max(settings.max_num_batched_tokens, round_up(settings.max_model_len, settings.block_size))
    args = (*settings.extra_args, "--no-enable-chunked-prefill")
    return with_small_masks(
        candidate.but(settings=settings.but(max_num_batched_tokens=budget, extra_args=args))
    )


def with_small_masks(candidate: Candidate) -> Candidate | None:
    """Query tiling where the release has it, else a budget within which no bucket's mask overflows."""
    traits = Traits(candidate)
    if _largest_mask(traits, traits.budget) < MASK_LIMIT:
        return candidate
    if traits.release.query_tiling:
        return with_variable(names.QUERY_TILING, "true")(candidate)
    least = least_token_budget(candidate)[0]
    for step in _BUDGET_STEPS:
        for budget in range(traits.budget // step * step, least - 1, -step):
            if _largest_mask(traits, budget) < MASK_LIMIT:
                return candidate.but(settings=candidate.settings.but(max_num_batched_tokens=budget))
    return None


def _largest_mask(traits: Traits, budget: int) -> int:
    """Of any bucket that the engine's filters let through: query and context may both reach the length."""
    length = round_up(traits.length, traits.layout.prompt_block_size)
    query = min(budget, length)
    return max(budget * query, 0 if traits.pooling else query * (length + query))
