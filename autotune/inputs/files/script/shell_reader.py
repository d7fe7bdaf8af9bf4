"""The shell's own commands: assignments, functions, `source`, tests and the like."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.origin import Origin, located, origin_of
from autotune.engine.variables import is_engine_variable
from autotune.inputs.files.found import Evidence, FileLookup, FoundServer
from autotune.inputs.files.script import syntax
from autotune.inputs.files.script.conditions import holds
from autotune.inputs.files.script.flow import ScriptFlow, Status
from autotune.inputs.files.script.state import POSITIONAL
from autotune.inputs.files.server import Assignment, AssignmentStyle, LaunchCommand, Span
from autotune.inputs.files.shell import ShellToken, Word
from autotune.inputs.files.text import DeploymentFile
from autotune.inputs.files.unknown import as_written, is_known, is_unset, unknown

ASSIGNMENT = re.compile(r"([A-Za-z_][\w.-]*)(\+?)=(.*)", re.DOTALL)
_DECLARATIONS = ("export", "declare", "typeset", "readonly", "local")
_BUILTINS = {
    *("exit", "return", "break", "continue", "unset", "set", "shift", "read", "mapfile", "readarray"),
    *("getopts", "let", "source", ".", "eval", "false"),
    # These start no server, and are taken to succeed.
    *(":", "true", "echo", "printf", "cd", "pushd", "popd", "mkdir", "ulimit", "umask", "sleep", "rm", "cp"),
    *("chmod", "touch", "trap", "wait", "pip", "pip3", "apt-get"),
}
# These set up a shell or a Python, not the engine. A service's own settings below /etc are not among them.
_SYSTEM_SCRIPT = re.compile(
    r"(?:^|/)(?:activate|\.(?:bash_|z)?profile|\.(?:ba|z)shrc|(?:conda|mamba|setvars)\.sh)$"
    r"|^/(?:etc|usr)/(?!default/|sysconfig/|.*(?:(?i:vllm)|[./]env$|\.conf$))"
)
# export $(cat FILE), also less its comments.
_LISTING = re.compile(r""""?\$\((?:cat|xargs|e?grep -\w*v[^#|]*#\S*)(?= )[^|]*?([^\s|<()]+) *[|)]""")
_COPY = "Copy that file beside the script"
_SHELL_HOOK = re.compile(r"conda|mamba|pyenv|ssh-agent|dircolors")
_SPELT = re.compile(r"""(?:-e=?|--env=)?['"\\]*([\w.-]+)\+?=""")
_MENTION = re.compile(r"""["']?((?:VLLM|PT_HPU)_\w+)""")
_PROGRAM = re.compile(r"[./]|(?:vllm|python[\d.]*|(?:ba)?sh|docker|podman|env|nohup|exec|sudo)$")
_CHANGE = re.compile(r"\s*(\w+)\s*(?:([-+*/%]?)=(?!=)(.+)|(\+|-)\4\s*)", re.DOTALL)


