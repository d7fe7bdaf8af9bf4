"""Reading vLLM's command line as its own parser does: `_` for `-`, and `=` or a space before a value."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from autotune.core.errors import InputError

_SHORT = {
    "-tp": "--tensor-parallel-size",
    "-pp": "--pipeline-parallel-size",
    "-dp": "--data-parallel-size",
    "-q": "--quantization",
    "-sc": "--speculative-config",
}
_MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "K": 2**10, "M": 2**20, "G": 2**30}


class Flag(NamedTuple):
    name: str  # in its long form, with dashes; empty for a positional argument
    value: str | None
    words: tuple[str, ...]  # as they were written


def flags(args: Sequence[str]) -> Iterator[Flag]:
    position = 0
    while position < len(args):
        word, following = args[position], args[position + 1 : position + 2]
        name, equals, value = word.partition("=")
        name = _SHORT.get(name, name.replace("_", "-"))
        if not _is_flag(word):
            flag = Flag("", word, (word,))
        elif equals or not following or _is_flag(following[0]):
            flag = Flag(name, value if equals else None, (word,))
        else:
            flag = Flag(name, following[0], (word, following[0]))
        position += len(flag.words)
        yield flag


def _is_flag(word: str) -> bool:
    return re.match(r"--?[A-Za-z]", word) is not None


def flag_value(args: Sequence[str], name: str) -> str | None:
    """The flag's last value: empty if it has none, None if it is absent."""
    values = [flag.value or "" for flag in flags(args) if flag.name == name]
    return values[-1] if values else None


def switched_on(args: Sequence[str], name: str, default: bool = False) -> bool:
    """The state of a switch, which may be written --x, --no-x or --x false."""
    state = default
    for flag in flags(args):
        if flag.name == name:
            state = (flag.value or "").lower() not in ("false", "0")
        elif flag.name == f"--no-{name[2:]}":
            state = False
    return state


def parse_count(text: str, name: str) -> int:
    """A whole number as vLLM reads it: 8k is 8000 and 8K is 8192."""
    match = re.fullmatch(r"(\d{1,15}(?:\.\d{1,6}(?=[kmg]))?)([kmgKMG]?)", text.strip())
    if not match:
        raise InputError(f"{name} {text!r} is not a whole number.", f"Write it like {name} 256.")
    return round(float(match[1]) * _MULTIPLIERS[match[2]])
