import functools
import re
import shlex
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from autotune.core.capacity import Targets
from autotune.core.messages.check import Check
from autotune.core.messages.message import Message
from autotune.core.outcome import Verification
from autotune.report.html import render_report
from autotune.search.picks.remarks import slower_at_light_load
from tests.report import studies
from tests.report.page import parse
from tests.report.studies import HOSTILE, STATES

FOLDER = Path("studies/example")


@functools.cache
def page_of(state):
    return parse(render_report(STATES[state](FOLDER)))


def draw(study):
    return parse(render_report(study))


def small(source="measured"):
    """Few charts, so that it is quick to draw."""
    study = studies.finished(FOLDER, source)
    plain = {
        name: c.but(result=c.result.but(loads=()), predicted=None) for name, c in study.outcome.picks.items()
    }
    baseline = study.outcome.baseline
    baseline = baseline.but(result=baseline.result.but(loads=()), predicted=None)
    outcome = study.outcome.but(shapes={}, screened=(), picks=plain, baseline=baseline)
    return replace(study, outcome=outcome, capacity=None)


def with_pick(study, **changes):
    pick = study.outcome.picks["recommended"]
    picks = {"recommended": pick.but(result=pick.result.but(**changes))}
    return replace(study, outcome=study.outcome.but(picks=picks))


@pytest.mark.parametrize("state", STATES)
def test_a_study_in_any_state_gives_a_page_that_refers_to_nothing_outside_itself(state):
    page = page_of(state)
    ids = Counter(node.attributes["id"] for node in page.all() if "id" in node.attributes)
    links = {node.attributes.get(name) for node in page.all() for name in ("href", "src")} - {None, "data:,"}
    assert links <= {f"#{id}" for id in ids}
    assert max(ids.values()) == 1
    assert not re.search(r"\b(None|nan|NaN|inf)\b|<NA>", page.text)


def test_the_first_section_says_what_to_do_in_plain_words_and_the_options_follow():
    first = page_of("predicted").get("verdict")
    assert first.text.startswith("Switch to the recommended settings. With the same model and cards")
    assert "Cards needed predicted 6 cards Likely 4 to 8. Today: 7 cards" in first.text
    assert "Predicted. No engine was started" in first.text
    assert "Requests over 8,192 tokens are refused." in first.text
    assert "bucket" not in first.text
    head, baseline, recommended, fastest, *_ = page_of("predicted").get("comparison").rows()
    assert all(column.endswith("predicted") for column in head[1:])
    assert baseline[1] == "4,000 3,200 to 4,800"
    assert recommended[2] == "+5.2% +3.7% to +6.7%"
    assert fastest[2].startswith("no measurable difference")


def test_a_predicted_study_labels_nothing_as_measured():
    page = page_of("predicted")
    sections = [section for section in page.all("section") if section is not page.get("about")]
    tags = {
        n.text for s in sections for n in s.all("span") if n.attributes.get("class", "").startswith("source")
    }
    assert tags == {"predicted"}


def test_a_predicted_figure_in_a_measured_result_is_labelled_so():
    page = draw(with_pick(small(), sources={"output_tokens_per_second": "predicted"}))
    head, baseline, recommended, _ = page.get("comparison").rows()
    assert (head[1], head[3]) == ("Throughput tokens/s", "Warm-up measured")
    assert (baseline[1], recommended[1]) == ("4,000 measured", "4,210 predicted")
    assert "throughput predicted, warm-up measured" in page.get("tradeoffs").text


def test_an_unknown_figure_is_not_shown_as_zero():
    page = draw(with_pick(small(), graph_memory_gib=None, warmup_seconds=None))
    assert page.get("comparison").rows()[2][3:] == ["unknown", "unknown"]
    assert "Graphs unknown" in page.get("memory").text
    assert page_of("measured").get("trial-table").rows()[-1][1:6] == [
        "Ran out of device memory",
        *["unknown"] * 4,
    ]


def test_a_cpu_rehearsal_is_never_set_beside_predictions_for_a_gaudi():
    page = page_of("cpu")
    assert "say nothing about a Gaudi card" in page.get("verdict").text
    assert "predicted" not in page.get("tradeoffs").text
    assert "predicted" not in page.get("latency").text
    assert page.get("accuracy") is None


def test_a_named_config_is_compared_and_says_what_its_flaw_means():
    page = page_of("predicted")
    section, impact = page.get("checks"), "would stall once on a request that your trace lacks"
    assert page.get("comparison").rows()[-1][0].endswith(impact)
    assert f"one-bucket. {studies.UNSAFE.message}" in page.get("alerts").text
    assert (
        f"{impact.capitalize()}. {studies.UNSAFE.message} How to mend it {studies.UNSAFE.fix}" in section.text
    )
    assert "unsafe" not in page.get("options").text + section.text
    assert "Its prompt graphs buy no throughput." in section.text


def test_a_pick_that_is_slower_at_light_load_says_so_under_the_options():
    light = SimpleNamespace(ratios=lambda candidate: [(1.4, "concurrency 4")])
    (remark,) = slower_at_light_load(light, None)
    study = small()
    picks = {
        "fastest-start": study.outcome.picks["fastest-start"].but(
            remarks=(Message("fine", "It is fine."), remark)
        )
    }
    alerts = draw(replace(study, outcome=study.outcome.but(picks=picks))).get("alerts").text
    assert f"fastest-start. {remark}" in alerts and "It is fine." not in alerts


