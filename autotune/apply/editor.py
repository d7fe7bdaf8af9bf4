"""What all editors share: a variable or an argument is edited where it stands, if it can be."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from pathlib import Path

from autotune.apply import shell_editor
from autotune.apply.change import Change, change_for
from autotune.apply.draft import Draft
from autotune.apply.splice import UnsafeEditError, in_same_quotes, splice
from autotune.core.origin import origin_of
from autotune.engine.flags import flags
from autotune.engine.variables import FROM_FILE, SKIP_WARMUP
from autotune.inputs.files.server import Assignment, Server, Span
from autotune.presets.cold_start import ColdStart
from autotune.presets.preset import Preset


class Editor(ABC):
    def __init__(self, draft: Draft, preset: Preset) -> None:
        self.draft, self.preset = draft, preset

    @abstractmethod
    def add_variable(self, name: str, value: str) -> None:
        """For this server alone, overruling any value that it shares."""

    @abstractmethod
    def add_arguments(self, words: tuple[str, ...]) -> None:
        """At the end, where they win."""

    @abstractmethod
    def add_bucket_file(self, content: str) -> None:
        """The file, and the variable that names it."""

    @abstractmethod
    def allow_start(self, start: ColdStart) -> None:
        """Raises whatever would give up on the server sooner."""

    def remove_bucket_file(self) -> None:
        if self._has(FROM_FILE):
            self.remove_variable(FROM_FILE)

    def ways_to_add(self) -> list[Callable[[str, str], None]]:
        return [self.add_variable]

    def hide_variable(self, name: str) -> None:
        """Keeps a shared variable from this server alone."""
        raise UnsafeEditError(
            f"{name} must go, but this server shares it, or takes it from another file.",
            "Remove it there, or give the server its own variables, and run this again.",
        )

    def replace_assignment(self, assignment: Assignment, value: str) -> None:
        self._check_unread(assignment)
        self.draft.text = shell_editor.with_value(self.draft.text, assignment, value)

    def cut_assignment(self, assignment: Assignment) -> None:
        self._check_unread(assignment)
        self.draft.text = shell_editor.without(self.draft.text, assignment)

    def replace_word(self, span: Span, word: str) -> None:
        self.draft.text = splice(self.draft.text, span, in_same_quotes(self.draft.text[slice(*span)], word))

    def cut_argument(self, span: Span) -> None:
        self.draft.text = shell_editor.cut_words(self.draft.text, span)

    @property
    def server(self) -> Server:
        return self.draft.server

    def edit(self, change: Change) -> None:
        # New lines first, so that a list is never empty on the way.
        for name, value in sorted(change.variables.items()):
            if value is not None:
                self.set_variable(name, value)
        if change.buckets_differ:
            self.remove_bucket_file()
            if self.preset.bucket_text is not None:
                self.add_bucket_file(self.preset.bucket_text)
        for name in (name for name, value in change.variables.items() if value is None):
            self.remove_variable(name)
        for flag, words in change.arguments.items():
            self._set_argument(flag, words)
        self.allow_start(self.preset.cold_start)

    def set_variable(self, name: str, value: str) -> None:
        edits = [partial(self.replace_assignment, found, value) for found in self._assignments(name)[-1:]]
        self.draft.first_safe(
            name,
            lambda: self._has(name) if name == FROM_FILE else self.server.inputs.env.get(name) == value,
            *edits,
            *(partial(add, name, value) for add in self.ways_to_add()),
        )

    def remove_variable(self, name: str) -> None:
        def cut(*, shared_too: bool) -> None:
            for _ in self._assignments(name):
                for found in self._assignments(name)[-1:]:
                    if shared_too or self.is_own(found):
                        self.cut_assignment(found)
            if self._has(name):
                self.hide_variable(name)

        try:
            edits = (partial(cut, shared_too=True), partial(cut, shared_too=False))
            self.draft.first_safe(name, lambda: not self._has(name), *edits)
        except UnsafeEditError:
            if name != SKIP_WARMUP:
                raise
            self.set_variable(name, "false")

    def is_own(self, assignment: Assignment) -> bool:
        return assignment.style in ("prefix", "docker")

    def sibling(self, content: str) -> Path:
        """A bucket file beside the deployment. Its name follows its contents, so none is ever replaced."""
        stem = re.sub(r"[^\w-]+", "-", self.draft.path.stem, flags=re.ASCII).strip("-")[:40] or "vllm"
        path = self.draft.path.parent / f"{stem}.buckets-{digest(content)}.txt"
        self.draft.siblings[path] = content
        return path

    def _has(self, name: str) -> bool:
        inputs = self.server.inputs
        return (
            name in inputs.env
            or name in inputs.unresolved
            or (name == FROM_FILE and bool(inputs.bucket_text))
        )

    def _assignments(self, name: str) -> list[Assignment]:
        return [assignment for assignment in self.server.assignments if assignment.name == name]

    def _check_unread(self, assignment: Assignment) -> None:
        if assignment.style in ("export", "plain") and shell_editor.is_referenced(
            self.draft.text, assignment.name
        ):
            raise UnsafeEditError(f"{assignment.name} is also read elsewhere in the file.")

    def _set_argument(self, name: str, words: tuple[str, ...]) -> None:
        def spans() -> list[list[tuple[str, Span]]]:
            found = [flag for flag in flags(self.server.arguments) if flag.name in (name, f"--no-{name[2:]}")]
            origins = [[(word, origin_of(word)) for word in flag.words] for flag in found]
            return [
                [(word, at.span) for word, at in each if at and at.span and self._is_here(at.path)]
                for each in origins
            ]

        def replace() -> None:
            for word, span in (spans() or [[]])[-1][-1:]:
                written = self.draft.text[slice(*span)].strip("\"'")
                joined = len(words) > 1 and word.startswith("-")
                self.replace_word(span, f"{written.partition('=')[0]}={words[-1]}" if joined else words[-1])

        def cut() -> None:
            for span in sorted({span for each in spans() for _, span in each}, reverse=True):
                self.cut_argument(span)

        edits = (replace, partial(self.add_arguments, words)) if words else (cut,)
        self.draft.first_safe(
            name, lambda: name not in change_for(self.server, self.preset).arguments, *edits
        )

    def _is_here(self, path: str | None) -> bool:
        return path is not None and Path(path) == self.draft.path


def digest(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()[:8]
