"""Reading today's config from an env file or a start script. Nothing in it is run."""

import operator
import os
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from autotune.core.errors import InputError
from autotune.core.files import read_text
from autotune.core.secrets import is_secret
from autotune.engine.bucketing.effects import meant_variable
from autotune.engine.flags import flags
from autotune.engine.variables import FROM_FILE, is_engine_variable
from autotune.inputs.files.env_dialects import as_shell
from autotune.inputs.files.shell import Command, commands, expand, split_word

MAX_ENV_FILE_BYTES = 2**20
MAX_BUCKET_FILE_BYTES = 4 * 2**20
_ASSIGNMENT = re.compile(r"([A-Za-z_][\w.-]*)(\+?)=(.*)", re.DOTALL)
_DECLARATIONS = ("export", "declare", "typeset", "readonly", "local", "env", "exec", "-x", "-gx", "nohup")
_ENV_FLAG = re.compile(r"(?:-e|--env)(?:=(.*))?")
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
    "TENSOR_PARALLEL_SIZE": "--tensor-parallel-size",
    "DTYPE": "--dtype",
    "MAX_MODEL_LEN": "--max-model-len",
    "MAX_NUM_SEQS": "--max-num-seqs",
    "MAX_NUM_BATCHED_TOKENS": "--max-num-batched-tokens",
    "BLOCK_SIZE": "--block-size",
    "GPU_MEM_UTILIZATION": "--gpu-memory-utilization",
}
_HOST_PREFIXES = ("HABANA_", "HCCL_", "HF_", "PT_", "TORCH_")


@dataclass(frozen=True)
class EnvFile:
    env: dict[str, str] = field(default_factory=dict)  # may hold secrets
    engine_args: tuple[str, ...] = ()
    model: str | None = None
    bucket_text: str | None = None  # of the file that `env` names, if it was found
    notes: tuple[str, ...] = ()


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
        self._run(command._replace(words=words))
        if before is not None and any(
            _shapes_buckets(name) for name, _ in before.items() ^ self.values.items()
        ):
            raise InputError(
                f"Line {command.line} of the env file sets an engine variable under a condition that cannot "
                "be worked out without running it.",
                "Save the result instead: source the script, then run env > today.env",
            )

    def _follow_branches(self, words: list[str]) -> list[str]:
        keyword = words[0]
        if keyword == "if":
            self.branches.append([self._test(words[1:])])
        elif keyword in ("elif", "else") and self.branches:
            test = keyword == "else" or self._test(words[1:])
            self.branches[-1].append(None if None in self.branches[-1] and test else test)
        elif keyword == "fi" and self.branches:
            self.branches.pop()
        return words[1:] if keyword in ("then", "else") else [] if keyword in ("if", "elif", "fi") else words

    def _test(self, words: list[str]) -> bool | None:
        """A simple `[ ... ]`; None for anything else."""
        if words[:1] not in (["["], ["[["]):
            return None
        terms = [re.sub(r"^\$\{?\w+\}?$", "", expand(word, self.values)) for word in words[1:-1]]
        match terms:
            case ["-z" | "-n" as sign, text]:
                return bool(text) == (sign == "-n")
            case [left, "=" | "==" | "!=" as sign, right]:
                return (left == right) != (sign == "!=")
            case [left, sign, right] if sign in _NUMERIC_TESTS:
                numbers = all(re.fullmatch(r"-?\d{1,18}", term) for term in (left, right))
                return numbers and bool(_NUMERIC_TESTS[sign](int(left), int(right)))
        return None

    def _run(self, command: Command) -> None:
        words = command.words
        if words[0] == "unset":
            self.values = {name: value for name, value in self.values.items() if name not in words}
            return
        if command.heredoc is not None and command.output:
            self.written[expand(command.output, self.values)] = command.heredoc
        start, last = 0, None
        while start < len(words) and (
            words[start].lower() in _DECLARATIONS or self._is_assignment(words[start])
        ):
            last = self._assign(words[start]) or last
            start += 1
        rest = words[start:]
        if (args := self._serve_command(rest)) is not None:
            self.serve_args = args
        elif rest and last and start == 1:
            # dotenv needs no quotes around a value with spaces.
            self.values[last] = " ".join([self.values[last], *(expand(word, self.values) for word in rest)])
        elif (
            rest
            and (name := _MENTION.match(rest[0].lstrip("-*") or rest[-1]))
            and (start == 0 or len(rest[0]) > name.end())
        ):
            raise InputError(
                f"Line {command.line} of the env file names {name[1]} without a readable value.",
                f"Write it as {name[1]}=VALUE.",
            )

    def _is_assignment(self, word: str) -> bool:
        return _ASSIGNMENT.fullmatch(word.strip("\"'")) is not None

    def _assign(self, word: str) -> str | None:
        if not (match := _ASSIGNMENT.fullmatch(expand(word, self.values))):
            return None
        name, appends, value = match.groups()
        self.values[name] = (self.values.get(name, "") if appends else "") + value
        return name

    def _serve_command(self, words: list[str]) -> list[str] | None:
        """The engine's arguments, if this command starts it. Takes up docker's -e on the way."""
        if not words or words[0] in ("echo", "printf", "cat"):
            return None
        in_container = bool({"docker", "podman"} & set(words[:2]))
        for index, word in enumerate(words):
            following = words[index + 1 :][:1]
            if in_container and (flag := _ENV_FLAG.fullmatch(word)):
                self._assign(flag[1] or "".join(following))
            elif word.endswith("vllm.entrypoints.openai.api_server") or (word == "serve" and index):
                if word != "serve" or in_container or "vllm" in words[index - 1].lower():
                    return self._arguments(words[index + 1 :])
            elif in_container and word.startswith("--model"):
                return self._arguments(words[index:])
        return None

    def _arguments(self, words: list[str]) -> list[str]:
        args = [arg for word in words for arg in split_word(word, self.values)]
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