@dataclass(kw_only=True)
class ShellReader(ScriptFlow):
    file: DeploymentFile
    files: FileLookup
    lenient: bool = False  # the text may be an env file, not a script
    found: list[FoundServer] = field(default_factory=list)
    written: dict[str, str] = field(default_factory=dict)  # here-documents, by file name
    notes: list[str] = field(default_factory=list)
    integers: set[str] = field(default_factory=set)  # by `declare -i`
    shadowed: dict[str, str | None] = field(default_factory=dict)  # by this function's `local`s

    @abstractmethod
    def start(self, words: list[str], launch: LaunchCommand | None) -> Status:
        """Any other program, with `self.state` as its own."""

    def lookup(self, name: str) -> str | None:
        return self.written[name] if name in self.written else self.files(name)

    def follow_text(self, script: str) -> Status:
        self.spend(len(script) // 10)
        return self.follow(syntax.parse_script(script, self.file.places_within(script)))

    def simple(self, command: syntax.SimpleCommand) -> Status:
        words = command.words
        if command.heredoc and command.output:
            self.written[self.expander.text(command.output)] = self._heredoc(command.heredoc)
        count = next((at for at, word in enumerate(words) if not self._is_assignment(word)), len(words))
        if count == len(words):
            return self._assign_all(command, 0, "plain")
        if element := re.match(r"(\w+)\[.*\]\+?=", words[count].raw):
            self.state.arrays[element[1]] = [unknown("an array")]
            return True
        if words[count].raw.lower() in _DECLARATIONS:
            return self._declare(command, count)
        if words[count].raw in ("[", "[[", "test"):
            return self._test(words[count:])
        if self.lenient and self._is_dotenv_line(words, count):
            return True
        fields = [text for word in words[count:] for text in self.expander.fields(word)]
        if not fields or (not self.lenient and self._is_cut(command, fields)):
            return True
        if fields[0] in self.functions:
            return self._call(command, count, fields)
        if fields[0] in _BUILTINS:
            return self._builtin(fields)

        def started() -> Status:
            self._assign_all(command, 0, "prefix", count)
            if command.heredoc and re.fullmatch(
                r"(?:ba)?sh(?: -s)?", " ".join(fields[-2:]).rpartition("/")[2]
            ):
                return self.start([fields[0], "-c", self._heredoc(command.heredoc)], None)
            return self.start(fields, self._launch(words, count))

        known = len(self.found)
        status = self.apart(self.copied(), started)
        return self.leave("exit") if fields[0] == "exec" and self.found[known:] else status

    def arithmetic(self, text: str) -> Status:
        if change := _CHANGE.fullmatch(text):
            name, sign = change[1], change[2] or change[4]
            self.state.values[name] = self.expander.number(
                f"{name}{sign}({change[3] or 1})" if sign else change[3]
            )
        value = self.state.values[change[1]] if change else self.expander.number(text)
        return value != "0" if is_known(value) else None

    def assign(self, text: str, style: AssignmentStyle, statement: Span | None = None) -> None:
        """`text` is NAME=VALUE, with the place of its word."""
        if found := ASSIGNMENT.fullmatch(text):
            name, origin = found[1], origin_of(text)
            value = (self.state.values.get(name, "") if found[2] else "") + found[3]
            if name in self.integers:
                value = self.expander.number(f"{name}+({found[3]})" if found[2] else found[3])
            span, export = self.span(origin), style != "plain"
            if span and not ((spelt := _SPELT.match(self.file.text, *span)) and spelt[1] == name):
                style, span = ("dialect", span) if self.lenient else ("elsewhere", None)
            assignment = Assignment(name, style, span, statement) if span else Assignment(name, "elsewhere")
            self.state.assign(assignment, located(value, origin), export=export)

    def span(self, first: Origin | None, last: Origin | None = None) -> Span | None:
        last = last or first
        if first and first.span and last and last.span and self.file.holds(first) and self.file.holds(last):
            return first.span[0], last.span[1]
        return None

    def _heredoc(self, heredoc: ShellToken) -> str:
        return (
            heredoc.body if re.search(r"""['"\\]""", heredoc.raw) else self.expander.in_quotes(heredoc.body)
        )

    def _is_assignment(self, word: Word) -> bool:
        return bool(ASSIGNMENT.fullmatch(word.raw.strip("\"'") if self.lenient else word.raw))

    def _assign_all(
        self, command: syntax.SimpleCommand, first: int, style: AssignmentStyle, end: int | None = None
    ) -> Status:
        # The words of a declaration are all filled in before the first is assigned.
        early = list(map(self.expander.text, command.words)) if first else []
        for at, word in list(enumerate(command.words))[first:end]:
            text = early[at] if first else self.expander.text(word)
            if at in command.arrays and (found := ASSIGNMENT.fullmatch(text)):
                items = [item for each in command.arrays[at] for item in self.expander.fields(each)]
                items = [unknown("an array")] if any(item.startswith("[") for item in items[:1]) else items
                self.spend(len(items))
                self.state.arrays[found[1]] = (
                    self.state.arrays.get(found[1], []) if found[2] else []
                ) + items
            else:
                self.assign(text, style, self.span(command.words[0].origin, command.words[-1].origin))
        return None if any("$(" in word.raw for word in command.words) and style == "plain" else True

    def _declare(self, command: syntax.SimpleCommand, at: int) -> Status:
        keyword, words = command.words[at].raw.lower(), command.words[at + 1 :]
        options = "".join(word.raw for word in words if word.raw.startswith("-"))
        names = [re.split(r"\+?=", word.raw)[0] for word in words if not word.raw.startswith("-")]
        if keyword == "local":
            self.shadowed = {name: self.state.values.get(name) for name in names} | self.shadowed
        if keyword == "export" and "n" in options:
            self.state.exported -= set(names)
            return True
        if "i" in options:
            self.integers |= set(names)
        exports = keyword == "export" or "x" in options
        self._assign_all(command, at + 1, "export" if exports else "plain")
        for word in words if exports else ():
            if word.raw.isidentifier():
                self.state.exported.add(word.raw)
            elif listing := _LISTING.match(word.raw):
                name = self.expander.in_quotes(re.sub("[\"']", "", listing[1]))
                self._source([located(name, word.origin)], export=True)
            elif re.search(r"[$`{]", word.raw.partition("=")[0]):
                for text in self.expander.fields(word):
                    if not is_known(name := text.partition("=")[0]) or "{" in name:
                        raise _unreadable(text, "exports variables that cannot be worked out")
                    self.assign(text, "export")
        return True

    def _test(self, words: Sequence[Word]) -> Status:
        terms = [
            self.tested(self.expander.text(word))
            for word in words[1 : None if words[0].raw == "test" else -1]
        ]
        return holds(terms, lambda name: self.lookup(name) is not None, patterns=words[0].raw == "[[")

    def _is_dotenv_line(self, words: Sequence[Word], count: int) -> bool:
        """dotenv needs no quotes around a value with spaces."""
        rest = [word.raw for word in words[count:]]
        runs = _PROGRAM.match(rest[0]) or rest[0] in self.functions or "serve" in rest or "$" in rest[0]
        if count == 1 and not runs and rest[0] not in _BUILTINS:
            self.assign(located(" ".join(map(self.expander.text, words)), words[0].origin), "plain")
            return True
        name = _MENTION.match(rest[0].lstrip("-*") or rest[-1])
        if name and (count == 0 or len(rest[0]) > name.end()):
            cause = f"{_line(words[0].text())} of the env file names {name[1]} without a readable value."
            raise InputError(cause, f"Write it as {name[1]}=VALUE.")
        return False

    def _is_cut(self, command: syntax.SimpleCommand, fields: Sequence[str]) -> bool:
        if command.has_broken_joint and re.search(r"(?i)vllm", " ".join(word.raw for word in command.words)):
            raise InputError(
                f"{_line(command.words[0].text())} of the script starts a command with blanks after a "
                "backslash, where the shell cuts it off.",
                "Delete those blanks.",
            )
        if fields[0].startswith("--") and self.found:
            text = f"{_line(fields[0])} is not part of the command above it, so the server does not get it."
            self.found[-1].notes.append(Message("command_cut_off", text))
        return fields[0].startswith("--")

    def _launch(self, words: Sequence[Word], count: int) -> LaunchCommand | None:
        span, program = self.span(words[0].origin, words[-1].origin), self.span(words[count].origin)
        if span and program and self.file.text[slice(*program)].replace("\\", "") == words[count].raw:
            return LaunchCommand(span, program[0])
        return None

    def _call(self, command: syntax.SimpleCommand, count: int, fields: list[str]) -> Status:
        prefixed = {word.raw.partition("=")[0] for word in command.words[:count]}
        outer, self.shadowed = self.shadowed, {name: self.state.values.get(name) for name in prefixed}
        self._assign_all(command, 0, "prefix", count)
        positional, self.state.arrays[POSITIONAL] = self.state.arrays.get(POSITIONAL, []), fields[1:]
        try:
            return self.until("return", partial(self.follow, self.functions[fields[0]]))
        finally:
            self.state.arrays[POSITIONAL] = positional
            for name, value in self.shadowed.items():
                if value is None:
                    self.state.unset(name)
                else:
                    self.state.values[name] = value
            self.shadowed = outer

    def _builtin(self, fields: list[str]) -> Status:
        state = self.state
        match fields:
            case ["exit", *_] if not self.doubts and all(
                each.evidence < Evidence.FLAGS for each in self.found
            ):
                pass  # a usage message: what its caller must give is named later, as unknown
            case ["exit" | "return" | "break" | "continue" as keyword, *_]:
                return self.leave(keyword)
            case ["unset", *names]:
                for name in names:
                    self._unset(name)
            case ["set", *words]:
                self._set(words)
            case ["shift", *by]:
                count = int(by[0][:9]) if by and by[0].isdecimal() else 1
                state.arrays[POSITIONAL] = state.arrays.get(POSITIONAL, [])[count:]
            case ["read" | "mapfile" | "readarray", *names] | ["printf", "-v", *names]:
                state.values |= {
                    name: unknown(f"the result of {fields[0]}") for name in names if name.isidentifier()
                }
                if fields[0] in ("mapfile", "readarray") or any(
                    re.fullmatch(r"-\w*a", each) for each in names
                ):
                    state.arrays |= {name: [unknown("an array")] for name in filter(str.isidentifier, names)}
                return None
            case ["getopts", *_]:
                return None if state.arrays.get(POSITIONAL) else False
            case ["let", *texts]:
                return [None, *map(self.arithmetic, texts)][-1]
            case ["source" | ".", *named] if named:
                return self._source(named)
            case ["eval", *texts]:
                head = " ".join(texts).lstrip().partition(" ")[0].partition("=")[0]
                if not (is_known(head) or is_unset(head) or _SHELL_HOOK.search(as_written(head))):
                    raise _unreadable(texts[0], "runs text that cannot be worked out")
                return self.follow_text(
                    located(" ".join(texts), origin_of(texts[0]) if len(texts) == 1 else None)
                )
        return fields[0] != "false"

    def _unset(self, name: str) -> None:
        if element := re.match(r"(\w+)\[", name):
            self.state.arrays[element[1]] = [unknown("an array")]
        elif is_known(name):
            self.state.unset(name)
        else:  # it may be any of them
            for each in filter(is_engine_variable, self.state.values):
                self.state.values[each] = located(unknown("what `unset` removes"), origin_of(name))

    def _set(self, words: list[str]) -> None:
        while words and re.fullmatch(r"[-+][A-Za-z]+", option := words[0]):
            taken = 2 if option.endswith("o") else 1
            if "a" in option or "allexport" in words[:taken]:
                self.state.exports_all = option.startswith("-")
            words = words[taken:]
        if words:
            self.state.arrays[POSITIONAL] = words[words[0] == "--" :]

    def _source(self, named: Sequence[str], *, export: bool = False) -> Status:
        if _SYSTEM_SCRIPT.search(named[0]):
            return True
        if (script := self.lookup(named[0])) is None:
            if not self.doubts:
                raise _unreadable(named[0], f"sources {as_written(named[0])}, which is not here", _COPY)
            text = f"{as_written(named[0])} is not here, so any variable that it sets is missing."
            self.notes.append(Message("source_missing", text))
            return None
        before, self.state.exports_all = self.state.exports_all, self.state.exports_all or export
        self.until("return", partial(self.follow_text, script))
        self.state.exports_all = before
        return True


def _line(word: str) -> str:
    origin = origin_of(word)
    return f"Line {origin.line}" if origin else "A line"


def _unreadable(word: str, what: str, fix: str = "Write it out plainly") -> InputError:
    return InputError(
        f"{_line(word)} of the script {what}.",
        f"{fix}, or save the result instead: source it, then run env > today.env",
    )
