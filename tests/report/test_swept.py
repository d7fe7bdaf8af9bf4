"""What the reports of real sweeps say."""

import shlex

import pytest

from tests.report.page import parse
from tests.support import autotune

pytestmark = pytest.mark.slow


def page_of(study):
    return parse((study / "report.html").read_text())


def test_the_august_report_opens_with_what_is_wrong_with_both_of_its_configs(august):
    page = page_of(august)
    alerts = [item.text for item in page.get("alerts").all("li")]
    (unsafe,) = [text for text in alerts if text.startswith("one-prompt-bucket.")]
    assert "never warms" in unsafe and "a prompt of 129 tokens" in unsafe
    assert any(text.startswith("64-prompt-buckets. Its prompt graphs buy no throughput") for text in alerts)
    gains = {row[0].split()[0]: row[2] for row in page.get("comparison").rows()}
    assert gains["64-prompt-buckets"].startswith("no measurable difference")
    assert "Prompt steps: one-prompt-bucket, 1 bucket" in page.get("shapes").text


def test_a_predicted_study_has_every_section_in_a_small_file(predicted):
    sections = [section.attributes["id"] for section in page_of(predicted).all("section")]
    assert " ".join(sections) == (
        "verdict options change capacity checks tradeoffs knobs shapes memory latency trials about"
    )
    assert (predicted / "report.html").stat().st_size < 2_000_000


def test_nothing_is_said_twice_in_the_checks_and_no_markup_of_the_terminal_shows(predicted):
    page = page_of(predicted)
    said = [line.text for line in page.get("checks").all("p") if not line.attributes]
    assert len(said) == len(set(said)) > 3
    assert "`autotune" not in " ".join(line.text for tag in ("p", "li") for line in page.all(tag))
    assert "unsafe to deploy" not in page.get("capacity").text


def test_a_knob_that_was_not_varied_is_not_said_to_shift_nothing(predicted):
    section = page_of(predicted).get("knobs")
    held = [code.text for code in next(section.all("details")).all("code")]
    assert "VLLM_DECODE_BS_BUCKET_MAX" in held
    assert section.text.count("VLLM_DECODE_BS_BUCKET_MAX") == 1
    assert all("shifts" not in row[0] for row in section.rows())


def test_timed_batches_are_not_passed_off_as_the_workloads_throughput(batch_timed):
    page = page_of(batch_timed)
    assert "Partly measured." in page.get("verdict").text
    head = page.get("comparison").rows()[0]
    assert (head[1], head[-2]) == ("Throughput tokens/s predicted", "Warm-up measured")
    assert "the one batch that was timed" in page.get("trials").text
    assert "Ran out of device memory measured trial 2" in page.get("failures").text


def test_a_study_whose_starts_all_failed_gives_the_cause_and_fix_that_explain_gives(all_failed, monkeypatch):
    page = page_of(all_failed)
    assert "No engine start has worked (2 tried). Ran out of device memory." in page.get("verdict").text
    assert page.get("capacity") is None and page.get("change") is None
    (command,) = page.get("verdict").of_class("command")
    monkeypatch.chdir(all_failed.parent)
    cause = autotune(*shlex.split(command.raw_text)[1:], "--json").json["findings"][0]
    shown = page.get("verdict").raw_text
    assert cause["code"] == "out_of_memory" and cause["message"] in shown and cause["fix"] in shown
