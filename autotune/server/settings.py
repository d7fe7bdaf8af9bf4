"""The baseline as its running servers report it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.messages.text import one_line
from autotune.core.messages.wording import listed, shortened
from autotune.core.origin import Origin
from autotune.engine.baseline_inputs import BaselineInputs
from autotune.engine.detect import release_from_versions
from autotune.engine.layout import USUAL_BLOCK_SIZE
from autotune.server.live import ServerReport

_SIZING_FLAGS = ("num_gpu_blocks_override", "kv_cache_memory_bytes")
_HYBRID_MARKS = ("mamba_block_size", "mamba_page_size_padded")
_MOST_PLACES = 3


def reported_inputs(reports: Sequence[ServerReport], place: str) -> BaselineInputs:
    """Where pods disagree, the settings that most of them have. `reports` are of one model."""
    told = [_settings(report) for report in reports]
    setups = [tuple(pair for pair in each.items() if pair[0] != "kv_blocks") for each in told]
    votes = Counter(setups)
    fullest = max(map(len, setups))  # a pod without statistics has nothing to outvote the others with
    commonest = max(setups, key=lambda setup: (len(setup) == fullest, votes[setup]))
    # The top decode bucket must hold the whole cache, so the largest is the one to cover.
    alike = [index for index, setup in enumerate(setups) if setup == commonest]
    chosen = max(alike, key=lambda index: told[index].get("kv_blocks", 0))
    report, inputs = reports[chosen], BaselineInputs(Origin("server", place))
    inputs.add_settings(told[chosen])
    inputs.add_args(list(_arguments(report)))
    inputs.notes += [*_disagreements(reports, told, told[chosen]), *_caveats(report)]
    return inputs


def require_one_model(reports: Sequence[ServerReport], fix: str) -> None:
    places: dict[str, list[str]] = defaultdict(list)
    for report in reports:
        for name in [report.model] if report.model else report.served_names[:1]:
            places[name].append(report.place)
    if len(places) > 1:
        raise InputError(f"The servers run different models: {_by_place(places)}.", fix)


def _cache_config(report: ServerReport) -> dict[str, str]:
    config = next(iter(report.scrape.cache_configs), {})
    return {name: value for name, value in config.items() if value not in ("", "None")}


def _is_hybrid(config: dict[str, str]) -> bool:
    return any(mark in config for mark in _HYBRID_MARKS)


def _has_foreign_blocks(config: dict[str, str]) -> bool:
    """On a Gaudi, a plain model's block is 128 tokens unless it was given another."""
    unusual = config.get("block_size") != str(USUAL_BLOCK_SIZE)
    return unusual and config.get("user_specified_block_size") == "False" and not _is_hybrid(config)


def _settings(report: ServerReport) -> dict[str, Any]:
    config, caching = _cache_config(report), {"true": True, "false": False}
    settings: dict[str, Any] = {
        "model": report.model or next(iter(report.served_names), None),
        "engine": release_from_versions({"vllm": report.version or ""})[0],
        "max_model_len": report.max_model_len or report.scrape.max_model_len,
        "kv_cache_dtype": config.get("cache_dtype"),
        "enable_prefix_caching": caching.get(config.get("enable_prefix_caching", "").lower()),
    }
    with suppress(KeyError, ValueError):
        settings["gpu_memory_utilization"] = float(config["gpu_memory_utilization"])
    if not _has_foreign_blocks(config):
        with suppress(KeyError, ValueError):  # vLLM adds up the blocks of its data-parallel engines
            settings["kv_blocks"] = int(config["num_gpu_blocks"]) // _engines(report) or None
        with suppress(
            KeyError, ValueError
        ):  # a hybrid's is what the engine worked out, not what it was given
            settings["block_size"] = None if _is_hybrid(config) else int(config["block_size"])
    return {name: value for name, value in settings.items() if value is not None}


def _engines(report: ServerReport) -> int:
    return len({config.get("engine") for config in report.scrape.cache_configs})


def _arguments(report: ServerReport) -> Iterator[str]:
    """Without its served names, a preset would refuse every request of today's clients."""
    if report.model and report.served_names != (report.model,):
        yield from ("--served-model-name", *report.served_names)
    if report.adapters:
        yield "--enable-lora"
    config = _cache_config(report)
    for name in _SIZING_FLAGS:
        if config.get(name, "").isdecimal():
            yield from (f"--{name.replace('_', '-')}", config[name])


def _caveats(report: ServerReport) -> Iterator[Message]:
    if note := release_from_versions({"vllm": report.version or ""})[1]:
        yield note
    if _has_foreign_blocks(_cache_config(report)):
        text = f"{report.place} has blocks that no Gaudi has by default, so its cache size is not used."
        yield Message("server_not_gaudi", text)
    elif re.search(r"\+(?:cpu|cu\d|rocm|xpu)", report.version or ""):
        text = f"{report.place} runs vLLM {report.version}, which is no build for Gaudi."
        yield Message("server_not_gaudi", text)
    if (engines := _engines(report)) > 1:
        text = f"{report.place} has {engines} data-parallel engines. The baseline is one of them."
        yield Message("server_data_parallel", text, engines=engines)
    if report.adapters:
        names = shortened(one_line(", ".join(report.adapters)), 200)
        text = f"The server has LoRA adapters ({names}). A preset lacks them, unless --env-file gives them."
        yield Message("server_adapters", text)


def _disagreements(
    reports: Sequence[ServerReport], told: Sequence[dict[str, Any]], chosen: dict[str, Any]
) -> Iterator[Message]:
    for name, used in chosen.items():
        places: dict[str, list[str]] = defaultdict(list)
        for report, settings in zip(reports, told, strict=True):
            if name in settings:
                places[str(settings[name])].append(report.place)
        if len(places) > 1:
            text = f"The pods disagree on --{name.replace('_', '-')}: {_by_place(places)}. Using {used}."
            yield Message("pods_disagree", text, setting=name, used=used)


def _by_place(places: dict[str, list[str]]) -> str:
    def some(names: list[str]) -> str:
        names = list(dict.fromkeys(names))
        more = len(names) - _MOST_PLACES
        return listed([*names[:_MOST_PLACES], *([f"{more} more"] if more > 0 else [])])

    return one_line("; ".join(f"{value} at {some(names)}" for value, names in places.items()))
