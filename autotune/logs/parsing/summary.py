"""Turning a builder into the record of a start."""

from typing import Any

from autotune.core.candidate import PHASES, Phase
from autotune.core.result import BucketLists, Memory
from autotune.logs.parsing.builder import Stage, StartBuilder
from autotune.logs.parsing.prefix import seconds_between
from autotune.logs.start import Benchmark, LoggedStart, Unwarmed, WarmupProgress

_CARD_GIB = {"gaudi2": 96, "gaudi3": 128}  # the driver shows a little less
_PHASES_OVER_TOTAL = 1.25  # a guess: on one card, memory that warm-up frees again explains less


def summarize(builder: StartBuilder) -> LoggedStart:
    facts = _memory_facts(builder) | _time_facts(builder) | _benchmark_facts(builder)
    if fault := builder.fault:
        facts.update(failure=fault.kind, failure_line=fault.line, failed_while=fault.during)
    stated, lines = dict(builder.stated), builder.lines
    # A benchmark's client names its platform too, so that counts only once a model loads.
    if "cpu_platform" in lines and "loading" in builder.times and not facts.get("device_total_gib"):
        facts["on_cpu"], lines = True, {"cpu": lines["cpu_platform"]} | lines
    platform = facts.pop("platform", None)
    if "loading" in builder.times and not (facts.get("device_total_gib") or "device" in stated):
        facts.setdefault("other_platform", platform)
    if "token_budget" in builder.numbers:
        stated.setdefault("max_num_batched_tokens", int(builder.numbers["token_budget"]))
    if facts.get("on_cpu"):
        stated["device"] = "cpu"
    for device, nominal in _CARD_GIB.items():
        if 0.95 * nominal < facts.get("device_total_gib", 0) <= nominal:
            stated.setdefault("device", device)
    fullest = max((builder.bars, *builder.passes.values()), key=lambda passes: len(passes.marks))
    return LoggedStart(
        **facts,
        number=builder.number,
        pod=builder.pod,
        stated=stated,
        arguments=builder.arguments,
        env=builder.env,
        overwritten=tuple(builder.overwritten),
        features=tuple(builder.features),
        model_kinds=tuple(builder.model_kinds),
        secret_env=builder.secret_env,
        ranges=builder.ranges,
        bucket_lists=BucketLists.model_construct(None, **builder.lists)
        if any(builder.lists.values())
        else None,
        progress=progress_of(builder),
        captured_share=builder.captured_share,
        unwarmed_shapes=len(builder.miss_keys) or (0 if _would_log_a_miss(builder) else None),
        unwarmed=_misses(builder),
        warmup_marks=tuple(fullest.marks),
        defaults=builder.defaults,
        clues=frozenset(builder.clues),
        numbers=builder.numbers,
        lines=lines,
    )


def progress_of(builder: StartBuilder) -> WarmupProgress | None:
    bar = builder.bars.progress()
    if bar is None or bar.phase is None:
        seen = [progress for passes in builder.passes.values() if (progress := passes.progress())]
        return max(seen, key=lambda progress: progress.elapsed_seconds or 0, default=None)
    # A bar names no bucket, but the list is warmed from its end.
    listed = builder.lists.get(bar.phase, ())
    return bar.but(bucket=listed[-1 - bar.done]) if bar.done < len(listed) == bar.total else bar


def _would_log_a_miss(builder: StartBuilder) -> bool:
    silent = "habana_runner" in builder.clues and "DECODE_BLOCK" not in builder.ranges  # fork-1.17
    return not silent and ("warmup_seconds" in builder.facts or "warmup_skipped" in builder.facts)


def _misses(builder: StartBuilder) -> tuple[Unwarmed, ...]:
    still_loading = builder.stage == Stage.LOAD and "banner" in builder.lines
    early = len(builder.misses) if still_loading else builder.startup_misses
    later = (*builder.misses[early:], *dict.fromkeys(builder.largest_misses.values()))
    return (*(miss.but(at_startup=True) for miss in builder.misses[:early]), *later)


