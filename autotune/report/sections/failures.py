"""Failed trials, gathered by cause, with what `explain` makes of their logs."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from autotune.core.errors import AutotuneError
from autotune.core.messages.finding import Finding
from autotune.core.messages.wording import FAILURES
from autotune.core.result import Result, Source, Status
from autotune.report.entries import Entries
from autotune.study.study import Study

_ROOM = "Lower --max-model-len or --max-num-seqs, or use more cards."
_FIXES: dict[Status, str] = {  # for a start whose log is gone, or does not tell
    "out_of_memory": _ROOM,
    "kv_cache_too_small": _ROOM,
    "bad_buckets": "Check the config with `autotune buckets`.",
    "hang": "If the engine was only slow, raise --stall-timeout.",
    "device_unavailable": "Run `autotune doctor` to see which cards are free.",
    "cpu_fallback": "Run `autotune doctor` to see why the engine finds no card.",
}


@dataclass(frozen=True)
class Failure:
    cause: str
    error: str
    source: Source
    who: list[str]
    log: str | None  # the first
    findings: list[Finding]
    fix: str  # where there are no findings


def failures_of(study: Study, entries: Entries) -> list[Failure]:
    """The starts that failed, and the configs that are predicted to."""
    names = {entry.candidate.id: f" ({entry.label})" for entry in entries.compared}
    failed = [(f"trial {t.number}{names.get(t.candidate.id, '')}", t.result, t.log) for t in study.trials]
    failed += [(e.label, e.result, None) for e in entries.compared if e.result.source == "predicted"]
    found: dict[tuple[Status, str | None, Source], Failure] = {}
    for who, result, log in failed:
        if result.ok:
            continue
        key = result.status, result.error, result.source
        if key not in found:
            findings = _causes(result, study.path / log if log else None)
            fix = "" if findings else _FIXES.get(result.status, "")
            found[key] = Failure(
                FAILURES[result.status], result.error or "", result.source, [], log, findings, fix
            )
        found[key].who.append(who)
    return list(found.values())


def _causes(result: Result, log: Path | None) -> list[Finding]:
    findings = list(result.findings)
    if log and log.is_file():
        from autotune.logs.explain import explain_starts  # only a failed start needs it
        from autotune.logs.reader import read_log

        with suppress(AutotuneError):  # the stored error is still worth having
            findings = [*explain_starts(read_log(log)[-1:]).findings, *findings]
    errors = {found.code: found for found in reversed(findings) if found.severity == "error"}
    return list(reversed(errors.values()))
