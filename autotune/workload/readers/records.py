"""JSON records: Mooncake traces, OpenAI-style usage logs and `vllm bench serve` results."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.workload.readers.columns import (
    ROLES,
    Choices,
    is_total,
    is_vague,
    matching,
    passed_over,
    require_columns,
    stated_time_unit,
)
from autotune.workload.readers.json_records import KeyPath, json_records, leaves
from autotune.workload.readers.rows import CHUNK_ROWS, Reading, RowCollector, Rows
from autotune.workload.readers.source import Source
from autotune.workload.readers.streams import Row, whole_requests

_SURVEYED_RECORDS = 1000  # to meet the optional keys, such as cached tokens
_BESIDE_INPUT_TOKENS = ("cache_read_input_tokens", "cache_creation_input_tokens")  # Anthropic's API


def read_records(source: Source, reading: Reading) -> Rows:
    fields = _Fields(reading.choices)
    # The survey is a pass of its own, so that records, which may hold whole prompts, are never held.
    for count, record in enumerate(json_records(source, reading.choices)):
        fields.learn(record)
        if count >= _SURVEYED_RECORDS and fields.has_both_counts:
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
    collector.notes += passed_over(fields.names, names, reading.choices)
    roles = list(dict.fromkeys(["prompt", "output", *names, "error", "status"]))
    answers = _rows(json_records(source, reading.choices), fields, roles, collector)
    rows = whole_requests(answers, collector.notes)
    while chunk := list(islice(rows, CHUNK_ROWS)):
        collector.add(dict(zip(roles, zip(*chunk, strict=True), strict=True)))
    return collector.finish()


def _rows(
    records: Iterable[Any], fields: "_Fields", roles: list[str], collector: RowCollector
) -> Iterator[tuple[dict[str, Any], Row]]:
    for record in records:
        if not isinstance(record, dict):
            collector.skipped[Message("not_json", "line is not a JSON object")] += 1
            continue
        row = [fields.get(record, role) for role in roles]
        if (row[0] is None or row[1] is None) and fields.learn(record):  # a log may mix several APIs
            row = [fields.get(record, role) for role in roles]
        yield fields.answer(record), row


class _Fields:
    """Where in a record each role's value may be."""

    def __init__(self, choices: Choices) -> None:
        self.names: list[str] = []
        self.paths: dict[str, list[KeyPath]] = {role: [] for role in ROLES}
        self._choices = choices
        self._seen: set[KeyPath] = set()

    @property
    def has_both_counts(self) -> bool:
        paths = [self.paths[role] for role in self._choices.counts]
        return all(paths) and not is_total(paths[-1][0][-1])

    def answer(self, record: dict[str, Any]) -> dict[str, Any]:
        """The API's own object, which holds `usage`, within whatever a logger wrapped around it."""
        for key in self.paths["prompt"][0][:-2]:
            record = inner if isinstance(inner := record.get(key), dict) else record
        return record

    def learn(self, record: Any) -> bool:
        """Whether the record has a key that no earlier one had."""
        unseen = {path: value for path, value in leaves(record) if path not in self._seen}
        if not unseen:
            return False
        self._seen.update(unseen)
        self.names += [".".join(path) for path in unseen]
        named = self._choices.names.values()
        new = [
            path
            for path, value in unseen.items()
            if isinstance(value, int | float) or not is_vague(path[-1]) or ".".join(path) in named
        ]
        for role, known in self.paths.items():
            paths = known + new
            order = matching(role, [".".join(path) for path in paths], self._choices)
            # Two clocks would not agree, but any field that holds the count will do.
            self.paths[role] = [paths[position] for position in order[: 1 if role == "time" else None]]
        return True

    def get(self, record: dict[str, Any], role: str) -> Any:
        for path in self.paths[role]:
            value: Any = record
            for key in path:
                parent, value = value, value.get(key) if isinstance(value, dict) else None
            if value is not None:
                return _count(parent, key) if role in ("prompt", "output") else value
        return None


def _count(parent: dict[str, Any], key: str) -> Any:
    value = parent[key]
    if isinstance(value, list) and all(isinstance(token, int) for token in value):
        return len(value)
    if key == "input_tokens" and isinstance(value, int):
        return value + sum(
            extra for name in _BESIDE_INPUT_TOKENS if isinstance(extra := parent.get(name), int)
        )
    return value
