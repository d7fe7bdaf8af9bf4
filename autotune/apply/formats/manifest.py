"""What every format in YAML or JSON shares. A container may also set variables in its own `sh -c`."""

import math
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from autotune.apply import shell_editor, yaml_editor
from autotune.apply.editor import Editor
from autotune.apply.splice import UnsafeEditError
from autotune.inputs.files.server import Assignment, KeyPath, Span
from autotune.presets.cold_start import ColdStart

POD_PROBE = {"initialDelaySeconds": 0, "periodSeconds": 10, "failureThreshold": 3}  # Kubernetes' defaults


class ManifestEditor(Editor):
    lists_variables = False  # as `- name:` entries, where it has none yet

    def get(self, *path: str | int) -> Any:
        return yaml_editor.value_at(self.draft.text, path)

    def put(self, path: KeyPath, value: Any) -> None:
        self.draft.text = yaml_editor.put(self.draft.text, path, value)

    def append(self, path: KeyPath, value: Any) -> None:
        self.draft.text = yaml_editor.append(self.draft.text, path, value)

    def delete(self, path: KeyPath) -> None:
        self.draft.text = yaml_editor.delete(self.draft.text, path)

    def drop(self, path: KeyPath, unwanted: Callable[[Any], bool]) -> list[Any]:
        """Deletes those items of a list, and gives them."""
        found = [(at, item) for at, item in enumerate(self.get(*path) or ()) if unwanted(item)]
        for at, _ in reversed(found):
            self.delete((*path, at))
        return [item for _, item in found]

    def add_variable(self, name: str, value: str) -> None:
        path = self.server.env_path
        if not path:
            raise UnsafeEditError("This part of the file has no place for variables.")
        present = self.get(*path)
        if isinstance(present, dict) or not (isinstance(present, list) or self.lists_variables):
            self.put((*path, name), value)
        else:
            self.append(path, {"name": name, "value": value} if self.lists_variables else f"{name}={value}")

    def replace_assignment(self, assignment: Assignment, value: str) -> None:
        name, path = assignment.name, assignment.path
        if not path:
            self._check_unshared(assignment.span)
            super().replace_assignment(assignment, value)
        elif assignment.style != "entry":
            self.put(path, f"{name}={value}" if assignment.style == "list" else value)
        elif self.get(*path, "valueFrom") is None:
            self.put((*path, "value"), value)
        else:
            self.put(path, {"name": name, "value": value})

    def cut_assignment(self, assignment: Assignment) -> None:
        if assignment.path:
            self.delete(assignment.path)
        else:
            self._check_unshared(assignment.span)
            super().cut_assignment(assignment)

    def is_own(self, assignment: Assignment) -> bool:
        section = self.server.section
        return assignment.path[: len(section)] == section or bool(assignment.span and not assignment.path)

    def replace_word(self, span: Span, word: str) -> None:
        self._check_unshared(span)
        super().replace_word(span, word)

    def cut_argument(self, span: Span) -> None:
        if path := yaml_editor.path_of(self.draft.text, span):
            self.delete(path)
        else:
            self._check_unshared(span)
            super().cut_argument(span)

    def add_arguments(self, words: tuple[str, ...]) -> None:
        path, launch = self.server.args_path, self.server.launch
        present = self.get(*path) if path else None
        if launch:
            self._check_unshared(launch.span)
            self.draft.text = shell_editor.words_after(self.draft.text, launch.span[1], shlex.join(words))
        elif not path:
            raise UnsafeEditError(f"This part of the file has no place for {shlex.join(words)}.")
        elif isinstance(present, str):
            self.put(path, f"{present.rstrip()} {shlex.join(words)}")
        else:
            for word in words:
                self.append(path, word)

    def _check_unshared(self, span: Span | None) -> None:
        if span and yaml_editor.is_shared(self.draft.text, span[0]):
            raise UnsafeEditError(
                "The server's command is shared through a YAML anchor.",
                "Write it out for this server, and run this again.",
            )

    def probe_numbers(self, path: KeyPath, defaults: Mapping[str, int]) -> tuple[int, int, int]:
        """Its delay, period and failure threshold."""
        stated = [str(self.get(*path, name) or usual) for name, usual in defaults.items()]
        if not all(text.isdecimal() for text in stated):
            raise UnsafeEditError(f"The times of {path[-1]} are not whole numbers.")
        delay, period, failures = map(int, stated)
        return delay, period or defaults["periodSeconds"], failures

    def raise_probe(self, path: KeyPath, defaults: Mapping[str, int], start: ColdStart) -> bool:
        delay, period, failures = self.probe_numbers(path, defaults)
        if delay + period * failures >= start.seconds:
            return False
        self.put((*path, "failureThreshold"), math.ceil(start.seconds / period))
        self.draft.note("probe_raised", f"The start-up probe now {start}")
        return True
