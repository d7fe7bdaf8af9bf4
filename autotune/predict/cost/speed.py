"""The speed law of a served model, from the card's peaks and a few fitted constants."""

from typing import Any, NamedTuple

import numpy as np

from autotune.core.candidate import Phase
from autotune.core.model.full_attention import FullAttention
from autotune.core.traffic import Floats, Ints
from autotune.predict.calibration.factors import Factors
from autotune.predict.cost.law import SpeedLaw, decode_seconds, prompt_seconds
from autotune.predict.cost.served_model import ServedModel
from autotune.predict.cost.warmup import stall_seconds


class SpeedConstants(NamedTuple):
    compute_efficiency: float  # share of the peak matrix rate
    weight_efficiency: float  # share of the peak bandwidth when reading weights
    kv_efficiency: float  # and when reading the KV cache
    overhead_seconds: float  # host time of a step with one forward
    sequence_seconds: float  # host time per sequence in a forward
    link_latency_seconds: float  # per layer, with tensor parallelism
    link_bytes_per_second: float
    expert_slowdown: float  # of routed experts against dense layers


# Printed by benchmarks/fit_cost_model.py, which fails if they drift from its fit.
CONSTANTS = {
    "gaudi2": SpeedConstants(0.608, 0.952, 0.725, 0.00455, 3.29e-5, 84.6e-6, 45e9, 3.3),
    "gaudi3": SpeedConstants(0.293, 1.0, 1.0, 0.00455, 3.29e-5, 146e-6, 146e9, 3.3),
}
_EAGER_SECONDS_PER_LAYER = 0.0005  # assumed: without graphs the host launches every operation
# numpy runs the scalar functions on whole arrays.
_prompt_seconds: Any = prompt_seconds
_decode_seconds: Any = decode_seconds


def speed_law(served: ServedModel, factors: Factors, constants: SpeedConstants | None = None) -> SpeedLaw:
    model, card, cards = served.model, served.card, served.cards
    fitted = constants or CONSTANTS[card.name]
    bf16_rate = cards * card.bf16_flops * fitted.compute_efficiency
    matrix_rate = bf16_rate * (card.fp8_flops / card.bf16_flops if served.fp8 else 1)
    read_rate = card.bytes_per_second * fitted.weight_efficiency

    head = 0 if served.layout.pooling else model.vocab * model.hidden
    dense, routed = model.dense_parameters, model.expert_parameters
    used_share = model.active_experts / model.experts if model.experts else 0.0
    work = 2 * (dense + routed * used_share * fitted.expert_slowdown)
    scan = sum(group.count * group.scan_flops() for group in model.layer_groups)
    flops = sum(group.count * group.attention_flops() for group in model.layer_groups)
    pair = flops / (2 if model.cached_layers else 1) / bf16_rate  # a decoder masks half of the pairs
    context = factors["context_attention"] * _context_share(served)
    linked_layers = model.layers if cards > 1 else 0
    link_token = linked_layers * 8 * model.hidden / (cards * fitted.link_bytes_per_second)
    forward = fitted.overhead_seconds / 2 + linked_layers * fitted.link_latency_seconds
    if served.mode == "eager":
        forward += model.layers * _EAGER_SECONDS_PER_LAYER
    kv_rate = card.bytes_per_second * fitted.kv_efficiency
    state = 2 * served.state_bytes / kv_rate  # read, and written back
    routed_bytes = served.weights.experts * fitted.expert_slowdown
    return SpeedLaw(
        step=fitted.overhead_seconds / 2 * factors["step"],
        forward=forward * factors["decode_forward"],
        weights=(served.weights.dense + served.weights.head) / read_rate * factors["weight_read"],
        token=(work / matrix_rate + scan / bf16_rate) * factors["token"],
        link_token=link_token * factors["token"],
        sequence=(2 * head / bf16_rate + fitted.sequence_seconds + state) * factors["sequence"],
        attention=pair * factors["attention"],
        kv_token=served.read_bytes / kv_rate * factors["kv_read"],
        compile=stall_seconds(served, factors),
        prompt_forward=forward * (factors["prompt_forward"] - factors["decode_forward"]),
        context_attention=2 * pair * (context - factors["attention"]),
        expert_weights=routed_bytes / read_rate * factors["expert_read"],
        expert_idle=1.0 - used_share,
        local_kv_token=served.local_read_bytes / kv_rate * factors["kv_read"],
    )


def _context_share(served: ServedModel) -> float:
    """Window layers mask a prompt's context and so still pay for it. Only Gemma 4's drop it."""
    if served.model.model_type != "gemma4":
        return 1.0
    groups = served.model.layer_groups
    flops = [group.count * group.attention_flops() for group in groups]
    full = sum(each for group, each in zip(groups, flops, strict=True) if isinstance(group, FullAttention))
    return full / sum(flops)


def slowed(law: SpeedLaw, ratio: float) -> SpeedLaw:
    """The law of a card on which every step takes `ratio` times as long."""
    return SpeedLaw(*(ratio * seconds for seconds in law))._replace(
        compile=law.compile, expert_idle=law.expert_idle
    )


def forward_seconds(served: ServedModel, law: SpeedLaw, phase: Phase, buckets: Ints) -> Floats:
    batch = buckets[:, 0].astype(np.float64)
    seconds: Floats = (
        _prompt_seconds(law, batch, buckets[:, 1], buckets[:, 2] * served.block_size)
        if phase == "prompt"
        else _decode_seconds(law, batch, served.decode_tokens(buckets), served.local_tokens(buckets))
    )
    return seconds
