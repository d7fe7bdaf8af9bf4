"""The bytes of a model's weights on one card, as the plugin holds them."""

from typing import NamedTuple

from autotune.core.candidate import Candidate
from autotune.core.model.head_attention import HeadAttention
from autotune.core.model.shape import ModelShape
from autotune.engine.layout import is_pooling
from autotune.engine.variables import is_fp8
from autotune.predict.cost.tower import loads_tower


class Weights(NamedTuple):
    dense: float  # of the decoder layers' matrices that every token uses
    experts: float  # of the routed experts, whether each is split over the cards or they are shared out
    head: float  # of the output head, also where it is the embedding table
    total: float
    bits: float  # of a parameter in the bulk of the layers


def activation_bytes(candidate: Candidate) -> int:
    return 4 if candidate.settings.dtype in ("float32", "float") else 2


def weights_of(candidate: Candidate, model: ModelShape) -> Weights:
    """Embeddings, the output head and the tower are never quantized."""
    cards, plain = candidate.settings.tensor_parallel_size, activation_bytes(candidate)
    attention_bits, mlp_bits, expert_bits = _held_bits(candidate, model)
    attention = model.attention_parameters + _copied_parameters(model, cards)
    mlp = model.dense_parameters - model.attention_parameters
    dense = (attention * attention_bits + mlp * mlp_bits) / 8
    experts = model.expert_parameters * expert_bits / 8
    table = model.vocab * model.hidden * plain
    head = 0 if is_pooling(candidate.settings) else table
    tower = model.tower.parameters if model.tower and loads_tower(candidate, model) else 0
    unread = table + (tower + model.lookup_parameters) * plain
    total = dense + experts + unread + (0 if model.tied_embeddings else head)
    bits = expert_bits if model.experts else mlp_bits
    return Weights(dense / cards, experts / cards, head / cards, total / cards, bits)


def _held_bits(candidate: Candidate, model: ModelShape) -> list[float]:
    """For attention, dense MLPs and routed experts."""
    stored, plain = model.quantization, 8 * activation_bytes(candidate)
    if stored is None:
        return [8 if is_fp8(candidate) or model.fp8_checkpoint else plain] * 3
    bits = [stored.attention_bits, stored.mlp_bits, stored.expert_bits]
    packed_mxfp4 = candidate.env.get("HPU_MXFP4_NATIVE") == "1"
    if (stored.method == "mxfp4" and not packed_mxfp4) or (stored.integer and min(bits) == 8):
        bits = [16] * 3  # the plugin unpacks these as it loads them
    return [each if each < 16 else 8 if is_fp8(candidate) else plain for each in bits]


def _copied_parameters(model: ModelShape, cards: int) -> int:
    """The copies beyond the first of what cannot be split over the cards."""
    kv_heads = sum(
        group.count * 2 * max(0, cards - group.kv_heads) * group.head_dim * model.hidden
        for group in model.layer_groups
        if isinstance(group, HeadAttention)
    )
    return kv_heads + (cards - 1) * model.replicated_parameters
