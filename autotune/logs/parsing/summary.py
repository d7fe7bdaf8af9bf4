"""Turning a draft into the record of a start."""

from typing import Any

from autotune.core.candidate import PHASES, Phase
from autotune.core.result import BucketLists, Memory
from autotune.logs.parsing.builder import Stage, StartBuilder
from autotune.logs.parsing.prefix import seconds_between
from autotune.logs.start import Benchmark, LoggedStart, Unwarmed, WarmupProgress

_CARD_GIB = {"gaudi2": 96, "gaudi3": 128}  # the driver shows a little less


def summarize(draft: StartBuilder) -> LoggedStart:
    facts = _memory_facts(draft) | _time_facts(draft) | _benchmark_facts(draft)
    if draft.fault:
        facts.update(failure=draft.fault.kind, failure_line=draft.fault.line, failed_while=draft.fault.during)
    stated, lines = dict(draft.stated), draft.lines
    # A benchmark's client names its platform too, so that counts only once a model loads.
    if "cpu_platform" in lines and "loading" in draft.times and not facts.get("device_total_gib"):
        facts["on_cpu"], lines = True, {"cpu": lines["cpu_platform"]} | lines
    if "token_budget" in draft.numbers:
        stated.setdefault("max_num_batched_tokens", int(draft.numbers["token_budget"]))
    if facts.get("on_cpu"):
        stated["device"] = "cpu"
    for device, nominal in _CARD_GIB.items():
        if 0.95 * nominal < facts.get("device_total_gib", 0) <= nominal:
            stated.setdefault("device", device)
    fullest = max((draft.bars, *draft.passes.values()), key=lambda passes: len(passes.marks))
    return LoggedStart(
        **facts,
        number=draft.number,
        pod=draft.pod,
        stated=stated,
        arguments=draft.arguments,
        env=draft.env,
        overwritten=tuple(draft.overwritten),
        features=tuple(draft.features),
        ranges=draft.ranges,
        bucket_lists=BucketLists.model_construct(None, **draft.lists) if any(draft.lists.values()) else None,
        progress=progress_of(draft),
        captured_share=draft.captured_share,
        unwarmed_shapes=len(draft.miss_keys) or (0 if _would_log_a_miss(draft) else None),
        unwarmed=_misses(draft),
        warmup_marks=tuple(fullest.marks),
        defaults=draft.defaults,
        clues=frozenset(draft.clues),
        numbers=draft.numbers,
        lines=lines,
    )


def progress_of(draft: StartBuilder) -> WarmupProgress | None:
    bar = draft.bars.progress()
    if bar is None or bar.phase is None:
        seen = [progress for passes in draft.passes.values() if (progress := passes.progress())]
        return max(seen, key=lambda progress: progress.elapsed_seconds or 0, default=None)
    # A bar names no bucket, but the list is warmed from its end.
    listed = draft.lists.get(bar.phase, ())
    return bar.but(bucket=listed[-1 - bar.done]) if bar.done < len(listed) == bar.total else bar


def _would_log_a_miss(draft: StartBuilder) -> bool:
    silent = "habana_runner" in draft.clues and "DECODE_BLOCK" not in draft.ranges  # fork-1.17
    return not silent and ("warmup_seconds" in draft.facts or "warmup_skipped" in draft.facts)


def _misses(draft: StartBuilder) -> tuple[Unwarmed, ...]:
    still_loading = draft.stage == Stage.LOAD and "banner" in draft.lines
    early = len(draft.misses) if still_loading else draft.startup_misses
    later = (*draft.misses[early:], *dict.fromkeys(draft.largest_misses.values()))
    return (*(miss.but(at_startup=True) for miss in draft.misses[:early]), *later)


def _memory_facts(draft: StartBuilder) -> dict[str, Any]:
    facts = dict(draft.facts)
    facts.setdefault("weights_gib", facts.pop("preloaded_gib", None))
    facts.setdefault("kv_cache_gib", facts.pop("planned_kv_gib", None))
    if facts.get("device_total_gib") == 0:  # the fork without a card prints 0 B for everything
        facts = {name: value for name, value in facts.items() if not name.endswith("_gib")}
    free, usable = facts.get("free_gib"), facts.get("usable_gib")
    facts["memory"] = Memory(
        total=facts.get("device_total_gib"),
        weights=facts.get("weights_gib"),
        kv_cache=facts.get("kv_cache_gib"),
        graph_reserve=facts.get("graph_reserved_gib"),
        margin=None if free is None or usable is None else round(free - usable, 4),
        prompt_graphs=facts.get("prompt_graph_memory_gib"),
        decode_graphs=facts.get("decode_graph_memory_gib"),
    )
    return facts


def _phase_seconds(draft: StartBuilder, phase: Phase) -> float | None:
    bar = draft.bars.current
    if bar and bar.label.lower() == phase and bar.last > bar.total:
        return bar.latest
    known = [seconds for passes in draft.passes.values() if (seconds := passes.seconds(phase)) is not None]
    from_bar = draft.bars.seconds(phase)
    return max(known, default=None) if from_bar is None else from_bar


def _span(draft: StartBuilder, first: str, last: str) -> float | None:
    seconds = seconds_between(draft.times.get(first), draft.times.get(last))
    return seconds if seconds is not None and seconds >= 0 else None


def _time_facts(draft: StartBuilder) -> dict[str, Any]:
    prompt, decode = (_phase_seconds(draft, phase) for phase in PHASES)
    warmup = draft.facts.get("warmup_seconds")
    loading = "loading" if "loading" in draft.times else "banner"
    until_finished = _span(draft, "loaded", "finished")
    profiling = _span(draft, "loaded", "cache")
    if profiling is None and until_finished is not None and "banner" in draft.times:
        profiling = max(0, until_finished - (warmup or 0))
    rest = "other warm-up" if prompt or decode else "warm-up"
    parts = {
        "launch": _span(draft, "launch", loading),
        "loading weights": _span(draft, loading, "loaded"),
        "profiling and KV cache": profiling,
        "prompt warm-up": prompt,
        "decode warm-up": decode,
        rest: None if warmup is None else max(0, warmup - (prompt or 0) - (decode or 0)),
        "becoming ready": _span(draft, "finished", "ready"),
    }
    timeline = {name: seconds for name, seconds in parts.items() if seconds}
    untimed = draft.facts.get("ready") and "ready" not in draft.times  # the web server prints no time
    startup = _span(draft, "launch", "finished" if untimed else "ready")
    if startup is not None and startup - sum(timeline.values()) > 1:
        timeline["not itemised"] = startup - sum(timeline.values())
    return {
        "prompt_warmup_seconds": prompt,
        "decode_warmup_seconds": decode,
        "startup_seconds": startup,
        "timeline": timeline,
    }


def _benchmark_facts(draft: StartBuilder) -> dict[str, Any]:
    if not draft.benchmarks:
        return {}
    last = draft.benchmarks[-1][1]
    speed, latency = last.get("output_throughput"), last.get("avg_latency")
    tokens = draft.arguments.get("batch_size", 0) * draft.arguments.get("output_len", 0)
    if speed is None and latency and tokens:
        speed = tokens / latency
    return {
        "benchmarks": [Benchmark.model_validate({"kind": k, "figures": f}) for k, f in draft.benchmarks],
        "avg_latency_seconds": latency,
        "output_tokens_per_second": None if last.get("completed") == 0 else speed,
    }
