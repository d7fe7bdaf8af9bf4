"""Which kind each layer of a config.json is, and the sizes of each kind."""

from collections import Counter
from itertools import cycle, islice
from typing import Any

from autotune.core.errors import InputError
from autotune.core.model.chunked_attention import ChunkedAttention
from autotune.core.model.encoder_attention import EncoderAttention
from autotune.core.model.feed_forward import FeedForward
from autotune.core.model.full_attention import FullAttention
from autotune.core.model.gated_delta_net import GatedDeltaNet
from autotune.core.model.latent_attention import LatentAttention
from autotune.core.model.mamba2 import Mamba2
from autotune.core.model.shape import LayerKind, ModelShape
from autotune.core.model.window_attention import WindowAttention
from autotune.predict.models.config_keys import ConfigSection

_FULL, _WINDOW, _CHUNKED, _LINEAR = (
    "full_attention",
    "sliding_attention",
    "chunked_attention",
    "linear_attention",
)
_LETTERS = {"M": "mamba", "*": _FULL, "E": "moe", "-": "mlp"}  # of Nemotron-H's pattern
# Where a config lists no kinds, transformers makes every nth layer a full one.
_FULL_EVERY = {"gemma2": 2, "gpt_oss": 2, "cohere2": 4, "gemma3": 6, "gemma4": 6}
_ENCODERS = ("bert", "roberta", "xlm-roberta", "modernbert", "distilbert", "nomic_bert", "new", "gte")
_MOST_LAYERS = 4096


def layer_types(text: ConfigSection) -> list[str]:
    """One name for each layer, in order."""
    pattern = [
        _LETTERS.get(letter, letter) for letter in str(text.values.get("hybrid_override_pattern") or "")
    ]
    listed = text.listed("layer_types") or text.listed("layers_block_type") or pattern
    count = text.size("layers") or len(listed) or text.required("layers")
    if count > _MOST_LAYERS:
        raise InputError(
            f"The config.json of {text.model} gives {count} layers, and at most {_MOST_LAYERS} are read.",
            "Correct the file, or download it again.",
        )
    if listed:
        return [_FULL if kind == "attention" else str(kind) for kind in islice(cycle(listed), count)]
    other, every = _interleaving(text)
    return [other if (index + 1) % every else _FULL for index in range(count)]


def _interleaving(text: ConfigSection) -> tuple[str, int]:
    if text.size("linear_num_value_heads"):
        return _LINEAR, text.size("full_attention_interval") or 4
    if text.size("attention_chunk_size"):
        return _CHUNKED, text.size("no_rope_layer_interval") or 4
    if text.size("sliding_window") and (every := _FULL_EVERY.get(text.model_type.removesuffix("_text"))):
        return _WINDOW, text.size("sliding_window_pattern") or every
    return _FULL, 1


def uniform_window(text: ConfigSection) -> int | None:
    kinds = set(layer_types(text))
    everywhere = kinds == {_WINDOW} or (kinds == {_FULL} and not text.listed("layer_types"))
    in_use = text.values.get("use_sliding_window", not text.model_type.startswith("qwen"))
    return (text.size("sliding_window") or None) if everywhere and in_use else None


def is_encoder(text: ConfigSection) -> bool:
    return text.model_type in _ENCODERS and not text.values.get("is_decoder")


def layer_groups(shape: ModelShape, text: ConfigSection) -> tuple[LayerKind, ...]:
    """All but the layers of full attention with the shape's own heads."""
    types = layer_types(text)
    if set(types) == {_WINDOW}:
        types = [_FULL] * len(types)  # the plugin builds a second block list only where kinds are mixed
    first_shared = len(types) - text.size("num_kv_shared_layers")
    counts = Counter((kind, index >= first_shared) for index, kind in enumerate(types))
    groups = (_group(shape, text, kind, count, shared) for (kind, shared), count in counts.items())
    usual = FullAttention(count=0, heads=shape.heads, kv_heads=shape.kv_heads, head_dim=shape.head_dim)
    return tuple(group for group in groups if group.but(count=0) != usual)


def has_unknown_state(shape: ModelShape, text: ConfigSection) -> bool:
    """Whether it has recurrent layers of a kind, or in a layout, that is not described here."""
    if shape.recurrent:
        return not shape.cached_layers
    named = any(key.startswith(("mamba_", "ssm_", "linear_conv", "linear_attn")) for key in text.values)
    listed = {"mamba", _LINEAR, "conv", "hybrid"} & set(layer_types(text))
    return named or bool(listed) or "mamba" in text.model_type or 0 in text.listed("attn_type_list")


def _group(shape: ModelShape, text: ConfigSection, kind: str, count: int, shared: bool) -> LayerKind:
    if kind in ("moe", "mlp"):
        return FeedForward(count=count)
    if kind == _LINEAR and text.size("linear_num_value_heads"):
        return _gated_delta_net(text, count)
    if kind == "mamba" and text.size("mamba_n_heads", "mamba_num_heads"):
        return _mamba2(text, count)
    if text.size("kv_lora_rank"):
        sizes = ("kv_lora_rank", "qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim", "index_topk")
        latent: dict[str, Any] = {key: text.size(key) for key in sizes}
        return LatentAttention(count=count, heads=shape.heads, **latent)
    heads: dict[str, Any] = {"count": count, "heads": shape.heads, "shares_kv": shared}
    heads |= {"kv_heads": shape.kv_heads, "head_dim": shape.head_dim}
    if is_encoder(text):
        return EncoderAttention(**heads)
    if kind == _WINDOW and text.size("sliding_window"):
        return WindowAttention(window=text.size("sliding_window"), **heads)
    if kind == _CHUNKED and text.size("attention_chunk_size"):
        return ChunkedAttention(chunk=text.size("attention_chunk_size"), **heads)
    heads["head_dim"] = text.size("global_head_dim") or shape.head_dim
    if text.values.get("attention_k_eq_v"):
        heads["kv_heads"] = text.size("num_global_key_value_heads") or shape.kv_heads
    return FullAttention(**heads)


def _gated_delta_net(text: ConfigSection, count: int) -> GatedDeltaNet:
    return GatedDeltaNet(
        count=count,
        key_heads=text.required("linear_num_key_heads"),
        key_dim=text.required("linear_key_head_dim"),
        value_heads=text.required("linear_num_value_heads"),
        value_dim=text.required("linear_value_head_dim"),
        conv_kernel=text.required("linear_conv_kernel_dim"),
        state_element_bytes=4 if text.values.get("mamba_ssm_dtype") == "float32" else 2,
    )


def _mamba2(text: ConfigSection, count: int) -> Mamba2:
    heads = text.required("mamba_n_heads", "mamba_num_heads")
    automatic = text.values.get("mamba_d_head") == "auto"
    width = (text.size("mamba_expand", "expand") or 2) * text.required("hidden")
    return Mamba2(
        count=count,
        heads=heads,
        head_dim=(0 if automatic else text.size("mamba_d_head", "mamba_head_dim")) or width // heads,
        groups=text.size("mamba_n_groups", "n_groups") or 1,
        state_size=text.required("mamba_d_state", "ssm_state_size"),
        conv_kernel=text.required("mamba_d_conv", "conv_kernel"),
        chunk_size=text.size("mamba_chunk_size", "chunk_size") or 256,
        state_element_bytes=4 if text.values.get("mamba_ssm_cache_dtype") == "float32" else 2,
    )
