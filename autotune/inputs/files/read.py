"""Any deployment file or preset into a baseline, so that what is deployed can start the next study."""

import csv
import re
from itertools import pairwise
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.files import read_text
from autotune.engine.baseline_inputs import BaselineInputs
from autotune.engine.variables import FROM_FILE, is_engine_variable
from autotune.inputs.files.command import assignments, container_inputs, server_inputs, without
from autotune.inputs.files.documents import as_text, load_documents
from autotune.inputs.files.env_dialects import places_in
from autotune.inputs.files.env_file import read_env_file
from autotune.inputs.files.manifests import read_manifests
from autotune.inputs.files.shell import commands, shell_commands
from autotune.inputs.files.text import deployment_text
from autotune.presets.formats.shell import ARGUMENTS
from autotune.presets.header import MARK, VERSION

_TITLE = re.compile(rf'^# {MARK} v(\d{{1,6}}):|"format": "{MARK}",\s*"version": (\d{{1,6}})', re.MULTILINE)
_MADE_FOR = (
    r"^# engine=(\S+) device=(\w+)",
    r'"engine": "([\w.-]+)",\s*"device": "(\w+)"',
    r"^# Engine: +((?:fork|plugin)-[\d.]+) on (gaudi\d|cpu),",  # early presets have only this sentence
)
_USE = re.compile(r"^# Use: +(.*vllm serve .*)$", re.MULTILINE)
_YAML = re.compile(r"^(?:apiVersion|services|servingEngineSpec|spec): ", re.MULTILINE)
_FENCE = re.compile(r"^```.*$", re.MULTILINE)


def read_config_file(path: str | Path) -> BaselineInputs:
    """A preset in any format, a manifest of the user's own, or an env file."""
    # A fence is blanked, not cut, so that places hold.
    text = _FENCE.sub(lambda fence: " " * len(fence[0]), deployment_text(path))
    title = _TITLE.search(text)
    if title and int(title[1] or title[2]) > VERSION:
        raise InputError(f"{path} was written by a newer autotune.", "Upgrade autotune to read it.")
    try:
        inputs = _read(text, Path(path).expanduser(), is_preset=bool(title))
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply.", "Write it out plainly.") from error
    if found := _made_for(text):
        inputs.add_settings({"engine": found[0], "device": found[1]})
    return inputs


def preset_engine(path: str | Path) -> tuple[str, str] | None:
    """The release and the device that a preset was made for. None for any other file."""
    return _made_for(deployment_text(path))


def _made_for(text: str) -> tuple[str, str] | None:
    found = next(filter(None, (re.search(form, text, re.MULTILINE) for form in _MADE_FOR)), None)
    return (found[1], found[2]) if found and _TITLE.search(text) else None


def _read(text: str, path: Path, *, is_preset: bool) -> BaselineInputs:
    first = next((line.strip() for line in text.split("\n") if line.strip() and line.strip()[0] != "#"), "")
    if first.startswith("{") or _YAML.search(text.replace(":\n", ": \n")):
        return _read_structured(text, path, as_json=first.startswith("{"))
    if is_preset and re.search(rf"^{ARGUMENTS}=\(|^unset _autotune_name", text, re.MULTILINE):
        return _read_shell(text, path)
    if is_preset and first.startswith("docker run"):
        return _read_docker(text, path)
    use = _use_line(text, path) if is_preset else None
    if re.match(r"\(\s*(?:\d|\[|range)", first):
        args, env = use or ([], {})
        return server_inputs(args, env, text, path)
    return read_env_file(path, use[0] if use else None)


def _read_structured(text: str, path: Path, *, as_json: bool) -> BaselineInputs:
    documents = load_documents(text, path, as_json=as_json)
    try:
        preset = documents[0] if as_json else {}
        if any(map(is_engine_variable, preset)):
            variables = {name: as_text(value) for name, value in preset.items() if is_engine_variable(name)}
            return server_inputs([], variables, None, path)
        if not preset.keys() & {"engine_args", "env"}:
            return read_manifests(documents, path)
        env = {name: as_text(value) for name, value in without(preset.get("env", {}), FROM_FILE).items()}
        args = [*filter(None, [preset.get("model")]), *map(as_text, preset.get("engine_args", ()))]
        buckets = preset.get("bucket_file")
        return server_inputs(args, env, buckets["text"] if buckets else None, path)
    except (AttributeError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} is not laid out like a preset, a Compose file, a Deployment or production-stack values.",
            "Export it again, or give an env file.",
        ) from error


def _use_line(text: str, path: Path) -> tuple[list[str], dict[str, str]] | None:
    """The arguments of the command in a preset's header, and the variables before it."""
    if not (line := _USE.search(text)):
        return None
    place, offset = places_in(text, path), line.start(1)
    for words in shell_commands(line[1], lambda start, end: place(offset + start, offset + end)):
        if "vllm" in words:
            at = words.index("vllm")
            return words[at + 2 :], without(assignments(words[:at]), FROM_FILE)
    return None


def _read_shell(text: str, path: Path) -> BaselineInputs:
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


def _read_docker(text: str, path: Path) -> BaselineInputs:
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
