"""What is left for the KV cache, and what to do when that is not enough."""

from dataclasses import dataclass

from autotune.core.candidate import Candidate, ModelShape
from autotune.core.errors import InputError
from autotune.core.result import Memory, Status
from autotune.core.units import GIB
from autotune.engine.bucketing.plan import plan_buckets
from autotune.engine.memory import profile_shape, split_memory
from autotune.engine.variables import GRAPH_RESERVE, graph_reserve_share
from autotune.predict.calibration.factors import Factors
from autotune.predict.cost import footprint
from autotune.predict.cost.deployment import Deployment, deployment_of

_CARD_COUNTS = (1, 2, 4, 8)  # one server
_SMALL_CACHE = 1024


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


def profile_tokens(candidate: Candidate, deployment: Deployment) -> int:
    if deployment.release.profile == "none":
        return 0
    # Prompt buckets, which shape the profile run, do not depend on the cache: a rough size will do.
    rough = split_memory(candidate, free_gib(deployment, Factors(), 0), deployment.block_bytes)[1]
    plan = plan_buckets(candidate, candidate.settings.kv_blocks or max(rough, _SMALL_CACHE))
    batch, query, _ = profile_shape(plan) or (0, 0, 0)
    return batch * query


def free_gib(deployment: Deployment, factors: Factors, profiled_tokens: int) -> float:
    """After loading the weights and the profile run."""
    taken = footprint.weights_gib(deployment, factors) + footprint.profile_gib(
        deployment, factors, profiled_tokens
    )
    return footprint.total_gib(deployment, factors) - taken


def size_cache(candidate: Candidate, deployment: Deployment, factors: Factors) -> Cache:
    settings, tokens = candidate.settings, profile_tokens(candidate, deployment)
    _check_heads(deployment.model, deployment.cards)
    free = free_gib(deployment, factors, tokens)
    split, blocks = split_memory(candidate, free, deployment.block_bytes)
    blocks = settings.kv_blocks or blocks
    if free <= 0 or blocks * settings.block_size < settings.max_model_len:
        raise _refusal(candidate, deployment, factors, free, blocks)
    memory = split.but(
        total=footprint.total_gib(deployment, factors),
        weights=footprint.weights_gib(deployment, factors),
        kv_cache=blocks * deployment.block_bytes / GIB,
    )
    return Cache(blocks, memory, (split.graph_reserve or 0.0) + (split.margin or 0.0))


def _divides(model: ModelShape, cards: int) -> bool:
    return model.heads % cards == 0 and (model.kv_heads % cards == 0 or cards % model.kv_heads == 0)


def _check_heads(model: ModelShape, cards: int) -> None:
    if not _divides(model, cards):
        usable = ", ".join(str(count) for count in range(1, 9) if _divides(model, count))
        raise InputError(
            f"The {model.heads} attention heads and {model.kv_heads} KV heads of {model.name} "
            f"cannot be divided over {cards} cards.",
            f"Set --tensor-parallel-size to one of {usable}.",
        )


def _refusal(
    candidate: Candidate, deployment: Deployment, factors: Factors, free: float, blocks: int
) -> DoesNotFitError:
    settings, name = candidate.settings, deployment.model.name
    cards = f"{deployment.cards} {deployment.card.title} card{'s' if deployment.cards > 1 else ''}"
    weights, total = footprint.weights_gib(deployment, factors), footprint.total_gib(deployment, factors)
    if weights >= total:
        return DoesNotFitError(
            f"{name} is too large for {cards}: "
            f"its weights need {weights:.0f} GiB a card, of {total:.0f} GiB.",
            _sentence(_larger_setups(candidate, deployment) or ["use a smaller model"]),
        )
    if free <= 0:
        return DoesNotFitError(
            f"The profile run of {name} would need {total - weights - free:.0f} GiB, "
            f"and its weights leave {total - weights:.0f} GiB on {cards}.",
            "Lower VLLM_PROMPT_BS_BUCKET_MAX, VLLM_PROMPT_SEQ_BUCKET_MAX or --max-num-batched-tokens.",
        )
    tokens = blocks * settings.block_size
    fixes = [f"set --max-model-len to {tokens} or less"] if tokens else []
    if settings.kv_blocks:
        fixes.append(f"raise --kv-blocks to {-(-settings.max_model_len // settings.block_size)}")
    else:
        fixes += _larger_setups(candidate, deployment)
        fixes += ["raise --gpu-memory-utilization"] if settings.gpu_memory_utilization < 0.9 else []
        fixes += [f"lower {GRAPH_RESERVE}"] if graph_reserve_share(candidate) > 0.1 else []
    return DoesNotFitError(
        f"The KV cache of {name} on {cards} would hold {tokens} tokens, "
        f"fewer than one request of --max-model-len {settings.max_model_len}.",
        _sentence(fixes or ["use a smaller model"]),
        "kv_cache_too_small",
    )


def _larger_setups(candidate: Candidate, deployment: Deployment) -> list[str]:
    """For BF16 and for FP8, the fewest cards that hold the model and its longest request."""
    settings, fixes = candidate.settings, []
    for quantization in (settings.quantization, "inc")[: 1 if deployment.fp8 else 2]:
        for cards in (count for count in _CARD_COUNTS if count >= deployment.cards):
            changed = settings.but(tensor_parallel_size=cards, quantization=quantization)
            if changed != settings and _holds(candidate.but(settings=changed), deployment.model):
                flags = [f"--tensor-parallel-size {cards}"] if cards != deployment.cards else []
                flags += ["FP8 (--quantization inc)"] if quantization != settings.quantization else []
                fixes.append(f"use {' with '.join(flags)}")
                break
    return fixes


def _holds(candidate: Candidate, model: ModelShape) -> bool:
    deployment, settings = deployment_of(candidate, model), candidate.settings
    free = free_gib(deployment, Factors(), profile_tokens(candidate, deployment))
    blocks = split_memory(candidate, free, deployment.block_bytes)[1]
    return _divides(model, deployment.cards) and blocks * settings.block_size >= settings.max_model_len


def _sentence(fixes: list[str]) -> str:
    text = ", or ".join(fixes)
    return f"{text[0].upper()}{text[1:]}."
