"""`buckets --strict` as a gate: over several files, less the errors that a team has accepted."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from autotune.core.errors import InputError
from autotune.core.messages.finding_kinds import KIND_OF
from autotune.engine.bucketing.queries import Query
from autotune.inputs.options import Options
from autotune.inputs.resolve import resolve_engine
from autotune.preflight.buckets import Document, preflight


@dataclass(frozen=True)
class Gate:
    options: Options
    queries: Sequence[Query]
    waivers: dict[str, str]  # by the code of a finding's kind: "allow" or "against"

    def check(self, file: str | None) -> tuple[Document, list[str]]:
        """The file's report, and the notes on how it was read."""
        setup = resolve_engine(replace(self.options, env_file=file))
        document = preflight(setup, self.queries)
        for found in document["findings"]:
            found["waived"] = self.waivers.get(KIND_OF[found["code"]].code)
        passed = all(found["waived"] for found in document["findings"] if found["severity"] == "error")
        return {"file": file, **document, "passed": passed}, setup.notes

    def check_each(self, files: Iterable[str]) -> Document:
        """A file that cannot be checked fails, and hides nothing of the others."""
        reports = []
        for file in dict.fromkeys(files):
            try:
                report, notes = self.check(file)
                reports.append(report | {"notes": notes})
            except InputError as error:
                reports.append(
                    {"file": file, "error": error.cause, "fix": error.fix, "safe": False, "passed": False}
                )
        return {
            "files": reports,
            **{key: all(report[key] for report in reports) for key in ("safe", "passed")},
        }


def gate_for(options: Options, queries: Sequence[Query], allow: Iterable[str], against: str | None) -> Gate:
    allowed = {_kind(code.strip()): "allow" for codes in allow for code in codes.split(",")}
    known = {}
    if against:
        try:
            findings = Gate(options, (), {}).check(against)[0]["findings"]
        except InputError as error:
            raise InputError(f"--against {against}: {error.cause}", error.fix) from error
        known = {_kind(found["code"]): "against" for found in findings if found["severity"] == "error"}
    return Gate(options, queries, known | allowed)


def _kind(code: str) -> str:
    if code not in KIND_OF:
        close = get_close_matches(code, KIND_OF, n=1)
        fix = f"Did you mean {close[0]}?" if close else "Give the code that stands in brackets in a finding."
        raise InputError(f"--allow {code!r} names no finding.", fix)
    return KIND_OF[code].code
