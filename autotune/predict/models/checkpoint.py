"""How many bits a checkpoint's `quantization_config` gives each part of a layer."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from autotune.core.model.quantization import Quantization
from autotune.predict.models.config_keys import ConfigSection

# What checkpoints call a matrix of each part. A late layer, since some leave the first ones unquantized.
_MODULES = {
    "attention": ("self_attn.o_proj", "linear_attn.out_proj", "mixer.o_proj", "attention.wo"),
    "mlp": (
        "mlp.down_proj",
        "mlp.shared_expert.down_proj",
        "mlp.shared_experts.down_proj",
        "feed_forward.down_proj",
    ),
    "expert": ("mlp.experts.0.down_proj", "feed_forward.experts.0.down_proj", "mixer.experts.0.down_proj"),
}
_PREFIXES = ("model", "model.language_model", "language_model.model", "backbone")
_IGNORE_KEYS = ("ignore", "modules_to_not_convert", "exclude_modules", "ignored_layers")
_NAMED_BITS = {"nvfp4": 4.5, "mxfp4": 4.25, "fp8": 8.0}  # the FP4 formats have a byte of scale to a group
_SCALE_BITS = 16


def quantization_of(text: ConfigSection, layers: int) -> Quantization | None:
    section = text.section("quantization_config", "compression_config", "quantization")
    if section is None:
        return None
    method = str(section.values.get("quant_method") or section.values.get("qformat_weight") or "unknown")
    ignored = [str(pattern) for key in _IGNORE_KEYS for pattern in section.listed(key)]
    formats = list(_formats(section, method.lower()))

    def bits(part: str) -> float:
        names = [f"{top}.layers.{layers // 2}.{module}" for top in _PREFIXES for module in _MODULES[part]]
        if _matches(ignored, names):
            return 16
        return next((size for targets, size in formats if not targets or _matches(targets, names)), 16)

    return Quantization(
        method=method.lower(),
        attention_bits=bits("attention"),
        mlp_bits=bits("mlp"),
        expert_bits=bits("expert"),
        integer=bool(section.size("bits", "w_bit"))
        or any(w.values.get("type") == "int" for _, w in _groups(section)),
    )


def _formats(section: ConfigSection, method: str) -> Iterator[tuple[list[str], float]]:
    """The modules that each format covers, where not all, and its bits."""
    if groups := list(_groups(section)):
        for targets, weights in groups:
            scale = 8 if weights.values.get("type") == "float" else _SCALE_BITS
            yield [] if "Linear" in targets else targets, _with_scales(weights, "num_bits", scale)
    elif bits := section.size("bits", "w_bit"):
        yield [], _with_scales(section, "bits" if section.size("bits") else "w_bit", _SCALE_BITS + bits)
    else:
        named = f"{method} {section.values.get('quant_algo')}".lower()
        yield from (([], size) for name, size in _NAMED_BITS.items() if name in named)


def _groups(section: ConfigSection) -> Iterator[tuple[list[str], ConfigSection]]:
    """The targets and the weights' format of each of `config_groups`."""
    if groups := section.section("config_groups"):
        for group in filter(None, map(groups.section, groups.values)):
            if weights := group.section("weights"):
                yield [str(target) for target in group.listed("targets")], weights


def _with_scales(section: ConfigSection, key: str, scale_bits: int) -> float:
    bits, group = section.size(key) or 16, section.values.get("group_size")
    return bits + (scale_bits / group if isinstance(group, int) and group > 0 and bits < 8 else 0)


def _matches(patterns: list[str], names: list[str]) -> bool:
    return any(fnmatchcase(f".{name}.", _glob(pattern)) for pattern in patterns for name in names)


def _glob(pattern: str) -> str:
    """A module's name, a glob, or the simple regular expressions that compressed-tensors marks with `re:`."""
    if pattern.startswith("re:"):
        body = re.sub(r"\.[*+]|\\d[*+]?", "*", pattern[3:]).replace("\\.", ".").lstrip("^")
        return f"*{body[:-1]}." if body.endswith("$") else f"*{body}*"
    return f"*.{pattern}.*"
