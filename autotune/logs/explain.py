"""From the starts of a log to findings, the most costly first."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from autotune.core.messages.finding import Finding, finding, ranked
from autotune.core.units import format_seconds
from autotune.logs.findings import failures, memory, settings, traffic, warmup
from autotune.logs.findings.context import CheckContext, sweep_command
from autotune.logs.release import identify
from autotune.logs.start import LoggedStart

_CHECKS = (*failures.CHECKS, *warmup.CHECKS, *traffic.CHECKS, *memory.CHECKS, *settings.CHECKS)
_MOST_OF_A_KIND = 4  # across the starts of one log; the latest are kept


@dataclass(frozen=True)
class Explanation:
    starts: list[dict[str, Any]]  # each start's JSON, with its release
    findings: list[Finding]


def explain_starts(starts: Sequence[LoggedStart]) -> Explanation:
    documents, by_start = [], []
    for start in starts:
        context = CheckContext(start, identify(start))
        documents.append(_document(context))
        checks = failures.CHECKS if start.other_platform else _CHECKS
        by_start.append((start.number, [each for check in checks for each in check(context)]))
    of_starts = by_start[0][1] if len(starts) == 1 else _merged(by_start)
    heaviest_first = sorted(
        [*of_starts, *_of_the_whole_log(starts)], key=lambda each: -(each.weight or each.kind.weight)
    )
    return Explanation(documents, ranked(heaviest_first))


def _document(context: CheckContext) -> dict[str, Any]:
    start, identity = context.start, context.identity
    return {
        "release": context.release.id if context.release else None,
        "release_note": identity.note,
        "banner_release": identity.claimed,
        "regenerated": identity.regenerated if identity.exact or identity.settings_known else {},
        "projected_warmup_seconds": warmup.projected_seconds(start) if start.cut_off_in_warmup else None,
    } | start.model_dump(mode="json")


def _merged(by_start: list[tuple[int, list[Finding]]]) -> list[Finding]:
    """One finding for all the starts that share it."""
    groups: dict[tuple[str, str], tuple[Finding, list[int]]] = {}
    for number, findings in reversed(by_start):
        for each in findings:
            groups.setdefault((each.code, each.message), (each, []))[1].insert(0, number)
    merged, seen = [], Counter[str]()
    for found, numbers in groups.values():
        seen[found.code] += 1
        if seen[found.code] <= _MOST_OF_A_KIND:
            merged.append(found.but(message=f"{_name(numbers)}: {found.message}"))
    return merged


def _name(numbers: list[int]) -> str:
    if len(numbers) > _MOST_OF_A_KIND:
        return f"{len(numbers)} starts from {numbers[0]} to {numbers[-1]}"
    return f"Start{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


def _of_the_whole_log(starts: Sequence[LoggedStart]) -> Iterator[Finding]:
    if not starts:
        yield finding(
            "nothing_recognised",
            "The text holds nothing that vLLM prints at start-up, under traffic or in a benchmark.",
            "Give the server's log from its first line, with both streams, at log level INFO. For a pod that "
            "restarted, use kubectl logs --previous.",
        )
    elif (left_out := starts[-1].number - len(starts)) > 0:
        message = f"{left_out:,} of the log's {starts[-1].number:,} starts, from its middle, are left out."
        yield finding("starts_left_out", message, "Cut the log to see them.")
    cut = [start for start in starts if start.cut_off_in_warmup and not start.failure]
    # Replicas that are all still warming up are no loop: it takes two starts of one pod.
    pods = Counter(start.pod for start in cut)
    if looping := [start for start in cut if pods[start.pod] > 1]:
        yield _restart_loop(looping)


def _restart_loop(cut: list[LoggedStart]) -> Finding:
    needed, longest = max(
        ((warmup.projected_seconds(start) or 0, start) for start in cut), key=lambda pair: pair[0]
    )
    message = (
        f"{len(cut)} starts end in warm-up without an error, as when a start-up probe keeps "
        "killing the engine."
    )
    allow = "more time"
    if needed:
        message += f" Warm-up is projected to need {format_seconds(needed)}."
        allow = f"{warmup.probe_for(longest, needed)} s (failureThreshold x periodSeconds)"
    shorten = f"{sweep_command(longest)} with --max-warmup"
    fix = f"Let the start-up probe allow {allow}, or fit warm-up to the probe: {shorten}."
    evidence = [line for start in cut[-2:] for line in start.evidence("progress")]
    return finding("restart_loop", message, fix, evidence)
