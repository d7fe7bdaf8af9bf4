"""Files of variables alone, in any shell's spelling."""

import re
import shlex

from autotune.apply.change import Change
from autotune.apply.editor import Editor
from autotune.apply.splice import UnsafeEditError, cut_lines, line_end, line_start, splice
from autotune.engine.variables import FROM_FILE
from autotune.inputs.files.server import Assignment, Span
from autotune.presets.cold_start import ColdStart

_COMMAND = re.compile(r"^[ \t]*(?!(?:set|unset|export|echo|fi)\b|\w+=)[\w./$]", re.MULTILINE)


class EnvFileEditor(Editor):
    def edit(self, change: Change) -> None:
        # New lines go at the end, which is too late for a command that the file runs.
        ends = [(found.statement or found.span or (0, 0))[1] for found in self.server.assignments]
        if _COMMAND.search(self.draft.text, line_end(self.draft.text, max(ends)) if ends else 0):
            raise UnsafeEditError(
                f"{self.draft.path.name} runs commands, but none that is seen to start vLLM.",
                "Apply the pick to the file that has the `vllm serve` line, or to one of variables alone.",
            )
        if any(getattr(note, "code", "") == "env_file_for_entrypoint" for note in self.server.inputs.notes):
            text = (
                "Warning: if this file feeds the entrypoint of Intel's image, do not use this change. That "
                "sets its own ranges and token budget. `autotune export --format compose` replaces it."
            )
            self.draft.note("env_file_for_entrypoint", text)
        super().edit(change)

    def add_variable(self, name: str, value: str) -> None:
        text = self.draft.text
        last = next((found for found in reversed(self.server.assignments) if found.span), None)
        if last and last.style == "dialect":
            line = self._respelt(last, name, value)
        else:
            line = f"{'export ' if last and last.style == 'export' else ''}{name}={value}"
        self.draft.text = f"{text}{line}\n"

    def replace_assignment(self, assignment: Assignment, value: str) -> None:
        if assignment.style != "dialect":
            super().replace_assignment(assignment, value)
            return
        line = self._respelt(assignment, assignment.name, value, comment=True)
        self.draft.text = splice(self.draft.text, self._line(assignment), line)

    def cut_assignment(self, assignment: Assignment) -> None:
        if assignment.style != "dialect":
            super().cut_assignment(assignment)
            return
        self.draft.text = cut_lines(self.draft.text, self._line(assignment))

    def _line(self, assignment: Assignment) -> Span:
        start, end = assignment.span or (0, 0)
        return line_start(self.draft.text, start), line_end(self.draft.text, end)

    def _respelt(self, model: Assignment, name: str, value: str, *, comment: bool = False) -> str:
        """That assignment's line, for this name and value."""
        form = rf"""(.*?){re.escape(model.name)}(["']?[ \t]*[=:,; \t][ \t]*["']?).*?(["']?[,;]*)(\s+#.*)?"""
        found = re.fullmatch(form, self.draft.text[slice(*self._line(model))], re.IGNORECASE)
        if found is None:
            raise UnsafeEditError(f"{model.name} is set in a way that cannot be edited.")
        return f"{found[1]}{name}{found[2]}{value}{found[3]}{found[4] or '' if comment else ''}"

    def add_arguments(self, words: tuple[str, ...]) -> None:
        raise UnsafeEditError(
            f"The pick also needs {shlex.join(words)}, and this file holds no arguments.",
            "Apply it to the script or the manifest that starts the server, or choose another --pick.",
        )

    def add_bucket_file(self, content: str) -> None:
        path = self.sibling(content)
        self.set_variable(FROM_FILE, shlex.quote(str(path)))
        text = f"{path.name} is named by its full path. Change that if the server runs elsewhere."
        self.draft.note("bucket_file_path", text)

    def allow_start(self, start: ColdStart) -> None:
        self.draft.note("start_time", f"Check that whatever waits for the server {start}")
