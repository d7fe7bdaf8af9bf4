"""From rows to a workload: count what cannot be used, and put the rest in order of arrival."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.traffic import Floats, Ints, Prefixes, Workload
from autotune.workload.limits import MAX_TOKENS
from autotune.workload.prefixes import chained, common_prefix, infer_chunk_tokens, offsets_of, take_prefixes
from autotune.workload.readers.columns import NO_OUTPUT_HINT
from autotune.workload.readers.rows import Rows

_FEWEST_FOR_ORDER = 10  # fewer times can look shuffled by chance
_SHUFFLED = (0.3, 0.7)  # the share of steps back in time: half at random, few or most in a sorted log


def assemble(name: str, files: Sequence[Rows]) -> Workload:
    rows = files[0] if len(files) == 1 else _joined(files)
    kept, skipped = _usable(rows)
    if not len(kept):
        raise _nothing_usable(name, skipped)
    notes = list(rows.notes)
    times = None if rows.seconds is None else _filled(rows.seconds[kept], notes)
    if times is not None:
        steps_back = np.mean(np.diff(times, append=np.inf) < 0)
        if _SHUFFLED[0] < steps_back < _SHUFFLED[1] and len(times) >= _FEWEST_FOR_ORDER:
            text = "The times are in no order. If they are not arrivals, add --column time=none."
            notes.append(Message("times_unordered", text))
        order = np.argsort(times, kind="stable")
        kept, times = kept[order], np.round(times[order] - times[order[0]], 6)
    prompts = rows.prompt[kept].astype(np.int64)
    return Workload(
        name=name,
        prompt_tokens=prompts,
        output_tokens=rows.output[kept].astype(np.int64),
        arrival_seconds=times,
        prefixes=_prefixes(rows, kept, prompts, notes),
        skipped=dict(skipped.items()),
        notes=tuple(dict.fromkeys(notes)),
    )


def _joined(files: Sequence[Rows]) -> Rows:
    def column(name: str) -> Floats | None:
        parts = [getattr(rows, name) for rows in files]
        if all(part is None for part in parts):
            return None
        blank = [np.full(len(rows.prompt), np.nan) for rows in files]
        return np.concatenate([gap if part is None else part for part, gap in zip(parts, blank, strict=True)])

    return Rows(
        prompt=np.concatenate([rows.prompt for rows in files]),
        output=np.concatenate([rows.output for rows in files]),
        failed=np.concatenate([rows.failed for rows in files]),
        seconds=column("seconds"),
        cached=column("cached"),
        chunk_counts=np.concatenate([rows.chunk_counts for rows in files]),
        chunk_ids=np.concatenate([rows.chunk_ids for rows in files]),
        skipped=sum((rows.skipped for rows in files), Counter()),
        notes=[note for rows in files for note in rows.notes],
    )


def _usable(rows: Rows) -> tuple[Ints, Counter[Message]]:
    """The positions of the usable rows, and the others by their first fault."""
    prompt, output = rows.prompt, rows.output
    fractional = (np.rint(prompt) != prompt) | (np.rint(output) != output)
    faults = (
        ("failed", "failed", rows.failed),
        ("no_count", "token count missing or not a number", ~(np.isfinite(prompt) & np.isfinite(output))),
        ("negative_count", "negative token count", (prompt < 0) | (output < 0)),
        ("fractional_count", "token count not a whole number", fractional),
        ("no_output", "no output tokens (failed)", output == 0),
        ("no_prompt", "no prompt tokens", prompt == 0),
        ("over_limit", f"more than {MAX_TOKENS:,} tokens", (prompt > MAX_TOKENS) | (output > MAX_TOKENS)),
    )
    usable = np.ones(len(prompt), dtype=np.bool_)
    skipped = Counter(rows.skipped)
    for code, text, faulty in faults:
        skipped[Message(code, text)] += int((faulty & usable).sum())
        usable &= ~faulty
    return np.flatnonzero(usable), +skipped


def _nothing_usable(name: str, skipped: Counter[Message]) -> InputError:
    if not skipped:
        return InputError(
            f"The workload {name} has column names but no requests.",
            "Export it again with one request on each row, or use a built-in profile such as chat.",
        )
    reasons = "; ".join(f"{reason}: {count:,}" for reason, count in skipped.most_common())
    return InputError(
        f"None of the {skipped.total():,} requests in {name} can be used ({reasons}).",
        "Use a trace of successful requests with whole token counts, "
        "or name the columns that hold them with --column prompt=NAME --column output=NAME."
        + (f" {NO_OUTPUT_HINT}" if any(reason.code == "no_output" for reason in skipped) else ""),
    )


def _filled(times: Floats, notes: list[Message]) -> Floats | None:
    """A request with no time is still a request: it arrives between its neighbours."""
    known = np.flatnonzero(np.isfinite(times))
    missing = len(times) - len(known)
    if missing > len(known):
        text = f"Arrival times are not used: {missing:,} of {len(times):,} are missing or unreadable."
        notes.append(Message("times_unused", text, missing=missing))
        return None
    if missing:
        text = f"Requests with no readable time were placed between their neighbours: {missing:,}."
        notes.append(Message("times_interpolated", text, missing=missing))
        return np.interp(np.arange(len(times)), known, times[known])
    return times


def _prefixes(rows: Rows, kept: Ints, prompts: Ints, notes: list[Message]) -> Prefixes | None:
    if rows.chunk_counts[kept].any():
        size = infer_chunk_tokens(prompts, rows.chunk_counts[kept])
        offsets = offsets_of(rows.chunk_counts)
        listed = Prefixes(offsets, chained(offsets, rows.chunk_ids), size)
        return take_prefixes(listed, kept, most=-(-prompts // size))
    if rows.cached is None:
        return None
    cached = np.clip(np.nan_to_num(rows.cached[kept]), 0, MAX_TOKENS).astype(np.int64)
    prefixes = common_prefix(prompts, cached)
    if prefixes:
        text = "Cached tokens are replayed as one common prefix: the log does not say who shared them."
        notes.append(Message("common_prefix", text))
    return prefixes
