"""Variables that change a preset's buckets, memory or mode when they are left over from another config."""

from collections.abc import Collection

from autotune.engine import variables
from autotune.engine.bucketing.ranges import dimensions
from autotune.engine.releases import Release

_SWITCHES = (
    variables.EXPONENTIAL,
    variables.STRATEGY,
    variables.FROM_FILE,
    variables.SKIP_WARMUP,
    variables.SLICING,
    variables.CONTIGUOUS_PA,
    variables.GRAPH_RESERVE,
    variables.LAZY_MODE,
    "QUANT_CONFIG",
    "VLLM_DEFRAG",
    "VLLM_ENABLE_BUCKETING",
    "VLLM_GRAPH_PROMPT_RATIO",
    "VLLM_MERGED_PREFILL",
    "VLLM_PREFIX_CACHING",
    "VLLM_UNIFIED_ATTN",
    "VLLM_USE_V1",
)


def switches_to_clear(stated: Collection[str]) -> list[str]:
    return [name for name in _SWITCHES if name not in stated]


def ranges_to_clear(release: Release, stated: Collection[str]) -> list[str]:
    """Every range variable of the release, for where a pattern cannot be given."""
    fields = ["MIN", "STEP", "MAX"]
    fields += ["LIMIT"] if "exp" in release.strategies else []
    fields += ["PAD_MAX", "PAD_PERCENT"] if "pad" in release.strategies else []
    # Later releases still obey the earlier name of the query dimension.
    names = dict.fromkeys((*dimensions(release), "PROMPT_SEQ"))
    every = (variables.range_variable(dimension, field) for dimension in names for field in fields)
    return [name for name in every if name not in stated]
