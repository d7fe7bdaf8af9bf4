"""Where a value of the baseline came from."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Origin:
    kind: Literal["flag", "shell", "log", "server", "file", "default"]
    path: str | None = None
    line: int | None = None
    span: tuple[int, int] | None = None  # the word or scalar, with its quotes, in the text of `read_text`


class Located(str):
    """A word or a value of a file. It keeps its place through any code that only passes text along."""

    __slots__ = ("origin",)
    origin: Origin


def located(text: str, origin: Origin | None) -> str:
    if origin is None:
        return text
    placed = Located(text)
    placed.origin = origin
    return placed


def origin_of(value: object) -> Origin | None:
    origin: Origin | None = getattr(value, "origin", None)
    return origin
