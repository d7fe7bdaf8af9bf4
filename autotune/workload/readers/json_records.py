"""The requests in JSON as it is saved: a value a line, an array, pretty-printed, or behind log prefixes.

A value is one request, or holds a list of them under a key, or one list per column.
"""

import json
import re
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from itertools import chain, islice, zip_longest
from typing import Any

from autotune.core.errors import InputError
from autotune.workload.readers.columns import Choices, is_vague, matching
from autotune.workload.readers.source import Source
from autotune.workload.readers.spans import holds_spans, span_records

KeyPath = tuple[str, ...]
_DEEPEST = 5  # a batch result has response.body.usage.prompt_tokens_details.cached_tokens
_SAMPLED = 20  # items of a list, of which the first may have failed
_OUTCOMES = {"successful", "succeeded", "completed"}
_UNSUCCESSFUL = ("errored", "incomplete", "failed", "errors")
_REPEATED = ("total", "all")  # beside the lists by outcome
UNREADABLE = object()  # stands for a line that is not JSON
_DECODER = json.JSONDecoder(strict=False)
_REMARK = r"(?://|#|```|~~~)[^\n]*"
_BETWEEN_VALUES = re.compile(rf"(?:[\s,\[\]]|{_REMARK}(?=\n|\Z))*")
_DOCUMENT = re.compile(rf"(?:\s|{_REMARK}\n)*(?:\[\s*[{{\]]|\{{[^\S\n]*\n|\{{[^\n]*[,\[{{]\n[ \t]+\")")
_TRAILING_COMMA = re.compile(r",(?=\s*[}\]])")
_OBJECT_LINE = re.compile(r'^(?:[^"\n{]{0,200}[\s\]:])?\{\s*"', re.MULTILINE)
_LIST_KEYS = ("data", "requests", "records", "rows", "results", "items", "logs", "trace", "hits")
_LINE_KEYS = ("log", "message")  # where Docker and log shippers keep the line that a program wrote


def looks_like_json(head: str) -> bool:
    head = head.replace("\r\n", "\n").replace("\r", "\n")
    lines = [line for line in head.split("\n", 60)[:60] if line.strip() and not re.match(_REMARK, line)][:20]
    objects = sum(bool(_OBJECT_LINE.match(line)) for line in lines)
    return bool(_DOCUMENT.match(head)) or objects > len(lines) / 4


def _line_values(source: Source) -> Generator[Any, None, None]:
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


def _document_values(source: Source) -> Generator[Any, None, None]:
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


def json_records(source: Source, choices: Choices) -> Iterator[Any]:
    is_document = _DOCUMENT.match(source.head_text.replace("\r\n", "\n").replace("\r", "\n"))
    read = partial(_document_values if is_document else _line_values, source)
    values = read()
    first = list(islice(values, 2))
    if any(map(holds_spans, first)):
        values.close()
        yield from span_records(read, source.name)
        return
    if len(first) == 1 and _is_by_column(first[0], choices):
        yield from _transposed(first[0])
        return
    nested = bool(first) and _holds_runs(first[0], choices, alone=len(first) == 1)
    for value in chain(first, values):
        if nested and isinstance(value, dict):
            yield from _nested(value, choices)
        else:
            yield from _records_in(value, source.name) if isinstance(value, dict) else (value,)


def _has_counts(value: Any, choices: Choices) -> bool:
    names = [".".join(path) for path, inner in leaves(value) if isinstance(inner, int | float)]
    return all(matching(role, names, choices) for role in choices.counts)


def _holds_runs(value: Any, choices: Choices, *, alone: bool) -> bool:
    """Whether its requests lie deeper, as in GuideLLM's benchmarks[].requests.successful[]."""
    if not isinstance(value, dict) or "usage" in value or "input_lens" in value:
        return False
    listed = _listed(value)
    if listed and _has_counts(listed[0], choices):
        return False
    # A file of one run may state its settings like counts. In a log of many, such a value is a request.
    return (alone or not _has_counts(value, choices)) and any(True for _ in _nested(value, choices))


def _nested(value: dict[str, Any], choices: Choices, depth: int = 0) -> Iterator[Any]:
    """The innermost lists whose items have counts."""
    for key, inner in value.items():
        if depth >= _DEEPEST or (key in _REPEATED and value.keys() & _OUTCOMES):
            continue
        if isinstance(inner, dict):
            yield from _nested(inner, choices, depth + 1)
        elif isinstance(inner, list) and inner and isinstance(inner[0], dict):
            items = [item for item in inner if isinstance(item, dict)]
            deeper = [
                record
                for item in items
                if "usage" not in item
                for record in _nested(item, choices, depth + 1)
            ]
            if key in _UNSUCCESSFUL and value.keys() & _OUTCOMES:
                yield from (item | {"error": True} for item in items)
            elif deeper or any(_has_counts(item, choices) for item in items[:_SAMPLED]):
                yield from deeper or inner


def leaves(value: Any, parents: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    if isinstance(value, dict) and len(parents) < _DEEPEST:
        for key, inner in value.items():
            if not isinstance(inner, dict) or key == "error":
                yield (*parents, key), inner
            else:
                yield from leaves(inner, (*parents, key))


def _is_by_column(value: Any, choices: Choices) -> bool:
    """Only a file's sole value can be: on one line of many, such lists hold token ids."""
    if not isinstance(value, dict) or any(isinstance(inner, int | float) for inner in value.values()):
        return False
    keys = [key for key, inner in value.items() if isinstance(inner, list if is_vague(key) else list | dict)]
    sides = [matching(role, keys, choices) for role in choices.counts]
    return all(sides) and len({len(value[keys[positions[0]]]) for positions in sides}) == 1


def _records_in(value: dict[str, Any], source: str) -> Iterable[Any]:
    if isinstance(value.get("input_lens"), list | dict):
        return _transposed(value)
    if "completed" in value and "total_input_tokens" in value:
        raise InputError(
            f"{source} is a benchmark result with totals only.",
            "Run `vllm bench serve` again with --save-result --save-detailed.",
        )
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):  # pandas' "split"
        names = list(map(str, value["columns"]))
        return (
            dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in value["data"]
        )
    return _listed(value) or (_with_logged_line(value),)


def _listed(value: dict[str, Any]) -> list[Any]:
    if "usage" in value or "prompt_tokens" in value:  # an embedding response keeps its vectors in `data`
        return []
    for key in _LIST_KEYS:
        items = value.get(key)
        if isinstance(items, dict):  # Elasticsearch's hits.hits
            items = items.get(key)
        if isinstance(items, list) and items and isinstance(items[0], dict):
            return items
    return []


def _with_logged_line(value: dict[str, Any]) -> dict[str, Any]:
    for key in _LINE_KEYS:
        line = value.get(key)
        if isinstance(line, str) and "{" in line:
            try:
                return value | {key: json.loads(line[line.index("{") :])}
            except (ValueError, RecursionError):
                continue
    return value


def _transposed(value: dict[str, Any]) -> Iterator[dict[str, Any]]:
    columns = {
        key: cells.values() if isinstance(cells, dict) else cells
        for key, cells in value.items()
        if isinstance(cells, list | dict)
    }
    return (dict(zip(columns, row, strict=True)) for row in zip_longest(*columns.values()))
