"""JSON records: Mooncake traces, OpenAI-style usage logs and `vllm bench serve` results."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from typing import Any

from autotune.core.errors import InputError
from autotune.workload.columns import ROLES, Choices, matching, require_columns, stated_time_unit
from autotune.workload.json_values import json_values
from autotune.workload.rows import CHUNK_ROWS, Reading, RowCollector, Rows
from autotune.workload.source import Source

KeyPath = tuple[str, ...]
_SURVEYED_RECORDS = 1000
_DEEPEST = 5
_LIST_KEYS = ("data", "requests", "records", "rows", "results", "items", "logs", "trace")


def read_records(source: Source, reading: Reading) -> Rows:
    records = chain.from_iterable(
        _records_in(value, source, reading.choices) for value in json_values(source)
    )
    fields = _Fields(reading.choices)
    # The survey is a pass of its own, so that records, which may hold whole prompts, are never held.
    for count, record in enumerate(records):
        fields.learn(record)
        if count >= _SURVEYED_RECORDS and fields.paths["prompt"]:
            break
    if not fields.names:
        raise InputError(
            f"{source.name} holds no valid JSON record.", "Save it again in full, one object per request."
        )
    names = {role: ".".join(paths[0]) for role, paths in fields.paths.items() if paths}
    require_columns(source.name, fields.names, names, reading.choices)
    unit = stated_time_unit(fields.names, names["time"]) if "time" in names else None
    if names.get("time") == "start_times":  # the benchmark's own clock
        unit = "s"
    collector = RowCollector(source.name, names, reading, unit)
    roles = list(dict.fromkeys([*names, "error", "status"]))
    records = chain.from_iterable(
        _records_in(value, source, reading.choices) for value in json_values(source)
    )
    rows = _rows(records, fields, roles, collector)
    while chunk := list(islice(rows, CHUNK_ROWS)):
        collector.add(dict(zip(roles, zip(*chunk, strict=True), strict=True)))
    return collector.finish()


def _rows(
    records: Iterable[Any], fields: "_Fields", roles: list[str], collector: RowCollector
) -> Iterator[list[Any]]:
    for record in records:
        if not isinstance(record, dict):
            collector.skipped["line is not a JSON object"] += 1
            continue
        row = [fields.get(record, role) for role in roles]
        if (row[0] is None or row[1] is None) and fields.learn(record):  # a log may mix several APIs
            row = [fields.get(record, role) for role in roles]
        yield row


class _Fields:
    """Where in a record each role's value may be."""

    def __init__(self, choices: Choices) -> None:
        self.names: list[str] = []
        self.paths: dict[str, list[KeyPath]] = {role: [] for role in ROLES}
        self._choices = choices
        self._seen: set[KeyPath] = set()

    def learn(self, record: Any) -> bool:
        """Whether the record has a key that no earlier one had."""
        new = [path for path in _key_paths(record) if path not in self._seen]
        if not new:
            return False
        self._seen.update(new)
        self.names += [".".join(path) for path in new]
        for role, known in self.paths.items():
            paths = known + new
            order = matching(role, [".".join(path) for path in paths], self._choices, table=False)
            # Two clocks would not agree, but any field that holds the count will do.
            self.paths[role] = [paths[position] for position in order[: 1 if role == "time" else None]]
        return True

    def get(self, record: dict[str, Any], role: str) -> Any:
        for path in self.paths[role]:
            value: Any = record
            for key in path:
                value = value.get(key) if isinstance(value, dict) else None
            if value is not None:
                return value
        return None


def _key_paths(value: Any, parents: KeyPath = ()) -> Iterator[KeyPath]:
    if isinstance(value, dict) and len(parents) < _DEEPEST:
        for key, inner in value.items():
            if not isinstance(inner, dict) or key == "error":
                yield (*parents, key)
            else:
                yield from _key_paths(inner, (*parents, key))


def _records_in(value: Any, source: Source, choices: Choices) -> Iterable[Any]:
    """A value is one request, or holds many: under a key, or as one list per column."""
    if not isinstance(value, dict):
        return (value,)
    if "input_lens" not in value and {"total_input_tokens", "completed"} <= value.keys():
        raise InputError(
            f"{source.name} is a benchmark result with totals only.",
            "Run `vllm bench serve` again with --save-result --save-detailed.",
        )
    if any(isinstance(inner, int | float) for inner in value.values()) and "input_lens" not in value:
        return _listed(value) or (value,)
    keys = list(value)
    for position in matching("prompt", keys, choices, table=False):
        if isinstance(value[keys[position]], list | dict):
            return _transposed(value)
    return _listed(value) or (value,)


def _listed(value: dict[str, Any]) -> list[Any]:
    if "usage" in value or "prompt_tokens" in value:  # an embedding response keeps its vectors in `data`
        return []
    lists = (value[key] for key in _LIST_KEYS if key in value)
    return next(
        (items for items in lists if isinstance(items, list) and items and isinstance(items[0], dict)), []
    )


def _transposed(value: dict[str, Any]) -> Iterator[dict[str, Any]]:
    columns = {
        key: cells.values() if isinstance(cells, dict) else cells
        for key, cells in value.items()
        if isinstance(cells, list | dict)
    }
    return (dict(zip(columns, row, strict=True)) for row in zip_longest(*columns.values()))