def _read_script(text: str) -> _Script:
    script = _Script()
    for command in commands(as_shell(text)):
        script.read(command)
    return script


def parse_env(text: str) -> dict[str, str]:
    """Every variable that the text sets."""
    return _read_script(text).values


def read_env_file(path: str | Path) -> EnvFile:
    """The variables that concern the engine, and the arguments of the file's `vllm serve`, if any."""
    text = read_text(path, "env file", MAX_ENV_FILE_BYTES)
    script = _read_script(text)
    if not script.values and script.serve_args is None and re.search(r"^[ \t]*[^#\s]", text, re.MULTILINE):
        raise InputError(f"The env file {path} sets no variable.", "Write one NAME=VALUE on each line.")
    env = {name: value for name, value in script.values.items() if _concerns_engine(name, value)}
    model, args = _model_and_args(script)
    named = env.get(FROM_FILE)
    bucket_text = _bucket_text(script, named, Path(path)) if named else None
    return EnvFile(env, args, model, bucket_text, _notes(script, path, blank=not text.strip()))


def _notes(script: _Script, path: str | Path, *, blank: bool) -> tuple[str, ...]:
    if blank:
        return (f"The env file {path} is empty, so the engine's defaults apply.",)
    if script.serve_args is None and script.values.get("MODEL"):
        return (
            f"If {path} feeds the entrypoint of Intel's image, that computes its own ranges, graph reserve "
            "and token budget. Run it with DRY_RUN=1, and give --env-file the vllm_server.sh that it writes.",
        )
    return ()


def _concerns_engine(name: str, value: str) -> bool:
    if is_engine_variable(name) or name.startswith(_HOST_PREFIXES):
        return True
    return ("HUGGING" in name and is_secret(name, value)) or meant_variable(name) is not None


def _model_and_args(script: _Script) -> tuple[str | None, tuple[str, ...]]:
    values = script.values
    if script.serve_args is None:
        stated = [(flag, values[name]) for name, flag in _CONTAINER_SETTINGS.items() if values.get(name)]
        words = [word for pair in stated for word in pair] + values.get("EXTRA_ARGS", "").split()
        return values.get("MODEL") or None, tuple(words)
    model = None
    args: list[str] = []
    for index, flag in enumerate(flags(script.serve_args)):
        if flag.name == "--model" or (not flag.name and index == 0):
            model = flag.value
        else:
            args.extend(flag.words)
    return model, tuple(args)


def _bucket_text(script: _Script, named: str, env_file: Path) -> str | None:
    """The path is often a container's or another host's, so a copy beside the env file serves too."""
    if named in script.written:
        return script.written[named]
    folder = env_file.expanduser().parent
    for place in (folder / named, Path(named), folder / PurePosixPath(named.replace("\\", "/")).name):
        if os.path.isfile(place):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
            return read_text(place, "bucket file", MAX_BUCKET_FILE_BYTES)
    return None
