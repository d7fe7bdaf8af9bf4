"""YAML as it is written: aliases stay aliases, and every node knows its span."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

from autotune.apply.splice import UnsafeEditError

MERGE = "<<"
_NULLS = ("", "~", "null", "Null", "NULL")
_LARGEST = 500_000  # nodes, with every alias expanded


class Plain(str):
    """A scalar without quotes. It may be a number or a boolean, so a copy of it has none either."""


@dataclass(eq=False)
class Node:
    kind: Literal["scalar", "sequence", "mapping", "alias"]
    start: int  # at its anchor or tag, if it has one
    end: int
    value: Any = None  # what it means, with merges and aliases followed
    children: list["Node"] = field(default_factory=list)  # of a mapping: key, value, key, value
    flow: bool = False
    target: "Node | None" = None  # an alias's
    shared: bool = False  # an alias names it
    size: int = 1

    @property
    def pairs(self) -> list[tuple["Node", "Node"]]:
        return list(zip(self.children[::2], self.children[1::2], strict=True))

    def child(self, key: str | int) -> "Node | None":
        """Only what is written in this very node."""
        if self.kind == "sequence" and isinstance(key, int):
            return self.children[key] if key < len(self.children) else None
        pairs = self.pairs if self.kind == "mapping" else []
        return next((value for name, value in reversed(pairs) if name.value == key), None)

    @property
    def merged(self) -> dict[str, Any]:
        """What `<<` brings in."""
        sources = merge.value if (merge := self.child(MERGE)) else []
        listed = sources if isinstance(sources, list) else [sources]
        return {key: value for source in reversed(listed) for key, value in (source or {}).items()}

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


def parse(text: str) -> Node:
    """A sequence of the file's documents."""
    stack = [Node("sequence", 0, len(text))]
    anchors: dict[str | None, Node] = {}
    try:
        events: list[Any] = list(yaml.parse(text, yaml.SafeLoader))
    except yaml.YAMLError as error:
        raise UnsafeEditError("The file's YAML is written in a way that cannot be edited.") from error
    for event in events:
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, yaml.CollectionEndEvent):
            _close(stack.pop(), end)
            continue
        if isinstance(event, yaml.AliasEvent):
            target = anchors[event.anchor]
            target.shared = True
            stack[-1].children.append(
                Node("alias", start, end, target.value, target=target, size=target.size)
            )
            continue
        if isinstance(event, yaml.ScalarEvent):
            plain = None if event.value in _NULLS else Plain(event.value)
            written = len(text[start:end].rstrip())  # a block scalar takes the blank lines after it
            node = Node("scalar", start, start + written, event.value if event.style else plain)
        elif isinstance(event, yaml.CollectionStartEvent):
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            node = Node("mapping" if is_mapping else "sequence", start, end, flow=bool(event.flow_style))
        else:
            continue
        anchors[event.anchor] = node
        stack[-1].children.append(node)
        stack += [] if node.kind == "scalar" else [node]
    _close(stack[0], len(text))
    return stack[0]


def _close(node: Node, end: int) -> None:
    node.end = end if node.flow or not node.children else node.children[-1].end
    node.size += sum(child.size for child in node.children)
    if node.size > _LARGEST:
        raise UnsafeEditError(f"The file has over {_LARGEST:,} values, once its aliases are expanded.")
    if node.kind == "sequence":
        node.value = [child.value for child in node.children]
    else:
        own = {str(key.value): value.value for key, value in node.pairs if key.value != MERGE}
        node.value = node.merged | own
