"""One section of a config.json, read under any of the names that its figures go by."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from autotune.core.errors import InputError

Config = Mapping[str, Any]

# Each figure's usual key first, then what GPT-2, OPT, Falcon, MPT, GLM, T5, Mistral and others call it.
_KEYS = {
    "layers": ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "decoder_layers"),
    "hidden": ("hidden_size", "n_embd", "n_embed", "d_model", "dim"),
    "heads": ("num_attention_heads", "n_head", "n_heads", "num_heads", "decoder_attention_heads"),
    "kv_heads": ("num_key_value_heads", "num_kv_heads", "n_head_kv", "n_kv_heads", "multi_query_group_num"),
    "head_dim": ("head_dim", "kv_channels", "d_kv", "attention_head_dim"),
    "intermediate": ("intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size", "d_ff", "hidden_dim"),
    "vocab": ("vocab_size", "padded_vocab_size"),
    "positions": ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "n_ctx"),
    "experts": ("num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts"),
    "active_experts": ("num_experts_per_tok", "experts_per_token", "moe_topk", "top_k_experts", "moe_k"),
    "expert_width": ("moe_intermediate_size", "expert_intermediate_size", "expert_hidden_dim"),
    "shared_experts": (
        "n_shared_experts", "num_shared_experts", "num_shared_expert", "moe_num_shared_experts",
    ),
    "shared_width": (
        "shared_expert_intermediate_size", "moe_shared_expert_intermediate_size", "shared_intermediate_size",
    ),
}  # fmt: skip
_LARGEST_FIGURE = 2**31  # no real size comes near it


@dataclass(frozen=True)
class ConfigSection:
    model: str  # its name, for errors
    values: Config

    @property
    def model_type(self) -> str:
        return str(self.values.get("model_type") or "")

    def size(self, *keys: str) -> int:
        """The first of these keys that is set, or 0. A figure's name stands for all its keys."""
        return next(
            (size for key in keys for each in _KEYS.get(key, (key,)) if (size := self._whole(each))), 0
        )

    def required(self, *keys: str) -> int:
        if size := self.size(*keys):
            return size
        raise InputError(
            f"The config.json of {self.model} has no {_KEYS.get(keys[0], keys)[0]}.",
            "Give a transformer language model, or a folder with a config.json that states this key.",
        )

    def listed(self, key: str) -> list[Any]:
        value = self.values.get(key)
        return value if isinstance(value, list) else []

    def section(self, *keys: str) -> "ConfigSection | None":
        found = (self.values[key] for key in keys if isinstance(self.values.get(key), Mapping))
        return next((ConfigSection(self.model, values) for values in found), None)

    def _whole(self, key: str) -> int:
        """Of a list with one figure per layer, the largest."""
        value = self.values.get(key) or 0
        if isinstance(value, list) and all(isinstance(item, int) for item in value):
            value = max(value)
        if not isinstance(value, int | float) or not 0 <= value < _LARGEST_FIGURE or value != int(value):
            raise InputError(
                f"The config.json of {self.model} gives {key} as {str(value)[:40]!r}, "
                "which is not a usable size.",
                "Correct the file, or download it again.",
            )
        return int(value)
