"""New values as YAML text. A flow collection gets JSON, which a JSON file takes too."""

import json
from typing import Any

from autotune.apply.yaml_tree import Plain
from autotune.presets.quoting import Block, is_plain_yaml


def inline(value: Any, *, flow: bool) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(entry(key, item, flow=True) for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(inline(item, flow=True) for item in value) + "]"
    if isinstance(value, Plain) and value.isprintable() and not (flow and set(value) & set(",[]{}")):
        return value
    return value if isinstance(value, str) and not flow and is_plain_yaml(value) else json.dumps(value)


def entry(key: str | None, value: Any, *, flow: bool, indent: int = 0) -> str:
    """A mapping's entry, or without a key a sequence's item. The first line is not indented."""
    if flow:
        return ("" if key is None else f"{json.dumps(key)}: ") + inline(value, flow=True)
    if key is None:
        return "- " + block(value, indent + 2).lstrip()
    return f"{inline(key, flow=False)}:{block(value, indent + 2)}"


def block(value: Any, indent: int) -> str:
    """What follows a colon."""
    newline = "\n" + " " * indent
    if isinstance(value, Block):
        return " |" + "".join(newline + line for line in value.splitlines())
    if not value or not isinstance(value, dict | list):
        return " " + inline(value, flow=False)
    pairs = value.items() if isinstance(value, dict) else ((None, item) for item in value)
    return "".join(newline + entry(key, item, flow=False, indent=indent) for key, item in pairs)
