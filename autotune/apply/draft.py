"""A deployment file while it is being edited. What it says is only ever learnt from the real readers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from autotune.apply.splice import UnsafeEditError
from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.engine.flags import flags
from autotune.engine.variables import FROM_FILE
from autotune.inputs.files.read import read_servers
from autotune.inputs.files.server import Server


@dataclass
class Draft:
    path: Path
    text: str
    index: int  # of the server that changes
    given: dict[str, str]  # the variables that the file's caller sets
    siblings: dict[Path, str] = field(default_factory=dict)  # new files
    notes: list[Message] = field(default_factory=list)
    _read: tuple[str, list[Server]] | None = None

    @property
    def servers(self) -> list[Server]:
        if self._read is None or self._read[0] != self.text:
            self._read = (
                self.text,
                read_servers(self.path, self.text, unwritten=self.siblings, given=self.given),
            )
        return self._read[1]

    @property
    def server(self) -> Server:
        return self.servers[self.index]

    def meaning(self, *but: str) -> list[dict[str, Any]]:
        """All that every server runs with, less those variables and flags of the one that changes."""
        return [
            {name: value for name, value in _meaning(server).items() if at != self.index or name not in but}
            for at, server in enumerate(self.servers)
        ]

    def first_safe(self, name: str, done: Callable[[], bool], *edits: Callable[[], None]) -> None:
        """Makes the first of the edits that achieves `done` and changes nothing but that variable or flag."""
        text, before = self.text, self.meaning(name)
        failure: InputError = UnsafeEditError(
            f"{name} cannot be changed so that it reaches this server and changes nothing else.",
            "Set it plainly, in the server's own command or section, and run this again.",
        )
        for edit in edits:
            try:
                edit()
                if self.meaning(name) == before and done():
                    return
            except InputError as error:
                failure = error if isinstance(error, UnsafeEditError) else failure
            self.text = text
        raise failure

    def note(self, code: str, text: str) -> None:
        self.notes.append(Message(code, text))


def _meaning(server: Server) -> dict[str, Any]:
    inputs = server.inputs
    stated = {"--" + name.replace("_", "-"): value for name, value in inputs.settings.items()}
    for flag in flags(stated.pop("--extra-args", ())):
        stated.setdefault(flag.name, []).append(flag.words)
    values = {**inputs.unresolved, **inputs.env, **inputs.secrets, **stated}
    return values | {FROM_FILE: (values.get(FROM_FILE), inputs.bucket_text), "": server.problem is None}
