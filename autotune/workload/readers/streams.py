"""A streamed answer is logged a chunk at a time, and each chunk may give the usage so far."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from autotune.core.messages.message import Message
from autotune.workload.readers.counts import cell_text, read_number

Row = list[Any]  # the prompt's count, the output's, then the rest
_OPEN_AT_ONCE = 10_000  # requests that may begin while one is still streaming
_ID_KEYS = ("id", "request_id", "responseId")


def whole_requests(rows: Iterable[tuple[dict[str, Any], Row]], notes: list[Message]) -> Iterator[Row]:
    """Each row comes with the answer that it was read from. A request keeps its first chunk's place."""
    waiting: deque[tuple[str | None, Row]] = deque()
    by_id: dict[str | None, tuple[dict[str, Any], Row]] = {}
    chunks = 0
    for answer, row in rows:
        name = next((answer[key] for key in _ID_KEYS if isinstance(answer.get(key), str)), None)
        if name and name in by_id and _continues(answer, row, *by_id[name]):
            _advance(by_id[name][1], row)
            chunks += 1
            continue
        waiting.append((name, row))
        by_id[name] = ({"created": answer.get("created")}, row)
        if len(waiting) > _OPEN_AT_ONCE:
            name, row = waiting.popleft()
            if name in by_id and by_id[name][1] is row:
                del by_id[name]
            yield row
    yield from (row for _, row in waiting)
    if chunks:
        text = f"{chunks:,} records continue a streamed answer, and were counted with their request."
        notes.append(Message("stream_chunks_joined", text, chunks=chunks))


def _continues(answer: dict[str, Any], row: Row, first: dict[str, Any], so_far: Row) -> bool:
    """An id alone is not enough: some logs give a session's, or the same one to all."""
    if abs(_number(row[0]) - _number(so_far[0])) > 0:
        return False
    if str(answer.get("object")).endswith(".chunk") or answer.get("choices") == []:
        return True
    grows = so_far[1] is None or _number(row[1]) > _number(so_far[1])
    of_an_api = "responseId" in answer or answer.get("object") == "text_completion"
    return grows and of_an_api and answer.get("created") == first["created"]


def _advance(so_far: Row, row: Row) -> None:
    so_far[:] = [new if old is None else old for old, new in zip(so_far, row, strict=True)]
    if math.isnan(_number(so_far[0])):
        so_far[0] = row[0]
    if math.isnan(_number(so_far[1])) or _number(row[1]) > _number(so_far[1]):
        so_far[1] = row[1]


def _number(cell: Any) -> float:
    """NaN, which compares as false, if there is none."""
    value = read_number(cell_text(cell))
    return value if math.isfinite(value) else math.nan
