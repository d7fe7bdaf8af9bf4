"""A study's report, with its presets inside."""

from pathlib import Path

from autotune.core.errors import AutotuneError
from autotune.presets.render import render_preset
from autotune.report.html import write_report
from autotune.study.study import Study


def publish_report(study: Study, path: Path | None = None) -> Path:
    """Write the report, by default as report.html in the study's folder, and return its path."""
    picks = study.outcome.picks if study.outcome else {}
    return write_report(study, path, {name: _shell_preset(study, name) for name in picks})


def _shell_preset(study: Study, pick: str) -> str:
    try:
        return render_preset(study, pick, "shell")
    except AutotuneError as error:
        # The rest of the report is still worth having.
        return "\n".join(f"# {line}" for line in f"This preset cannot be exported. {error}".splitlines())
