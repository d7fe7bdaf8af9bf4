"""YAML and JSON documents whose values keep their places."""

import json
import json.scanner
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from autotune.core.errors import InputError
from autotune.core.origin import Origin, located, origin_of
from autotune.inputs.files.env_dialects import places_in


@dataclass(frozen=True)
class Scalar:
    """A number or a boolean."""

    value: object
    origin: Origin | None

    def __bool__(self) -> bool:
        return bool(self.value)


def as_text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise TypeError("a list or a map where text belongs")
    plain = value.value if isinstance(value, Scalar) else value
    return located(str(plain).lower() if isinstance(plain, bool) else str(plain), origin_of(value))


def load_documents(text: str, path: Path, *, as_json: bool) -> list[Any]:
    place = places_in(text, path)

    class Loader(yaml.SafeLoader):
        def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
            value = super().construct_object(node, deep)
            if value is None or not isinstance(node, yaml.ScalarNode):
                return value
            origin = place(node.start_mark.index, node.end_mark.index)
            return located(value, origin) if isinstance(value, str) else Scalar(value, origin)

    def parse_string(document: str, start: int, strict: bool) -> tuple[str, int]:
        value, end = scan_string(document, start, strict)
        return located(value, place(start - 1, end)), end

    decoder: Any = json.JSONDecoder()
    scan_string, decoder.parse_string = decoder.parse_string, parse_string
    decoder.scan_once = vars(json.scanner)["py_make_scanner"](decoder)  # the C scanner takes no hook
    try:
        return [decoder.decode(text)] if as_json else [item for item in yaml.load_all(text, Loader) if item]
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark else getattr(error, "lineno", 1)
        raise InputError(
            f"{path} is not valid {'JSON' if as_json else 'YAML'} at line {line}.",
            "Mend it, or export it again.",
        ) from error
