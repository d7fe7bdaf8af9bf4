"""The requests among a file's JSON values: one each, a list under a key, or one list per column."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from typing import Any

from autotune.core.errors import InputError
from autotune.workload.readers.columns import Choices, is_vague, matching
from autotune.workload.readers.json_values import json_values
from autotune.workload.readers.source import Source

_LIST_KEYS = ("data", "requests", "records", "rows", "results", "items", "logs", "trace", "hits")
_LINE_KEYS = ("log", "message")  # where Docker and log shippers keep the line that a program wrote


def json_records(source: Source, choices: Choices) -> Iterator[Any]:
    values = json_values(source)
    first = list(islice(values, 2))
    if len(first) == 1 and _is_by_column(first[0], choices):
        yield from _transposed(first[0])
        return
    for value in chain(first, values):
        yield from _records_in(value, source.name) if isinstance(value, dict) else (value,)


def _is_by_column(value: Any, choices: Choices) -> bool:
    """Only a file's sole value can be: on one line of many, such lists hold token ids."""
    if not isinstance(value, dict) or any(isinstance(inner, int | float) for inner in value.values()):
        return False
    keys = [key for key, inner in value.items() if isinstance(inner, list if is_vague(key) else list | dict)]
    sides = [matching(role, keys, choices) for role in ("prompt", "output")]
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
