"""From a parsed log and the measured loads to a trial's result."""

from collections.abc import Sequence

from autotune.core.candidate import Candidate
from autotune.core.messages.finding import Finding, finding
from autotune.core.result import LoadPoint, Result, Source
from autotune.engine.layout import is_pooling, layout_of
from autotune.engine.settings import engine_args
from autotune.logs.start import LoggedStart
from autotune.measure.failure import EngineFailure

_MOST_EVIDENCE = 5


def source_of(candidate: Candidate) -> Source:
    return "cpu" if candidate.settings.device == "cpu" else "measured"


def measured_result(
    candidate: Candidate,
    start: LoggedStart,
    points: Sequence[LoadPoint],
    startup_seconds: float | None,
    findings: Sequence[Finding] = (),
) -> Result:
    first = points[0] if points else None
    return _blank(candidate).but(
        buckets=_bucket_count(candidate, start),
        output_tokens_per_second=first and first.output_tokens_per_second,
        ttft_ms=first and first.ttft_ms,
        tpot_ms=first and first.tpot_ms,
        warmup_seconds=0.0 if start.warmup_skipped else start.warmup_seconds,
        prompt_warmup_seconds=start.prompt_warmup_seconds,
        decode_warmup_seconds=start.decode_warmup_seconds,
        startup_seconds=startup_seconds,
        graph_memory_gib=0.0 if start.warmup_skipped and not start.on_cpu else start.warmup_memory_gib,
        kv_blocks=kv_blocks_of(candidate, start),
        unwarmed_shapes=known_misses(candidate, start.unwarmed_under_traffic),
        memory=start.memory,
        bucket_lists=start.bucket_lists,
        warmup_marks=start.warmup_marks,
        loads=tuple(points),
        findings=(*findings, *_misses(start)),
    )


def failed_result(candidate: Candidate, failure: EngineFailure) -> Result:
    return _blank(candidate).but(status=failure.status, error=str(failure))


def kv_blocks_of(candidate: Candidate, start: LoggedStart) -> int | None:
    """The log's count of tokens is that of whole requests, each of which may also hold recurrent state."""
    if start.kv_blocks is not None or not start.kv_tokens:
        return start.kv_blocks
    layout, length = layout_of(candidate), candidate.settings.max_model_len
    if layout.hybrid:
        return round(start.kv_tokens / length * layout.blocks_held(length))
    return start.kv_tokens // layout.scheduler_block_size


def known_misses(candidate: Candidate, logged: int | None) -> int | None:
    """A silent log proves nothing of a pooling model, or of a decode's second block list."""
    layout = layout_of(candidate)
    return None if logged == 0 and (layout.pooling or layout.window_blocks) else logged


def _blank(candidate: Candidate) -> Result:
    return Result(source=source_of(candidate), env=candidate.env, engine_args=engine_args(candidate.settings))


def _bucket_count(candidate: Candidate, start: LoggedStart) -> int | None:
    lists = start.bucket_lists
    if lists and lists.prompt and lists.decode:
        return len(lists.prompt) + len(lists.decode)
    if is_pooling(candidate.settings):
        return start.prompt_buckets_generated
    if start.prompt_buckets_generated is None or start.decode_buckets_generated is None:
        return None
    return start.prompt_buckets_generated + start.decode_buckets_generated


def _misses(start: LoggedStart) -> list[Finding]:
    if not (count := start.unwarmed_under_traffic):
        return []
    lines = [miss.line for miss in start.unwarmed if not miss.at_startup]
    message = f"{count} unwarmed shape{'s were' if count > 1 else ' was'} compiled under load."
    fix = "`autotune explain` on this trial's log names the range that misses."
    return [finding("compiled_under_load", message, fix, lines[:_MOST_EVIDENCE], severity="warning")]
