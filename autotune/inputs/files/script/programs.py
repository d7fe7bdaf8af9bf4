"""The programs that a script starts: vLLM, and the wrappers, shells and containers around it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import dropwhile
from pathlib import PurePosixPath

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.origin import located, origin_of
from autotune.core.secrets import is_secret
from autotune.engine.variables import is_engine_variable
from autotune.inputs.files.found import Evidence, FoundServer, arguments_start, best_of, evidence_of
from autotune.inputs.files.image import is_other_server, is_vllm_image
from autotune.inputs.files.script.docker import DockerCommand, docker_command, host_path, listed_variables
from autotune.inputs.files.script.flow import Status
from autotune.inputs.files.script.shell_reader import ASSIGNMENT, ShellReader
from autotune.inputs.files.script.state import POSITIONAL, ShellState
from autotune.inputs.files.server import LaunchCommand
from autotune.inputs.files.unknown import as_written, is_known, unknown

_ABOUT_PROCESSES = {"cat", "grep", "egrep", "pgrep", "pkill", "kill", "killall", "sed", "awk", "tee", "curl"}
_SHELL = re.compile(r"(?:.*/)?(?:ba|da|a|z|k)?sh")
_SHELL_OPTION = re.compile(r"--|-[a-z]+")
_TAKE_A_SCRIPT = {"ssh", "tmux", "screen", "su", "runuser", "sbatch", "flock", "script"}
_NEVER_DEFAULTED = ("--model", "--max-model-len", "--max-num-seqs")  # where a command hides its flags
_MODEL_NAME = re.compile(r"(?!.*\.(?:sh|py)$)[\w.-]+/[\w.-]+")


@dataclass(kw_only=True)
class ScriptReader(ShellReader):
    containers: dict[str, tuple[ShellState, str]] = field(default_factory=dict)  # with its image, by name

    def start(self, words: list[str], launch: LaunchCommand | None) -> Status:
        program = PurePosixPath(words[0]).name
        if program in _ABOUT_PROCESSES:
            return None
        if docker := docker_command(words):
            return self._docker(docker, launch)
        at = arguments_start(words)
        shell = next((index for index, word in enumerate(words[:at]) if _SHELL.fullmatch(word)), None)
        self._apply_wrappers(words[: shell if shell is not None else at])
        if shell is not None and (inline := _inline_script(words[shell + 1 :])):
            return self._run_script(inline[0], inline[2:], *inline[1:2])
        if at is not None:
            self._record(Evidence.PROGRAM, words[at:], launch)
            return True
        for word in words[1:] if program in _TAKE_A_SCRIPT else ():
            if arguments_start(word.split()):
                self.state.exported &= set() if program == "ssh" else self.state.exported
                return self._run_script(word, [])
        return self._unnamed(words, launch)

    def _apply_wrappers(self, words: Sequence[str]) -> None:
        """`env` and `sudo` change the variables on their way to the program."""
        wrapper = None
        for before, word in zip(["", *words], words, strict=False):
            if PurePosixPath(word).name in ("env", "sudo"):
                wrapper = PurePosixPath(word).name
            keeps = any(each == "-E" or each.startswith("--preserve-env") for each in words)
            if (word == "sudo" and not keeps) or (
                wrapper == "env" and word in ("-i", "--ignore-environment")
            ):
                self.state.exported.clear()
            elif wrapper == "env" and (before in ("-u", "--unset") or word.startswith("--unset=")):
                self.state.unset(word.removeprefix("--unset="))
            elif wrapper and ASSIGNMENT.fullmatch(word):
                self.assign(word, "prefix")

    def _run_script(self, script: str, arguments: Sequence[str], name: str | None = None) -> Status:
        self.state = ShellState.inheriting(self.state.env, self.state.assignments)
        self.state.values = {**self.file.given, **self.state.values, **({"0": name} if name else {})}
        self.state.arrays[POSITIONAL] = list(arguments)
        lenient, self.lenient = self.lenient, False
        try:
            return self.follow_text(script)
        finally:
            self.lenient = lenient

    def _unnamed(self, words: list[str], launch: LaunchCommand | None) -> Status:
        """A wrapper is followed if its text is at hand. If not, it is taken to hand its flags on."""
        first = next((at for at, word in enumerate(words) if word.endswith((".sh", ".py"))), 0)
        if words[first].endswith(".sh") and (script := self.lookup(words[first])) is not None:
            return self._run_script(script, words[first + 1 :])
        at = next((at for at, word in enumerate(words) if at > first and word.startswith("--")), len(words))
        at -= at - 1 > first and (words[at - 2] == "serve" or bool(_MODEL_NAME.fullmatch(words[at - 1])))
        prefixed = [each.name for each in self.state.assignments if each.style == "prefix"]
        evidence = evidence_of(words[at:], prefixed)
        if evidence == Evidence.MODEL or "sglang" in " ".join(words[:at]):  # many a client names a model
            evidence = evidence_of([], prefixed)
        if evidence:
            found = self._record(evidence, words[at:] if evidence == Evidence.FLAGS else [], launch)
            text = f"{as_written(words[first])} is taken to start vLLM with just these variables and flags."
            found.notes.append(Message("wrapper_assumed", text))
        return None

    def _record(
        self, evidence: Evidence, arguments: Sequence[str], launch: LaunchCommand | None
    ) -> FoundServer:
        self.spend(len(arguments) + 100)
        env, written, files = self.state.env, dict(self.written), self.files
        found = FoundServer(
            evidence,
            list(arguments),
            env,
            [each for each in self.state.assignments if each.name in env],
            lambda name: written[name] if name in written else files(name),
            launch,
            notes=self.remarks(),
        )
        kept_back = sorted(self.state.values.keys() - env.keys() - self.file.given.keys())
        if names := ", ".join(filter(is_engine_variable, kept_back)):
            text = (
                f"The script sets {names} without passing it on (no export), so the server does not get it."
            )
            found.notes.append(Message("variable_not_exported", text, names=names))
        self.found.append(found)
        return found

    def remarks(self) -> list[str]:
        return [*self.notes, *([] if self.file.is_preset else assumed_unset_note(self.assumed_unset))]

    def _docker(self, docker: DockerCommand, launch: LaunchCommand | None) -> Status:
        state, image = ShellState(), docker.image
        if docker.verb == "exec":
            state, image = self.containers.get(docker.image, (state, ""))
        outer, inner = self.state.env, replace(self, state=state.copy(), found=[], lenient=False, left={})
        problem = inner._docker_variables(docker, outer)
        names = docker.values("--name")[-1:]
        self.containers |= dict.fromkeys(names, (inner.state.copy(), image))
        mounts = docker.mounts
        inner.files = lambda name: self.lookup(host_path(name, mounts))
        at = self.span(origin_of(docker.image))
        for found in inner.container([*docker.values("--entrypoint")[-1:], *docker.command], image or None):
            found.launch = replace(launch, image_at=at[0]) if launch and at else None
            found.names, found.problem = tuple(filter(is_known, names)), found.problem or problem
            self.found.append(found)
        self.steps = inner.steps
        return True

    def _docker_variables(self, docker: DockerCommand, outer: Mapping[str, str]) -> InputError | None:
        stated = []
        for name in docker.values("--env-file"):
            if (text := self.lookup(name)) is None:
                cause = f"{self.file} gives docker the --env-file {as_written(name)}, which is not here."
                return InputError(cause, "Copy it beside the script.")
            stated += [(line, line) for line in listed_variables(text)]
        stated += [(value, word) for option, value, word in docker.options if option == "--env"]
        for text, option in stated:
            if "=" in text:
                self.assign(text, "docker", self.span(origin_of(option), origin_of(text)))
            elif (value := passed_on(text, outer, self.assumed_unset, self.file.is_preset)) is not None:
                self.state.values[text] = value
                self.state.exported.add(text)
        return None

    def container(self, words: list[str], image: str | None) -> list[FoundServer]:
        """What a container starts, with `self.state` as its variables. Its image may supply the program."""
        if is_other_server(image):
            return []
        is_vllm = is_vllm_image(image)
        first = words[0] if words else "-"
        if first == "serve" or first.startswith("-") or (is_vllm and _MODEL_NAME.fullmatch(first)):
            arguments = words[first == "serve" :]
            named = is_vllm and arguments
            evidence = Evidence.PROGRAM if named else evidence_of(arguments, self.state.env)
            self._record(max(evidence, Evidence.MODEL if first == "serve" else evidence), arguments, None)
        elif first != "server":
            self.apart(self.copied(), partial(self.start, words, None))
        if not best_of(self.found):
            evidence = Evidence.VARIABLES if is_vllm or first == "server" else evidence_of([], self.state.env)
            self._record(evidence, [], None)
        for found in self.found:
            found.image, found.in_container = image, True
            if found.evidence == Evidence.FLAGS:
                found.evidence = Evidence.PROGRAM
            elif first == "server" or (not words and "habanalabs/vllm-" in (image or "")):
                found.problem = InputError(
                    f"{self.file} runs the entrypoint of Intel's image, which works out its own buckets.",
                    "Start it once with DRY_RUN=1, and give the vllm_server.sh that it writes.",
                )
            elif words and not found.arguments and found.evidence == Evidence.VARIABLES:
                hidden = located(unknown(f"the command {PurePosixPath(first).name}"), origin_of(first))
                found.arguments = [word for flag in _NEVER_DEFAULTED for word in (flag, hidden)]
        return best_of(self.found)


def _inline_script(words: Sequence[str]) -> Sequence[str]:
    """What follows a shell's -c: the script, $0, then its arguments."""
    at = next((at for at, word in enumerate(words) if re.fullmatch(r"-[a-z]*c[a-z]*", word)), len(words))
    own = not any(word.endswith(".sh") for word in words[:at])
    # Options may come before the script. After it, even `--` is $0.
    return list(dropwhile(_SHELL_OPTION.fullmatch, words[at + 1 :])) if own else []


def passed_on(
    name: str, outer: Mapping[str, str], assumed_unset: dict[str, None], is_preset: bool
) -> str | None:
    """The value of a container's variable that is named without one. A secret is surely meant to be there."""
    if name in outer or (is_secret(name) and not is_preset):
        return outer.get(name, unknown(f"${name}"))
    if is_engine_variable(name):
        assumed_unset[name] = None
    return None


def assumed_unset_note(names: Mapping[str, None]) -> list[str]:
    listed = ", ".join(f"${name}" for name in names if not is_secret(name))
    text = f"Read as if nothing sets {listed} outside the file. If something does, give --env NAME=VALUE."
    return [Message("variables_assumed_unset", text, names=listed)] if listed else []
