"""The speed law of a served model, from the card's peaks and a few fitted constants."""

from functools import lru_cache
from typing import NamedTuple

from autotune.core.candidate import PHASES
from autotune.core.model.full_attention import FullAttention
from autotune.predict.calibration.factors import Factors, StepTable
from autotune.predict.cost.law import SpeedLaw
from autotune.predict.cost.served_model import ServedModel
from autotune.predict.cost.step_table import PhaseTable
from autotune.predict.cost.warmup import stall_seconds


class SpeedConstants(NamedTuple):
    """Of one card. Only the first three differ between cards."""

    compute_efficiency: float  # share of the peak BF16 matrix rate
    link_latency_seconds: float  # per layer and per other card, with tensor parallelism
    link_bytes_per_second: float
    fp8_speedup: float  # of matrix work
    weight_efficiency: float  # share of the peak bandwidth when reading weights
    kv_efficiency: float  # and when reading the KV cache or a recurrent state
    step_seconds: float = 0.0  # host time of a step, which releases that schedule asynchronously hide
    layer_seconds: float = 0.0  # to launch one layer of a forward
    prompt_seconds: float = 0.0  # host time to prepare a prompt's forward
    sequence_seconds: float = 0.0  # host time per sequence in a forward
    expert_seconds: float = 0.0  # for each expert that a forward uses in a layer, beside reading it
    expert_slowdown: float = 1.0  # of the experts' matrix work, against a dense layer's
    scan_efficiency: float = 1.0  # share of the matrix rate that a recurrent layer's scan reaches


# Printed by benchmarks/fit_cost_model.py, which fails if they drift from its fit.
_SHARED = (1.58, 0.904, 0.757, 0.00161, 7.33e-05, 0.00373, 5.66e-05, 1.82e-05, 2.31, 0.0316)
CONSTANTS = {
    "gaudi2": SpeedConstants(0.614, 9.24e-05, 45e9, *_SHARED),
    "gaudi3": SpeedConstants(0.344, 2.26e-05, 146e9, *_SHARED),
}
# Efficiency of compute, of weight reads and of KV reads, then the link's latency and rate.
_FIRST_EDITION = {"gaudi2": (0.608, 0.952, 0.725, 84.6e-6, 45e9), "gaudi3": (0.293, 1.0, 1.0, 146e-6, 146e9)}
_EAGER_SECONDS_PER_LAYER = 0.0005  # assumed: without graphs the host launches every operation


def speed_law(served: ServedModel, factors: Factors) -> SpeedLaw:
    law = _scaled_roofline(served, factors)
    if not factors.table:
        return law
    prompt, decode = phase_tables(served, factors.table)
    stall = factors.table.times.compile_seconds or law.compile
    return law._replace(step=prompt.law.step, compile=stall, ratios=(prompt.grid, decode.grid))


@lru_cache(maxsize=8)
def phase_tables(served: ServedModel, table: StepTable) -> list[PhaseTable]:
    law, times = _scaled_roofline(served, Factors(table.factors)), table.times
    step = law.step if times.shared_seconds is None else times.shared_seconds
    law = law._replace(step=min(step, min(each.seconds for each in times.shapes) / 2))
    return [
        PhaseTable(served, law, phase, [each for each in times.shapes if each.phase == phase])
        for phase in PHASES
    ]


def _scaled_roofline(served: ServedModel, factors: Factors) -> SpeedLaw:
    law = (
        _first_roofline(served)
        if factors.speed_edition == 1
        else roofline(served, CONSTANTS[served.card.name])
    )
    prompt_forward = (law.forward + law.prompt_forward) * factors["prompt_forward"]
    context = (2 * law.attention + law.context_attention) * factors["context_attention"]
    return law._replace(
        step=law.step * factors["step"],
        forward=law.forward * factors["decode_forward"],
        weights=law.weights * factors["weight_read"],
        token=law.token * factors["token"],
        link_token=law.link_token * factors["token"],
        sequence=law.sequence * factors["sequence"],
        attention=law.attention * factors["attention"],
        kv_token=law.kv_token * factors["kv_read"],
        local_kv_token=law.local_kv_token * factors["kv_read"],
        compile=stall_seconds(served, factors),
        prompt_forward=prompt_forward - law.forward * factors["decode_forward"],
        context_attention=context - 2 * law.attention * factors["attention"],
        expert_weights=law.expert_weights * factors["expert_read"],
    )


def roofline(served: ServedModel, fitted: SpeedConstants) -> SpeedLaw:
    """The uncalibrated law, without the price of a compile."""
    model, card, cards, groups = served.model, served.card, served.cards, served.model.layer_groups
    bf16_rate = cards * card.bf16_flops * fitted.compute_efficiency
    matrix_rate = bf16_rate * (fitted.fp8_speedup if served.fp8 else 1)
    read_rate = card.bytes_per_second * fitted.weight_efficiency
    kv_rate = card.bytes_per_second * fitted.kv_efficiency

    used_share = model.active_experts / model.experts if model.experts else 0.0
    work = 2 * (model.dense_parameters + model.expert_parameters * used_share * fitted.expert_slowdown)
    experts = model.expert_parameters / (3 * model.hidden * model.intermediate)  # in all layers
    scan = sum(group.count * group.scan_flops() for group in groups) / fitted.scan_efficiency
    flops = sum(group.count * group.attention_flops() for group in groups)
    pair = flops / (2 if model.cached_layers else 1) / bf16_rate  # a decoder masks half of the pairs
    head = 0 if served.layout.pooling else 2 * model.vocab * model.hidden
    state = 2 * served.state_bytes  # read, and written back
    layer = fitted.layer_seconds + (cards - 1) * fitted.link_latency_seconds
    layer += _EAGER_SECONDS_PER_LAYER if served.mode == "eager" else 0.0
    return SpeedLaw(
        step=0.0 if served.release.async_scheduling else fitted.step_seconds,
        forward=model.layers * layer,
        weights=(served.weights.dense + served.weights.head) / read_rate,
        token=work / matrix_rate + scan / bf16_rate,
        link_token=(cards > 1) * model.layers * 8 * model.hidden / (cards * fitted.link_bytes_per_second),
        sequence=head / bf16_rate + fitted.sequence_seconds + state / kv_rate,
        attention=pair,
        kv_token=served.read_bytes / kv_rate,
        local_kv_token=served.local_read_bytes / kv_rate,
        compile=0.0,
        prompt_forward=fitted.prompt_seconds,
        context_attention=2 * pair * (_context_share(served) - 1),
        expert_weights=served.weights.experts / read_rate + experts / cards * fitted.expert_seconds,
        expert_idle=1 - used_share,
    )


def _first_roofline(served: ServedModel) -> SpeedLaw:
    """The law that calibrations of the first edition multiply, so that they predict what they did."""
    card = served.card
    compute, weights, kv, latency, link = _FIRST_EDITION[card.name]
    constants = SpeedConstants(
        compute_efficiency=compute,
        link_latency_seconds=latency / max(1, served.cards - 1),
        link_bytes_per_second=link,
        fp8_speedup=card.fp8_flops / card.bf16_flops,
        weight_efficiency=weights,
        kv_efficiency=kv,
        sequence_seconds=3.29e-5,
        expert_slowdown=3.3,
    )
    law, host = roofline(served, constants), 0.002275
    experts = law.expert_weights * constants.expert_slowdown
    return law._replace(step=host, forward=law.forward + host, expert_weights=experts)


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
    kept = ("compile", "expert_idle", "ratios")
    return law._replace(**{name: ratio * value for name, value in law._asdict().items() if name not in kept})
