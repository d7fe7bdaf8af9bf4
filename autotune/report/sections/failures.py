"""Failed trials, gathered by cause."""

from dataclasses import dataclass

from autotune.core.messages.finding import Finding
from autotune.core.result import Source, Status
from autotune.core.wording import FAILURES
from autotune.report.entries import Entries
from autotune.study.study import Study


@dataclass(frozen=True)
class Failure:
    cause: str
    error: str
    source: Source
    who: list[str]
    logs: list[str]
    findings: list[Finding]


def failures_of(study: Study, entries: Entries) -> list[Failure]:
    """The starts that failed, and the configs that are predicted to."""
    names = {entry.candidate.id: entry.label for entry in entries.compared}
    failed = [
        (
            f"trial {t.number}" + (f" ({names[t.candidate.id]})" if t.candidate.id in names else ""),
            t.result,
            t.log,
        )
        for t in study.trials
    ]
    failed += [(e.label, e.result, None) for e in entries.compared if e.result.source == "predicted"]
    found: dict[tuple[Status, str | None, Source], Failure] = {}
    for who, result, log in failed:
        if result.ok:
            continue
        errors = [f for f in result.findings if f.severity == "error"]
        new = Failure(FAILURES[result.status], result.error or "", result.source, [], [], errors)
        failure = found.setdefault((result.status, result.error, result.source), new)
        failure.who.append(who)
        failure.logs.extend([log] if log else [])
    return list(found.values())
