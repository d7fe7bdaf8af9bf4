"""What the manifests share: tables of variables, and a container's command."""

import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from autotune.core.errors import InputError
from autotune.core.origin import located, origin_of
from autotune.inputs.files.documents import as_text
from autotune.inputs.files.found import Evidence, FileLookup, FoundServer
from autotune.inputs.files.script.programs import ScriptReader
from autotune.inputs.files.script.state import ShellState
from autotune.inputs.files.server import Assignment, AssignmentStyle, KeyPath
from autotune.inputs.files.text import DeploymentFile
from autotune.inputs.files.unknown import is_known, unknown

_WORD = re.compile(r"""(?:[^\s'"\\]|\\.|'[^']*'|"(?:\\.|[^"\\])*")+|\S""", re.DOTALL)
_REFERENCE = re.compile(r"\$(?:\$|\(([\w.-]+)\))")


@dataclass
class ContainerReader:
    """Gathers one container's variables, then reads its command with them."""

    file: DeploymentFile
    files: FileLookup
    state: ShellState = field(default_factory=ShellState)
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    problem: InputError | None = None

    def assign(self, name: str, value: str, style: AssignmentStyle, path: KeyPath = ()) -> None:
        origin = origin_of(value)
        value = value if is_known(value) else located(self.file.given.get(name, value), origin)
        span = origin.span if origin and self.file.holds(origin) and style != "elsewhere" else None
        self.state.assign(Assignment(str(name), style, span, None, path), value, export=True)

    def add_table(self, table: Any, path: KeyPath, edit: Callable[[str], str] = lambda text: text) -> None:
        """A mapping, a list of NAME=VALUE, or a list of name and value. Names without a value are skipped."""
        for key, item in table.items() if isinstance(table, dict) else enumerate(table or ()):
            if isinstance(table, dict):
                if item is not None and not isinstance(item, dict | list):
                    self.assign(as_text(key), edit(as_text(item)), "mapping", (*path, str(as_text(key))))
            elif isinstance(item, dict):
                value = unknown("valueFrom") if "valueFrom" in item else edit(as_text(item.get("value")))
                value = value if origin_of(value) else located(value, origin_of(item["name"]))
                self.assign(item["name"], value, "entry", (*path, key))
            elif "=" in item:
                name, _, value = item.partition("=")
                self.assign(name, edit(located(value, origin_of(item))), "list", (*path, key))

    def expanded(self, value: Any) -> str:
        """As Kubernetes fills in $(NAME). It leaves other text alone, such as a shell's $(date)."""

        def filled(found: re.Match[str]) -> str:
            name = found[1]
            if name in self.state.values:
                return self.state.values[name]
            return (
                "$"
                if name is None
                else self.file.given.get(name, unknown(found[0]) if name.isupper() else found[0])
            )

        return located(_REFERENCE.sub(filled, as_text(value))[: len(self.file.text) * 8], origin_of(value))

    def words(self, command: Any, edit: Callable[[str], str] = lambda text: text) -> list[str]:
        """A list's items, or a text split as Compose splits it."""
        if not isinstance(command, str):
            return [edit(as_text(word)) for word in command or ()]
        text = edit(command)
        place = self.file.places_within(text)
        try:
            split = [("".join(shlex.split(found[0])), found) for found in _WORD.finditer(text)]
        except ValueError as error:
            raise InputError(f"A command in {self.file} never closes a quote.", "Close it.") from error
        return [
            located(word, place(*found.span()))
            for word, found in split
            if word.strip() or found[0][0] != "\\"
        ]

    def started_by(self, words: list[str], image: str | None) -> list[FoundServer]:
        reader = ScriptReader(self.state.copy(), file=self.file, files=self.files, notes=self.notes)
        try:
            servers = reader.container(words, image)
        except InputError as error:  # another container's script must not stop the reading
            if not re.search(r"vllm.{1,40}serve", " ".join(words)):
                return []
            self.problem = error
            return [self.serving([], image)]
        for found in servers:
            found.left_out, found.problem = self.left_out, found.problem or self.problem
        return servers

    def serving(self, arguments: list[str], image: str | None = None) -> FoundServer:
        """For a chart or an operator that supplies `vllm serve` itself."""
        found = FoundServer(Evidence.PROGRAM, arguments, self.state.env, self.state.assignments, self.files)
        found.image, found.in_container, found.problem = image, True, self.problem
        found.notes, found.left_out = self.notes, self.left_out
        return found


def without_templates(word: str) -> str:
    """What a chart or an operator fills in for {{ ... }} is not known here."""
    return located(re.sub(r"\{\{.{0,200}?\}\}", lambda found: unknown(found[0]), word), origin_of(word))


def keyed_flags(section: Mapping[str, Any], flags: Mapping[str, str]) -> list[str]:
    """The arguments that a chart makes of its keys."""
    stated = {flag: section.get(key) for key, flag in flags.items()}
    return [word for flag, value in stated.items() if value is not None for word in (flag, as_text(value))]


def image_of(repository: Any, tag: Any) -> str | None:
    name = ":".join(filter(None, map(as_text, (repository, tag))))
    return located(name, origin_of(tag) or origin_of(repository)) if name else None


def model_at(uri: Any) -> str | None:
    """The model's name in hf://NAME, or else the folder in a store, as in pvc://CLAIM/FOLDER."""
    scheme, _, rest = as_text(uri).partition("://")
    name = rest.partition("?")[0].partition(":")[0] if scheme == "hf" else "/" + rest.rpartition("@")[2]
    return located(name if rest else scheme, origin_of(uri)) if uri else None
