"""Reading today's config from an env file or a start script. Nothing in it is run."""

import operator
import os
import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path, PurePosixPath

from autotune.core.errors import InputError
from autotune.core.files import read_text
from autotune.core.messages.message import Message
from autotune.core.origin import located, origin_of
from autotune.core.secrets import is_secret
from autotune.engine.baseline_inputs import BaselineInputs
from autotune.engine.bucketing.effects import meant_variable
from autotune.engine.flags import flags
from autotune.engine.variables import FROM_FILE, is_engine_variable
from autotune.inputs.files.command import arguments_start, server_inputs, without
from autotune.inputs.files.env_dialects import as_shell, places_in
from autotune.inputs.files.shell import Command, Word, commands
from autotune.inputs.files.text import deployment_text

MAX_ENV_FILE_BYTES = 2**20  # real start scripts are a few KiB
_ASSIGNMENT = re.compile(r"([A-Za-z_][\w.-]*)(\+?)=(.*)", re.DOTALL)
_DECLARATIONS = ("export", "declare", "typeset", "readonly", "local", "env", "exec", "-x", "-gx", "nohup")
_ENV_FLAG = re.compile(r"^(?:-e|--env)=")
_MENTION = re.compile(r"""["']?((?:VLLM|PT_HPU)_\w+)""")
_NUMERIC_TESTS = {
    "-eq": operator.eq,
    "-ne": operator.ne,
    "-gt": operator.gt,
    "-ge": operator.ge,
    "-lt": operator.lt,
    "-le": operator.le,
}
# What Intel's container reads in place of arguments.
_CONTAINER_SETTINGS = {
    "MODEL": "--model",
    "TENSOR_PARALLEL_SIZE": "--tensor-parallel-size",
    "DTYPE": "--dtype",
    "MAX_MODEL_LEN": "--max-model-len",
    "MAX_NUM_SEQS": "--max-num-seqs",
    "MAX_NUM_BATCHED_TOKENS": "--max-num-batched-tokens",
    "BLOCK_SIZE": "--block-size",
    "GPU_MEM_UTILIZATION": "--gpu-memory-utilization",
}
_HOST_PREFIXES = ("HABANA_", "HCCL_", "HF_", "PT_", "TORCH_")


@dataclass
class _Script:
    values: dict[str, str] = field(default_factory=dict)
    serve_args: list[str] | None = None
    written: dict[str, str] = field(default_factory=dict)  # here-documents, by file name
    branches: list[list[bool | None]] = field(default_factory=list)  # each open `if`, its tests so far

    def read(self, command: Command) -> None:
        words = self._follow_branches(command.words)
        taken = [tests[-1] if True not in tests[:-1] else False for tests in self.branches]
        if not words or False in taken:
            return
        before = dict(self.values) if None in taken else None
        self._run(command, words)
        if before is not None and any(
            _shapes_buckets(name) for name, _ in before.items() ^ self.values.items()
        ):
            raise InputError(
                f"Line {command.line} of the env file sets an engine variable under a condition that cannot "
                "be worked out without running it.",
                "Save the result instead: source the script, then run env > today.env",
            )

    def _follow_branches(self, words: list[Word]) -> list[Word]:
        keyword = words[0].raw
        if keyword == "if":
            self.branches.append([self._test(words[1:])])
        elif keyword in ("elif", "else") and self.branches:
            test = keyword == "else" or self._test(words[1:])
            self.branches[-1].append(None if None in self.branches[-1] and test else test)
        elif keyword == "fi" and self.branches:
            self.branches.pop()
        return words[1:] if keyword in ("then", "else") else [] if keyword in ("if", "elif", "fi") else words

    def _test(self, words: list[Word]) -> bool | None:
        """A simple `[ ... ]`; None for anything else."""
        if not words or words[0].raw not in ("[", "[["):
            return None
        terms = [re.sub(r"^\$\{?\w+\}?$", "", word.text(self.values)) for word in words[1:-1]]
        match terms:
            case ["-z" | "-n" as sign, text]:
                return bool(text) == (sign == "-n")
            case [left, "=" | "==" | "!=" as sign, right]:
                return (left == right) != (sign == "!=")
            case [left, sign, right] if sign in _NUMERIC_TESTS:
                numbers = all(re.fullmatch(r"-?\d{1,18}", term) for term in (left, right))
                return numbers and bool(_NUMERIC_TESTS[sign](int(left), int(right)))
        return None

    def _run(self, command: Command, words: list[Word]) -> None:
        raws = [word.raw for word in words]
        if raws[0] == "unset":
            self.values = {name: value for name, value in self.values.items() if name not in raws}
            return
        if command.heredoc is not None and command.output:
            self.written[command.output.text(self.values)] = command.heredoc
        start, last = 0, None
        while start < len(words) and (
            raws[start].lower() in _DECLARATIONS or _ASSIGNMENT.fullmatch(raws[start].strip("\"'"))
        ):
            last = self._assign(words[start].text(self.values)) or last
            start += 1
        rest = raws[start:]
        if (args := self._serve_command(words[start:])) is not None:
            self.serve_args = args
        elif rest and last and start == 1:
            # dotenv needs no quotes around a value with spaces.
            value = " ".join([self.values[last], *(word.text(self.values) for word in words[start:])])
            self.values[last] = located(value, words[0].origin)
        elif (
            rest
            and (name := _MENTION.match(rest[0].lstrip("-*") or rest[-1]))
            and (start == 0 or len(rest[0]) > name.end())
        ):
            raise InputError(
                f"Line {command.line} of the env file names {name[1]} without a readable value.",
                f"Write it as {name[1]}=VALUE.",
            )

    def _assign(self, text: str) -> str | None:
        if not (match := _ASSIGNMENT.fullmatch(text)):
            return None
        name, appends, value = match.groups()
        self.values[name] = located((self.values.get(name, "") if appends else "") + value, origin_of(text))
        return name

    def _serve_command(self, words: list[Word]) -> list[str] | None:
        """The engine's arguments, if this command starts it. Takes up docker's -e on the way."""
        raws = [word.raw for word in words]
        if not raws or raws[0] in ("echo", "printf", "cat"):
            return None
        in_container = bool({"docker", "podman"} & set(raws[:2]))
        start = arguments_start(raws, in_container=in_container)
        if in_container:
            start = start or next((at for at, raw in enumerate(raws) if raw.startswith("--model")), None)
            for before, word in pairwise(words[:start]):
                if before.raw in ("-e", "--env") or word.raw.startswith(("-e=", "--env=")):
                    self._assign(located(_ENV_FLAG.sub("", word.text(self.values)), word.origin))
        return None if start is None else self._arguments(words[start:])

    def _arguments(self, words: list[Word]) -> list[str]:
        args = [arg for word in words for arg in word.fields(self.values)]
        # A flag whose variable the script leaves unset has its default.
        unset = re.compile(r"\$\{?\w+\}?")
        kept = (flag.words for flag in flags(args) if not unset.fullmatch(flag.value or ""))
        switches = [
            flag for flag in flags(args) if flag.name.startswith(("--no-", "--enable-", "--enforce-"))
        ]
        bare = [flag.name for flag in switches if unset.fullmatch(flag.value or "")]
        return [*(word for flag_words in kept for word in flag_words), *bare]


