"""Compose files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError
from autotune.core.origin import located, origin_of
from autotune.engine.variables import is_engine_variable
from autotune.inputs.files.documents import Yaml, as_text, dig, load_documents
from autotune.inputs.files.env_file import variables_of
from autotune.inputs.files.found import FoundServer
from autotune.inputs.files.manifests.container import ContainerReader
from autotune.inputs.files.manifests.placed import PlacedServer
from autotune.inputs.files.script.docker import bind_mount, host_path
from autotune.inputs.files.script.programs import assumed_unset_note, passed_on
from autotune.inputs.files.server import KeyPath
from autotune.inputs.files.text import DeploymentFile
from autotune.inputs.files.unknown import as_written, unknown

_VARIABLE = re.compile(r"\$(?:\$|(\w+)|\{(\w+)(?:(:?[-?+])((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*))?\})")


@dataclass
class _Interpolation:
    values: Mapping[str, str]
    assumed_unset: dict[str, None] = field(default_factory=dict)

    def __call__(self, text: str) -> str:
        return located(_VARIABLE.sub(self._filled, text), origin_of(text))

    def _filled(self, found: re.Match[str]) -> str:
        name, operator = found[1] or found[2], found[3] or ""
        if not name:
            return "$"
        value = self.values.get(name)
        absent = value is None or (operator.startswith(":") and not value)
        if value is None and operator.endswith(("-", "+")):
            self.assumed_unset[name] = None
        if operator.endswith("+"):
            return "" if absent else self(found[4])
        return (
            self(found[4])
            if absent and operator.endswith("-")
            else unknown(f"${name}")
            if value is None
            else value
        )


def read_compose(document: Yaml, path: KeyPath, file: DeploymentFile) -> list[PlacedServer]:
    dotenv = _variables_in(".env", file) or {}
    placed = []
    for name, service in document["services"].items():
        at = (*path, "services", str(as_text(name)))
        for found in _service(service or {}, document, at, file, _Interpolation({**dotenv, **file.given})):
            found.names = tuple(filter(None, (str(as_text(name)), service.get("container_name"))))
            placed.append(PlacedServer(found, "compose", at, (*at, "environment"), (*at, "command")))
    return placed


def _variables_in(name: str, file: DeploymentFile) -> dict[str, str] | None:
    text = file.beside(str(file.path.parent.absolute() / name))
    origin = origin_of(text)
    text = re.sub(r"(?m)^\w+[ \t]*$", "", text or "")  # a name alone passes the shell's value on
    return variables_of(replace(file, path=Path(origin.path), text=text)) if origin and origin.path else None


def _service(
    service: Yaml, document: Yaml, at: KeyPath, file: DeploymentFile, fill: _Interpolation
) -> list[FoundServer]:
    reader = ContainerReader(file, lambda name: _mounted(name, service, document, file, fill))
    *bases, _ = layers = _layers(service, document, file)
    for layer in layers:
        _add_env_files(reader, layer.get("env_file"), fill)
    for base in bases:
        reader.add_table(base.get("environment"), (), fill)
    reader.state.assignments = [
        replace(each, style="elsewhere", span=None) for each in reader.state.assignments
    ]
    table = service.get("environment") or {}
    reader.add_table(table, (*at, "environment"), fill)
    for name in table:
        bare = table[name] is None if isinstance(table, dict) else "=" not in name
        if bare and (value := passed_on(name, fill.values, fill.assumed_unset, file.is_preset)) is not None:
            reader.assign(name, value, "elsewhere")
        elif bare:  # it overrules an env_file all the same
            reader.state.unset(name)
    fill.assumed_unset = {name: None for name in fill.assumed_unset if is_engine_variable(name)}
    service = {key: value for layer in layers for key, value in layer.items()}
    words = [word for key in ("entrypoint", "command") for word in reader.words(service.get(key), fill)]
    image = fill(as_text(service.get("image"))) or None
    reader.notes += [] if file.is_preset else assumed_unset_note(fill.assumed_unset)
    return reader.started_by(words, image)


def _layers(service: Yaml, document: Yaml, file: DeploymentFile) -> list[Yaml]:
    """The services that it extends, then itself."""
    if not (base := service.get("extends")):
        return [service]
    if other := dig(base, "file"):
        if (text := file.beside(other)) is None:
            raise InputError(
                f"A service in {file} extends {other}, which is not here.",
                "Give the output of `docker compose config`, which has it all.",
            )
        document = load_documents(text, file.path.parent / other)[0]
    return [*_layers(document["services"][dig(base, "service") or base], document, file), service]


def _add_env_files(reader: ContainerReader, listed: Any, fill: _Interpolation) -> None:
    for entry in [listed] if isinstance(listed, str) else listed or ():
        name = fill(dig(entry, "path") or entry)
        variables = _variables_in(name, reader.file)
        if variables is None and (isinstance(entry, str) or entry.get("required", True)):
            reader.problem = InputError(
                f"The service in {reader.file} takes variables from {as_written(name)}, which is not here.",
                "Copy it there, or give the output of `docker compose config`, which has them all.",
            )
        for key, value in (variables or {}).items():
            reader.assign(key, value, "elsewhere")


def _mounted(
    name: str, service: Yaml, document: Yaml, file: DeploymentFile, fill: _Interpolation
) -> str | None:
    for entry in service.get("configs") or ():
        source = dig(entry, "source") or entry
        if (dig(entry, "target") or f"/{source}") == name:
            config = document["configs"][source]
            return (
                fill(config["content"])
                if "content" in config
                else file.beside(fill(config.get("file", name)))
            )
    mounts: dict[str, str] = {}
    for volume in service.get("volumes") or ():
        text = volume if isinstance(volume, str) else f"{volume.get('source')}:{volume.get('target')}"
        mounts.update(filter(None, [bind_mount(fill(text))]))
    return file.beside(host_path(name, mounts))
