"""`buckets --strict` as a gate: over several files, less the errors that a team has accepted."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from autotune.core.errors import InputError
from autotune.core.messages.finding_kinds import KIND_OF
from autotune.core.messages.message import Message
from autotune.engine.bucketing.queries import Query
from autotune.inputs.files.server import NoServerError
from autotune.inputs.options import Options
from autotune.inputs.resolve import resolve_engine
from autotune.preflight.buckets import Document, preflight


@dataclass(frozen=True)
class Gate:
    options: Options
    queries: Sequence[Query] = ()
    allowed: frozenset[str] = frozenset()  # the codes of findings' kinds
    against: str | None = None

    def check(self, file: str | None) -> tuple[Document, list[str]]:
        """The file's report, and the notes on how it was read."""
        setup = resolve_engine(replace(self.options, env_file=file))
        document = preflight(setup, self.queries)
        known, notes = self._known_errors(), list(setup.notes)
        waivers = {KIND_OF[found["code"]].code: "against" for found in known}
        waivers |= dict.fromkeys(self.allowed, "allow")
        for found in document["findings"]:
            found["waived"] = waivers.get(KIND_OF[found["code"]].code)
            found["changed"] = found["waived"] == "against" and _facts(found) not in map(_facts, known)
        if changed := ", ".join(found["code"] for found in document["findings"] if found["changed"]):
            text = (
                f"Waived, but not as in {self.against}, so perhaps worse: {changed}. "
                "`autotune compare` shows what the change costs."
            )
            notes.append(Message("waived_error_changed", text, codes=changed))
        passed = all(found["waived"] for found in document["findings"] if found["severity"] == "error")
        return {"file": file, **document, "passed": passed}, notes

    def check_each(self, files: Iterable[str], *, all_servers: bool = False) -> Document:
        """A file that cannot be checked fails, and hides nothing of the others."""
        reports, skipped = [], []
        for file in dict.fromkeys(files):
            try:
                gates = self._for_each_server(file) if all_servers else [self]
                reports += [gate._report(file) for gate in gates]
            except NoServerError:
                skipped.append(file)
            except InputError as error:
                reports.append(_unchecked(file, None, error))
        verdicts = {key: all(report[key] for report in reports) for key in ("safe", "passed")}
        return {"files": reports, "skipped": skipped, **verdicts}

    def _for_each_server(self, file: str) -> list["Gate"]:
        names = self._servers(file)
        earlier = self._servers(self.against) if self.against else []
        if len(names) == 1 and len(earlier) <= 1:
            return [self]
        return [  # a server that the other file lacks is new, and so are its errors
            replace(
                self,
                options=replace(self.options, select=name),
                against=self.against if name in earlier else None,
            )
            for name in names
        ]

    def _servers(self, file: str) -> list[str]:
        from autotune.inputs.files.read import read_servers  # its parsers are slow to import

        try:
            servers = read_servers(file, given=self.options.env)
        except NoServerError:
            if file != self.against:
                raise
            return []
        chosen = [server for server in servers if server.role == "chosen"]  # a chart deploys only that one
        return [server.name for server in chosen or servers]

    def _report(self, file: str) -> Document:
        try:
            report, notes = self.check(file)
        except InputError as error:
            return _unchecked(file, self.options.select, error)
        return report | {"server": self.options.select, "notes": notes}

    def _known_errors(self) -> list[Document]:
        if self.against is None:
            return []
        try:
            findings = Gate(self.options).check(self.against)[0]["findings"]
        except InputError as error:
            raise InputError(f"--against {self.against}: {error.cause}", error.fix) from error
        return [found for found in findings if found["severity"] == "error"]


def _facts(found: Document) -> list[object]:
    return [found[key] for key in ("code", "message", "evidence")]


def _unchecked(file: str, server: str | None, error: InputError) -> Document:
    return {
        "file": file,
        "server": server,
        "error": error.cause,
        "fix": error.fix,
        "safe": False,
        "passed": False,
    }


def allowed_kinds(allow: Iterable[str]) -> frozenset[str]:
    return frozenset(_kind(code.strip()) for codes in allow for code in codes.split(","))


def _kind(code: str) -> str:
    if code not in KIND_OF:
        close = get_close_matches(code, KIND_OF, n=1)
        fix = f"Did you mean {close[0]}?" if close else "Give the code that stands in brackets in a finding."
        raise InputError(f"--allow {code!r} names no finding.", fix)
    return KIND_OF[code].code
