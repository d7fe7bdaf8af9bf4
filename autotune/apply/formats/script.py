"""Shell scripts, whose server may be a `docker run`."""

import re
import shlex
from collections.abc import Callable

from autotune.apply import shell_editor
from autotune.apply.durations import health_check_seconds
from autotune.apply.editor import Editor, digest
from autotune.apply.splice import UnsafeEditError, cut_lines, insert, splice
from autotune.core.origin import origin_of
from autotune.engine.variables import FROM_FILE
from autotune.inputs.files.server import LaunchCommand
from autotune.presets.cold_start import ColdStart
from autotune.presets.formats.container import BUCKET_PATH

# The script's own folder, in sh and in bash, whether it is run or sourced.
_FOLDER = '$(cd "$(dirname "${BASH_SOURCE:-$0}")" && pwd)'
_LOCATOR = re.compile(r"^(AUTOTUNE_BUCKETS_\w+)=.*\.txt[\"']?$", re.MULTILINE)
_BATCH_JOB = re.compile(r"^#(?:SBATCH|PBS|BSUB)\b", re.MULTILINE)  # its scheduler runs a copy, elsewhere
_TMUX = re.compile(r"^[^#\n]*\btmux\b", re.MULTILINE)
_MOUNT = re.compile(rf"""(?:-v|--volume|--mount)[ =](?=\S*{re.escape(BUCKET_PATH)})\S+""")
_EXEC = re.compile(r"\b(?:docker|podman|nerdctl) +(?:container +)?exec\b")
_PROGRAM = re.compile(r"[\w./-]*\b(?:vllm +serve|python[\d.]* +-m +vllm)\b")
_HEALTH = re.compile(r"""--health-(start-period|interval|retries)[ =]+["']?([^\s"']+)""")


class ScriptEditor(Editor):
    @property
    def launch(self) -> LaunchCommand:
        if self.server.launch is None:
            raise UnsafeEditError("The command that starts the server is not written out in the file.")
        return self.server.launch

    def add_variable(self, name: str, value: str) -> None:
        if hidden := re.compile(rf"env -u {name} (?!-u )|-u {name} ").search(
            self.draft.text, *self.launch.span
        ):
            self.draft.text = splice(self.draft.text, hidden.span(), "")
        text, launch = self.draft.text, self.launch
        styles = {assignment.style for assignment in self.server.assignments}
        exports = "export" in styles and "prefix" not in styles and len(self.draft.servers) == 1
        unread = not shell_editor.is_referenced(text, name)
        if exports and unread and shell_editor.starts_statement(text, launch.span[0]):
            self.draft.text = shell_editor.line_above(text, launch.span[0], f"export {name}={value}")
        else:
            timed = re.compile(r"time +").match(text, launch.program_at)  # a keyword only as the first word
            at = timed.end() if timed else launch.program_at
            self.draft.text = shell_editor.words_before(text, at, f"{name}={value}")

    def ways_to_add(self) -> list[Callable[[str, str], None]]:
        return [self.add_variable, self._add_behind_wrappers if self.server.launch else self._add_at_top]

    def _add_behind_wrappers(self, name: str, value: str) -> None:
        """`sudo` and `env -i` do not hand variables on."""
        if program := _PROGRAM.search(self.draft.text, *self.launch.span):
            joins = re.search(
                r"\benv(?:[\s\\]+\w+=\S*)+[\s\\]+$", self.draft.text[self.launch.span[0] : program.start()]
            )
            words = f"{'' if joins else 'env '}{name}={value}"
            self.draft.text = shell_editor.words_before(self.draft.text, program.start(), words)

    def _add_at_top(self, name: str, value: str) -> None:
        """For a command that is put together elsewhere, as for `eval`."""
        self.draft.text = shell_editor.line_at_top(self.draft.text, f"export {name}={value}")

    def hide_variable(self, name: str) -> None:
        text, at = self.draft.text, self.launch.program_at
        builtin = re.compile(r"(?:(?:exec|time|command) +)*").match(text, at)
        at = builtin.end() if builtin else at
        joined = text.startswith("env -u ", at)
        self.draft.text = insert(text, at + 4 * joined, f"-u {name} " if joined else f"env -u {name} ")

    def add_arguments(self, words: tuple[str, ...]) -> None:
        text, (start, end) = self.draft.text, self.launch.span
        # The last argument may be inside the `bash -c` of a container.
        last = origin_of(self.server.arguments[-1]) if self.server.arguments else None
        if last and last.span and start < last.span[1] < end and shell_editor.is_quoted(text, last.span[1]):
            end = last.span[1]
        self.draft.text = shell_editor.words_after(text, end, shlex.join(words))

    def add_bucket_file(self, content: str) -> None:
        if self.server.launch and not shell_editor.is_quoted(self.draft.text, self.launch.program_at):
            self.set_variable(FROM_FILE, f'"${self._locate(content)}"')
            return
        # An inner shell would split a path that is pasted into its script, so it inherits the variable.
        if _TMUX.search(self.draft.text):
            raise UnsafeEditError(
                "A tmux server that already runs would not hand the bucket file's path on.",
                "Use --pick ranges, or move the command into a script of its own and apply the pick to that.",
            )
        line = f"export {FROM_FILE}={self._beside(content)}"
        self.draft.text = shell_editor.line_at_top(self.draft.text, line)

    def remove_bucket_file(self) -> None:
        super().remove_bucket_file()
        for found in reversed(list(_LOCATOR.finditer(self.draft.text))):
            if not shell_editor.is_referenced(self.draft.text, found[1]):
                self.draft.text = cut_lines(self.draft.text, found.span())

    def _locate(self, content: str) -> str:
        """A variable with the bucket file's path, wherever the two files are moved together."""
        name, file = f"AUTOTUNE_BUCKETS_{digest(content).upper()}", self._beside(content)
        if f"{name}=" not in self.draft.text:
            self.draft.text = shell_editor.line_at_top(self.draft.text, f"{name}={file}")
        return name

    def _beside(self, content: str) -> str:
        """The bucket file's path, as a word for the shell."""
        path = self.sibling(content)
        if _BATCH_JOB.search(self.draft.text):
            self.draft.note("bucket_file_beside", f"The job's nodes must be able to read {path}.")
            return shlex.quote(str(path))
        self.draft.note("bucket_file_beside", f"Keep {path.name} beside the script, wherever that runs.")
        return f'"{_FOLDER}/{path.name}"'

    def allow_start(self, start: ColdStart) -> None:
        self.draft.note("start_time", f"Check that whatever waits for the server {start}")


