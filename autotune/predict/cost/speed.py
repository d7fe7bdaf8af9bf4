"""The speed law of a served model, from the card's peaks and a few fitted constants."""

from typing import Any, NamedTuple

import numpy as np

from autotune.core.candidate import Phase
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
    read_rate = cards * card.bytes_per_second * fitted.weight_efficiency

    head = model.vocab * model.hidden
    dense, routed = _layer_parameters(served)
    used_share = model.active_experts / model.experts if model.experts else 0.0
    work = 2 * (dense + routed * used_share * fitted.expert_slowdown)
    pair = served.attention_flops / 2 / bf16_rate  # half of the pairs are masked
    linked_layers = model.layers if cards > 1 else 0
    link_token = linked_layers * 8 * model.hidden / (cards * fitted.link_bytes_per_second)
    forward = fitted.overhead_seconds / 2 + linked_layers * fitted.link_latency_seconds
    if served.mode == "eager":
        forward += model.layers * _EAGER_SECONDS_PER_LAYER
    kv_rate = card.bytes_per_second * fitted.kv_efficiency
    state = 2 * served.state_bytes / kv_rate  # read, and written back
    routed_bytes = routed * served.weight_bytes * fitted.expert_slowdown
    return SpeedLaw(
        step=fitted.overhead_seconds / 2 * factors["step"],
        forward=forward * factors["decode_forward"],
        weights=(dense * served.weight_bytes + 2 * head) / read_rate * factors["weight_read"],
        token=work / matrix_rate * factors["token"],
        link_token=link_token * factors["token"],
        sequence=(2 * head / bf16_rate + fitted.sequence_seconds + state) * factors["sequence"],
        attention=pair * factors["attention"],
        kv_token=served.block_bytes / served.block_size / kv_rate * factors["kv_read"],
        compile=stall_seconds(served, factors),
        prompt_forward=forward * (factors["prompt_forward"] - factors["decode_forward"]),
        context_attention=2 * pair * (factors["context_attention"] - factors["attention"]),
        expert_weights=routed_bytes / read_rate * factors["expert_read"],
        expert_idle=1.0 - used_share,
    )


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
        else _decode_seconds(law, batch, served.decode_tokens(buckets))
    )
    return seconds


def _layer_parameters(served: ServedModel) -> tuple[float, float]:
    """The decoder layers' parameters that every token uses, and those of the routed experts."""
    model = served.model
    idle_experts = model.experts - model.active_experts
    routed = (
        (model.parameters - model.active_parameters) * model.experts / idle_experts if idle_experts else 0.0
    )
    return model.parameters - served.embedding_parameters - routed, routed
