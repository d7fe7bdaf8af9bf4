"""A shell's variables at one point of a script."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from autotune.core.origin import located, origin_of
from autotune.inputs.files.server import Assignment
from autotune.inputs.files.unknown import unknown

POSITIONAL = "@"  # the array of $1, $2 and so on
_UNDECIDED = unknown("a condition that cannot be worked out without running it")


@dataclass
class ShellState:
    values: dict[str, str] = field(default_factory=dict)
    arrays: dict[str, list[str]] = field(default_factory=dict)
    exported: set[str] = field(default_factory=set)
    assignments: list[Assignment] = field(default_factory=list)
    exports_all: bool = False  # set -a

    @classmethod
    def inheriting(cls, env: Mapping[str, str], assignments: Sequence[Assignment] = ()) -> ShellState:
        return cls(dict(env), {}, set(env), list(assignments))

    def copy(self) -> ShellState:
        return ShellState(
            dict(self.values), dict(self.arrays), set(self.exported), list(self.assignments), self.exports_all
        )

    def assign(self, assignment: Assignment, value: str, *, export: bool = False) -> None:
        self.values[assignment.name] = value
        self.assignments.append(assignment)
        if export or self.exports_all:
            self.exported.add(assignment.name)

    def unset(self, name: str) -> None:
        self.values.pop(name, None)
        self.arrays.pop(name, None)
        self.exported.discard(name)

    @property
    def env(self) -> dict[str, str]:
        """What a program that is started now inherits."""
        return {name: value for name, value in self.values.items() if name in self.exported}


def common_state(states: Sequence[ShellState]) -> ShellState:
    """After branches of which any may have run: what they disagree on is unknown."""
    merged = states[0]
    for other in states[1:]:
        for name in {**merged.values, **other.values}:
            mine, theirs = merged.values.get(name), other.values.get(name)
            if mine != theirs or (name in merged.exported) != (name in other.exported):
                merged.values[name] = located(_UNDECIDED, origin_of(mine) or origin_of(theirs))
        for name in {**merged.arrays, **other.arrays}:
            if merged.arrays.get(name) != other.arrays.get(name):
                merged.arrays[name] = [_UNDECIDED]
        merged.exported |= other.exported
        merged.assignments = list(dict.fromkeys(merged.assignments + other.assignments))
    return merged
