"""Counting a language model's parameters, as vLLM builds it."""

from autotune.core.model.gated_delta_net import GatedDeltaNet
from autotune.core.model.head_attention import HeadAttention
from autotune.core.model.latent_attention import LatentAttention
from autotune.core.model.layers import LayerGroup
from autotune.core.model.mamba2 import Mamba2
from autotune.core.model.shape import ModelShape
from autotune.predict.models.config_keys import ConfigSection
from autotune.predict.models.layer_kinds import is_encoder, layer_types

_UNGATED = {"gpt2", "gpt_bigcode", "gpt_neox", "gptj", "opt", "bloom", "falcon", "mpt", "phi", "starcoder2"}
_UNGATED |= {"nemotron", "nemotron_h", "bert", "roberta", "xlm-roberta"}


def with_parameters(shape: ModelShape, text: ConfigSection) -> ModelShape:
    hidden = shape.hidden
    matrices = 2 if text.model_type in _UNGATED else 3
    dense_layers, routed_layers = _mlp_layers(shape, text)
    dense_width = text.size("intermediate_size_mlp", "dense_intermediate_size", "intermediate") or 4 * hidden
    latent = text.size("moe_latent_size")  # the experts then work in a narrower space
    attention = sum(group.count * _mixer(group, hidden, text) for group in shape.layer_groups)
    per_layer_input = shape.layers * text.size("hidden_size_per_layer_input")
    lookup = per_layer_input * text.size("vocab_size_per_layer_input")
    lookup += shape.max_positions * hidden if is_encoder(text) else 0
    always_used = (
        shape.vocab * hidden * (1 if shape.tied_embeddings else 2)
        + lookup
        + 3 * per_layer_input * hidden
        + (2 * shape.layers + 1) * hidden
        + attention
        + dense_layers * matrices * hidden * dense_width
        + routed_layers * hidden * (matrices * _shared_width(shape, text) + shape.experts + 2 * latent)
    )
    expert = routed_layers * matrices * (latent or hidden) * shape.intermediate
    return shape.but(
        parameters=always_used + expert * shape.experts,
        active_parameters=always_used + expert * shape.active_experts,
        attention_parameters=attention,
        replicated_parameters=hidden * (routed_layers * shape.experts + shape.layers * _latent_width(text)),
        lookup_parameters=lookup,
    )


def _mlp_layers(shape: ModelShape, text: ConfigSection) -> tuple[int, int]:
    """How many layers have a dense MLP, and how many have routed experts."""
    types = layer_types(text)
    if "moe" in types or "mlp" in types:
        return types.count("mlp"), types.count("moe")
    if not shape.experts:
        doubled = text.size("num_kv_shared_layers") if text.values.get("use_double_wide_mlp") else 0
        return shape.layers + doubled, 0
    if text.values.get("enable_moe_block"):
        return shape.layers, shape.layers  # Gemma 4 runs the two side by side
    every = text.size("interleave_moe_layer_step", "decoder_sparse_step", "route_every_n") or 1
    dense = text.size("first_k_dense_replace") or len(text.listed("mlp_only_layers"))
    routed = max(0, shape.layers - dense) // every
    if flags := text.listed("moe_layer_freq"):
        routed = sum(map(bool, flags[: shape.layers]))
    return shape.layers - routed, routed


def _latent_width(text: ConfigSection) -> int:
    rank = text.size("kv_lora_rank")
    return rank and rank + text.size("q_lora_rank") + text.size("qk_rope_head_dim")


def _shared_width(shape: ModelShape, text: ConfigSection) -> int:
    shared_experts = text.size("shared_experts") or int(text.model_type.startswith("llama4"))
    return text.size("shared_width") or shared_experts * shape.intermediate


def _mixer(group: LayerGroup, hidden: int, text: ConfigSection) -> int:
    """One layer's attention, or what stands in its place."""
    if isinstance(group, HeadAttention):
        return _attention(group, hidden, text.model_type)
    if isinstance(group, LatentAttention):
        return _latent_attention(group, hidden, text)
    if isinstance(group, GatedDeltaNet):
        values = group.value_heads * group.value_dim
        projected = group.conv_width + 2 * values + 2 * group.value_heads
        return hidden * projected + group.conv_width * group.conv_kernel
    if isinstance(group, Mamba2):
        projected = group.conv_width() + 2 * group.heads * group.head_dim + group.heads
        return hidden * projected + group.conv_width() * (group.conv_kernel + 1)
    return 0


def _attention(group: HeadAttention, hidden: int, model_type: str) -> int:
    queries = group.heads * group.head_dim
    projected = queries + 2 * group.kv_heads * group.head_dim
    gate = queries if model_type.startswith(("qwen3_5", "qwen3_next")) else 0
    biases = projected if model_type.startswith("qwen2") else 0
    norms = 2 * group.head_dim if model_type.startswith("qwen3") else 0
    return hidden * (projected + queries + gate) + biases + norms


def _latent_attention(group: LatentAttention, hidden: int, text: ConfigSection) -> int:
    heads, rank, query_rank = group.heads, group.kv_lora_rank, text.size("q_lora_rank")
    plain, rotary, value = group.qk_nope_head_dim, group.qk_rope_head_dim, group.v_head_dim
    query = (query_rank or hidden) * heads * (plain + rotary) + hidden * query_rank
    return query + hidden * (rank + rotary) + rank * heads * (plain + value) + heads * value * hidden
