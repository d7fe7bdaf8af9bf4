"""Keeping users' text as text in comments, bash and YAML."""

import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import yaml

from autotune.core.messages.text import one_line
from autotune.core.secrets import PLACEHOLDER

_PLAIN_YAML = re.compile(r"(?:[A-Za-z/]|--[a-z])[\w./=-]*", re.ASCII)
_YAML_WORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}


class Block(str):
    """A text of ours that YAML should show line by line."""


class Inline(dict[str, Any]):
    """A map that YAML should show on one line."""


def comments(lines: Iterable[str]) -> str:
    return "".join(f"# {one_line(line)}".rstrip() + "\n" for line in lines)


def shell_word(text: str, *, ascii_only: bool = False) -> str:
    """One word for bash, on one line."""
    if text.isprintable() and (text.isascii() or not ascii_only):
        return shlex.quote(text)
    escaped = (
        letter
        if " " <= letter <= "~" and letter not in "\\'"
        else "".join(f"\\x{byte:02x}" for byte in letter.encode(errors="surrogateescape"))
        for letter in text
    )
    return "$'" + "".join(escaped) + "'"


def shell_line(words: Iterable[str], *, ascii_only: bool = False) -> str:
    """Only the placeholder of a secret is left for the shell to expand."""
    return " ".join(
        _with_secrets(word, lambda text: shell_word(text, ascii_only=ascii_only), '"${{{}}}"') or "''"
        for word in words
    )


def _with_secrets(word: str, literal: Callable[[str], str], reference: str) -> str:
    parts = enumerate(PLACEHOLDER.split(word))
    return "".join(reference.format(part) if at % 2 else literal(part) for at, part in parts if part)


def compose_argument(word: str) -> str:
    return _with_secrets(word, without_expansion, "${{{}}}")


def pod_argument(word: str) -> str:
    return _with_secrets(word, without_expansion, "$({})")


def shell_lines(words: Sequence[str]) -> list[str]:
    """Each flag on a line with its values."""
    lines: list[list[str]] = []
    for word in words:
        if not lines or word.startswith("--"):
            lines.append([])
        lines[-1].append(word)
    return [shell_line(line) for line in lines]


def without_expansion(text: str) -> str:
    """Compose expands $NAME and Kubernetes $(NAME). Both read $$ as one dollar sign."""
    return text.replace("$", "$$")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def is_plain_yaml(text: str) -> bool:
    """Go's YAML reads more words as numbers and booleans than PyYAML does, so quote when in doubt."""
    return bool(_PLAIN_YAML.fullmatch(text)) and text.lower() not in _YAML_WORDS


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    style = "|" if isinstance(text, Block) else None if is_plain_yaml(text) else '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", str(text), style)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(Block, _represent_text)
_Dumper.add_representer(
    Inline, lambda dumper, data: dumper.represent_mapping("tag:yaml.org,2002:map", data, True)
)


def to_yaml(*documents: Any) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=2**30)