def _memory_facts(builder: StartBuilder) -> dict[str, Any]:
    facts = dict(builder.facts)
    facts.setdefault("weights_gib", facts.pop("preloaded_gib", None))
    facts.setdefault("kv_cache_gib", facts.pop("planned_kv_gib", None))
    if facts.get("device_total_gib") == 0:  # the fork without a card prints 0 B for everything
        facts = {name: value for name, value in facts.items() if not name.endswith("_gib")}
    free, usable = facts.get("free_gib"), facts.get("usable_gib")
    prompt, decode = _graphs_by_phase(builder, facts)
    facts["memory"] = Memory(
        total=facts.get("device_total_gib"),
        weights=facts.get("weights_gib"),
        kv_cache=facts.get("kv_cache_gib"),
        graph_reserve=facts.get("graph_reserved_gib"),
        margin=None if free is None or usable is None else round(free - usable, 4),
        prompt_graphs=prompt,
        decode_graphs=decode,
    )
    return facts


def _graphs_by_phase(builder: StartBuilder, facts: dict[str, Any]) -> tuple[float | None, float | None]:
    """On several cards the V1 engine's figures for a phase are wrong, and only its total holds."""
    prompt, decode = (facts.get(f"{phase}_graph_memory_gib") for phase in PHASES)
    cards, total = builder.stated.get("tensor_parallel_size"), facts.get("warmup_memory_gib")
    above_total = total is not None and (prompt or 0) + (decode or 0) > _PHASES_OVER_TOTAL * total + 0.1
    wrong = cards != 1 and (above_total or (cards is not None and "v1" in builder.clues))
    return (None, None) if wrong else (prompt, decode)


def _phase_seconds(builder: StartBuilder, phase: Phase) -> float | None:
    bar = builder.bars.current
    if bar and bar.label.lower() == phase and bar.last > bar.total:
        return bar.latest
    known = [seconds for passes in builder.passes.values() if (seconds := passes.seconds(phase)) is not None]
    from_bar = builder.bars.seconds(phase)
    return max(known, default=None) if from_bar is None else from_bar


def _span(builder: StartBuilder, first: str, last: str) -> float | None:
    seconds = seconds_between(builder.times.get(first), builder.times.get(last))
    return seconds if seconds is not None and seconds >= 0 else None


def _time_facts(builder: StartBuilder) -> dict[str, Any]:
    prompt, decode = (_phase_seconds(builder, phase) for phase in PHASES)
    warmup = builder.facts.get("warmup_seconds")
    loading = "loading" if "loading" in builder.times else "banner"
    until_finished = _span(builder, "loaded", "finished")
    profiling = _span(builder, "loaded", "cache")
    if profiling is None and until_finished is not None and "banner" in builder.times:
        profiling = max(0, until_finished - (warmup or 0))
    tower = max((passes.tower_seconds for passes in builder.passes.values()), default=0)
    if warmup is not None:  # a progress bar has no time of day, so it does not end the pass before it
        tower = max(0, min(tower, warmup - (prompt or 0) - (decode or 0)))
    rest = "other warm-up" if prompt or decode or tower else "warm-up"
    parts = {
        "launch": _span(builder, "launch", loading),
        "loading weights": _span(builder, loading, "loaded"),
        "profiling and KV cache": profiling,
        "prompt warm-up": prompt,
        "decode warm-up": decode,
        "tower warm-up": tower,
        rest: None if warmup is None else max(0, warmup - (prompt or 0) - (decode or 0) - tower),
        "becoming ready": _span(builder, "finished", "ready"),
    }
    timeline = {name: seconds for name, seconds in parts.items() if seconds}
    untimed = builder.facts.get("ready") and "ready" not in builder.times  # the web server prints no time
    startup = _span(builder, "launch", "finished" if untimed else "ready")
    if startup is not None and startup - sum(timeline.values()) > 1:
        timeline["not itemised"] = startup - sum(timeline.values())
    return {
        "prompt_warmup_seconds": prompt,
        "decode_warmup_seconds": decode,
        "tower_warmup_seconds": tower or None,
        "startup_seconds": startup,
        "timeline": timeline,
    }


def _benchmark_facts(builder: StartBuilder) -> dict[str, Any]:
    if not builder.benchmarks:
        return {}
    last = builder.benchmarks[-1][1]
    speed, latency = last.get("output_throughput"), last.get("avg_latency")
    tokens = builder.arguments.get("batch_size", 0) * builder.arguments.get("output_len", 0)
    if speed is None and latency and tokens:
        speed = tokens / latency
    return {
        "benchmarks": [Benchmark.model_validate({"kind": k, "figures": f}) for k, f in builder.benchmarks],
        "avg_latency_seconds": latency,
        "output_tokens_per_second": None if last.get("completed") == 0 else speed,
    }
