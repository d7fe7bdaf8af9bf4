"""A model's shape, from the keys of its config.json."""

from collections.abc import Mapping
from typing import Any

from autotune.core.errors import InputError
from autotune.core.model.shape import ModelShape

Config = Mapping[str, Any]

# Each figure's usual key first, then what GPT-2, OPT, Falcon, MPT, GLM, T5 and others call it.
_KEYS = {
    "layers": ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "decoder_layers"),
    "hidden": ("hidden_size", "n_embd", "n_embed", "d_model", "dim"),
    "heads": ("num_attention_heads", "n_head", "n_heads", "num_heads", "decoder_attention_heads"),
    "kv_heads": ("num_key_value_heads", "num_kv_heads", "n_head_kv", "n_kv_heads", "multi_query_group_num"),
    "head_dim": ("head_dim", "kv_channels", "d_kv"),
    "intermediate": ("intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size", "d_ff", "hidden_dim"),
    "vocab": ("vocab_size", "padded_vocab_size"),
    "positions": ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "n_ctx"),
    "experts": ("num_local_experts", "num_experts", "n_routed_experts"),
    "active_experts": ("num_experts_per_tok", "experts_per_token", "moe_topk"),
}
_TEXT_SECTIONS = ("text_config", "llm_config", "language_config")
_MEDIA_SECTIONS = ("vision_config", "audio_config", "visual", "vision_tower")
_UNGATED = {"gpt2", "gpt_bigcode", "gpt_neox", "gptj", "opt", "bloom", "falcon", "mpt", "phi", "starcoder2"}
_TIED_UNLESS_STATED = {"gpt2", "gpt_bigcode", "opt", "bloom", "falcon", "mpt", "starcoder2", "cohere"}
_POOLING_HEADS = ("Classification", "MaskedLM", "QuestionAnswering", "RewardModel")
_LARGEST_FIGURE = 2**31  # no real size comes near it
_VLLM_FALLBACK_POSITIONS = 2048  # what vLLM assumes of a config that states no length


