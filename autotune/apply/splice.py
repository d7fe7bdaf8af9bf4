"""The one way in which a text changes: a span is replaced, and the rest stays as it is."""

from autotune.core.errors import InputError
from autotune.inputs.files.server import Span


class UnsafeEditError(InputError):
    """An edit that cannot be made without changing something else."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix or "Make the change by hand, from: autotune export STUDY")


def splice(text: str, span: Span, new: str) -> str:
    return text[: span[0]] + new + text[span[1] :]


def insert(text: str, at: int, new: str) -> str:
    return splice(text, (at, at), new)


def line_start(text: str, at: int) -> int:
    return text.rfind("\n", 0, at) + 1


def line_end(text: str, at: int) -> int:
    end = text.find("\n", at)
    return len(text) if end < 0 else end


def before(text: str, at: int) -> str:
    """What stands on the line in front of that place."""
    return text[line_start(text, at) : at]


def after(text: str, at: int) -> str:
    return text[at : line_end(text, at)]


def cut_lines(text: str, span: Span) -> str:
    """Without the lines that the span fills. A comment behind it stays."""
    if after(text, span[1]).strip().startswith("#"):
        return splice(text, (span[0], text.index("#", span[1])), "")
    return splice(text, (line_start(text, span[0]), line_end(text, span[1]) + 1), "")


def in_same_quotes(old: str, new: str) -> str:
    """`new` must need no escape."""
    quote = old[0] if len(old) > 1 and old[0] == old[-1] and old[0] in "\"'" else ""
    return quote + new + quote
