"""Delimited text: Azure, BurstGPT and Vidur traces, and whatever a spreadsheet exports."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from operator import itemgetter

import numpy as np

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.workload.limits import MAX_DOCUMENT_CHARS
from autotune.workload.readers.columns import (
    Choices,
    doubts_about,
    find_columns,
    missing_columns_error,
    missing_roles,
    passed_over,
    require_columns,
    squeezed,
    stated_time_unit,
    time_unit_in,
)
from autotune.workload.readers.rows import CHUNK_ROWS, Reading, RowCollector, Rows
from autotune.workload.readers.source import Source
from autotune.workload.readers.summary_rows import summary_label

_DELIMITERS = (",", ";", "\t", "|", " ")
_HEADER_SEARCH_LINES = 50  # more than any export puts above its header
_HEADER_CHARS = 2**16  # within the default field limit of the csv module
_FEWEST_SUMMED = 3  # among fewer rows, one can be the sum of the others by chance
_UNIT = re.compile(r"[(\[]?(?:-*|#|tok(?:en)?s?|counts?|units?|int\d*|integer|number)[)\]]?")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]?")
_DECORATION = re.compile(r"```|~~~|#|//|[-+=:| \u2500-\u257f]*$")  # fences, comments and rules
_SQL_FOOTER = re.compile(r"\(?\d+ rows?\b")
_CLOCK = re.compile(r"\s*\d\d?:\d\d")


@dataclass(frozen=True)
class _Layout:
    lines_above: int  # the header included
    delimiter: str
    names: list[str]
    columns: dict[str, int]

    @property
    def counts(self) -> list[int]:
        return [self.columns[role] for role in ("prompt", "output") if role in self.columns]


def read_table(source: Source, reading: Reading) -> Rows:
    layout = _find_layout(source, reading.choices)
    csv.field_size_limit(MAX_DOCUMENT_CHARS)  # a column may hold whole prompts
    lines: Iterator[str] = islice(source.lines(), layout.lines_above, None)
    if layout.delimiter == " ":
        lines = (line.strip() for line in lines)
    # Only commas and semicolons come with reliable quoting, and there an open quote must not swallow rows.
    reader = csv.reader(
        lines, delimiter=layout.delimiter, skipinitialspace=True, strict=layout.delimiter in ",;"
    )
    try:
        return _collect(source.name, reader, layout, reading)
    except csv.Error as error:
        line = layout.lines_above + reader.line_num
        raise InputError(
            f"The quotes in {source.name} do not pair up, at or before line {line}.",
            "Close the quote, or export the trace again without its text columns.",
        ) from error


def _split(line: str, delimiter: str) -> list[str]:
    line = line.strip() if delimiter == " " else line.rstrip("\n")
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _find_layout(source: Source, choices: Choices) -> _Layout:
    """The first line that has the needed columns, under any delimiter. Titles may stand above it."""
    guesses = []
    for number, line in enumerate(islice(source.lines(), _HEADER_SEARCH_LINES), 1):
        for delimiter in _DELIMITERS:
            names = _split(line[:_HEADER_CHARS].removeprefix("# "), delimiter)
            columns = find_columns(names, choices)
            layout = _Layout(number, delimiter, names, columns)
            if not missing_roles(columns, choices) and _is_plausible(layout):
                require_columns(source.name, names, columns, choices)
                _refuse_twins(source.name, layout, choices)
                headless = all(re.match(r"\s*\d", names[position]) for position in layout.counts)
                return _Layout(number - headless, delimiter, names, columns)
            if delimiter != " ":
                guesses.append(layout)
    raise _no_header(source, max(guesses, key=lambda guess: (len(guess.columns), len(guess.names))), choices)


def _no_header(source: Source, best: _Layout, choices: Choices) -> InputError:
    prose = any(len(name.split()) > 4 for name in best.names)
    if not best.columns and (len(best.names) < 2 or prose):
        return InputError(
            f"{source.name} is not a table, a JSON log or a /metrics scrape.",
            "The plainest trace is a CSV with the header prompt_tokens,output_tokens.",
        )
    if not best.columns and any(name.strip().isdecimal() for name in best.names):
        return InputError(
            f"{source.name} has no header row.",
            "Add one (prompt_tokens,output_tokens), or give positions: --column prompt=1 --column output=2.",
        )
    missing = missing_roles(best.columns.keys() - _shared_roles(best), choices)
    return missing_columns_error(source.name, best.names, missing, choices)


def _shared_roles(layout: _Layout) -> set[str]:
    return {"output"} if layout.columns.get("prompt") == layout.columns.get("output") else set()


def _is_plausible(layout: _Layout) -> bool:
    """A title such as "Prompt and output lengths" is not a header split at its spaces."""
    if _shared_roles(layout):
        return False
    prompt = squeezed(layout.names[layout.columns["prompt"]])
    return layout.delimiter != " " or prompt not in ("prompt", "input")


def _refuse_twins(source: str, layout: _Layout, choices: Choices) -> None:
    for role in {"prompt", "output"} - set(choices.names):
        name = layout.names[layout.columns[role]]
        if layout.names.count(name) > 1:
            raise InputError(
                f"{source} has more than one column named {name!r}.",
                f"Choose by position, as in --column {role}={layout.columns[role] + 1}.",
            )


def _collect(source: str, reader: Iterator[list[str]], layout: _Layout, reading: Reading) -> Rows:
    names = {role: layout.names[position].strip() for role, position in layout.columns.items()}
    first = next(reader, [])
    unit = stated_time_unit(layout.names, names["time"]) if "time" in names else None
    if _is_units_row(first, layout):
        unit = (time_unit_in(first[layout.columns["time"]]) if "time" in names else None) or unit
        first = []
    collector = RowCollector(source, names, reading, unit)
    collector.notes += [
        *doubts_about(layout.names, names),
        *passed_over(layout.names, names, reading.choices),
    ]
    rows: Iterator[list[str]] = chain([first], reader)
    if layout.delimiter in " \t" and len(first) == len(layout.names) + 1 and first[0] == "1" and first[-1]:
        rows = (row[1:] for row in rows)  # R numbers its rows in a column that has no name
    for cells in _chunks(_with_dates(_requests(rows, layout, collector), layout), layout):
        collector.add(cells)
    return _without_totals(collector.finish())


def _with_dates(rows: Iterator[list[str]], layout: _Layout) -> Iterator[list[str]]:
    """A clock time gets the date from the column that holds it."""
    names, time = list(map(squeezed, layout.names)), layout.columns.get("time")
    if time is None or "date" not in names or names[time] == "date":
        yield from rows
        return
    date = names.index("date")
    for row in rows:
        if _CLOCK.match(row[time]):
            row[time] = f"{row[date].strip()} {row[time].strip()}"
        yield row


def _without_totals(rows: Rows) -> Rows:
    """A last row that is the sum of the others in both columns was added by a spreadsheet."""
    columns = (rows.prompt, rows.output)
    if len(rows.prompt) <= _FEWEST_SUMMED or any(column[-1] != np.nansum(column[:-1]) for column in columns):
        return rows
    names = ("prompt", "output", "failed", "seconds", "cached", "chunk_counts")
    shorter = {name: column[:-1] for name in names if (column := getattr(rows, name)) is not None}
    chunk_ids = rows.chunk_ids[: rows.chunk_counts[:-1].sum()]
    note = Message("totals_row", "The last row is the sum of the others, and was left out.")
    return replace(rows, **shorter, chunk_ids=chunk_ids, notes=[*rows.notes, note])


def _is_units_row(row: list[str], layout: _Layout) -> bool:
    if len(row) != len(layout.names) or any(re.search(r"\d", cell) for cell in row):
        return False
    return all(_UNIT.fullmatch(row[position].strip().lower()) for position in layout.counts)


def _requests(rows: Iterator[list[str]], layout: _Layout, collector: RowCollector) -> Iterator[list[str]]:
    """The rows that stand for requests, each as wide as the header."""
    width, prompt = len(layout.names), layout.columns["prompt"]
    numeric = {*layout.counts, layout.columns.get("time")}
    previous: list[str] = []
    held: list[list[str]] = []  # summaries, unless a request follows
    summaries = 0
    for row in rows:
        plain = (
            len(row) == width and row[0][:1].isdigit() and row[0][-1] not in "%eh" and row[prompt].isdigit()
        )
        if not plain:
            at, label = next(((at, cell.strip()) for at, cell in enumerate(row) if cell.strip()), (0, ""))
            above = previous[at].strip() if at < len(previous) else ""
            summary = summary_label(label, among_numbers=at in numeric or above.isdigit())
            summaries += summary == "sure"
            if summary == "sure" or not _is_request(row, label, layout):
                continue
            if any(cell.strip() for cell in row[width:]):
                collector.skipped[Message("extra_fields", "more fields than the header has")] += 1
                continue
            row += [""] * (width - len(row))
            # A label like the one above it, as p50 after p49, is a request's name.
            if summary and above and above.rstrip("0123456789") != label.rstrip("0123456789"):
                held.append(row)
                continue
        if held:
            yield from held
            held = []
        yield (previous := row)
    if summaries := summaries + len(held):
        text = f"Rows of totals or statistics were left out: {summaries:,}."
        collector.notes.append(Message("summary_rows", text, rows=summaries))


def _is_request(row: list[str], label: str, layout: _Layout) -> bool:
    """False for blank rows, comments, rules and the header again. `label` is the first cell with text."""
    if not label:
        return False
    if label[0].isdigit() or _SPREADSHEET_ERROR.fullmatch(label):
        return not _SQL_FOOTER.match(" ".join(row))
    if re.fullmatch(r"#\d+", label) and 0 not in layout.columns.values():
        return True  # a row's number, not a comment
    prompt = layout.columns["prompt"]
    header_again = prompt < len(row) and row[prompt].strip() == layout.names[prompt].strip()
    line = " ".join(row).strip()
    return not (header_again or _DECORATION.match(line) or _SQL_FOOTER.match(line))


def _chunks(rows: Iterator[list[str]], layout: _Layout) -> Iterator[dict[str, tuple[str, ...]]]:
    wanted = map(itemgetter(*layout.columns.values(), 0), rows)  # one position alone would give no tuple
    while chunk := list(islice(wanted, CHUNK_ROWS)):
        yield dict(zip(layout.columns, zip(*chunk, strict=True), strict=False))
