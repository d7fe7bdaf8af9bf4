"""A warm-up that was skipped, cut off or long."""

from collections.abc import Iterator

from autotune.core.candidate import PHASES, Phase
from autotune.core.messages.finding import Finding, finding
from autotune.core.units import format_seconds
from autotune.engine.checks.probe import probe_seconds
from autotune.engine.variables import SKIP_WARMUP
from autotune.logs.findings.context import CheckContext
from autotune.logs.start import LoggedStart

_LONG_SECONDS = 300  # half-way to the deadline below
_TOO_LONG_SECONDS = 600  # the default progress deadline of a Kubernetes Deployment


def _bucket_count(start: LoggedStart, phase: Phase) -> int | None:
    counts: tuple[int | None, ...] = (
        getattr(start, f"{phase}_buckets_generated"),
        start.progress.total if start.progress and start.progress.phase == phase else None,
        getattr(start, f"{phase}_graphs_captured"),
    )
    return next((count for count in counts if count), None)


def projected_seconds(start: LoggedStart) -> float | None:
    """The whole warm-up, if each bucket that is not timed takes as long as those of the last pass."""
    progress = start.progress
    if not progress or not progress.seconds_per_bucket or progress.elapsed_seconds is None:
        return None
    left = progress.total - progress.done + progress.before_log
    if progress.first_phase == "decode":
        left += start.prompt_buckets_generated or 0
    if progress.phase == "prompt":
        left += start.decode_buckets_generated or 0
    return progress.elapsed_seconds + left * progress.seconds_per_bucket


def probe_for(start: LoggedStart, warmup: float) -> int:
    rest = sum(seconds for part, seconds in start.timeline.items() if not part.endswith("warm-up"))
    return probe_seconds(rest + warmup)


def _fewer_buckets(context: CheckContext, phase: Phase) -> str:
    steps = context.variables(phase, "STEP")
    return (
        context.through_ranges(f"For fewer {phase} buckets, raise {steps}.")
        + f" {context.sweep} weighs that against padding."
    )


def skipped(context: CheckContext) -> Iterator[Finding]:
    if context.start.warmup_skipped:
        yield finding(
            "warmup_skipped",
            "Warm-up was skipped, so requests wait while each new shape compiles, and nothing has shown "
            "that the largest fit.",
            f"Unset {SKIP_WARMUP}. If warm-up takes too long, "
            f"{context.sweep} with --max-warmup finds a shorter one.",
            context.start.evidence("skipped"),
        )


def cut_off(context: CheckContext) -> Iterator[Finding]:
    start, progress = context.start, context.start.progress
    if not (progress and start.cut_off_in_warmup) or start.failure:
        return
    ending = "The engine was stopped" if start.stopped else "The start's log ends"
    message = (
        f"{ending} in warm-up, with {progress.done} of {progress.total} "
        f"{progress.phase or progress.label.lower()} buckets done."
    )
    fix = "If it was killed, give its start-up probe or job more time."
    if total := projected_seconds(start):
        message += (
            f" At {format_seconds(progress.seconds_per_bucket)} a bucket, the whole warm-up is "
            f"projected to take {format_seconds(total)}{_not_counted(context)}."
        )
        fix = f"If it was killed, let its start-up probe or job allow {probe_for(start, total)} s or more."
    elif progress.done == 0:
        message += " No bucket finished, so there is no pace to project from."
        fix += " If it stays there, it hangs: check the other ranks' logs and the card's free memory."
    if progress.phase:
        fix += " " + _fewer_buckets(context, progress.phase)
    nearly_done = progress.phase == "decode" and progress.done + 1 >= progress.total and not start.stopped
    yield finding(
        "warmup_cut_off",
        message,
        fix,
        start.evidence("progress", "stopped"),
        severity="note" if nearly_done else "warning",
    )


def _not_counted(context: CheckContext) -> str:
    start, progress = context.start, context.start.progress
    if progress and progress.phase == "prompt" and not start.decode_buckets_generated:
        return ", plus the decode buckets, which the log does not count"
    if progress and progress.first_phase == "decode" and start.prompt_buckets_generated is None:
        return ", plus the prompt buckets, which came before the log's first line"
    two_passes = (
        context.release
        and context.release.captures_in_second_pass
        and start.env.get("PT_HPU_LAZY_MODE") != "0"
    )
    return ", plus the capture of graphs" if two_passes and progress and "Graph" not in progress.label else ""


def long_warmup(context: CheckContext) -> Iterator[Finding]:
    start, seconds = context.start, context.start.warmup_seconds
    if seconds is None or seconds < _LONG_SECONDS or start.on_cpu:
        return
    counts = {phase: _bucket_count(start, phase) or 0 for phase in PHASES}
    times = {phase: getattr(start, f"{phase}_warmup_seconds") or 0 for phase in PHASES}
    parts = [
        f"{count} {phase} buckets"
        + (f" at {format_seconds(times[phase] / count)} each" if times[phase] else "")
        for phase, count in counts.items()
        if count
    ]
    fix = _fewer_buckets(context, max(PHASES, key=lambda phase: (times[phase], counts[phase])))
    if "PT_HPU_RECIPE_CACHE_CONFIG" not in start.env:
        fix += (
            " PT_HPU_RECIPE_CACHE_CONFIG=<local folder>,False,8192 keeps what was compiled for "
            "the next start."
        )
    yield finding(
        "warmup_long",
        f"Warm-up took {format_seconds(seconds)}{', for ' if parts else ''}{' and '.join(parts)}. "
        "Every restart and scale-up waits that long.",
        f"{fix} Until then a start-up probe should allow {probe_for(start, seconds)} s.",
        start.evidence("finished"),
        severity="warning" if seconds >= _TOO_LONG_SECONDS else "note",
        weight=min(0.4, seconds / 7200),
    )


CHECKS = (skipped, cut_off, long_warmup)
