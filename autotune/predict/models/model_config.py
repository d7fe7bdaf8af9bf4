"""A model's shape, from the keys of its config.json."""

from autotune.core.model.shape import ModelShape
from autotune.predict.models.checkpoint import quantization_of
from autotune.predict.models.config_keys import Config, ConfigSection
from autotune.predict.models.layer_kinds import (
    has_unknown_state,
    is_encoder,
    layer_groups,
    layer_types,
    uniform_window,
)
from autotune.predict.models.parameters import with_parameters
from autotune.predict.models.towers import tower_of

_TEXT_SECTIONS = ("text_config", "llm_config", "language_config")
_TIED_UNLESS_STATED = {"gpt2", "gpt_bigcode", "opt", "bloom", "falcon", "mpt", "starcoder2", "cohere"}
_POOLING_HEADS = (
    "Classification",
    "MaskedLM",
    "QuestionAnswering",
    "RewardModeling",
    "TextEncoding",
    "Model",
)
# vLLM pools with a bare `...Model`, unless it knows that the architecture generates.
_GENERATING = (
    "ChatModel",
    "LMHeadModel",
    "LMModel",
    "OmniModel",
    "MossAudioModel",
    "UltravoxModel",
    "AquilaModel",
    "BartModel",
)
_VLLM_FALLBACK_POSITIONS = 2048  # what vLLM assumes of a config that states no length


def shape_from_config(name: str, values: Config) -> ModelShape:
    config = ConfigSection(name, values)
    text = _text_section(config)
    layers = len(layer_types(text))
    hidden, heads, vocab = (text.required(figure) for figure in ("hidden", "heads", "vocab"))
    experts = text.size("experts") if text.size("experts") > 1 else 0
    tied = text.model_type in _TIED_UNLESS_STATED or text.model_type.startswith("gemma") or is_encoder(text)
    quantization = quantization_of(text, layers)
    shape = ModelShape(
        name=name,
        layers=layers,
        hidden=hidden,
        heads=heads,
        kv_heads=_kv_heads(text) or heads,
        head_dim=_head_dim(text) or max(1, hidden // heads),
        intermediate=(text.size("expert_width") if experts else 0) or text.size("intermediate") or 4 * hidden,
        vocab=vocab,
        max_positions=_positions(text),
        parameters=0,
        active_parameters=0,
        experts=experts,
        active_experts=min(experts, text.size("active_experts") or 1),
        tied_embeddings=bool(text.values.get("tie_word_embeddings", tied)),
        fp8_checkpoint=quantization is not None and quantization.is_fp8,
        model_type=config.model_type,
        pooling=is_encoder(text) or _has_pooling_head(config) or values.get("pooling") is True,
        uniform_window=uniform_window(text),
        tower=tower_of(config, hidden),
        quantization=quantization,
    )
    shape = with_parameters(shape.but(other_layers=layer_groups(shape, text)), text)
    unmodelled = {
        "hybrid model": has_unknown_state(shape, text),
        "encoder-decoder model": bool(values.get("is_encoder_decoder")),
    }
    return shape.but(unmodelled=tuple(feature for feature, present in unmodelled.items() if present))


def _text_section(config: ConfigSection) -> ConfigSection:
    """Mistral's params.json keeps its experts' sizes under `moe`."""
    inner = config.section(*_TEXT_SECTIONS, "moe")
    return ConfigSection(config.model, {**config.values, **inner.values}) if inner else config


def _kv_heads(text: ConfigSection) -> int:
    multi_query = text.values.get("multi_query") and not text.values.get("new_decoder_architecture")
    return 1 if multi_query or text.size("kv_lora_rank") else text.size("kv_heads")


def _head_dim(text: ConfigSection) -> int:
    """For latent attention, that of one KV head as large as its cache."""
    if rank := text.size("kv_lora_rank"):
        return (rank + text.size("qk_rope_head_dim")) // 2
    return text.size("head_dim")


def _positions(text: ConfigSection) -> int:
    """The longest sequence that vLLM accepts: most kinds of rope scaling stretch it."""
    positions = text.size("positions") or _VLLM_FALLBACK_POSITIONS
    if text.model_type.endswith("roberta"):
        return max(1, positions - 2)  # its positions start after the padding token's
    rope = text.section("rope_scaling", "rope_parameters")
    if rope is None or "gemma3" in text.model_type:
        return positions
    kind, factor = rope.values.get("rope_type", rope.values.get("type")), rope.values.get("factor")
    if kind in ("su", "longrope", "llama3") or not isinstance(factor, int | float) or not 1 < factor < 1e4:
        return positions
    if kind == "yarn":
        positions = rope.size("original_max_position_embeddings") or positions
    return int(positions * factor)


def _has_pooling_head(config: ConfigSection) -> bool:
    heads = map(str, config.listed("architectures")[:1])
    return any(head.endswith(_POOLING_HEADS) and not head.endswith(_GENERATING) for head in heads)
