"""A stored study as one HTML file that needs no network."""

import base64
import hashlib
import re
import shlex
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined
from jinja2.loaders import FileSystemLoader
from markupsafe import Markup, escape

from autotune.core.errors import InputError
from autotune.core.files import write_atomically
from autotune.core.messages import figures, wording
from autotune.core.messages.impacts import impact_words
from autotune.report.charts import accuracy
from autotune.report.charts.canvas import marker_path
from autotune.report.charts.latency import latency_charts, latency_table
from autotune.report.charts.shapes import shape_charts
from autotune.report.charts.step_times import step_time_charts, step_time_table
from autotune.report.charts.tradeoffs import tradeoff_charts
from autotune.report.entries import Entries, entries_of
from autotune.report.sections.about import fact_groups
from autotune.report.sections.capacity import capacity_of
from autotune.report.sections.change import offers_of
from autotune.report.sections.checks import alerts_of, groups_of
from autotune.report.sections.comparison import (
    comparison_table,
    details_table,
    gain_cell,
    mix_table,
    shared_impact,
)
from autotune.report.sections.failures import failures_of
from autotune.report.sections.knobs import knobs_of
from autotune.report.sections.memory import memory_bars
from autotune.report.sections.preset_text import command_text, runs_of
from autotune.report.sections.risks import risks_of, tone_of
from autotune.report.sections.summary import summary_of
from autotune.report.sections.trial_table import trial_table
from autotune.report.tables import figure_cell
from autotune.report.trials import listed_rows, trial_rows
from autotune.study.study import Study

REPORT_NAME = "report.html"
_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = ("capacity.js", "report.js")
_TYPED = re.compile(r"`((?:autotune|hf|vllm|patch\b)[^`]*)`|(?<![\w-])(--[a-z][\w-]*)")


def write_report(study: Study, path: Path | None = None) -> Path:
    """Write the report, by default into the study's folder."""
    path = path or study.path / REPORT_NAME
    if path.is_dir():
        path = path / REPORT_NAME
    _refuse_study_files(study, path)
    write_atomically(path, render_report(study))
    return path


def render_report(study: Study) -> str:
    entries = entries_of(study)
    script = "".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    environment.filters.update(shell=shlex.join, prose=_prose, runs=runs_of, command_text=command_text)
    environment.globals.update(wording=wording, figures=figures, marker_path=marker_path)
    environment.globals.update(impact_words=impact_words, tone_of=tone_of)
    environment.globals.update(gain_cell=gain_cell, figure_cell=figure_cell)
    return environment.get_template("report.html").render(
        study=study,
        folder=wording.shell_path(study.path),
        entries=entries,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **_sections(study, entries),
    )


def _sections(study: Study, entries: Entries) -> dict[str, Any]:
    misses = accuracy.misses_of(study.trials, (entries.speed, *entries.costs))
    rows = trial_rows(study)
    listed = listed_rows(rows)
    times = study.outcome.step_times if study.outcome else None
    # A plan for the same targets gives the rate too, and its replay may have been longer.
    planned = study.capacity is not None and study.capacity.targets == study.spec.targets
    compared = entries.compared + (() if study.outcome else entries.tried)
    return {
        "summary": summary_of(study, entries),
        "risks": risks_of(study, entries),
        "comparison": comparison_table(compared, entries, None if planned else entries.rate)
        if compared
        else None,
        "shared_impact": shared_impact(entries),
        "mix": mix_table(entries),
        "alerts": alerts_of(entries),
        "picks": offers_of(study, entries),
        "groups": groups_of(entries.compared),
        "details": details_table(entries.compared),
        "tradeoffs": tradeoff_charts(study, entries, listed),
        "knobs": knobs_of(study.outcome.knobs if study.outcome else ()),
        "shapes": shape_charts(study, entries),
        "memory": memory_bars(entries),
        "latency": latency_charts(entries, study.capacity),
        "latency_table": latency_table(entries, study.capacity),
        "capacity": capacity_of(study.capacity, entries),
        "accuracy": accuracy.accuracy_table(misses) if misses else None,
        "accuracy_chart": accuracy.accuracy_chart(misses),
        "accuracy_summary": accuracy.accuracy_summary(misses),
        "step_charts": step_time_charts(times),
        "step_table": step_time_table(times),
        "failures": failures_of(study, entries),
        "trials": trial_table(listed, entries),
        "trial_count": len(rows),
        "facts": fact_groups(study),
    }


def _printable(value: object) -> object:
    return wording.printable(value) if type(value) is str else value


def _prose(text: str) -> Markup:
    """A sentence written for the terminal, with its `commands` set as code."""
    return Markup(_TYPED.sub(_as_code, str(escape(wording.printable(text)))))


def _as_code(typed: re.Match[str]) -> str:
    """A flag stays on one line."""
    return f"<code>{typed[1]}</code>" if typed[1] else f"<kbd>{typed[2]}</kbd>"


def _refuse_study_files(study: Study, path: Path) -> None:
    inside = path.resolve().is_relative_to(study.path.resolve())
    if inside and path.exists() and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path} is part of the study, and would be lost.", "Give --output a name in .html.")
