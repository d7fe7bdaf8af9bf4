"""What a probe says before it sends anything, and how far its times can be trusted."""

import statistics
from collections.abc import Iterator

from autotune.core.messages.check import Check
from autotune.core.messages.message import Message
from autotune.core.step_times import StepTimes
from autotune.core.units import format_seconds
from autotune.inputs.resolve import Setup
from autotune.probe.decodes import CACHE_SHARE
from autotune.probe.timing import BucketTimer
from autotune.server.live import ServerReport

# Times over the uncalibrated ones, past which the server is on no Gaudi. Published runs lie within 3.
_TOO_SLOW_IF_ASSUMED, _TOO_SLOW_IF_STATED = 6, 15
_NOISY = 0.05


def before(
    url: str, report: ServerReport, timer: BucketTimer, seconds: float, allow_busy: bool
) -> Iterator[Message]:
    probes = [*timer.fresh, *timer.resumed]
    longest = max((probe.tokens for probe in probes), default=0)
    load = f"random prompts of up to {longest:,} tokens for {len(probes)} prompt buckets, one at a time"
    if timer.times_decodes:
        most = timer.plan.candidate.settings.max_num_seqs
        load += f", then up to {most} requests at once, which fill up to {CACHE_SHARE:.0%} of the KV cache"
    yield Message("probe_load", f"For at most {format_seconds(seconds)}, the probe will send {url} {load}.")
    if allow_busy:
        yield Message(
            "busy_allowed", "Other requests make these times too long, and wait behind the probe's."
        )
    elif "in_flight" not in report.scrape.totals:
        text = "Its metrics are off, so whether it is busy is unknown. Other requests spoil the times."
        yield Message("busy_unknown", text)
    if not timer.times_decodes and not timer.plan.layout.pooling:
        text = "Decodes are not timed: with contiguous PA and no defragmenter, their bucket is unknown."
        yield Message("decodes_not_timed", text)


def after(
    setup: Setup, report: ServerReport, timer: BucketTimer, coherence: Check | None, cut_short: bool
) -> tuple[StepTimes, list[Message]]:
    """The times with the source that they deserve, and notes on them."""
    times, stated = timer.times, setup.inputs.origin("device").kind != "default"
    notes: list[Message] = []
    if times.source == "cpu":
        notes.append(
            Message("cpu_times", "These are a CPU's times. They calibrate no prediction for a Gaudi.")
        )
    elif sign := _sign_of_cpu(report, times, stated):
        times = times.but(source="cpu")
        fix = "check the engine options" if stated else "give --device"
        text = f"This server is taken to be on a CPU, as {sign}, and calibrates nothing. On a Gaudi, {fix}."
        notes.append(Message("cpu_times", text, sign=sign))
    if times.source == "cpu":  # no prediction is for a CPU, and it compiles no buckets
        unpriced = (each.but(predicted_seconds=None, compile_seconds=None) for each in times.shapes)
        times = times.but(shapes=tuple(unpriced))
    if times.shapes and not cut_short:
        notes += _doubts(timer, times, coherence)
    return times, notes if times.shapes else []


def _sign_of_cpu(report: ServerReport, times: StepTimes, stated: bool) -> str | None:
    if "+cpu" in (report.version or ""):
        return f"its version is {report.version}"
    if any(each.get("cpu_kvcache_space_bytes", "None") != "None" for each in report.scrape.cache_configs):
        return "its cache is in the host's memory"
    ratios = [each.seconds / each.predicted_seconds for each in times.shapes if each.predicted_seconds]
    if ratios and (ratio := statistics.median(ratios)) > (
        _TOO_SLOW_IF_STATED if stated else _TOO_SLOW_IF_ASSUMED
    ):
        return f"it is {ratio:.0f} times slower than a Gaudi should be"
    return None


def _doubts(timer: BucketTimer, times: StepTimes, coherence: Check | None) -> Iterator[Message]:
    if coherence is None:
        yield Message("coherence_unchecked", "No time was left to check that its answers make sense.")
    elif coherence.status == "warned":
        yield Message(
            "incoherent", f"Warning: its answers look like gibberish. {coherence.detail} {coherence.fix}"
        )
    if timer.unpadded_prompt and times.source == "measured":
        text = (
            f"Warning: a prompt of {timer.unpadded_prompt:,} tokens ran sooner than its bucket does, so the "
            "server's buckets are not those assumed. Give its --env-file, or its log with --from-log."
        )
        yield Message("buckets_differ", text, tokens=timer.unpadded_prompt)
    if (noise := statistics.median(each.noise for each in times.shapes)) > _NOISY:
        text = f"The times are noisy, typically within {noise:.0%}. Probe from a quiet host near the server."
        yield Message("noisy_times", text, noise=noise)
    if not timer.finished:
        text = "The time limit ended the probe. A longer one times more shapes, and narrows the ranges."
        yield Message("time_limit_reached", text)
