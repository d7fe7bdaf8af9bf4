"""What is left for the KV cache, and what to do when that is not enough."""

from dataclasses import dataclass

from autotune.core.candidate import Candidate
from autotune.core.errors import InputError
from autotune.core.model.shape import ModelShape
from autotune.core.result import Memory, Status
from autotune.core.units import GIB
from autotune.engine.bucketing.plan import plan_buckets
from autotune.engine.memory import BLOCKS_OVERRIDE, blocks_override, profile_shape, split_memory
from autotune.engine.variables import GRAPH_RESERVE, graph_reserve_share
from autotune.predict.calibration.factors import Factors
from autotune.predict.cost import footprint
from autotune.predict.cost.served_model import ServedModel, served_model

_CARD_COUNTS = (1, 2, 4, 8)  # one server
_WORKING_GIB = 2.0  # a guess at what forwards need, which the advice leaves free
_SMALL_CACHE = 1024  # blocks; any size at which the engine can list its buckets


class DoesNotFitError(InputError):
    """The engine would not start on these cards."""

    def __init__(self, cause: str, fix: str = "", status: Status = "out_of_memory") -> None:
        super().__init__(cause, fix)
        self.status = status


@dataclass(frozen=True)
class Cache:
    blocks: int
    memory: Memory
    room_gib: float  # the reserve and the margin: all that graphs and workspace can use


def profile_tokens(candidate: Candidate, served: ServedModel) -> int:
    if served.release.profile == "none":
        return 0
    # Prompt buckets, which shape the profile run, do not depend on the cache: a rough size will do.
    rough = split_memory(candidate, free_gib(served, Factors(), 0), served.pool)[1]
    plan = plan_buckets(candidate, candidate.settings.kv_blocks or max(rough, _SMALL_CACHE))
    batch, query, _ = profile_shape(plan) or (0, 0, 0)
    return batch * query


def free_gib(served: ServedModel, factors: Factors, profiled_tokens: int) -> float:
    """After loading the weights and the profile run."""
    taken = footprint.weights_gib(served, factors) + footprint.profile_gib(served, factors, profiled_tokens)
    return footprint.total_gib(served, factors) - taken


def size_cache(candidate: Candidate, served: ServedModel, factors: Factors) -> Cache:
    settings, tokens = candidate.settings, profile_tokens(candidate, served)
    _check_heads(served.model, served.cards)
    free = free_gib(served, factors, tokens)
    split, blocks = split_memory(candidate, free, served.pool)
    blocks = settings.kv_blocks or blocks
    # A pinned count is the user's word that the model runs. A caveat says that its weights should not fit.
    overruled = settings.kv_blocks and is_too_large(served, factors)
    if (free <= 0 and not overruled) or not _holds_longest(served, blocks, settings.max_model_len):
        raise _refusal(candidate, served, factors, free, blocks)
    cache, state = blocks * served.block_bytes / GIB, served.pool.state_gib(settings.max_num_seqs)
    reserve, margin = split.graph_reserve or 0.0, split.margin or 0.0
    forced = blocks_override(settings) and not settings.kv_blocks
    if forced and cache > free:
        raise DoesNotFitError(
            f"{BLOCKS_OVERRIDE} {blocks} asks for {cache:.1f} GiB of KV cache a card, and the weights of "
            f"{served.model.name} leave {free:.1f} GiB on {served.card.title}.",
            "Remove it, and sweep again if it came with a bucket file.",
        )
    # The engine's budget leaves these out, so they eat into the margin and then the reserve.
    if (state or forced) and not overruled:
        if cache + state > free:
            raise _state_refusal(candidate, served, free - cache)
        reserve = min(reserve, free - cache - state)
        margin = free - cache - state - reserve
    memory = Memory(
        total=footprint.total_gib(served, factors),
        weights=footprint.weights_gib(served, factors),
        kv_cache=cache + state,
        graph_reserve=reserve,
        margin=margin,
    )
    return Cache(blocks, memory, reserve + margin)


def is_too_large(served: ServedModel, factors: Factors) -> bool:
    return footprint.weights_gib(served, factors) >= footprint.total_gib(served, factors)


def _holds_longest(served: ServedModel, blocks: int, length: int) -> bool:
    return not served.block_bytes or blocks >= served.layout.blocks_held(length)