def _shapes_buckets(name: str) -> bool:
    return name.startswith("VLLM_") and any(part in name for part in ("BUCKET", "CONTIGUOUS", "WARMUP"))


def _read_script(text: str, path: object = "") -> _Script:
    script, rewritten = _Script(), as_shell(text)
    for command in commands(rewritten, places_in(text, path, rewritten)):
        script.read(command)
    return script


def parse_env(text: str) -> dict[str, str]:
    """Every variable that the text sets."""
    return _read_script(text).values


def read_env_file(path: Path, preset_args: list[str] | None = None) -> BaselineInputs:
    """The variables that concern the engine, and the arguments of the file's `vllm serve`, if any.

    A preset has its arguments in its header. All of its variables count: they are what the engine was given.
    """
    text = deployment_text(path)
    script = _read_script(text, path)
    if not script.values and script.serve_args is None and re.search(r"^[ \t]*[^#\s]", text, re.MULTILINE):
        raise InputError(f"The env file {path} sets no variable.", "Write one NAME=VALUE on each line.")
    named = script.values.get(FROM_FILE)
    bucket_text = _bucket_text(script, named, path) if named else None
    if preset_args and not script.serve_args:
        env = script.values if bucket_text is None else without(script.values, FROM_FILE)
        return server_inputs(preset_args, env, bucket_text, path)
    env = {name: value for name, value in script.values.items() if _concerns_engine(name, value)}
    args = _entrypoint_args(script.values) if script.serve_args is None else script.serve_args
    inputs = server_inputs(args, env, bucket_text, path)
    if not text.strip():
        note = f"The env file {path} is empty, so the engine's defaults apply."
        inputs.notes.append(Message("env_file_empty", note, path=str(path)))
    elif script.serve_args is None and script.values.get("MODEL"):
        note = (
            f"If {path} feeds the entrypoint of Intel's image, that computes its own ranges, graph reserve "
            "and token budget. Run it with DRY_RUN=1, and give --env-file the vllm_server.sh that it writes."
        )
        inputs.notes.append(Message("env_file_for_entrypoint", note, path=str(path)))
    return inputs


def _concerns_engine(name: str, value: str) -> bool:
    if is_engine_variable(name) or name.startswith(_HOST_PREFIXES):
        return True
    return ("HUGGING" in name and is_secret(name, value)) or meant_variable(name) is not None


def _entrypoint_args(values: dict[str, str]) -> list[str]:
    stated = [(flag, values[name]) for name, flag in _CONTAINER_SETTINGS.items() if values.get(name)]
    extra = values.get("EXTRA_ARGS", "")
    return [word for pair in stated for word in pair] + [
        located(word, origin_of(extra)) for word in extra.split()
    ]


def _bucket_text(script: _Script, named: str, env_file: Path) -> str | None:
    """The path is often a container's or another host's, so a copy beside the env file serves too."""
    if named in script.written:
        return script.written[named]
    folder = env_file.expanduser().parent
    for place in (folder / named, Path(named), folder / PurePosixPath(named.replace("\\", "/")).name):
        if os.path.isfile(place):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
            return read_text(place, "bucket file")
    return None
