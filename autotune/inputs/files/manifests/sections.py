"""YAML of no known tool, such as a recipe: each section with vLLM's flags or variables is a server."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from autotune.core.messages.message import Message
from autotune.core.origin import located, origin_of
from autotune.engine.flags import is_read_flag
from autotune.engine.variables import is_engine_variable
from autotune.inputs.files.documents import Scalar, Yaml, as_text, dig, mappings
from autotune.inputs.files.found import Evidence, arguments_start, evidence_of
from autotune.inputs.files.manifests.container import ContainerReader, image_of
from autotune.inputs.files.manifests.placed import PlacedServer
from autotune.inputs.files.server import KeyPath
from autotune.inputs.files.text import DeploymentFile
from autotune.inputs.files.unknown import unknown
from autotune.inputs.files.vllm_config import config_arguments

_TABLE_KEY = re.compile(r"(?i)env|var|configmap|^data$")
_COMMAND_KEY = re.compile(r"(?i)arg|flag|option|param|command|cmd|serve|run|script|entrypoint")
_MODEL_KEYS = (
    "model",
    "model_id",
    "modelId",
    "model_name",
    "modelName",
    "model_path",
    "LLM_MODEL_ID",
    "MODEL",
)
_SIZES = re.compile(
    r"max_(model_len|num_seqs|num_batched_tokens)|tensor_parallel_size|block_size|gpu_memory_utilization"
)
_PLACEHOLDER = re.compile(r"\$\{?(\w+)\}?|\{\{.*?\}\}")


@dataclass
class _Section:
    path: KeyPath
    node: Yaml
    tables: list[tuple[KeyPath, Any]] = field(default_factory=list)
    commands: list[tuple[KeyPath, Any]] = field(default_factory=list)


def read_sections(document: Any, top: KeyPath, file: DeploymentFile) -> Iterator[PlacedServer]:
    if _is_table(document) and isinstance(document, list):
        yield _server([_Section(top, {}, [(top, document)])], {}, file)
        return
    nodes, sections, claimed = dict(mappings(document, top)), dict[KeyPath, _Section](), set[KeyPath]()
    for path, node in nodes.items():
        if path not in claimed and (section := _section(path, node)):
            sections[path] = section
            claimed |= {at for at, _ in section.tables + section.commands}
    outer = {path[:end] for path in sections for end in range(len(path))}
    chains = [
        [sections[path[:end]] for end in range(len(path) + 1) if path[:end] in sections]
        for path in sections
        if path not in outer
    ]
    parts = sorted((bool(chain[-1].tables), bool(chain[-1].commands)) for chain in chains)
    if parts == [(False, True), (True, False)]:  # one server, with its flags here and its variables there
        chains = [chains[0] + chains[1][-1:]]
    for chain in chains:
        yield _server(chain, nodes, file)


def _section(path: KeyPath, node: Yaml) -> _Section | None:
    section = _Section(path, node, [(path, node)] if _is_table(node) else [])
    for key, value in ((str(as_text(key)), value) for key, value in node.items()):
        if _TABLE_KEY.search(key) and _is_table(value):
            section.tables.append(((*path, key), value))
        elif _COMMAND_KEY.search(key) and _is_command(value):
            section.commands.append(((*path, key), value))
    if _keyed(node):
        section.commands.insert(0, (path, _keyed(node)))
    return section if section.tables or section.commands else None


def _is_table(value: Any) -> bool:
    names = [dig(item, "name") or item for item in value] if isinstance(value, dict | list) else []
    return evidence_of([], (name for name in names if isinstance(name, str))) == Evidence.VARIABLES


def _is_command(value: Any) -> bool:
    if isinstance(value, dict):
        return any(is_read_flag(key) for key in map(as_text, value) if key.startswith("--"))
    words = [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]
    words = " ".join(words).split()
    return evidence_of(words) == Evidence.FLAGS and "bench" not in words


def _keyed(node: Yaml) -> Yaml:
    """Keys such as max_model_len and maxNumSeqs, as those of a --config file."""
    keys = {re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", as_text(key)).lower(): value for key, value in node.items()}
    stated = {key: value for key, value in keys.items() if isinstance(value, str | Scalar)}
    sized = any(map(_SIZES.fullmatch, stated))
    return {key: stated[key] for key in stated if sized and is_read_flag(f"--{key}") and key != "config"}


def _server(chain: list[_Section], nodes: dict[KeyPath, Yaml], file: DeploymentFile) -> PlacedServer:
    def marked(text: str) -> str:
        filled = _PLACEHOLDER.sub(lambda found: file.given.get(found[1]) or unknown(found[0]), text)
        return located(filled, origin_of(text))

    reader, own = ContainerReader(file, file.beside), chain[-1]
    tables, commands = (
        [each for section in chain for each in getattr(section, kind)] for kind in ("tables", "commands")
    )
    for path, table in tables:
        mixed = isinstance(table, dict) and path in (section.path for section in chain)
        variables = {key: table[key] for key in table if _is_variable(as_text(key))} if mixed else table
        reader.add_table(variables, path, marked)
    around = [nodes[own.path[:end]] for end in range(len(own.path), 0, -1) if own.path[:end] in nodes]
    model = _model(own.path, around)
    arguments = [word for _, command in commands for word in _arguments(reader, command, marked)]
    if model and (not arguments or arguments[0].startswith("-")):
        arguments = ["--model", marked(model), *arguments]
    found = reader.serving(arguments, next(filter(None, map(_image, around)), None))
    found.evidence = Evidence.FLAGS if commands else Evidence.VARIABLES
    found.in_container = False
    found.names = tuple(map(str, filter(None, [as_text(own.node.get("name")), *own.path[1:][-1:]])))
    if (hardware := own.node.get("hardware")) in ("gaudi2", "gaudi3"):
        found.settings["device"] = hardware
    if own.path[1:]:
        text = f"{file} is of no known tool: {'.'.join(map(str, own.path[1:]))} is read as the server."
        found.notes.append(Message("section_assumed", text))
    env_path, args_path = (each[-1][0] if each else () for each in (tables, commands))
    return PlacedServer(found, "recipe", own.path, env_path, args_path)


def _is_variable(name: str) -> bool:
    return is_engine_variable(name) or (
        name.isupper() and not _SIZES.fullmatch(name.lower()) and name not in _MODEL_KEYS
    )


def _arguments(reader: ContainerReader, command: Any, marked: Callable[[str], str]) -> list[str]:
    if isinstance(command, dict):
        return list(
            map(marked, config_arguments({as_text(key).lstrip("-"): command[key] for key in command}))
        )
    words = []
    for item in command if isinstance(command, list) else [command]:  # an item may be "--flag value"
        several = isinstance(command, str) or re.match(r"--[\w-]+ |.*vllm serve ", as_text(item))
        words += reader.words(item if several else [item], marked)
    first = next((at for at, word in enumerate(words) if word.startswith("--")), 0)
    return words[arguments_start(words) or first :]


def _model(path: KeyPath, around: list[Yaml]) -> str | None:
    if re.fullmatch(r"[\w.-]+/[\w.-]+", str(path[-1])):
        return str(path[-1])
    named = (
        each.get(key)
        for node in around
        for each in (node, dig(node, "model"))
        if isinstance(each, dict)
        for key in _MODEL_KEYS
    )
    return next((name for name in named if isinstance(name, str) and name), None)


def _image(node: Yaml) -> str | None:
    image = node.get("image")
    if not isinstance(image, dict):
        return image if isinstance(image, str) else None
    version = image.get("vllm_gaudi")
    return image_of("vllm-gaudi", version) if version else image_of(image.get("repository"), image.get("tag"))
