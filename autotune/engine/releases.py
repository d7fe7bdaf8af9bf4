"""The known engine releases. Each row states only what changed since the row above.

No other module names a release or compares versions: it asks for a field of the row. Only the table of
faults names some, as a `ReleaseSpan`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from autotune.core.candidate import Strategy
from autotune.core.errors import InputError
from autotune.core.messages.message import Message


@dataclass(frozen=True)
class Release:
    id: str
    vllm: str  # the vLLM version that it runs on
    image: str | None = None  # Intel's, below its registry, where vllm-gaudi's own quick start names one
    finished_at_line: int | None = None  # the source line that logs "Warmup finished", at the release's tag
    image_inferred: bool = False  # the name follows Intel's pattern, and has been seen nowhere
    inferred: bool = False  # its rules come from release notes and later code, not from its own source

    # Strategies and variables
    bucketing: Literal["per_dimension", "whole_prompt", "chunked"] = "per_dimension"  # bucketing/families/
    strategies: tuple[Strategy, ...] = ("lin",)  # the default first
    # VLLM_BUCKETING_STRATEGY: not read, checked against two unused names, or obeyed.
    strategy_variable: Literal["unread", "checked", "obeyed"] = "unread"
    typed_variables: bool = False  # all are parsed at the start, and a switch takes more than the word true

    # Scheduling and allocation
    v1: bool = False  # the plugin's scheduler: chunked prompts share a step with decodes
    padding_aware: Literal["absent", "opt_in", "default"] = "absent"
    # Where the most prompts in one forward comes from.
    prompt_batch: Literal["max_num_seqs", "flag", "one", "variable"] = "max_num_seqs"
    batch_needs_bucket: bool = False  # a second prompt joins only if a listed bucket covers the batch
    context_runs_alone: bool = False
    # stack: highest id first, last freed reused first. queue_*: where freed blocks rejoin the queue.
    allocation: Literal["stack", "lowest", "queue_back", "queue_front"] = "stack"
    frees_to_back_without_caching: bool = False  # the plugin patches vLLM's order when nothing is cached
    async_scheduling: bool = False  # by default, a step is scheduled before the last one's tokens are known
    reserves_whole_prompt: bool = False  # a request is admitted only if all of it fits the cache
    contiguous_pa: Literal["absent", "on", "on_strictly_without_caching", "on_without_caching", "off"] = (
        "absent"
    )
    contiguous_at_least_sum: bool = True  # the contiguous block count is never below the blocks held
    defragmenter: Literal["absent", "opt_in", "with_contiguous_pa"] = "absent"

    # Model families
    compact_gdn: bool = False  # Gated DeltaNet keeps one state for each running sequence
    caches_hybrid_prefixes: bool = False  # by default
    hybrids_run_alone: bool = False  # one prompt a forward, whatever the prompt batch limit
    warms_pooling: bool = False
    obeys_no_chunking: bool = False  # seen to; vLLM up to 0.11.0 turns chunked prefill back on

    # Lists
    decode_in_tokens: bool = True  # a decode bucket holds the longest sequence, not the batch's blocks
    lin_defaults: Literal["tokens", "aligned", "fixed", "model", "cache", "chunked"] = "tokens"
    lin_keeps_below_min: bool = True
    lin_blocks_capped: bool = False  # the lin block maximum is cut to the cache without contiguous PA too
    decode_filter: Literal["none", "near_cache", "capped"] = "none"  # per_dimension only
    split_queries_from: int = 0  # whole_prompt only: the model length from which queries are half linear
    exp_seeds: tuple[int, ...] = ()
    exp_clamps: bool = False
    exp_blocks: Literal["cache", "quarter", "triple", "third_or_triple", "all", "all_denser"] = "cache"
    exp_blocks_capped: bool = False  # at three caches, except for hybrids and interleaved windows
    long_context_edge: bool = False
    edge_obeys_context_max: bool = False
    prompt_overhang: bool = False  # query plus context may pass the model length; warm-up cuts it
    file_arithmetic: bool = False  # bucket file lines are expressions, and bad ones are skipped
    attention_slicing: bool = False
    query_tiling: bool = False  # has VLLM_HPU_FSDPA_Q_TILE_ENABLE

    # Lookup
    window_list_by_id: bool = False  # under contiguous PA too, the window's list is as long as its blocks
    padding: Literal["power", "scaled", "scaled_from_min", "doubling"] = "power"  # per_dimension only
    query_fills_block: bool = True  # a prompt never runs shorter than one block
    batch_lookup_sees_blocks: bool = False  # a decode's first lookup does, even without prefix caching
    fallback_batch_capped: bool = False
    fallback_blocks: Literal["cache", "top_decode", "by_phase"] = "cache"
    decode_overflow: Literal["raw", "rounded"] = "raw"  # how blocks above the top bucket run

    # Memory and warm-up
    gpu_memory_utilization: float = 0.9
    graph_reserve: float = 0.4
    graph_prompt_ratio: float | None = 0.5  # None: no graph budget, every bucket is captured
    second_walk: tuple[str, ...] = ("prompt", "decode")  # phases that may use what is left of the budget
    profile: Literal["maxima", "within_budget", "longest", "none"] = "maxima"
    dummy_blocks: int = 0
    lazy_default: bool = True
    needs_lazy_collectives: bool = True
    graphs_keep_activations: bool = True  # each graph holds its own, so graphs are far larger
    warms_sampler: bool = False
    eager_skips_warmup: bool = False  # otherwise --enforce-eager still compiles every bucket

    # Log
    runner: Literal["habana_runner", "hpu_runner"] = "habana_runner"  # the module that prints its lines
    dimensions: int = 2  # how many numbers it prints for a bucket
    logs_misses: bool = False
    logs_cache_in_one_line: bool = False  # "HPU KV cache size: ..., Maximum concurrency for ..."

    # Command line
    bench_command: bool = False  # has `vllm bench`; otherwise benchmarks/benchmark_latency.py
    latency_takes_all_flags: bool = False
    negates_prefix_caching: bool = False  # knows --no-enable-prefix-caching
    limits_active_seqs: bool = False  # knows --max-num-active-seqs

    @property
    def is_plugin(self) -> bool:
        return self.id.startswith("plugin")

    @property
    def captures_in_second_pass(self) -> bool:
        """Warm-up compiles every bucket, then goes over them again to capture graphs within the budget."""
        return self.graph_prompt_ratio is not None

    @property
    def reads_bucket_file(self) -> bool:
        return "file" in self.strategies


class _Tag(NamedTuple):
    """The fields of a `Release` that are its own, and never taken over from the row above."""

    id: str
    vllm: str
    finished_at_line: int | None = None
    image: str | None = None
    image_inferred: bool = False


_SHARED_IMAGE = "1.23.0/ubuntu24.04/habanalabs/vllm-plugin-2.9.0"
_CHANGES: dict[_Tag, dict[str, Any]] = {
    _Tag("fork-1.17", "0.5.3.post1", 1206): {},
    _Tag("fork-1.18", "0.5.3.post1", 1635): {
        "decode_in_tokens": False,
        "lin_defaults": "aligned",
        "lin_keeps_below_min": False,
        "decode_filter": "near_cache",
        "padding": "scaled",
        "profile": "within_budget",
        "logs_misses": True,
        "graphs_keep_activations": False,
    },
    _Tag("fork-1.19", "0.6.4", 1670): {
        "runner": "hpu_runner",
        "padding_aware": "opt_in",
        "prompt_batch": "flag",
        "allocation": "lowest",
        "contiguous_pa": "on",
        "lin_defaults": "fixed",
        "decode_filter": "capped",
        "graph_reserve": 0.1,
        "graph_prompt_ratio": 0.3,
        "profile": "longest",
        "latency_takes_all_flags": True,
    },
    _Tag("fork-1.20", "0.6.6", 1927): {
        "padding_aware": "default",
        "padding": "scaled_from_min",
        "needs_lazy_collectives": False,
        "negates_prefix_caching": True,
    },
    _Tag("fork-1.21", "0.7.2", 2403): {
        "strategies": ("lin", "exp"),
        "contiguous_pa": "on_strictly_without_caching",
        "lin_defaults": "model",
        "padding": "doubling",
        "second_walk": ("prompt",),
        "lazy_default": False,
    },
    _Tag("fork-1.22", "0.9.0.1", 3288, "1.22.0/ubuntu22.04/habanalabs/vllm-installer-2.7.1"): {
        "bucketing": "whole_prompt",
        "strategies": ("exp", "lin"),
        "strategy_variable": "checked",
        "typed_variables": True,
        "dimensions": 3,
        "eager_skips_warmup": True,
        "batch_needs_bucket": True,
        "contiguous_pa": "on_without_caching",
        "lin_defaults": "cache",
        "split_queries_from": 8192,
        "graph_prompt_ratio": None,
        "second_walk": (),
        "bench_command": True,
    },
    _Tag("plugin-0.10", "0.10.1", 2417): {
        "v1": True,
        "query_fills_block": False,
        "batch_lookup_sees_blocks": True,
        "padding_aware": "absent",
        "prompt_batch": "one",
        "batch_needs_bucket": False,
        "allocation": "queue_back",
        "split_queries_from": 0,
        "profile": "none",
        "dummy_blocks": 1,
    },
    _Tag("plugin-0.11", "0.11.2", 4436, "1.22.2/ubuntu24.04/habanalabs/vllm-plugin-2.7.1"): {
        "bucketing": "chunked",
        "warms_sampler": True,
        "strategies": ("exp", "lin", "file"),
        "prompt_batch": "variable",
        "contiguous_pa": "off",
        "defragmenter": "opt_in",
        "lin_defaults": "chunked",
        "lin_blocks_capped": True,
        "exp_seeds": (0,),
        "file_arithmetic": True,
    },
    _Tag("plugin-0.13", "0.13.0", 4844, _SHARED_IMAGE): {"exp_seeds": (0, 1)},
    _Tag("plugin-0.14", "0.14.1", 5123, _SHARED_IMAGE): {
        "async_scheduling": True,
        "context_runs_alone": True,
        "contiguous_at_least_sum": False,
        "exp_clamps": True,
        "exp_blocks": "quarter",
        "long_context_edge": True,
        "fallback_batch_capped": True,
    },
    _Tag("plugin-0.15", "0.15.1", 5238, _SHARED_IMAGE): {"edge_obeys_context_max": True},
    _Tag("plugin-0.16", "0.16.0", 5373, _SHARED_IMAGE): {},
    _Tag("plugin-0.17", "0.17.1", 5948, _SHARED_IMAGE): {
        "exp_blocks": "triple",
        "file_arithmetic": False,
        "fallback_blocks": "top_decode",
    },
    _Tag("plugin-0.19", "0.19.1", 5513, "1.24.0/ubuntu24.04/habanalabs/vllm-0.19.1-ptupstream-2.10.0"): {
        "compact_gdn": True,
        "reserves_whole_prompt": True,
        "defragmenter": "with_contiguous_pa",
        "exp_blocks": "third_or_triple",
        "prompt_overhang": True,
        "fallback_blocks": "by_phase",
        "decode_overflow": "rounded",
    },
    _Tag("plugin-0.21", "0.21.0", 5705, "1.24.0/ubuntu24.04/habanalabs/vllm-0.21.0-ptupstream-2.10.0"): {
        "strategies": ("exp", "lin", "pad", "file"),
        "strategy_variable": "obeyed",
        "lin_blocks_capped": False,
        "exp_blocks": "all",
        "attention_slicing": True,
        "decode_overflow": "raw",
        "gpu_memory_utilization": 0.92,
    },
    _Tag("plugin-0.24", "0.24.0", 5976, "1.24.1/ubuntu24.04/habanalabs/vllm-0.24.0-ptupstream-2.11.0"): {
        "allocation": "queue_front",
        "frees_to_back_without_caching": True,
        "exp_blocks": "all_denser",
    },
    _Tag("plugin-0.26", "0.26.0", 6233, "1.24.1/ubuntu24.04/habanalabs/vllm-0.26.0-ptupstream-2.11.0"): {
        "obeys_no_chunking": True,
    },
    _Tag("plugin-0.30", "0.30.0", None, "1.24.2/ubuntu24.04/habanalabs/vllm-0.30.0-ptupstream-2.13.0"): {
        "inferred": True,
        "exp_blocks_capped": True,
        "caches_hybrid_prefixes": True,
        "hybrids_run_alone": True,
        "window_list_by_id": True,
        "query_tiling": True,
        "logs_cache_in_one_line": True,
    },
    _Tag(
        "plugin-0.33",
        "0.33.0",
        image="1.24.3/ubuntu24.04/habanalabs/vllm-0.33.0-ptupstream-2.14.1",
        image_inferred=True,
    ): {"warms_pooling": True, "limits_active_seqs": True},
}


def _table() -> dict[str, Release]:
    rules: dict[str, Any] = {}
    table = {}
    for tag, changes in _CHANGES.items():
        rules |= changes
        table[tag.id] = Release(**tag._asdict(), **rules)
    return table


RELEASES = _table()
# Assumed when nothing names a release: the newest whose own source was read. It also has the faults that
# later ones mend, so a config that is safe on it is safe on those.
DEFAULT_RELEASE = next(row.id for row in reversed(RELEASES.values()) if not row.inferred)
_ID = re.compile(r"(fork|plugin)-v?(\d{1,4})\.(\d{1,4})(?:\.[\w.+]*)?")


def minor_version(version: str) -> tuple[int, int] | None:
    match = re.match(r"\s*v?(\d{1,4})\.(\d{1,4})", version)
    return (int(match[1]), int(match[2])) if match else None


def _parts(release_id: str) -> tuple[str, tuple[int, int]] | None:
    match = _ID.fullmatch(release_id.strip().lower())
    return (match[1], (int(match[2]), int(match[3]))) if match else None


_VERSIONS = {name: parts for name in RELEASES if (parts := _parts(name))}


def get_release(release_id: str) -> Release:
    """The release of that id. An unknown one gives the last known release before it.

    One that is newer than any known has that release's rules under its own name, and no image.
    """
    if release_id in RELEASES:
        return RELEASES[release_id]
    if wanted := _parts(release_id):
        line = [name for name, parts in _VERSIONS.items() if parts[0] == wanted[0]]
        if wanted > _VERSIONS[line[-1]]:
            return _successor(RELEASES[line[-1]], *wanted)
        if earlier := [name for name in line if _VERSIONS[name] <= wanted]:
            return RELEASES[earlier[-1]]
    version = re.search(r"\d+\.\d+", release_id)
    meant = [name for name in RELEASES if version and name.endswith(f"-{version[0]}")]
    raise InputError(
        f"{release_id!r} is not an engine release.",
        f"Did you mean {meant[0]}?"
        if meant
        else f"Use one of: {', '.join(RELEASES)}. The plugin is vllm-gaudi, and the fork is HabanaAI's.",
    )


def _successor(last: Release, line: str, version: tuple[int, int]) -> Release:
    number = "{}.{}".format(*version)
    tag = _Tag(f"{line}-{number}", f"{number}.0" if last.is_plugin else last.vllm)
    return replace(last, **tag._asdict(), inferred=True)


def known_release(release_id: str) -> Release:
    """The row of `RELEASES` whose rules that release follows."""
    wanted = _parts(get_release(release_id).id)
    return RELEASES[[name for name, parts in _VERSIONS.items() if wanted and parts <= wanted][-1]]


@dataclass(frozen=True)
class ReleaseSpan:
    """The releases from `first` up to the one that mends a fault. None is an open end."""

    first: str | None = None
    fixed_in: str | None = None

    def __contains__(self, release: Release) -> bool:
        return known_release(release.id).id in self.ids

    @property
    def ids(self) -> list[str]:
        names = list(RELEASES)
        start, end = (name and names.index(name) for name in (self.first, self.fixed_in))
        return names[start or None : end or None]

    def __str__(self) -> str:
        first, last = self.ids[0], self.ids[-1]
        if self.fixed_in is None:
            return f"from {first}" if self.first else "every release"
        return first if first == last else f"{first} to {last}" if self.first else f"up to {last}"


def first_release(has: Callable[[Release], bool]) -> str:
    """The id of the earliest release with a capability, for advice to upgrade."""
    return next(release.id for release in RELEASES.values() if has(release))


def nearest_note(release_id: str) -> Message | None:
    """What to tell the user when a release's rules were not read from its own source."""
    nearest = known_release(release_id).id
    if _parts(release_id) == _VERSIONS[nearest]:
        text = (
            f"The rules of {nearest} are inferred from its release notes and from the plugin's code before "
            "and after it. Compare the buckets with those in its log."
        )
        return Message("release_inferred", text, engine=nearest) if RELEASES[nearest].inferred else None
    text = f"{release_id} is not a known release: using the nearest, {nearest}. Its buckets may differ."
    return Message("release_unknown", text, nearest=nearest)
