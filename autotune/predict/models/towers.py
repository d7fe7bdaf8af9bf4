"""The size of a multimodal model's image and audio encoders."""

from autotune.core.model.tower import Tower
from autotune.predict.models.config_keys import ConfigSection

_SECTIONS = ("vision_config", "vision_encoder", "vit_config", "visual", "audio_config")
# Layers, width and MLP width that transformers gives a tower whose config leaves them out.
_DEFAULT_SIZES = {"llama4": (34, 768, 5632), "gemma4": (16, 768, 3072)}
_USUAL_SIZES = (27, 1152, 4304)  # SigLIP's, which most towers start from
_GATED = ("qwen2_5_vl", "pixtral", "gemma4_vision")


def tower_of(config: ConfigSection, text_hidden: int) -> Tower | None:
    sections = [section for key in _SECTIONS if (section := config.section(key))]
    if not sections and config.model_type == "llama4":
        sections = [ConfigSection(config.model, {})]
    if not sections:
        return None
    towers = [_tower(section, config.model_type, text_hidden) for section in sections]
    return Tower(parameters=sum(tower.parameters for tower in towers), layers=towers[0].layers)


def _tower(section: ConfigSection, model_type: str, text_hidden: int) -> Tower:
    # Some configs nest sizes or give them as text. A tower is too small a part to refuse a model for.
    sizes = ConfigSection(
        section.model, {k: v for k, v in section.values.items() if type(v) is int and v > 0}
    )
    usual = _DEFAULT_SIZES.get(model_type, _USUAL_SIZES)
    layers = sizes.size("depth", "vt_num_hidden_layers", "encoder_layers", "layers") or usual[0]
    stated_width = sizes.size("embed_dim", "vt_hidden_size", "hidden")
    width = stated_width or usual[1]
    mlp = sizes.size("vt_intermediate_size", "encoder_ffn_dim", "intermediate")
    mlp = mlp or (4 * width if stated_width else usual[2])
    blocks = layers * width * (4 * width + (3 if section.model_type in _GATED else 2) * mlp)
    patches = 3 * sizes.size("patch_size") ** 2 * (sizes.size("temporal_patch_size") or 1)
    positions = sizes.size("num_position_embeddings") + 2 * sizes.size("position_embedding_size")
    merged = width * (sizes.size("spatial_merge_size") or 1) ** 2
    projectors = 1 + len(section.listed("deepstack_visual_indexes"))
    projector = projectors * merged * (merged + text_hidden)
    return Tower(parameters=blocks + width * (patches + positions) + projector, layers=layers)
