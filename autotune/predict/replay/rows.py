"""The order of the runner's batch, which decides which prompts are neighbours and can share a forward."""

from autotune.predict.replay.jit import compiled
from autotune.predict.replay.state import Queue

EMPTY = -1


@compiled
def arrange_rows(queue: Queue, scheduled: int) -> None:
    """Newcomers fill the rows of those that left, the last rows fill any other hole, and decodes go first."""
    rows, now, sequences = queue.rows, queue.now, queue.sequences
    for index in range(scheduled):
        if sequences[queue.order[index]].scheduled:
            sequences[queue.order[index]].last_step = now.steps + 1
    for row in range(now.rows):
        seq = sequences[rows[row]]
        if seq.last_step <= now.steps or not seq.has_row:
            rows[row], seq.has_row = EMPTY, False
    _add_newcomers(queue, scheduled)
    _close_holes(queue)
    low, high = 0, now.rows - 1
    while low < high:
        if sequences[rows[low]].decoding:
            low += 1
        elif not sequences[rows[high]].decoding:
            high -= 1
        else:
            rows[low], rows[high] = rows[high], rows[low]


@compiled
def _add_newcomers(queue: Queue, scheduled: int) -> None:
    """New requests come before those that return."""
    rows, now, row = queue.rows, queue.now, 0
    for returning in range(2):
        for index in range(scheduled):
            seq = queue.sequences[queue.order[index]]
            if seq.scheduled and not seq.has_row and seq.has_run == returning:
                while row < now.rows and rows[row] != EMPTY:
                    row += 1
                rows[row], seq.has_row, seq.has_run = seq.slot, True, True
                now.rows = max(now.rows, row + 1)


@compiled
def _close_holes(queue: Queue) -> None:
    rows, now, row = queue.rows, queue.now, 0
    while row < now.rows:
        if rows[row] == EMPTY:
            now.rows -= 1
            rows[row] = rows[now.rows]
        else:
            row += 1
