"""Seconds per forward at a padded shape: compiled inside the replay, and run by numpy on arrays."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numba.extending import register_jitable

from autotune.core.traffic import Floats

# Column 0 holds the sizes, row 0 the contexts, and the rest measured over roofline time. Empty: all 1.
RatioGrid: TypeAlias = Floats


class SpeedLaw(NamedTuple):
    """A roofline for one model on one group of cards. Times are in seconds."""

    step: float  # once per scheduler step, whatever it holds
    forward: float  # once per forward
    weights: float  # to read the weights once, less the routed experts
    token: float  # matrix work per token
    link_token: float  # traffic between cards per token
    sequence: float  # output head and sampling per sequence
    attention: float  # per pair of a query token and a token that it attends to
    kv_token: float  # to read one token's keys and values
    compile: float  # the stall when an unwarmed shape first runs
    prompt_forward: float = 0.0  # what a prompt forward costs on top of `forward`
    context_attention: float = 0.0  # what a pair with a context token costs on top of `attention`
    expert_weights: float = 0.0  # to read every routed expert once
    expert_idle: float = 0.0  # the chance that one token passes one expert by
    local_kv_token: float = 0.0  # the same in layers with a window or a chunk, which `kv_token` leaves out
    ratios: tuple[RatioGrid, RatioGrid] | None = None  # of prompts and of decodes, if a probe measured them


@register_jitable
def prompt_seconds(law: SpeedLaw, batch: int, query: int, context_tokens: int) -> float:
    tokens = batch * query
    weights = law.weights
    if law.expert_weights > 0:
        weights += law.expert_weights * (1 - law.expert_idle**tokens)
    matrices: float = np.maximum(law.token * tokens, weights)
    own = law.attention * tokens * query
    reads = (law.kv_token + law.local_kv_token) * batch
    context = ((2 * law.attention + law.context_attention) * tokens + reads) * context_tokens
    overhead = law.forward + law.prompt_forward + law.link_token * tokens + law.sequence * batch
    return overhead + matrices + own + context


@register_jitable
def decode_seconds(law: SpeedLaw, batch: int, kv_tokens: int, local_kv_tokens: int = 0) -> float:
    """Both are padded totals over the batch: of the block list, and of the second one of a window."""
    weights = law.weights
    if law.expert_weights > 0:
        weights += law.expert_weights * (1 - law.expert_idle**batch)
    matrices: float = np.maximum(law.token * batch, weights)
    reads = law.kv_token * kv_tokens + law.local_kv_token * local_kv_tokens
    return law.forward + matrices + reads + (law.link_token + law.sequence) * batch
