"""Reading back the presets that are shell text. Nothing is run or expanded."""

import csv
import re
from itertools import pairwise
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.files import read_text
from autotune.engine.variables import FROM_FILE
from autotune.inputs.files.command import container_config, served
from autotune.inputs.files.env_file import EnvFile
from autotune.presets.formats.shell import ARGUMENTS, END_OF_BUCKETS

_PIECE = re.compile(
    r"""\$'(?P<escaped>[^']*)'|'(?P<single>[^']*)'|"(?P<double>(?:[^"\\]|\\.)*)"|\\(?P<literal>[^\n])"""
    r"""|(?P<gap>\\\n|[ \t]+)|(?P<end>(?:(?<!\S)\#[^\n]*)?\n)|(?P<plain>.)""",
    re.DOTALL,
)
_USE = re.compile(r"^# Use: +(.*vllm serve .*)$", re.MULTILINE)
_HERE_DOCUMENT = re.compile(rf"<<'{END_OF_BUCKETS}'[^\n]*\n(.*?)^{END_OF_BUCKETS}$", re.MULTILINE | re.DOTALL)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


def shell_commands(text: str) -> list[list[str]]:
    """The words of each line, less quotes and comments."""
    commands: list[list[str]] = [[]]
    word: list[str] = []
    for piece in _PIECE.finditer(text + "\n"):
        kind = piece.lastgroup or "plain"
        if kind not in ("gap", "end"):
            word.append(_unquoted(kind, piece[kind]))
            continue
        if word:
            commands[-1].append("".join(word))
        word = []
        if kind == "end":
            commands.append([])
    return [command for command in commands if command]


def _unquoted(kind: str, text: str) -> str:
    if kind == "escaped":
        data = re.sub(rb"\\x([0-9a-f]{2})", lambda code: bytes([int(code[1], 16)]), text.encode())
        return data.decode(errors="surrogateescape")
    return re.sub(r'\\([\\"$`])', r"\1", text) if kind == "double" else text


def _variables(words: list[str]) -> dict[str, str]:
    return dict(word.split("=", 1) for word in words if _ASSIGNMENT.match(word))


def read_use_line(text: str) -> EnvFile | None:
    """The command in the header of an env file or a bucket file, with the variables before it."""
    line = _USE.search(text)
    words = shell_commands(line[1])[0] if line else []
    if "vllm" not in words:
        return None
    at = words.index("vllm")
    return served(words[at:], _variables(words[:at]), None)


def read_shell(text: str) -> EnvFile:
    buckets = _HERE_DOCUMENT.search(text)
    commands = shell_commands(_HERE_DOCUMENT.sub("", text))
    env = _variables([word for command in commands if command[0] == "export" for word in command])
    start = commands.index([f"{ARGUMENTS}=("]) + 1 if [f"{ARGUMENTS}=("] in commands else len(commands)
    end = commands.index([")"], start) if [")"] in commands[start:] else start
    if start == end:
        raise InputError(f"The shell preset's {ARGUMENTS} list is cut off or changed.", "Export it again.")
    words = [word for command in commands[start:end] for word in command]
    return served(["vllm", "serve", *words], env, buckets[1] if buckets else None)


def read_docker(text: str, path: Path) -> EnvFile:
    words = next((words for words in shell_commands(text) if words[:2] == ["docker", "run"]), [])
    if "serve" not in words:
        raise InputError(f"{path} has no `docker run` command that serves a model.", "Export it again.")
    at = next(
        (at for at in range(3, len(words)) if (words[at - 3], words[at]) == ("--entrypoint", "serve")), None
    )
    at = at or words.index("serve")
    options = list(pairwise(words[:at]))
    env = _variables([value for option, value in options if option in ("--env", "-e")])
    mounts = [_variables(next(csv.reader([value]))) for option, value in options if option == "--mount"]
    source = next(
        (mount.get("source") for mount in mounts if mount.get("target") == env.get(FROM_FILE)), None
    )
    buckets = None
    if source and FROM_FILE in env:
        beside = path.with_name(Path(source).name)  # the bundle may have been moved
        buckets = read_text(source if Path(source).exists() or not beside.exists() else beside, "bucket file")
    return container_config(["vllm", *words[at:]], env, buckets, path)
