"""A stored study as one HTML file that needs no network."""

import base64
import hashlib
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined
from jinja2.loaders import FileSystemLoader
from markupsafe import Markup, escape

from autotune.core import figures, wording
from autotune.core.errors import AutotuneError, InputError
from autotune.core.files import write_atomically
from autotune.presets.render import render_preset
from autotune.report.charts import accuracy
from autotune.report.charts.latency import latency_charts, latency_table
from autotune.report.charts.shapes import shape_charts
from autotune.report.charts.tradeoffs import tradeoff_charts
from autotune.report.entries import Entries, entries_of
from autotune.report.sections.about import fact_groups
from autotune.report.sections.capacity import capacity_of
from autotune.report.sections.checks import alerts_of, groups_of, statements_of
from autotune.report.sections.comparison import comparison_table, details_table
from autotune.report.sections.failures import failures_of
from autotune.report.sections.knobs import knobs_of
from autotune.report.sections.memory import memory_bars
from autotune.report.sections.preset_text import runs_of
from autotune.report.sections.summary import summary_of
from autotune.report.sections.trial_table import trial_table
from autotune.report.trials import trial_rows
from autotune.study.study import Study

REPORT_NAME = "report.html"
_TEMPLATES = Path(__file__).with_name("templates")
_MOST_NAMED_ON_TOP = 2  # more would push the preset off the first screen
_COMMAND = re.compile(r"`((?:autotune|hf|vllm) [^`]*)`")


def write_report(study: Study, path: Path | None = None) -> Path:
    """Write the report, by default into the study's folder."""
    path = path or study.path / REPORT_NAME
    if path.is_dir():
        path = path / REPORT_NAME
    _refuse_study_files(study, path)
    picks = study.outcome.picks if study.outcome else {}
    write_atomically(path, render_report(study, {name: _shell_preset(study, name) for name in picks}))
    return path


def render_report(study: Study, presets: Mapping[str, str]) -> str:
    entries = entries_of(study)
    script = (_TEMPLATES / "report.js").read_text(encoding="utf-8")
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    environment.filters.update(shell=shlex.join, prose=_prose, runs=runs_of)
    environment.globals.update(wording=wording, figures=figures, statements_of=statements_of)
    return environment.get_template("report.html").render(
        study=study,
        folder=wording.shell_path(study.path),
        entries=entries,
        presets=presets,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **_sections(study, entries),
    )


def _sections(study: Study, entries: Entries) -> dict[str, Any]:
    misses = accuracy.misses_of(study.trials)
    rows = trial_rows(study)
    baseline = entries.baseline
    apart = entries.named if len(entries.named) > _MOST_NAMED_ON_TOP else ()
    first = (entries.leading if apart else entries.compared) + (() if study.outcome else entries.tried)
    return {
        "summary": summary_of(study, entries),
        "comparison": comparison_table(first, baseline) if first else None,
        "alerts": alerts_of(first, entries),
        "named_table": comparison_table((*apart, *entries.leading[:2]), baseline) if apart else None,
        "groups": groups_of(entries.leading),
        "details": details_table(entries.compared),
        "tradeoffs": tradeoff_charts(study, entries),
        "knobs": knobs_of(study.outcome.knobs if study.outcome else ()),
        "shapes": shape_charts(study, entries),
        "memory": memory_bars(entries),
        "latency": latency_charts(entries, study.capacity),
        "latency_table": latency_table(entries, study.capacity),
        "capacity": capacity_of(study.capacity, entries),
        "accuracy": accuracy.accuracy_table(misses) if misses else None,
        "accuracy_chart": accuracy.accuracy_chart(misses),
        "accuracy_summary": accuracy.accuracy_summary(misses),
        "failures": failures_of(study, entries),
        "trials": trial_table(rows, entries),
        "trial_count": len(rows),
        "facts": fact_groups(study),
    }


def _shell_preset(study: Study, pick: str) -> str:
    try:
        return render_preset(study, pick, "shell")
    except AutotuneError as error:
        # The rest of the report is still worth having.
        return "\n".join(f"# {line}" for line in f"This preset cannot be exported. {error}".splitlines())


def _printable(value: object) -> object:
    return wording.printable(value) if type(value) is str else value


def _prose(text: str) -> Markup:
    """A sentence written for the terminal, with its `commands` set as code."""
    return Markup(_COMMAND.sub(r"<code>\1</code>", str(escape(wording.printable(text)))))


def _refuse_study_files(study: Study, path: Path) -> None:
    inside = path.resolve().is_relative_to(study.path.resolve())
    if inside and path.exists() and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path} is part of the study, and would be lost.", "Give --output a name in .html.")
