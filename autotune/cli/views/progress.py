"""A sweep's progress on stderr: a bar on a terminal, and plain lines in a log."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.table import Column

from autotune.cli.views.output import console
from autotune.core.messages.text import one_line
from autotune.core.messages.wording import number
from autotune.core.outcome import Trial
from autotune.core.units import format_gib, format_seconds
from autotune.sweep.progress import Progress

_QUIET_SECONDS = 30.0  # between lines of one phase, in a log


@contextmanager
def watching() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _Lines()
        return
    text = bars.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
    columns = (bars.BarColumn(20), text, bars.TimeElapsedColumn())
    with bars.Progress(*columns, console=console(stderr=True), transient=True, expand=True) as display:
        yield _Bars(display)


class _Lines(Progress):
    def __init__(self) -> None:
        self._said: dict[int, tuple[str, float]] = {}

    def note(self, text: str) -> None:
        sys.stderr.write(f"{one_line(text)}\n")  # one write, since trials report from their own threads
        sys.stderr.flush()

    def working(self, text: str) -> None:
        self.note(f"{text[0].upper()}{text[1:]}...")

    def starts(self, used: int, most: int, seconds_left: float) -> None:
        self.note(_starts_line(used, most, seconds_left))

    def phase(self, trial: int, text: str) -> None:
        kind, now = text.strip("0123456789/ "), time.monotonic()
        last, when = self._said.get(trial, ("", -math.inf))
        if kind != last or now - when > _QUIET_SECONDS:
            self._said[trial] = kind, now
            self.note(f"Trial {trial}: {text}")

    def finished(self, trial: Trial) -> None:
        self.note(_trial_line(trial))


class _Bars(Progress):
    def __init__(self, display: bars.Progress) -> None:
        self._display = display
        self._study = display.add_task(
            "replaying the workload (the first run compiles the replay)", total=None
        )
        self._trials: dict[int, bars.TaskID] = {}

    def note(self, text: str) -> None:
        self._display.console.print(one_line(text))

    def working(self, text: str) -> None:
        self._display.update(self._study, description=text)

    def starts(self, used: int, most: int, seconds_left: float) -> None:
        description = _starts_line(used, most, seconds_left)
        self._display.update(self._study, completed=used, total=most, description=description)

    def phase(self, trial: int, text: str) -> None:
        if trial not in self._trials:
            self._trials[trial] = self._display.add_task("", total=None)
        self._display.update(self._trials[trial], description=f"trial {trial}: {text}")

    def finished(self, trial: Trial) -> None:
        if trial.number in self._trials:
            self._display.remove_task(self._trials.pop(trial.number))
        self.note(_trial_line(trial))


def _starts_line(used: int, most: int, seconds_left: float) -> str:
    return f"{used} of up to {most} engine starts done; up to {format_seconds(seconds_left)} left (predicted)"


def _trial_line(trial: Trial) -> str:
    result, head = trial.result, f"Trial {trial.number} ({trial.purpose}, {trial.result.source})"
    if not result.ok:
        return f"{head}: {result.status}. {result.error or ''}"
    figures = [f"{number(result.output_tokens_per_second)} tokens/s"]
    figures += [] if result.warmup_seconds is None else [f"warm-up {format_seconds(result.warmup_seconds)}"]
    figures += [] if result.graph_memory_gib is None else [f"graphs {format_gib(result.graph_memory_gib)}"]
    warnings = "".join(
        f". {found.message.rstrip('.')}" for found in result.findings if found.severity != "note"
    )
    return f"{head}: {', '.join(figures)}{warnings}"
