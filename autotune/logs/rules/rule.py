"""A rule reads one kind of message. A number needs text after it, so that a cut one is never read."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from autotune.logs.parsing.builder import Stage, StartBuilder
from autotune.logs.parsing.scan import Hit

Reader = Callable[[StartBuilder, Hit], None]

INT = r"\d{1,15}"
NUMBER = r"\d{1,15}(?:\.\d{1,20})?"
SIZE = rf"-?{NUMBER}(?:e[-+]\d\d)? ?(?:[KMGTP]i?)?B\b"
_INTEGER = re.compile(INT)
_SIZE_PARTS = re.compile(r"([-+.\de]+)\s*([KMGTP]?)")


@dataclass(frozen=True)
class Rule:
    anchors: tuple[str, ...]
    pattern: re.Pattern[str]
    read: Reader
    stage: Stage  # where in a start the message belongs; NONE if anywhere
    advances: bool  # whether it shows that the start has got that far
    telling: bool  # whether it alone shows that an engine or a benchmark ran


def rule(
    anchors: str | tuple[str, ...],
    pattern: str = "",
    stage: Stage = Stage.NONE,
    *,
    advances: bool = True,
    telling: bool = True,
) -> Callable[[Reader], Rule]:
    """`pattern` follows one of the literal anchors. Its spaces also match a line end; \\x20 does not."""
    compiled = re.compile(pattern.replace(" ?", r"\s{0,80}").replace(" ", r"\s{1,80}"))
    names = (anchors,) if isinstance(anchors, str) else anchors
    return lambda read: Rule(names, compiled, read, stage, advances, telling)


def gib(size: str) -> float:
    """Units are binary however they are spelt: the V1 engine prints GB for GiB."""
    [(number, unit)] = _SIZE_PARTS.findall(size)
    return float(number) * 1024.0 ** (("", *"KMGTP").index(unit) - 3)


def integers(text: str) -> tuple[int, ...]:
    return tuple(map(int, _INTEGER.findall(text)))
