"""Setting, adding and deleting values of a YAML or JSON text, by their key path.

An edit changes the value at its path and no other, whatever anchors they share. Each one checks that.
"""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from autotune.apply.splice import (
    UnsafeEditError,
    before,
    cut_lines,
    insert,
    line_end,
    line_start,
    splice,
)
from autotune.apply.yaml_text import block, entry, inline
from autotune.apply.yaml_tree import MERGE, Node, parse
from autotune.core.secrets import is_secret
from autotune.inputs.files.server import KeyPath, Span

_tree = lru_cache(maxsize=4)(parse)
_NEEDS_NO_ESCAPE = re.compile(r"[\w./=:, -]*")


def value_at(text: str, path: KeyPath) -> Any:
    """Scalars come as text. None if there is no such value."""
    value = _tree(text).value
    for key in path:
        if isinstance(value, list):
            value = value[key] if isinstance(key, int) and key < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def is_shared(text: str, at: int) -> bool:
    """Whether an alias repeats that place of the text."""
    return any(node.shared and node.start <= at < node.end for node in _tree(text).walk())


def path_of(text: str, span: Span) -> KeyPath:
    """Of the scalar that fills the span. Empty if it is only a part of one."""
    node, path = _tree(text), []
    while node.children:
        keyed = [(key.value, value) for key, value in node.pairs] if node.kind == "mapping" else []
        inside = (
            pair for pair in keyed or enumerate(node.children) if pair[1].start <= span[0] < pair[1].end
        )
        if (found := next(inside, None)) is None:
            return ()
        path.append(found[0])
        node = found[1]
    return tuple(path) if (node.start, node.end) == span else ()


def is_flow(text: str, document: int) -> bool:
    return _tree(text).children[document].flow


def put(text: str, path: KeyPath, value: Any) -> str:
    """An index past the end appends. Missing parents are made."""
    *parents, key = path
    if value_at(text, tuple(parents)) in (None, [], {}) and len(parents) > 1:
        return put(text, tuple(parents), [value] if isinstance(key, int) else {key: value})

    def expected(holder: Any) -> Any:
        if isinstance(key, int):
            return [*holder[:key], _as_read(value), *holder[key + 1 :]]
        return {**holder, key: _as_read(value)}

    owned, holder = _own(text, tuple(parents))
    return _checked(text, _put(owned, holder, key, value), path, expected)


def append(text: str, path: KeyPath, value: Any) -> str:
    return put(text, (*path, len(value_at(text, path) or ())), value)


def delete(text: str, path: KeyPath) -> str:
    key = path[-1]

    def expected(holder: Any) -> Any:
        if isinstance(key, int):
            return holder[:key] + holder[key + 1 :]
        return {name: value for name, value in holder.items() if name != key}

    rest = expected(value_at(text, path[:-1]))
    if not rest:
        return put(text, path[:-1], rest)
    owned, holder = _own(text, path[:-1])
    if key in holder.merged:  # a merged key cannot be taken out
        return put(text, path[:-1], copied(rest, path))
    return _checked(text, _delete(owned, holder, key, document=len(path) == 1), path, expected)


