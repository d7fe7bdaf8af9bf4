"""What `autotune buckets` prints for people."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from autotune.cli.output import console, print_findings
from autotune.core.candidate import PHASES
from autotune.core.units import format_gib, format_seconds
from autotune.core.wording import plural
from autotune.preflight.buckets import Document
from autotune.safety.verdict import decide

Product = tuple[tuple[int, ...], ...]
_MOST_ROWS, _MOST_VALUES = 40, 20  # about a screen; --json has them all


def print_preflight(document: Document) -> None:
    out = console()
    for line, style in _lines(document):
        out.print(line, style=style)
    print_findings(document["findings"])
    errors = len(decide(document["findings"]).unsafe)
    unchecked = "" if document["start"] else " Without --model, memory is not checked."
    verdict = f"Unsafe: {plural(errors, 'error')}." if errors else f"No error found.{unchecked}"
    out.print(f"\n{verdict}", style="bold red" if errors else "green")


def _lines(document: Document) -> Iterator[tuple[str, str | None]]:
    def state(name: str) -> str:
        return "on" if document[name] else "off"

    yield (
        f"{document['engine']}, {document['strategy']} strategy, {document['kv_blocks']:,} KV blocks "
        f"({document['kv_blocks_source']}), prefix caching {state('prefix_caching')}, "
        f"contiguous PA {state('contiguous_pa')}",
        "bold",
    )
    if start := document["start"]:
        yield (
            f"Predicted, not measured: warm-up {format_seconds(start['warmup_seconds'])}, ready in "
            f"{format_seconds(start['startup_seconds'])}, "
            f"graph memory {format_gib(start['graph_memory_gib'])}",
            None,
        )
    for phase in PHASES:
        columns = ", ".join(document["columns"][phase])
        yield f"\n{plural(len(document[phase]), f'{phase} bucket')} ({columns})", "bold"
        yield from ((row, None) for row in _rows(document[phase]))
    if document["variables"]:
        yield "\nVariables", "bold"
    for variable in document["variables"]:
        effect = f"IGNORED: {variable['effect']}" if variable["ignored"] else variable["effect"]
        stated = f"{variable['name']}={variable['value']}"
        yield f"  {stated:<42} {effect}", "yellow" if variable["ignored"] else None
    if document["lookups"]:
        yield "\nLookups", "bold"
    for found in document["lookups"]:
        runs = "" if found["runs_as"] == found["bucket"] else f", but runs as {found['runs_as']}"
        fate = "compiles under traffic" if found["compiles_under_traffic"] else "warmed"
        yield f"  {found['phase']} {found['shape']} -> {found['bucket']}{runs}: {fate}", None
    if document["findings"]:
        yield "\nFindings", "bold"


def _rows(buckets: Sequence[tuple[int, ...]]) -> list[str]:
    """Products, as a bucket file writes them: each list stands for all of its values."""
    groups: list[Product] = [tuple((value,) for value in bucket) for bucket in buckets]
    for column in reversed(range(len(buckets[0]) if buckets else 0)):
        merged: defaultdict[Product, list[int]] = defaultdict(list)
        for row in groups:
            merged[(*row[:column], *row[column + 1 :])].extend(row[column])
        groups = [(*rest[:column], tuple(values), *rest[column:]) for rest, values in merged.items()]
    rows = [f"  ({', '.join(map(_field, row))})" for row in sorted(groups)]
    more = [f"  and {len(rows) - _MOST_ROWS:,} more rows; --json lists every bucket"]
    return rows[:_MOST_ROWS] + (more if len(rows) > _MOST_ROWS else [])


def _field(values: tuple[int, ...]) -> str:
    if len(values) == 1:
        return str(values[0])
    step = values[1] - values[0]
    if len(values) > 5 and values == tuple(range(values[0], values[0] + step * len(values), step)):
        return f"range({values[0]}, {values[-1] + 1}, {step})"
    shown = values if len(values) <= _MOST_VALUES else (*values[: _MOST_VALUES - 2], "...", values[-1])
    return f"[{', '.join(map(str, shown))}]"
