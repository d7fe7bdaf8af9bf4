"""The engine's arguments: the defaults of `vllm serve`, and each release's spelling."""

from collections.abc import Sequence
from typing import Any, Literal

from autotune.core.candidate import EngineSettings
from autotune.core.errors import InputError
from autotune.core.model.shape import ModelShape
from autotune.engine.flags import flags, parse_count, switched_on
from autotune.engine.layout import USUAL_BLOCK_SIZE, chunks_prefill, is_encoder
from autotune.engine.releases import get_release

# The defaults of `vllm serve` on a device that reports no memory, as Gaudi does.
DEFAULT_MAX_NUM_SEQS = 256
DEFAULT_TOKEN_BUDGET = 2048
_GEMMA_4_VIDEO_TOKENS = 2496  # vLLM raises the default budget until one video fits a step
_LARGEST = {  # far above any real server, and small enough for int64 products
    "tensor_parallel_size": 1024,
    "max_model_len": 2**24,
    "max_num_seqs": 2**16,
    "max_num_batched_tokens": 2**24,
    "block_size": 2**16,
    "kv_blocks": 2**26,
}
_COUNTS = tuple(name for name in _LARGEST if name != "kv_blocks")
_WORDS = ("model", "dtype", "quantization", "kv_cache_dtype")
_DEVICES = ("gaudi2", "gaudi3", "cpu")
_PREFIX_CACHING = "--enable-prefix-caching"


def _flag(field: str) -> str:
    return "--" + field.replace("_", "-")


_FIELDS = {_flag(field): field for field in (*_COUNTS, *_WORDS, "gpu_memory_utilization")}


def default_settings(release_id: str, *, max_model_len: int, **stated: Any) -> EngineSettings:
    """What `vllm serve` would run with on Gaudi. None stands for a setting that was not stated.

    Combinations that vLLM refuses are kept, so that their buckets can be shown; `check_plan` names them.
    """
    release = get_release(release_id)
    values = {name: value for name, value in stated.items() if value is not None}
    values |= {"engine": release.id, "max_model_len": max_model_len}
    _validate(values)
    so_far = EngineSettings(**{"max_num_seqs": DEFAULT_MAX_NUM_SEQS, "max_num_batched_tokens": 1} | values)
    budget = values.setdefault("max_num_batched_tokens", _default_budget(so_far))
    values.setdefault("max_num_seqs", min(DEFAULT_MAX_NUM_SEQS, budget))
    values.setdefault("gpu_memory_utilization", release.gpu_memory_utilization)
    values.setdefault("enable_prefix_caching", _caches_prefixes(so_far))
    return EngineSettings(**values)


def _default_budget(settings: EngineSettings) -> int:
    v1, length, model = get_release(settings.engine).v1, settings.max_model_len, settings.model_shape
    budget = DEFAULT_TOKEN_BUDGET if v1 and chunks_prefill(settings) else max(length, DEFAULT_TOKEN_BUDGET)
    if model and _sees_whole_videos(model):
        budget = max(budget, _GEMMA_4_VIDEO_TOKENS)
    return min(budget, settings.max_num_seqs * length) if v1 else budget


def _sees_whole_videos(model: ModelShape) -> bool:
    """Gemma 4 attends to an item in both directions, except in the small models, whose layers share KV."""
    return model.model_type == "gemma4" and model.tower is not None and model.cached_layers == model.layers


def _caches_prefixes(settings: EngineSettings) -> bool:
    release, model = get_release(settings.engine), settings.model_shape
    if model and model.recurrent:
        return release.caches_hybrid_prefixes
    return release.v1 and not is_encoder(settings)


def _validate(values: dict[str, Any]) -> None:
    for name, largest in _LARGEST.items():
        value = values.get(name, 1)
        if not isinstance(value, int) or not 1 <= value <= largest:
            raise InputError(f"{_flag(name)} is {value}.", f"Give a whole number from 1 to {largest:,}.")
    share = values.get("gpu_memory_utilization", 1)
    if not isinstance(share, int | float) or not 0 < share <= 1:
        raise InputError(f"--gpu-memory-utilization is {share}.", "Give a share above 0 and at most 1.")
    if values.get("device", "cpu") not in _DEVICES:
        raise InputError(f"{values['device']!r} is not a device.", f"Use one of: {', '.join(_DEVICES)}.")


def split_engine_args(args: Sequence[str]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The `EngineSettings` fields that the arguments state, and the other arguments, untouched."""
    stated: dict[str, Any] = {}
    rest: list[str] = []
    for flag in flags(args):
        if flag.name in (_PREFIX_CACHING, "--no-enable-prefix-caching"):
            stated["enable_prefix_caching"] = switched_on(flag.words, _PREFIX_CACHING)
        elif flag.name in _FIELDS:
            if not flag.value:
                raise InputError(f"{flag.name} has no value.", "Give it one, or leave it out.")
            stated[_FIELDS[flag.name]] = _parse(_FIELDS[flag.name], flag.value)
        else:
            rest += flag.words
    return {name: value for name, value in stated.items() if value is not None}, tuple(rest)


def _parse(field: str, text: str) -> Any:
    if field == "max_model_len" and text.lower() in ("auto", "-1"):
        return None
    if field in _COUNTS:
        return parse_count(text, _flag(field))
    if field in _WORDS:
        return None if (field, text) == ("quantization", "None") else text
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{_flag(field)} {text!r} is not a number.", "Write it like 0.9.") from None


def engine_args(settings: EngineSettings, command: Literal["serve", "latency"] = "serve") -> tuple[str, ...]:
    """Every setting that shapes buckets, spelt out, because the commands' defaults differ. No model."""
    release = get_release(settings.engine)
    fields = ["tensor_parallel_size", "dtype", "max_model_len", "max_num_seqs", "max_num_batched_tokens"]
    if command == "latency" and not release.latency_takes_all_flags:
        fields = fields[:3]
    hybrid = settings.model_shape is not None and settings.model_shape.recurrent is not None
    # The engine works out a hybrid's block size, unless it is given one.
    fields += [] if hybrid and settings.block_size == USUAL_BLOCK_SIZE else ["block_size"]
    fields += ["gpu_memory_utilization"]
    fields += ["quantization"] if settings.quantization else []
    fields += ["kv_cache_dtype"] if settings.kv_cache_dtype != "auto" else []
    args = [word for field in fields for word in (_flag(field), str(getattr(settings, field)))]
    if settings.enable_prefix_caching:
        args.append(_PREFIX_CACHING)
    elif release.negates_prefix_caching:
        args.append("--no-enable-prefix-caching")
    return (*args, *settings.extra_args)