def _state_refusal(candidate: Candidate, served: ServedModel, left_gib: float) -> DoesNotFitError:
    sequences, pool = candidate.settings.max_num_seqs, served.pool
    each = pool.state_gib(1) - pool.state_gib(0)
    most = int((left_gib - _WORKING_GIB - pool.state_gib(0)) / each)
    fixes = [f"set --max-num-seqs to {most} or less"] if most > 0 else []
    fixes.append("lower --kv-blocks" if candidate.settings.kv_blocks else "lower --gpu-memory-utilization")
    return DoesNotFitError(
        f"The recurrent state of {served.model.name} needs {pool.state_gib(sequences):.1f} GiB a card for "
        f"--max-num-seqs {sequences}. The engine takes it on top of the KV cache, which leaves "
        f"{max(left_gib, 0):.1f} GiB.",
        _sentence(fixes),
    )


def _divides(model: ModelShape, cards: int) -> bool:
    return all(group.divides_over(cards) for group in model.layer_groups)


def _check_heads(model: ModelShape, cards: int) -> None:
    if not _divides(model, cards):
        usable = ", ".join(str(count) for count in range(1, 9) if _divides(model, count))
        heads = (
            "heads" if model.other_layers else f"{model.heads} attention heads and {model.kv_heads} KV heads"
        )
        raise InputError(
            f"The {heads} of {model.name} cannot be divided over {cards} cards.",
            f"Set --tensor-parallel-size to one of {usable}.",
        )


def _refusal(
    candidate: Candidate, served: ServedModel, factors: Factors, free: float, blocks: int
) -> DoesNotFitError:
    settings, name = candidate.settings, served.model.name
    cards = f"{served.cards} {served.card.title} card{'s' if served.cards > 1 else ''}"
    weights, total = footprint.weights_gib(served, factors), footprint.total_gib(served, factors)
    share = f" a card, of {total:.0f} GiB"
    if served.device == "cpu":
        cards, share = "the CPU", f", and a rehearsal is planned within {total:.0f} GiB"
    if weights >= total:
        return DoesNotFitError(
            f"{name} is too large for {cards}: its weights need {weights:.0f} GiB{share}.",
            _sentence(_larger_setups(candidate, served) or ["use a smaller model"]),
        )
    if free <= 0:
        return DoesNotFitError(
            f"The profile run of {name} would need {total - weights - free:.0f} GiB, "
            f"and its weights leave {total - weights:.0f} GiB on {cards}.",
            "Lower VLLM_PROMPT_BS_BUCKET_MAX, VLLM_PROMPT_SEQ_BUCKET_MAX or --max-num-batched-tokens.",
        )
    tokens = max(0, blocks - served.layout.state_groups) * served.layout.scheduler_block_size
    fixes = [f"set --max-model-len to {tokens} or less"] if tokens else []
    if settings.kv_blocks:
        fixes.append(f"raise --kv-blocks to {served.layout.blocks_held(settings.max_model_len)}")
    else:
        fixes += _larger_setups(candidate, served)
        # Only towards the engine's defaults: beyond them, warm-up is likelier to run out of memory.
        fixes += ["raise --gpu-memory-utilization"] if settings.gpu_memory_utilization < 0.9 else []
        fixes += [f"lower {GRAPH_RESERVE}"] if graph_reserve_share(candidate) > 0.1 else []
    return DoesNotFitError(
        f"The KV cache of {name} on {cards} would hold {tokens} tokens, "
        f"fewer than one request of --max-model-len {settings.max_model_len}.",
        _sentence(fixes or ["use a smaller model"]),
        "kv_cache_too_small",
    )


def _larger_setups(candidate: Candidate, served: ServedModel) -> list[str]:
    """For BF16 and for FP8, the fewest cards that hold the model and its longest request."""
    if served.device == "cpu":
        return []  # more ranks share the same memory, and INC needs a card
    settings, fixes = candidate.settings, []
    for quantization in (settings.quantization, "inc")[: 1 if served.weights.bits <= 8 else 2]:
        for cards in (count for count in _CARD_COUNTS if count >= served.cards):
            changed = settings.but(tensor_parallel_size=cards, quantization=quantization)
            if changed != settings and _holds(candidate.but(settings=changed), served.model):
                flags = [f"--tensor-parallel-size {cards}"] if cards != served.cards else []
                flags += ["FP8 (--quantization inc)"] if quantization != settings.quantization else []
                fixes.append(f"use {' with '.join(flags)}")
                break
    return fixes


def _holds(candidate: Candidate, model: ModelShape) -> bool:
    served, settings = served_model(candidate, model), candidate.settings
    free = free_gib(served, Factors(), profile_tokens(candidate, served))
    blocks = split_memory(candidate, free, served.pool)[1]
    return (
        free > 0 and _divides(model, served.cards) and _holds_longest(served, blocks, settings.max_model_len)
    )


def _sentence(fixes: list[str]) -> str:
    text = ", or ".join(fixes)
    return f"{text[0].upper()}{text[1:]}."
