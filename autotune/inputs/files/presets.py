"""Our own presets, in the formats that are not plain deployments."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from autotune.core.errors import InputError
from autotune.core.origin import located, origin_of
from autotune.engine.variables import FROM_FILE
from autotune.inputs.files.command import assignments, server_of, without
from autotune.inputs.files.documents import as_text
from autotune.inputs.files.env_dialects import places_in
from autotune.inputs.files.found import Evidence, FoundServer
from autotune.inputs.files.server import Server
from autotune.inputs.files.shell import commands, shell_commands
from autotune.inputs.files.text import DeploymentFile
from autotune.presets.formats.shell import ARGUMENTS
from autotune.presets.header import MARK

TITLE = re.compile(rf'^# {MARK} v(\d{{1,6}}):|"format": "{MARK}",\s*"version": (\d{{1,6}})', re.MULTILINE)
_MADE_FOR = (
    r"^# engine=(\S+) device=(\w+)",
    r'"engine": "([\w.-]+)",\s*"device": "(\w+)"',
    r"^# Engine: +((?:fork|plugin)-[\d.]+) on (gaudi\d|cpu),",  # early presets have only this sentence
)
_USE = re.compile(r"^# Use: +(.*vllm serve .*)$", re.MULTILINE)
_SECRETS = re.compile(r'^# secrets=(.*)|"secrets": \[([^\]]*)\]', re.MULTILINE)
_DEMAND = re.compile(r"\$\{(\w+):\?[^}]*\}")


def made_for(text: str) -> tuple[str, str] | None:
    found = next(filter(None, (re.search(form, text, re.MULTILINE) for form in _MADE_FOR)), None)
    return (found[1], found[2]) if found and TITLE.search(text) else None


def secret_placeholders(text: str) -> dict[str, str]:
    """The secrets that a preset names, each standing for itself as it does in a study."""
    found = _SECRETS.search(text)
    return {name: f"${{{name}}}" for name in re.findall(r"\w+", found[1] or found[2] or "")} if found else {}


def preset_server(
    file: DeploymentFile, args: Sequence[str], env: Mapping[str, str], buckets: str | None
) -> Server:
    found = FoundServer(Evidence.PROGRAM, list(map(_undemanded, args)), without(env, FROM_FILE))
    server = server_of(found, "preset", file)
    server.inputs.bucket_text = buckets
    return server


def _undemanded(word: str) -> str:
    return located(_DEMAND.sub(r"${\1}", word), origin_of(word))


def use_line(file: DeploymentFile) -> tuple[list[str], dict[str, str]]:
    """The arguments of the command in a preset's header, and the variables before it."""
    if file.is_preset and (line := _USE.search(file.text)):
        place, offset = places_in(file.text, file), line.start(1)
        for words in shell_commands(line[1], lambda start, end: place(offset + start, offset + end)):
            if "vllm" in words:
                at = words.index("vllm")
                return list(map(_undemanded, words[at + 2 :])), assignments(words[:at])
    return [], {}


def is_shell_preset(file: DeploymentFile) -> bool:
    return file.is_preset and bool(
        re.search(rf"^{ARGUMENTS}=\(|^unset _autotune_name", file.text, re.MULTILINE)
    )


def read_shell_preset(file: DeploymentFile) -> Server:
    script = list(commands(file.text, places_in(file.text, file)))
    lines = [[word.text() for word in command.words] for command in script]
    env = assignments([word for line in lines if line[0] == "export" for word in line])
    start = lines.index([f"{ARGUMENTS}=("]) + 1 if [f"{ARGUMENTS}=("] in lines else len(lines)
    end = lines.index([")"], start) if [")"] in lines[start:] else start
    if start == end:
        raise InputError(f"The shell preset's {ARGUMENTS} list is cut off or changed.", "Export it again.")
    buckets = next((command.heredoc for command in script if command.heredoc), None)
    return preset_server(file, [word for line in lines[start:end] for word in line], env, buckets)


def read_json_preset(preset: Mapping[str, Any], file: DeploymentFile) -> Server:
    env = {name: as_text(value) for name, value in preset.get("env", {}).items()}
    args = [*filter(None, [preset.get("model")]), *map(as_text, preset.get("engine_args", ()))]
    buckets = preset.get("bucket_file")
    return preset_server(file, args, env, buckets["text"] if buckets else None)
