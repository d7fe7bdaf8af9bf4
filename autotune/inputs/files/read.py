"""Any preset back into a baseline, so that what is deployed can be the next study's starting point."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from autotune.core.errors import InputError
from autotune.core.files import read_text
from autotune.engine.variables import FROM_FILE
from autotune.inputs.files.command import served
from autotune.inputs.files.env_file import EnvFile, parse_env, read_env_file
from autotune.inputs.files.manifests import read_manifests
from autotune.inputs.files.scripts import read_docker, read_shell, read_use_line
from autotune.presets.formats.shell import ARGUMENTS
from autotune.presets.header import ENGINE_LINE, MARK, VERSION
from autotune.presets.recipe_cache import without_key

_TITLE = re.compile(rf'^# {MARK} v(\d{{1,6}}):|"format": "{MARK}",\s*"version": (\d{{1,6}})', re.MULTILINE)
_YAML = re.compile(r"^(?:apiVersion|services|servingEngineSpec|spec): ", re.MULTILINE)
_FENCE = re.compile(r"^```.*$", re.MULTILINE)


def read_config_file(path: str | Path) -> EnvFile:
    """A preset in any format, a manifest of the user's own, or an env file."""
    file = Path(path).expanduser()
    text = _FENCE.sub("", read_text(path, "env file"))
    title = _TITLE.search(text)
    if title and int(title[1] or title[2]) > VERSION:
        raise InputError(f"{path} was written by a newer autotune.", "Upgrade autotune to read it.")
    first = next((line.strip() for line in text.split("\n") if line.strip() and line.strip()[0] != "#"), "")
    if first.startswith("{") or _YAML.search(text.replace(":\n", ": \n")):
        return _read_structured(text, file, as_json=first.startswith("{"))
    if title and re.search(rf"^{ARGUMENTS}=\(|^unset _autotune_name", text, re.MULTILINE):
        return read_shell(text)
    if title and first.startswith("docker run"):
        return read_docker(text, file)
    stated = read_use_line(text) if title else None
    if re.match(r"\(\s*(?:\d|\[|range)", first):
        return replace(stated or EnvFile(), bucket_text=text)
    plain = read_env_file(file)
    if stated and not plain.engine_args:
        # Ours holds only what the engine was given, so every variable in it counts.
        env = parse_env(text)
        if plain.bucket_text is not None:
            env.pop(FROM_FILE, None)
        plain = EnvFile(env, stated.engine_args, stated.model, plain.bucket_text)
    return replace(plain, env=without_key(plain.env))


def preset_engine(path: str | Path) -> tuple[str, str] | None:
    """The release and the device that a preset was made for. None for any other file."""
    text = read_text(path, "env file")
    found = ENGINE_LINE.search(text) or re.search(r'"engine": "([\w.-]+)",\s*"device": "(\w+)"', text)
    return (found[1], found[2]) if found and _TITLE.search(text) else None


def _read_structured(text: str, path: Path, *, as_json: bool) -> EnvFile:
    try:
        documents = [json.loads(text)] if as_json else [item for item in yaml.safe_load_all(text) if item]
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark else getattr(error, "lineno", 1)
        raise InputError(
            f"{path} is not valid {'JSON' if as_json else 'YAML'} at line {line}.",
            "Mend it, or export it again.",
        ) from error
    try:
        if as_json and ("engine_args" in documents[0] or "env" in documents[0]):
            return _read_document(documents[0])
        return read_manifests(documents, path)
    except (AttributeError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} is not laid out like a preset, a Compose file, a Deployment or production-stack values.",
            "Export it again, or give an env file.",
        ) from error


def _read_document(document: dict[str, Any]) -> EnvFile:
    env = {name: str(value) for name, value in document.get("env", {}).items()}
    command = ["serve", *filter(None, [document.get("model")]), *map(str, document.get("engine_args", ()))]
    buckets = document.get("bucket_file")
    return served(command, env, buckets["text"] if buckets else None)