class DockerEditor(ScriptEditor):
    def _add_option(self, words: str) -> None:
        if self.launch.image_at is None:
            raise UnsafeEditError("The image of `docker run` is not written out in the file.")
        self.draft.text = shell_editor.words_before(self.draft.text, self.launch.image_at, words)

    def _options(self, pattern: re.Pattern[str]) -> list[re.Match[str]]:
        return list(pattern.finditer(self.draft.text, self.launch.span[0], self.launch.image_at or 0))

    def add_variable(self, name: str, value: str) -> None:
        self._add_option(f"-e {name}={value}")

    def ways_to_add(self) -> list[Callable[[str, str], None]]:
        return [self.add_variable]

    def hide_variable(self, name: str) -> None:
        Editor.hide_variable(self, name)

    def add_bucket_file(self, content: str) -> None:
        if self._options(_EXEC) or shell_editor.is_quoted(self.draft.text, self.launch.program_at):
            raise UnsafeEditError(
                "The pick's bucket file cannot be mounted by `docker exec`, or from inside quotes.",
                "Use --pick ranges, which needs variables alone.",
            )
        self._add_option(f'-v "${self._locate(content)}:{BUCKET_PATH}:ro"')
        self.set_variable(FROM_FILE, BUCKET_PATH)

    def remove_bucket_file(self) -> None:
        Editor.remove_bucket_file(self)
        for mount in reversed(self._options(_MOUNT)):
            self.draft.text = shell_editor.cut_words(self.draft.text, mount.span())
        super().remove_bucket_file()

    def allow_start(self, start: ColdStart) -> None:
        stated = {found[1].replace("-", "_"): found for found in self._options(_HEALTH)}
        if not stated and not self._options(re.compile("--health-cmd")):
            super().allow_start(start)
        elif health_check_seconds({name: found[2] for name, found in stated.items()}) < start.seconds:
            if "start_period" in stated:
                self.replace_word(stated["start_period"].span(2), f"{start.seconds}s")
            else:
                self._add_option(f"--health-start-period {start.seconds}s")
            self.draft.note("probe_raised", f"The health check now {start}")
