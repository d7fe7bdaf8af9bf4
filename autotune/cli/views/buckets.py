"""What `autotune buckets` prints for people."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from autotune.cli.views.config import (
    is_load_fault,
    print_load_faults,
    print_placed,
    print_settings,
    source_text,
)
from autotune.cli.views.output import console, print_notes
from autotune.core.candidate import PHASES
from autotune.core.messages.finding import Finding
from autotune.core.messages.impacts import by_impact, impact_words
from autotune.core.messages.text import one_line
from autotune.core.messages.wording import plural
from autotune.core.units import format_gib, format_seconds
from autotune.preflight.buckets import Document

Product = tuple[tuple[int, ...], ...]
_MOST_ROWS, _MOST_VALUES = 40, 20  # about a screen; --json has them all


def print_preflight(document: Document) -> None:
    out, findings = console(), document["findings"]
    out.print(_title(document), style="bold")
    print_load_faults(findings, document["engine"])
    variables = {variable["name"] for variable in document["variables"]}
    print_settings(entry for entry in document["settings"] if entry["name"] not in variables)
    for line, style in _lines(document):
        out.print(line, style=style)
    if own := [entry for entry in findings if not is_load_fault(entry)]:
        out.print("\nFindings", style="bold")
        print_placed(own)
    out.print(f"\n{_verdict(document)}", style="green" if document["passed"] else "bold red")


def print_files(document: Document) -> None:
    """Of each file, only what a reviewer must act on."""
    out = console()
    for report in document["files"]:
        name = one_line(report["file"] + (f" ({report['server']})" if report["server"] else ""))
        if "error" in report:
            out.print(
                one_line(f"{name}: cannot be checked. {report['error']} {report['fix']}"), style="bold red"
            )
            continue
        print_notes(f"{name}: {note}" for note in report["notes"])
        grave = [entry for entry in report["findings"] if entry["severity"] != "note"]
        print_placed(entry for entry in grave if not is_load_fault(entry))
        if faults := [entry["code"] for entry in grave if is_load_fault(entry) and not entry["waived"]]:
            out.print(f"{name}: can meet {', '.join(faults)}. Check it alone for details.", style="yellow")
        out.print(f"{name}: {_verdict(report)}", style="green" if report["passed"] else "bold red")
    print_notes(f"{file}: skipped, as it holds no vLLM server." for file in document["skipped"])
    passed = sum(report["passed"] for report in document["files"])
    out.print(f"\n{passed} of {plural(len(document['files']), 'config')} passed.", style="bold")


def _verdict(document: Document) -> str:
    errors = [entry for entry in document["findings"] if entry["severity"] == "error"]
    if not errors:
        return "No error found." + ("" if document["start"] else " Without --model, memory is not checked.")
    waived = sum(bool(entry["waived"]) for entry in errors)
    worst = by_impact(map(Finding.model_validate, errors))[0]
    harm = f" It {words}." if (words := impact_words(worst, traced=False)) else ""
    return plural(len(errors), "error") + (f", {waived} waived." if waived else ".") + harm


def _title(document: Document) -> str:
    def state(name: str) -> str:
        return "on" if document[name] else "off"

    return (
        f"{document['engine']}, {document['strategy']} strategy, {document['kv_blocks']:,} KV blocks "
        f"({document['kv_blocks_source']}) of {document['block_size']:,} tokens, "
        f"prefix caching {state('prefix_caching')}, contiguous PA {state('contiguous_pa')}"
    )


def _lines(document: Document) -> Iterator[tuple[str, str | None]]:
    if start := document["start"]:
        yield (
            f"\nPredicted, not measured: warm-up {format_seconds(start['warmup_seconds'])}, ready in "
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
        yield f"  {stated:<42} {effect} ({source_text(variable)})", "yellow" if variable["ignored"] else None
    if document["lookups"]:
        yield "\nLookups", "bold"
    for found in document["lookups"]:
        runs = "" if found["runs_as"] == found["bucket"] else f", but runs as {found['runs_as']}"
        fate = "compiles under traffic" if found["compiles_under_traffic"] else "warmed"
        yield f"  {found['phase']} {found['shape']} -> {found['bucket']}{runs}: {fate}", None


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
