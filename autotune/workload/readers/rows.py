"""The cells that a reader finds, gathered in chunks into arrays. No text is kept."""

import re
from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.traffic import Floats, Ints
from autotune.workload.limits import MAX_REQUESTS
from autotune.workload.readers.columns import Choices, is_total, squeezed
from autotune.workload.readers.counts import CountColumn, cell_text
from autotune.workload.readers.times import TimeColumn

CHUNK_ROWS = 20_000  # enough for numpy to pay, and a few MB of cells
_NO_ERROR = {"", "0", "0.0", "false", "no", "none", "null", "nan", "n/a", "na", "-", "ok", "{}", "[]"}
_BAD_STATUS = re.compile(r"[45]\d\d\b|false|fail|err|abort|cancel|time.?d?.?out|reject")


@dataclass
class Rows:
    """One file's rows, the unusable ones included. NaN is a missing number."""

    prompt: Floats
    output: Floats
    failed: NDArray[np.bool_]
    seconds: Floats | None
    cached: Floats | None
    chunk_counts: Ints
    chunk_ids: Ints
    skipped: Counter[Message]
    notes: list[Message]


@dataclass
class Reading:
    """What the files of one workload have in common."""

    choices: Choices
    chunk_numbers: dict[str, int] = field(default_factory=dict)
    rows: int = 0


def _is_error(cell: Any) -> bool:
    return cell.strip().lower() not in _NO_ERROR if isinstance(cell, str) else bool(cell) and cell == cell


def _is_bad_status(cell: Any) -> bool:
    return bool(_BAD_STATUS.match(cell_text(cell).lower()))


def _is_no_success(cell: Any) -> bool:
    return cell_text(cell).lower() in ("0", "0.0", "no", "n", "f") or _is_bad_status(cell)


class RowCollector:
    def __init__(
        self, source: str, names: Mapping[str, str], reading: Reading, time_unit: str | None
    ) -> None:
        """`names` gives the column of each role that the file has."""
        self.skipped: Counter[Message] = Counter()
        self.notes: list[Message] = []
        self._source = source
        self._reading = reading
        self._counts = {
            role: CountColumn(source, names[role]) for role in ("prompt", "output", "cached") if role in names
        }
        self._total = names["output"] if is_total(names.get("output", "")) else None
        says_success = squeezed(names.get("status", "")).endswith("success")  # as a status, 0 is good
        self._tests = {"error": _is_error, "status": _is_no_success if says_success else _is_bad_status}
        self._times = None
        if "time" in names:
            self._times = TimeColumn(source, names["time"], reading.choices.time_format, time_unit)
        self._failed = [np.empty(0, dtype=np.bool_)]
        self._chunk_counts = array("q")
        self._chunk_ids = array("q")

    def add(self, cells: Mapping[str, Sequence[Any]]) -> None:
        size = len(cells["prompt"])
        if not size:
            return
        self._reading.rows += size
        if self._reading.rows > MAX_REQUESTS:
            raise InputError(
                f"With {self._source}, the workload passes the limit of {MAX_REQUESTS:,} requests.",
                "Keep a part of it, such as one busy day.",
            )
        for role, column in self._counts.items():
            column.add(cells[role])
        if self._times:
            self._times.add(cells["time"])
        failed = np.zeros(size, dtype=np.bool_)
        for role, test in self._tests.items():
            if role in cells:
                failed |= np.fromiter(map(test, cells[role]), np.bool_, size)
        self._failed.append(failed)
        for cell in cells.get("prefix", ()):
            self._add_chunks(cell)

    def _add_chunks(self, cell: Any) -> None:
        if isinstance(cell, str):
            cell = re.findall(r"[\w.+-]+", cell)
        labels = [str(label).removesuffix(".0") for label in cell] if isinstance(cell, list) else []
        numbers = self._reading.chunk_numbers
        self._chunk_ids.extend([numbers.setdefault(label, len(numbers)) for label in labels])
        self._chunk_counts.append(len(labels))

    def finish(self) -> Rows:
        counts = {role: column.finish() for role, column in self._counts.items()}
        if self._total:
            counts["output"] -= counts["prompt"]
            text = f"Output tokens are {self._total!r} less the prompt's."
            self.notes.append(Message("output_from_total", text, column=self._total))
        if "output" not in counts:
            counts["output"] = np.ones(len(counts["prompt"]))
            text = "The requests have no output: each is one pass over its prompt, and counts as one token."
            self.notes.append(Message("no_output", text))
        seconds = self._times.finish() if self._times else None
        return Rows(
            prompt=counts["prompt"],
            output=counts["output"],
            failed=np.concatenate(self._failed),
            seconds=seconds,
            cached=counts.get("cached"),
            chunk_counts=np.array(self._chunk_counts or np.zeros(len(counts["prompt"])), dtype=np.int64),
            chunk_ids=np.array(self._chunk_ids, dtype=np.int64),
            skipped=self.skipped,
            notes=self.notes + (self._times.notes if self._times else []),
        )
