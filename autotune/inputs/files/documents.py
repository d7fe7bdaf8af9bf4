"""YAML and JSON documents whose values keep their places."""

import json
import json.scanner
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from autotune.core.errors import InputError
from autotune.core.origin import Origin, located, origin_of
from autotune.inputs.files.env_dialects import places_in
from autotune.inputs.files.server import KeyPath

Yaml = dict[str, Any]


@dataclass(frozen=True)
class Scalar:
    """A number or a boolean."""

    value: object
    text: str  # as written: the tag 1.20 is not 1.2
    origin: Origin | None

    def __bool__(self) -> bool:
        return bool(self.value)


def as_text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise TypeError("a list or a map where text belongs")
    plain = value.value if isinstance(value, Scalar) else value
    text = value.text if isinstance(value, Scalar) else "" if value is None else str(value)
    return located(str(plain).lower() if isinstance(plain, bool) else text, origin_of(value))


def load_documents(text: str, path: object, *, as_json: bool = False) -> list[Any]:
    """Empty ones too, so that indexes hold."""
    place = places_in(text, path)

    class Loader(yaml.SafeLoader):
        def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
            value = super().construct_object(node, deep)
            if value is None or not isinstance(node, yaml.ScalarNode):
                return value
            origin = place(node.start_mark.index, node.end_mark.index)
            return located(value, origin) if isinstance(value, str) else Scalar(value, node.value, origin)

        def construct_untagged(self, _: str, node: yaml.Node) -> Any:
            """For a tool's own tags, such as Compose's !override."""
            if isinstance(node, yaml.MappingNode):
                return self.construct_mapping(node)
            return self.construct_sequence(node) if isinstance(node, yaml.SequenceNode) else node.value

    Loader.add_multi_constructor("!", Loader.construct_untagged)

    def parse_string(document: str, start: int, strict: bool) -> tuple[str, int]:
        value, end = scan_string(document, start, strict)
        return located(value, place(start - 1, end)), end

    decoder: Any = json.JSONDecoder()
    scan_string, decoder.parse_string = decoder.parse_string, parse_string
    decoder.scan_once = vars(json.scanner)["py_make_scanner"](decoder)  # the C scanner takes no hook
    try:
        return [decoder.decode(text)] if as_json else list(yaml.load_all(text, Loader))
    except (ValueError, yaml.YAMLError) as error:
        if not as_json and re.search(r"\{\{-? *(?:\.|\$|if |include )", text):
            raise InputError(
                f"{path} is a template, not YAML.",
                "Render it: helm template CHART | autotune ... --env-file -",
            ) from error
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark else getattr(error, "lineno", 1)
        raise InputError(
            f"{path} is not valid {'JSON' if as_json else 'YAML'} at line {line}.",
            "Write plain spaces for its tabs or no-break spaces."
            if not as_json and re.search(r"(?m)^ *\t|:\xa0", text)
            else "Mend it, or export it again.",
        ) from error


def mappings(node: Any, path: KeyPath, seen: set[int] | None = None) -> Iterator[tuple[KeyPath, Yaml]]:
    """Every mapping at or below a node, outer ones first. Once, however many aliases name it."""
    seen = set() if seen is None else seen
    if isinstance(node, dict | list) and id(node) not in seen:
        seen.add(id(node))
        if isinstance(node, dict):
            yield path, node
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from mappings(child, (*path, key if isinstance(key, int) else str(as_text(key))), seen)


def dig(node: Any, *keys: str) -> Any:
    """The value below these keys, or None."""
    for key in keys:
        node = node.get(key) if isinstance(node, dict) else None
    return node