def test_picks_that_are_one_config_share_a_row():
    rows = page_of("one-trial").get("comparison").rows()
    assert len(rows) == 2
    assert rows[1][0].startswith("baseline also recommended")


def test_predictions_stand_beside_what_was_measured():
    section = page_of("measured").get("accuracy")
    assert section.rows()[1][1] == "4,000 predicted 4,160 (+4.0%)"
    assert "Throughput: off by 4.0% before the first start" in section.text


def test_failures_are_gathered_by_cause_and_no_preset_is_offered():
    page = page_of("only-failures")
    failures = page.get("failures").text
    assert "Ran out of device memory measured trial 0 (baseline) and trial 1" in failures
    assert "Lower --max-model-len" in failures and "Allocation failed" in failures
    assert page.get("change") is None
    assert "autotune explain studies/example/trials/0002/engine.log" in failures
    assert page.get("verdict").text.startswith("Fix the server's start first.")
    assert [section.attributes["id"] for section in page.all("section")][:2] == ["verdict", "failures"]


def test_a_running_study_shows_its_trials_and_claims_no_verdict():
    page = page_of("running")
    assert "No verdict yet: 3 trials finished so far." in page.get("verdict").text
    assert "autotune sweep --study studies/example" in page.get("verdict").text
    assert len(page.get("trial-table").rows()) == 4


@pytest.mark.parametrize("benchmark", ["latency", "serve"])
def test_a_running_study_says_when_its_throughput_is_only_that_of_a_batch(benchmark):
    study = studies.running(FOLDER, 1)
    spec = study.spec.but(launcher=study.spec.launcher.but(benchmark=benchmark))
    said = draw(replace(study, spec=spec)).get("verdict").text
    assert ("one timed batch, not the workload's" in said) == (benchmark == "latency")


def test_a_failed_verification_shows_in_the_first_section():
    study = small()
    check = Check(name="batch slots", status="failed", detail="Slot 2 is garbled.")
    skipped = Check(name="buckets", status="skipped", detail="Not checked: none were logged.")
    pick = study.outcome.picks["recommended"].candidate
    failed = Verification(
        candidate_id=pick.id, source="measured", passed=False, checks=(check, skipped), date="2026-01-06"
    )
    page = draw(replace(study, verifications=(failed,)))
    assert "Do not deploy recommended." in page.get("verdict").text
    assert "passed 0 of 2 checks; failed: batch slots; skipped: buckets" in page.get("checks").text
    assert "failed batch slots: Slot 2 is garbled. skipped buckets:" in page.get("checks").text


def test_the_capacity_table_gives_counts_with_their_ranges():
    rows = page_of("predicted").get("capacity-table").rows()
    # 20 requests/s at 4.68 each, with bursts of 1.2 times the mean; 211 tokens for each request.
    assert rows[2][3:] == [
        "5 4 to 7",
        "1 burst +20%",
        "6 4 to 8 1 node",
        "4,380 card-hours 2,920 to 5,840",
        "0.395 card-hours 0.263 to 0.527",
    ]
    assert rows[3][3] == "5 4 or more"


def test_an_impossible_target_is_said_to_be_so_with_the_nearest_possible_one():
    plan = studies.finished(FOLDER).capacity
    nearest = Targets(ttft_p99_ms=2500)
    problem = Message("targets_impossible", f"Too tight. The nearest possible: {nearest}.")
    configs = [
        c.but(requests_per_second=None, curve=(), problem=problem, nearest_targets=nearest)
        for c in plan.configs
    ]
    text = draw(replace(small(), capacity=plan.but(configs=configs))).text
    assert "No number of cards meets the latency targets" in text
    assert "Too tight. The nearest possible: p99 TTFT 2,500 ms." in text


def test_hostile_names_stay_text():
    page, name = page_of("hostile"), HOSTILE + "x" * 120
    assert len(list(page.all("script"))) == 1
    assert not list(page.all("img"))
    assert not [key for node in page.all() for key in node.attributes if key.startswith("on")]
    assert next(page.all("h1")).raw_text == name
    assert shlex.split(list(page.get("about").all("pre"))[-1].raw_text)[-1] == name


@pytest.mark.parametrize("name", ["$\\frac{$ <b>&", "$x^2$ 模型", 'id="a" 1.2345'])
def test_a_name_in_a_chart_is_neither_maths_nor_markup(name):
    study = small("predicted")
    named = study.outcome.others[0].but(name=name)
    spec = study.spec.but(configs={name: named.candidate})
    page = draw(replace(study, spec=spec, outcome=study.outcome.but(others=(named,), picks={})))
    assert name in [label.raw_text for label in page.get("tradeoffs").all("text")]


def test_tokens_and_control_characters_do_not_reach_the_page():
    token = "hf_" + "a" * 30
    trial = studies.failed_trial(0, error=f"401 for {token} \x1b[31m\x00\u202e\udc80")
    html = render_report(replace(studies.running(FOLDER), trials=(trial,)))
    assert "401 for [redacted] \ufffd[31m\ufffd\ufffd\ufffd" in html
    assert token not in html


def test_the_same_study_gives_the_same_file():
    assert render_report(small()) == render_report(small())