def shape_from_config(name: str, config: Config) -> ModelShape:
    text = _text_section(config)
    layers, hidden, heads, vocab = (
        _required(name, text, figure) for figure in ("layers", "hidden", "heads", "vocab")
    )
    kind = str(text.get("model_type", ""))
    experts = _figure(name, text, "experts")
    dense_width = _figure(name, text, "intermediate") or 4 * hidden
    shape = ModelShape(
        name=name,
        layers=layers,
        hidden=hidden,
        heads=heads,
        kv_heads=_kv_heads(name, text) or heads,
        head_dim=_figure(name, text, "head_dim") or max(1, hidden // heads),
        intermediate=(_whole(name, text, "moe_intermediate_size") if experts else 0) or dense_width,
        vocab=vocab,
        max_positions=_positions(name, text),
        parameters=0,
        active_parameters=0,
        experts=experts if experts > 1 else 0,
        active_experts=min(experts, _figure(name, text, "active_experts") or 1) if experts > 1 else 0,
        tied_embeddings=bool(
            text.get("tie_word_embeddings", kind in _TIED_UNLESS_STATED or kind.startswith("gemma"))
        ),
        fp8_checkpoint=_stores_fp8(text.get("quantization_config")),
        unmodelled=_unmodelled(config, text),
    )
    return _with_latent_cache(_with_parameters(shape, text, dense_width), text)


def _text_section(config: Config) -> Config:
    for key in _TEXT_SECTIONS:
        if isinstance(config.get(key), Mapping):
            return {**config, **config[key]}
    return config


def _whole(name: str, config: Config, key: str) -> int:
    """0 when the key is absent. Of a list with one figure per layer, the largest."""
    value = config.get(key) or 0
    if isinstance(value, list) and all(isinstance(item, int) for item in value):
        value = max(value)
    if not isinstance(value, int | float) or not 0 <= value < _LARGEST_FIGURE or value != int(value):
        raise InputError(
            f"The config.json of {name} gives {key} as {str(value)[:40]!r}, which is not a usable size.",
            "Correct the file, or download it again.",
        )
    return int(value)


def _figure(name: str, config: Config, figure: str) -> int:
    return next((value for key in _KEYS[figure] if (value := _whole(name, config, key))), 0)


def _required(name: str, config: Config, figure: str) -> int:
    value = _figure(name, config, figure)
    if not value:
        raise InputError(
            f"The config.json of {name} has no {_KEYS[figure][0]}.",
            "Give a transformer language model, or a folder with a config.json that states this key.",
        )
    return value


def _kv_heads(name: str, config: Config) -> int:
    if config.get("multi_query") and not config.get("new_decoder_architecture"):
        return 1
    return _figure(name, config, "kv_heads")


def _positions(name: str, config: Config) -> int:
    """The longest sequence that vLLM accepts: most kinds of rope scaling stretch it."""
    positions = _figure(name, config, "positions") or _VLLM_FALLBACK_POSITIONS
    rope = config.get("rope_scaling") or config.get("rope_parameters")
    if not isinstance(rope, Mapping) or "gemma3" in str(config.get("model_type")):
        return positions
    kind, factor = rope.get("rope_type", rope.get("type")), rope.get("factor")
    if kind in ("su", "longrope", "llama3") or not isinstance(factor, int | float) or not 1 < factor < 1e4:
        return positions
    if kind == "yarn":
        positions = _whole(name, rope, "original_max_position_embeddings") or positions
    return int(positions * factor)


def _with_parameters(shape: ModelShape, config: Config, dense_width: int) -> ModelShape:
    name, hidden = shape.name, shape.hidden
    per_width = hidden * (2 if str(config.get("model_type")) in _UNGATED else 3)
    routed_layers = _routed_layers(shape, config)
    shared_width = _whole(name, config, "shared_expert_intermediate_size") or (
        _whole(name, config, "n_shared_experts") * shape.intermediate
    )
    always_used = (
        shape.vocab * hidden * (1 if shape.tied_embeddings else 2)
        + hidden
        + shape.layers * (_attention_parameters(shape, config) + 2 * hidden)
        + (shape.layers - routed_layers) * per_width * dense_width
        + routed_layers * (per_width * shared_width + hidden * shape.experts)
    )
    expert = routed_layers * per_width * shape.intermediate
    return shape.but(
        parameters=always_used + expert * shape.experts,
        active_parameters=always_used + expert * shape.active_experts,
    )


def _routed_layers(shape: ModelShape, config: Config) -> int:
    if not shape.experts:
        return 0
    every = _whole(shape.name, config, "interleave_moe_layer_step") or 1
    return max(0, shape.layers - _whole(shape.name, config, "first_k_dense_replace")) // every


def _attention_parameters(shape: ModelShape, config: Config) -> int:
    hidden, heads, kind = shape.hidden, shape.heads, str(config.get("model_type"))
    rank, query_rank, plain, rotary, value = (
        _whole(shape.name, config, key)
        for key in ("kv_lora_rank", "q_lora_rank", "qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim")
    )
    if rank:
        query = (query_rank or hidden) * heads * (plain + rotary) + hidden * query_rank
        return query + hidden * (rank + rotary) + rank * heads * (plain + value) + heads * value * hidden
    projected = (heads + 2 * shape.kv_heads) * shape.head_dim
    biases = projected if kind.startswith("qwen2") else 0
    norms = 2 * shape.head_dim if kind.startswith("qwen3") else 0
    return hidden * (projected + heads * shape.head_dim) + biases + norms


def _with_latent_cache(shape: ModelShape, config: Config) -> ModelShape:
    """Latent attention caches one vector per token on every card: as large as this one KV head."""
    rank = _whole(shape.name, config, "kv_lora_rank")
    if not rank:
        return shape
    return shape.but(
        kv_heads=1, head_dim=max(1, (rank + _whole(shape.name, config, "qk_rope_head_dim")) // 2)
    )


def _stores_fp8(quantization: object) -> bool:
    if not isinstance(quantization, Mapping):
        return False
    if "fp8" in f"{quantization.get('quant_method')} {quantization.get('quant_algo')}".lower():
        return True
    groups = quantization.get("config_groups")
    if not isinstance(groups, Mapping):
        return False
    weights = [group.get("weights") for group in groups.values() if isinstance(group, Mapping)]
    return any(isinstance(w, Mapping) and (w.get("type"), w.get("num_bits")) == ("float", 8) for w in weights)


def _unmodelled(config: Config, text: Config) -> tuple[str, ...]:
    layer_kinds = f"{text.get('layer_types')} {text.get('layers_block_type')} {text.get('model_type')}"
    state_keys = any(key.startswith(("mamba_", "ssm_", "linear_conv", "hybrid_override")) for key in text)
    listed = config.get("architectures")
    head = str(listed[0]) if isinstance(listed, list) and listed else ""
    found = {
        "multimodal": any(config.get(key) for key in _MEDIA_SECTIONS),
        "hybrid model": state_keys or "mamba" in layer_kinds or "linear_attention" in layer_kinds,
        "encoder-decoder model": bool(config.get("is_encoder_decoder")),
        "pooling": head.endswith(_POOLING_HEADS) or head.endswith(("BertModel", "RobertaModel")),
    }
    return tuple(feature for feature, present in found.items() if present)
