"""Reading back the presets that are shell text. No variable is filled in."""

import csv
import re
from itertools import pairwise
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.files import read_text
from autotune.engine.baseline_inputs import BaselineInputs
from autotune.engine.variables import FROM_FILE
from autotune.inputs.files.command import assignments, container_inputs, server_inputs, without
from autotune.inputs.files.env_dialects import places_in
from autotune.inputs.files.shell import commands, shell_commands
from autotune.presets.formats.shell import ARGUMENTS

_USE = re.compile(r"^# Use: +(.*vllm serve .*)$", re.MULTILINE)


def use_line(text: str, path: Path) -> tuple[list[str], dict[str, str]] | None:
    """The arguments of the command in a preset's header, and the variables before it."""
    if not (line := _USE.search(text)):
        return None
    place, offset = places_in(text, path), line.start(1)
    for words in shell_commands(line[1], lambda start, end: place(offset + start, offset + end)):
        if "vllm" in words:
            at = words.index("vllm")
            return words[at + 2 :], without(assignments(words[:at]), FROM_FILE)
    return None


def read_shell(text: str, path: Path) -> BaselineInputs:
    script = list(commands(text, places_in(text, path)))
    lines = [[word.text() for word in command.words] for command in script]
    env = assignments([word for line in lines if line[0] == "export" for word in line])
    start = lines.index([f"{ARGUMENTS}=("]) + 1 if [f"{ARGUMENTS}=("] in lines else len(lines)
    end = lines.index([")"], start) if [")"] in lines[start:] else start
    if start == end:
        raise InputError(f"The shell preset's {ARGUMENTS} list is cut off or changed.", "Export it again.")
    buckets = next((command.heredoc for command in script if command.heredoc), None)
    args = [word for line in lines[start:end] for word in line]
    return server_inputs(args, without(env, FROM_FILE), buckets, path)


def read_docker(text: str, path: Path) -> BaselineInputs:
    lines = shell_commands(text, places_in(text, path))
    words = next((words for words in lines if words[:2] == ["docker", "run"]), [])
    if "serve" not in words:
        raise InputError(f"{path} has no `docker run` command that serves a model.", "Export it again.")
    at = next(
        (at for at in range(3, len(words)) if (words[at - 3], words[at]) == ("--entrypoint", "serve")), None
    )
    at = at or words.index("serve")
    options = list(pairwise(words[:at]))
    env = assignments([value for option, value in options if option in ("--env", "-e")])
    mounts = [assignments(next(csv.reader([value]))) for option, value in options if option == "--mount"]
    source = next(
        (mount.get("source") for mount in mounts if mount.get("target") == env.get(FROM_FILE)), None
    )
    buckets = None
    if source and FROM_FILE in env:
        beside = path.with_name(Path(source).name)  # the bundle may have been moved
        buckets = read_text(source if Path(source).exists() or not beside.exists() else beside, "bucket file")
    return container_inputs(words[at:], env, buckets, path)
