"""JSON in the forms that it is saved in: one value a line, an array, pretty-printed, behind log prefixes."""

import json
import re
from collections.abc import Iterator
from typing import Any

from autotune.core.errors import InputError
from autotune.workload.readers.source import Source

UNREADABLE = object()  # stands for a line that is not JSON
_DECODER = json.JSONDecoder(strict=False)
_REMARK = r"(?://|#|```|~~~)[^\n]*"
_BETWEEN_VALUES = re.compile(rf"(?:[\s,\[\]]|{_REMARK}(?=\n|\Z))*")
_DOCUMENT = re.compile(rf"(?:\s|{_REMARK}\n)*(?:\[\s*[{{\]]|\{{[^\S\n]*\n|\{{[^\n]*[,\[{{]\n[ \t]+\")")
_TRAILING_COMMA = re.compile(r",(?=\s*[}\]])")
_OBJECT_LINE = re.compile(r'^(?:[^"\n{]{0,200}[\s\]:])?\{\s*"', re.MULTILINE)


def looks_like_json(head: str) -> bool:
    head = head.replace("\r\n", "\n").replace("\r", "\n")
    lines = [line for line in head.split("\n", 60)[:60] if line.strip() and not re.match(_REMARK, line)][:20]
    objects = sum(bool(_OBJECT_LINE.match(line)) for line in lines)
    return bool(_DOCUMENT.match(head)) or objects > len(lines) / 4


def json_values(source: Source) -> Iterator[Any]:
    """The top-level values; a top-level array gives its items."""
    if _DOCUMENT.match(source.head_text.replace("\r\n", "\n").replace("\r", "\n")):
        return _document_values(source)
    return _line_values(source)


def _line_values(source: Source) -> Iterator[Any]:
    for line in source.lines():
        start = line.find("{")
        if start and (_BETWEEN_VALUES.fullmatch(line.strip()[:200]) or line.strip() == "data: [DONE]"):
            continue
        yield from _objects(line[start:]) or _objects(_TRAILING_COMMA.sub("", line[start:])) or [UNREADABLE]


def _objects(line: str) -> list[Any]:
    """Files joined without a line end have two on one line."""
    values, at = [], 0
    while line[at : at + 1] == "{":
        try:
            value, at = _DECODER.raw_decode(line, at)
        except (ValueError, RecursionError):
            break
        values.append(value)
    return values


def _document_values(source: Source) -> Iterator[Any]:
    # A comma dropped from inside a string does no harm: no text is kept.
    text, at = _TRAILING_COMMA.sub("", source.whole_text()), 0
    while (gap := _BETWEEN_VALUES.match(text, at)) and gap.end() < len(text):
        try:
            value, at = _DECODER.raw_decode(text, gap.end())
        except (ValueError, RecursionError) as error:
            line = getattr(error, "lineno", text.count("\n", 0, gap.end()) + 1)
            raise InputError(
                f"{source.name} is not valid JSON at line {line}.",
                "Mend that line, or save the file again in full.",
            ) from error
        yield value