def _as_read(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_read(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_read(item) for item in value]
    return value if value is None or isinstance(value, str) else json.dumps(value)


def _checked(old: str, new: str, path: KeyPath, change: Callable[[Any], Any]) -> str:
    def expected(value: Any, keys: KeyPath) -> Any:
        if not keys:
            return change(value)
        copy = value.copy()
        copy[keys[0]] = expected(value[keys[0]], keys[1:])
        return copy

    try:
        if _tree(new).value == expected(_tree(old).value, path[:-1]):
            return new
    except (LookupError, UnsafeEditError):  # as when an anchor was cut
        pass
    raise _shared(path)


def _shared(path: KeyPath) -> UnsafeEditError:
    return UnsafeEditError(
        f"{'.'.join(map(str, path[1:]))} cannot be changed alone: another part of the file shares it.",
        "Write it out for this server, without a YAML anchor, and run this again.",
    )


def copied(value: Any, path: KeyPath) -> Any:
    if _holds_secret(value):  # it stays in the one place where it is
        raise _shared(path)
    return value


def _holds_secret(value: Any, name: str = "") -> bool:
    if isinstance(value, list):
        return any(map(_holds_secret, value)) or is_secret(
            "", " ".join(v for v in value if isinstance(v, str))
        )
    if isinstance(value, dict):
        named = {"value": str(value.get("name")), "key": ""}  # a pod's variable, and a reference to one
        return any(_holds_secret(item, str(named.get(key, key))) for key, item in value.items())
    return bool(value) and not value.startswith("$") and is_secret(name, value)


def _own(text: str, path: KeyPath) -> tuple[str, Node]:
    """The text, with that collection written out at its path and named by no alias; and its node."""
    node = _tree(text)
    for depth, key in enumerate(path, 1):
        child, here = node.child(key), path[:depth]
        if child is None or (child.target and child.target.kind != "mapping"):
            return _own(_put(text, node, key, copied(value_at(text, here), here)), path)
        if child.target or child.shared:
            return _own(_merged_in(text, node, child, here), path)
        node = child
    if node.kind not in ("mapping", "sequence"):
        raise UnsafeEditError(f"{'.'.join(map(str, path[1:]))} is neither a list nor a table.")
    return text, node


def _merged_in(text: str, parent: Node, child: Node, path: KeyPath) -> str:
    """A shared mapping becomes the `<<` of a new one, which can then differ from it."""
    span, written = (child.start, child.end), text[child.start : child.end]
    if child.kind == "sequence":
        raise _shared(path)
    if parent.flow:
        return splice(text, span, f"{{{MERGE}: {written} }}")
    indent = " " * (_indent(text, parent) + 2)
    deeper = re.sub(r"\n(?=.)", "\n  ", written)
    if parent.kind == "sequence":
        return splice(text, span, f"{MERGE}: {deeper}")
    start = len(text[: child.start].rstrip(" "))
    opening = "" if text[start - 1] == "\n" else "\n"
    return splice(text, (start, child.end), f"{opening}{indent}{MERGE}: {deeper}")


def _entry_start(text: str, holder: Node, child: Node) -> int:
    if holder.kind == "mapping":
        return holder.children[holder.children.index(child) - 1].start
    if holder.flow:
        return child.start
    dashes = re.compile(r"^[ -]*-(?=\s)", re.MULTILINE)
    at = holder.children.index(child)
    since = line_start(text, holder.start) if at == 0 else holder.children[at - 1].end
    return [found.end() - 1 for found in dashes.finditer(text, since, child.start + 1)][-1]


def _indent(text: str, holder: Node) -> int:
    return len(before(text, _entry_start(text, holder, holder.children[-1])))


def _put(text: str, holder: Node, key: str | int, value: Any) -> str:
    old, name = holder.child(key), key if isinstance(key, str) else None
    if old is None:
        return _add(text, holder, name, value)
    written = text[old.start : old.end]
    if written[:1] == "'" and isinstance(value, str) and _NEEDS_NO_ESCAPE.fullmatch(value):
        return splice(text, (old.start, old.end), f"'{value}'")
    scalar = not isinstance(value, dict | list) and "\n" not in str(value)
    if holder.flow or (scalar and written and old.kind == "scalar"):
        return splice(text, (old.start, old.end), inline(value, flow=holder.flow or written[0] == '"'))
    indent, start = _indent(text, holder), _entry_start(text, holder, old)
    return splice(text, (start, old.end), entry(name, value, flow=False, indent=indent))


def _add(text: str, holder: Node, key: str | None, value: Any) -> str:
    if holder is _tree(text):
        return f"{text}---{block(value, 0)}\n"
    if not holder.children:
        return insert(text, holder.end - 1, entry(key, value, flow=True))
    last = holder.children[-1]
    if holder.flow:
        lead = before(text, _entry_start(text, holder, last))
        return insert(
            text, last.end, ("," + (" " if lead.strip() else "\n" + lead)) + entry(key, value, flow=True)
        )
    indent = _indent(text, holder)
    return insert(
        text, line_end(text, last.end), "\n" + " " * indent + entry(key, value, flow=False, indent=indent)
    )


def _delete(text: str, holder: Node, key: str | int, *, document: bool) -> str:
    child = holder.child(key)
    assert child is not None
    if document:
        marker = re.search(r"^--- *\n\Z", text[: child.start], re.MULTILINE)
        following = re.compile(r"\n--- *(?=\n)").match(text, child.end)
        end = following.end() if following and not marker else child.end
        return cut_lines(text, (marker.start() if marker else child.start, end))
    start = _entry_start(text, holder, child)
    values = holder.children if holder.kind == "sequence" else holder.children[1::2]
    at = values.index(child)
    if not holder.flow and not before(text, start).strip():
        return cut_lines(text, (start, child.end))
    if at + 1 < len(values):
        return splice(text, (start, _entry_start(text, holder, values[at + 1])), "")
    return splice(text, (values[at - 1].end, child.end), "")
