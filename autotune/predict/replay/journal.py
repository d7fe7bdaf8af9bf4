"""Drives the compiled scheduler, and keeps what it notes down."""

import json
from collections.abc import Iterator

import numpy as np

from autotune.core.traffic import Floats, Ints, PhaseShapes
from autotune.predict.replay.lookup import PHASE_SHIFT, pack, unpack
from autotune.predict.replay.scheduler import fork, v1
from autotune.predict.replay.state import CHUNK_ROW, DECODE, FORWARD_ROW, Engine, Rows


class Journal:
    """Its size follows the number of distinct shapes, not of requests, unless steps are kept."""

    def __init__(self) -> None:
        self._forwards: list[tuple[Ints, Floats]] = []
        self._steps: list[Rows] = []

    def drain(self, engine: Engine) -> None:
        now = engine.queue.now
        # Merging only when the new rows outnumber the merged ones keeps the total work near linear.
        sizes = [len(shapes) for shapes, _ in self._forwards]
        if sum(sizes[1:]) > sum(sizes[:1]):
            self._forwards = [self._merged()]
        table = engine.device.forwards
        used = np.flatnonzero(table["repeats"] > 0)
        self._forwards.append((table["packed"][used], table["repeats"][used].astype(np.float64)))
        table["repeats"][used] = 0
        self._steps.append(engine.device.steps[: now["step_rows"]].copy())
        now["counted_shapes"] = now["step_rows"] = 0

    def shapes(self) -> tuple[PhaseShapes, PhaseShapes, PhaseShapes | None]:
        """Of prompts, of decodes, and of decodes with their second block list if they have one."""
        packed, counts = self._merged()
        shapes = np.column_stack(unpack(packed))
        cut = np.searchsorted(packed, 1 << PHASE_SHIFT)
        prompts, (batch, query, blocks) = PhaseShapes(shapes[:cut], counts[:cut]), shapes[cut:].T
        if (query == 1).all():
            return prompts, PhaseShapes(shapes[cut:], counts[cut:]), None
        ones = np.ones_like(batch)
        distinct, position = np.unique(pack(DECODE, batch, ones, blocks), return_inverse=True)
        decodes = PhaseShapes(
            np.column_stack(unpack(distinct)), np.bincount(position, counts[cut:]).astype(np.float64)
        )
        return prompts, decodes, PhaseShapes(np.column_stack([batch, ones, blocks, query - 1]), counts[cut:])

    def step_lines(self) -> Iterator[str]:
        prefills, forwards = [], []
        for rows in self._steps:
            for repeats, query, context, decodes, blocks, max_block_id, preempted in rows.tolist():
                if repeats == FORWARD_ROW:
                    forwards.append(padded_shape(query))
                    continue
                if repeats == CHUNK_ROW:
                    prefills.append([query, context])
                    continue
                step = {
                    "prefills": prefills,
                    "decodes": decodes,
                    "decode_blocks": blocks,
                    "decode_max_block_id": max_block_id,
                    "preempted": preempted,
                    "forwards": forwards,
                }
                yield from [json.dumps(step) + "\n"] * repeats
                prefills, forwards = [], []

    def _merged(self) -> tuple[Ints, Floats]:
        packed, counts = (np.concatenate(column) for column in zip(*self._forwards, strict=True))
        distinct, position = np.unique(packed, return_inverse=True)
        return distinct, np.bincount(position, counts).astype(np.float64)


def padded_shape(packed: int) -> tuple[int, ...]:
    """Three numbers, and a fourth for a decode with a second block list."""
    batch, query, blocks = unpack(packed)
    has_window = packed >> PHASE_SHIFT == DECODE and query > 1
    return (batch, 1, blocks, query - 1) if has_window else (batch, query, blocks)


def run_to_end(engine: Engine, *, is_v1: bool) -> tuple[Engine, Journal]:
    run = v1.run if is_v1 else fork.run
    journal, now = Journal(), engine.queue.now
    spare = engine.queue.config["rows_per_step"]
    while now["active"] or now["taken"] < len(engine.queue.requests):
        engine = engine._replace(
            buckets=engine.buckets._replace(listed=_with_room(engine.buckets.listed, now["buckets"] + spare)),
            device=engine.device._replace(ready=_with_room(engine.device.ready, now["ready_shapes"] + spare)),
        )
        run(engine)
        journal.drain(engine)
    return engine, journal


def _with_room(shapes: Ints, size: int) -> Ints:
    if len(shapes) >= size:
        return shapes
    return np.concatenate([shapes, np.zeros(2 * size - len(shapes), np.int64)])
