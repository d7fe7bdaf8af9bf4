"""What the page tells its reader to do, and that each figure on it has one value."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from autotune.cli.views.output import print_findings
from autotune.core.capacity import Targets
from autotune.core.messages.finding import finding
from autotune.core.messages.message import Message
from autotune.core.outcome import Gain, Knob, SteadyTraffic, WorstCase
from autotune.core.step_times import StepTimes, TimedShape
from autotune.report.html import render_report
from autotune.report.sections.fleet_texts import saving_texts
from autotune.report.sections.knobs import knobs_of
from autotune.report.sections.summary import with_flags
from tests.report import studies
from tests.report.page import disagreements, parse

FOLDER = Path("study")


def page_with(source="predicted", spec=None, outcome=None, **pick):
    study = studies.finished(FOLDER, source, size=3)
    picks = {"recommended": study.config("recommended").but(**pick)}
    changed = study.outcome.but(picks=picks, **outcome or {})
    return parse(render_report(replace(study, spec=study.spec.but(**spec or {}), outcome=changed)))


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("prompt_bucket_returns_nan", "Corrupts output."),
        ("does_not_fit", "Will not start."),
        ("traffic_unwarmed", "Stalls on your traffic."),
        ("prompt_shapes_uncovered", "Would stall once on a request that your trace lacks."),
    ],
)
def test_the_page_and_the_terminal_say_what_a_finding_means_in_the_same_words(code, words, capsys):
    found = finding(code, "Why.")
    print_findings([found], traced=True)
    assert capsys.readouterr().out == f"error [{code}] {words} Why.\n"
    page = page_with(unsafe=(found,))
    assert f"{words} Why." in page.get("checks").text
    assert f"It {words.lower()}" in page.get("risks").text


def test_a_gap_reads_the_same_whether_or_not_it_bars_a_pick():
    result = studies.result(4210, 118, 4.2, 41).but(
        findings=(finding("prompt_shapes_uncoverable", "A gap."),)
    )
    _, baseline, pick, named = page_with(result=result).get("comparison").rows()
    assert ["would stall once" in row[0] for row in (baseline, pick, named)] == [False, True, True]


def test_a_pick_that_the_trace_stalls_says_so_although_no_config_avoids_it():
    remark = Message("unwarmable_shapes", "This release cannot warm 1 of this workload's shapes.", shapes=1)
    assert page_with(remarks=(remark,)).get("comparison").rows()[2][0].endswith("stalls on your traffic")


def test_the_worst_case_and_the_engines_faults_are_on_the_first_screen():
    traffic = SteadyTraffic(concurrency=1, prompt_tokens=9, output_tokens=9)
    worst = WorstCase(slowdown=0.3, traffic=traffic, traffic_slowdown=0.2, within_bound=False)
    result = studies.result(4210, 118, 4.2, 41).but(findings=(finding("shared_prefix_leaks", "It leaks."),))
    risks = page_with(worst_case=worst, result=result).get("risks").text
    assert "at most 30.0% slower than today (predicted). That is past your" in risks
    assert "1 known fault. Under some loads it can corrupt output. Details" in risks


def test_a_pick_past_the_bound_gets_no_command_to_deploy_it():
    first = page_with(outcome={"verdict": Message("past_bound", "Keep it.")}).get("verdict")
    assert first.text.startswith("Keep today's settings") and not first.of_class("command")


def test_a_noisy_measurement_is_not_green_and_advises_no_switch():
    gain = Gain(value=0.2, low=-0.4, high=0.8, source="measured", noise=0.42)
    first = page_with("measured", outcome={"noise": 0.42}, gain=gain).get("verdict")
    assert first.text.startswith("Measure again") and "too noisy to tell +20.0%" in first.text
    assert "measured" not in first.of_class("provenance")[0].attributes["class"]
    assert "--study study-again" in first.of_class("command")[0].text


def test_the_saving_has_a_range_from_the_cards_speed_and_from_the_gain():
    row = studies.finished(FOLDER, size=0).capacity.main.but(burst_factor=None, card_price=2)
    baseline = row.but(requests_per_second=10, requests_per_second_high=20, requests_per_second_low=5)
    pick = row.but(requests_per_second=12.5, requests_per_second_high=25, requests_per_second_low=6.25)
    # 10 cards against 8; on slow cards 20 against 16; and with no gain, as many.
    texts = saving_texts(pick, baseline, 100, [0.8])
    assert (texts["saving"], texts["saving-range"]) == ("2,920", "Likely 0 to 5,840.")


def test_a_knob_has_a_direction_a_present_and_a_best_value_and_is_a_setting():
    knob = Knob(name="--max-num-seqs", throughput=0.1, warmup_seconds=30, graph_memory_gib=0, summary="")
    knob = knob.but(directions=("up", "down", "none"), baseline_value=64, best_value=128)
    (row,) = knobs_of([knob, knob.but(name="placed decode buckets", code="placed_buckets")]).table.rows
    assert [cell.text for cell in row.cells[1:]] == ["64", "128", "rises by 10.0%", "falls by 30 s"]


def test_targets_a_mix_and_a_probe_each_show():
    shape = TimedShape(
        phase="decode", shape=(8, 1, 64), seconds=0.02, noise=0.01, samples=9, predicted_seconds=0.01
    )
    page = page_with(
        spec={"targets": Targets(ttft_p99_ms=2000)},
        outcome={"step_times": StepTimes(source="measured", shapes=(shape,))},
        result=studies.result(4210, 118, 4.2, 41).but(requests_per_second=4.5),
        workload_gains={"chat": Gain(value=0.07, low=0.05, high=0.09)},
    )
    assert [row[2] for row in page.get("comparison").rows()[1:3]] == ["misses them", "4.5"]
    assert "Requests served predicted +5.2%" in page.get("verdict").text
    assert page.get("mix").rows()[1] == ["chat", "+7.0% +5.0% to +9.0%"]
    assert page.get("step_times").rows()[1] == ["decode (8, 1, 64)", "20 \N{PLUS-MINUS SIGN}1.0%", "10"]


def test_a_pooling_model_is_rated_in_requests():
    baseline = studies.candidate(0)
    pooling = baseline.but(settings=baseline.settings.but(extra_args=("--runner", "pooling")))
    page = page_with(spec={"baseline": pooling})
    for section in ("verdict", "options", "tradeoffs", "latency", "trials", "about"):
        assert not re.search("tokens/s|utput token|TPOT (median|p99)", page.get(section).text), section
    assert "Cost of a million requests" in page.get("capacity").text


@pytest.mark.parametrize("state", ["predicted", "measured", "running", "only-failures"])
def test_no_figure_has_two_values(state):
    assert disagreements(parse(render_report(studies.STATES[state](FOLDER)))) == {}


def test_no_saving_is_claimed_from_stalls_that_end():
    first = page_with(gain=Gain(value=0.05, low=0.03, high=0.08, unstalled=0.007)).get("verdict").text
    assert "Saving" not in first and "+0.7% once today's stalls are over" in first


def test_a_changed_command_has_each_flag_once_and_before_the_engines_own():
    command = ["autotune", "sweep", "--study", "a", "--trials", "6", "--", "--enable-lora"]
    changed = with_flags(command, {"--study": "b", "--iterations": "9"})
    assert " ".join(changed) == "autotune sweep --study b --trials 6 --iterations 9 -- --enable-lora"
