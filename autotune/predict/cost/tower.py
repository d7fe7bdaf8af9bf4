"""Whether a multimodal model's tower is loaded, and how often warm-up runs it."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from autotune.core.candidate import Candidate
from autotune.core.model.shape import ModelShape
from autotune.engine.checks.media import allows, media_limits

_UNLIMITED = 999  # vLLM's count for a modality whose options give none
_WITH_VIDEO = ("qwen", "gemma4", "ernie4_5")
_IMAGE_COUNTS = (1, 2, 4, 8)  # the buckets of any tower that is not listed below
_QWEN2_5 = (1600, 3136, 4096, 6400, 7744, 9216, 12544)
_PIXTRAL = (512, *range(1024, 12289, 1024), 131076)
# The plugin's buckets in patches, by a part of the model type. The empty ones warm stated resolutions only.
_PATCH_BUCKETS: dict[str, tuple[int, ...]] = {
    "ovis": _QWEN2_5[:4],
    "qwen2_5_vl": _QWEN2_5,
    "qwen3_vl": (196, 256, 441, 480, 576, 900, 1156),
    "ernie4_5_moe_vl": _QWEN2_5,
    "pixtral": _PIXTRAL,
    "mistral3": _PIXTRAL,
    "deepseek_ocr": (1600, 2048, 3072, 6144, 8192, 131076),
    "qwen3_5": (),
    "kimi_k25": (),
    "gemma4": (),
}
_ASPECT_RATIOS = ((1, 1), (4, 3), (3, 4), (16, 9), (9, 16))


class MediaLimit(NamedTuple):
    items: int
    resolution: str | None = None


def loads_tower(candidate: Candidate, model: ModelShape) -> bool:
    """vLLM leaves it out when no prompt may hold anything that it encodes."""
    modalities = ("image", "video") if model.model_type.startswith(_WITH_VIDEO) else ("image",)
    return model.tower is not None and any(allows(candidate.settings.extra_args, name) for name in modalities)


def tower_warmups(candidate: Candidate, model: ModelShape) -> int:
    """The plugin warms only the modalities that --limit-mm-per-prompt names."""
    named = list(_warmed_limits(candidate.settings.extra_args))
    if not named or not loads_tower(candidate, model):
        return 0
    patches = next((each for part, each in _PATCH_BUCKETS.items() if part in model.model_type), None)
    stated = candidate.env.get("VLLM_MULTIMODAL_BUCKETS", "")
    buckets = [int(number) for number in re.findall(r"\d{1,9}", stated)] if stated else patches
    if patches is None:
        return len(named) * len(_IMAGE_COUNTS if buckets is None else buckets)
    resolutions = {limit.resolution for limit in named if limit.resolution}
    resolutions |= set(candidate.env.get("VLLM_MULTIMODAL_RESOLUTIONS", "").lower().replace(",", " ").split())
    grids = {_grid(bucket, *ratio) for bucket in buckets or () for ratio in _ASPECT_RATIOS}
    return sum(len(grids) + sum(_counts(each, limit.items) for each in resolutions) for limit in named)


def _grid(patches: int, across: int, down: int) -> tuple[int, int]:
    rows = math.isqrt(patches)
    columns = rows * across // down
    return rows, columns + columns % 2


def _counts(resolution: str, most: int) -> int:
    """WxHxN-M is one graph for each number of items, and the other forms are one graph."""
    if span := re.fullmatch(r"\d+x\d+x(\d{1,9})-(\d{1,9})", resolution):
        return max(0, min(int(span[2]), most) - int(span[1]) + 1)
    return 1


def _warmed_limits(args: tuple[str, ...]) -> Iterator[MediaLimit]:
    for modality, options in media_limits(args).items():
        items = options.get("count", _UNLIMITED)
        if modality in ("image", "video") and isinstance(items, int) and items > 0:
            sized = "width" in options and "height" in options
            yield MediaLimit(items, f"{options['width']}x{options['height']}" if sized else None)
