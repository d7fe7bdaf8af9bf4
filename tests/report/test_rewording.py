"""Rewording every message changes nothing but its words: with the sentences put back, all is as it was."""

import contextlib
import html
import io
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from autotune.cli.views.plan import print_plan
from autotune.cli.views.sweep import print_study
from autotune.core.messages.check import Check
from autotune.core.messages.message import Message
from autotune.core.outcome import Verification
from autotune.presets.render import preset_warnings, render_preset
from autotune.report import html as report
from autotune.report.sections import change
from autotune.study.store import load_study
from tests.report import studies
from tests.report.rewording import Rewording
from tests.support import ROOT, autotune

FOLDER = Path("study")
# The two configs of the August 2024 report, at a small batch size.
SMALL = ("--batch-size", 4, "--max-num-seqs", 4, "--max-num-batched-tokens", 2048)


def verified():
    study = studies.finished(FOLDER, "measured", size=5)
    checks = (
        Check(name="text", status="passed", detail="It is readable."),
        Check(name="buckets", status="skipped", detail="Not checked: none were logged."),
        Check(name="slots", status="failed", detail="Slot 2 is garbled.", fix="Try another pick."),
    )
    found = [
        Verification(
            candidate_id=study.config(pick).candidate.id,
            source="measured",
            passed=count < 3,
            checks=checks[:count],
            date="2026-01-06",
        )
        for pick, count in (("recommended", 2), ("ranges", 3))
    ]
    remarks = (
        Message("slower_at_light_load", "A token takes 40% longer than under the baseline."),
        Message("failed_once", "One of its 3 starts ended as hang (trial 2)."),
    )
    picks = study.outcome.picks | {"ranges": study.config("ranges").but(remarks=remarks)}
    return replace(study, verifications=tuple(found), outcome=study.outcome.but(picks=picks))


def unmodelled():
    study = studies.finished(FOLDER, size=5)
    caveats = (Message("not_modelled", "Not modelled: LoRA."),)
    baseline = study.outcome.baseline.but(result=study.outcome.baseline.result.but(caveats=caveats))
    spec, outcome = study.spec.but(unmodelled=("LoRA",)), study.outcome.but(baseline=baseline)
    return replace(study, spec=spec, outcome=outcome, capacity=None)


STUDIES = {
    "predicted": unmodelled,
    "measured": lambda: load_study(ROOT / "tests" / "study" / "format-1"),
    "failed": lambda: studies.only_failures(FOLDER),
    "verified": verified,
}


@pytest.fixture(autouse=True)
def _no_json_in_the_page(monkeypatch):
    """JSON escapes its sentences, so that preset is compared on its own."""
    monkeypatch.delitem(change._FORMATS, "json")


def outputs(study):
    with contextlib.redirect_stdout(io.StringIO()) as terminal:
        print_study(study, FOLDER)
        if study.capacity:
            print_plan(study.capacity)
    picks = ("baseline", *study.outcome.picks)
    shown = {"terminal": terminal.getvalue(), "page": report.render_report(study)}
    for pick in picks:
        forms = ("json", "shell", "compose") if study.config(pick).result.ok else ("json",)
        shown |= {f"{pick} {form}": render_preset(study, pick, form) for form in forms}
        shown[f"{pick} warnings"] = "\n".join(preset_warnings(study, pick))
    return shown


def flowed(text):
    """Without what belongs to the words themselves: where a line wraps, and how a command is set off."""
    return re.sub(r"</?(?:code|kbd)>|`|^#(?= )", "", html.unescape(text), flags=re.MULTILINE).split()


def assert_only_words_differ(original, reworded, rewording):
    assert list(reworded) == list(original)
    assert reworded["page"] != original["page"] and reworded["terminal"] != original["terminal"]
    for name, text in reworded.items():
        escape = (lambda words: json.dumps(words)[1:-1]) if name.endswith("json") else str
        assert flowed(rewording.undone(text, escape)) == flowed(original[name]), name


@pytest.mark.parametrize("state", STUDIES)
def test_a_reworded_study_gives_the_same_page_terminal_output_and_presets(state, monkeypatch):
    study, rewording = STUDIES[state](), Rewording()
    original, reworded = outputs(study), rewording.of(study)
    rewording.from_now_on(monkeypatch)
    assert_only_words_differ(original, outputs(reworded), rewording)


def test_a_sweep_whose_messages_are_reworded_as_they_are_made_decides_the_same(tmp_path, monkeypatch):
    def swept(folder):
        folder.mkdir()
        monkeypatch.chdir(folder)
        ran = autotune("sweep", ROOT / "studies" / "august-2024.toml", *SMALL, "--study", FOLDER, "--json")
        assert ran.code == 0, ran.stderr
        study = replace(load_study(FOLDER), created="")
        planned = autotune("plan", FOLDER, "--request-rate", 5, "--tpot-p99", "1ms", "--json").stdout
        return outputs(study) | {"sweep json": ran.stdout.replace(str(folder), ""), "plan json": planned}

    original, rewording = swept(tmp_path / "original"), Rewording()
    rewording.from_now_on(monkeypatch)
    reworded = swept(tmp_path / "reworded")
    for words in ("never warms", "a prompt of", "buy no throughput", "uncalibrated", "Nothing to tune"):
        assert words in original["page"] and words not in reworded["page"]
    assert_only_words_differ(original, reworded, rewording)
