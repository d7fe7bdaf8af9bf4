import html
import itertools
import math
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.core.messages import wording
from autotune.core.messages.figures import COSTS, in_one_unit
from autotune.core.messages.message import Message
from autotune.core.outcome import Gain
from autotune.core.result import Memory
from autotune.report.charts.canvas import Plot
from autotune.report.charts.scales import cost_scale
from autotune.report.charts.tradeoffs import front
from autotune.report.entries import LOOKS, Entries, entries_of
from autotune.report.sections.checks import groups_of
from autotune.report.sections.comparison import gain_cell
from autotune.report.sections.knobs import knobs_of
from autotune.report.sections.memory import memory_bars
from autotune.report.sections.preset_text import runs_of
from autotune.report.sections.trial_table import trial_table
from autotune.report.trials import MOST_ROWS, listed_rows, trial_rows, trials_frame
from tests.report import studies
from tests.report.page import parse


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9))))
def test_the_front_is_exactly_the_points_that_no_other_beats(points):
    def beaten(a):
        return any(b != a and b[0] <= a[0] and b[1] >= a[1] for b in points)

    assert front(points) == sorted({point for point in points if not beaten(point)})


@given(st.lists(st.just(0.0) | st.floats(0.05, 2e5), min_size=1, max_size=3), st.booleans())
def test_an_axis_holds_every_value_and_has_a_few_distinct_ticks(values, seconds):
    scale = cost_scale("", values, seconds=seconds)
    assert all(0 <= scale.share(value) <= 1 for value in (*values, *scale.ticks))
    assert 1 <= len(set(scale.ticks.values())) == len(scale.ticks) <= 6


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=2, max_size=5))
def test_no_pick_hides_another(points):
    plot = Plot(cost_scale("", [1]), cost_scale("", [1]))
    for point, look in zip(points, LOOKS.values(), strict=False):
        plot.spot(point, look, "", "")
    places = [(float(c.attributes["cx"]), float(c.attributes["cy"])) for c in parse(plot.svg()).all("circle")]
    assert len(places) == len(points)
    assert all(math.dist(a, b) >= 12 for a, b in itertools.combinations(places, 2))


@given(st.lists(st.floats(0, 1e5), min_size=1, max_size=5), st.sampled_from(COSTS))
def test_a_column_has_one_unit(values, cost):
    assert len({re.sub(r"[\d.,]", "", in_one_unit(cost, values).write(value)) for value in values}) == 1


@pytest.mark.parametrize(
    ("share", "text"),
    [(0.052, "+5.2%"), (-0.013, "\N{MINUS SIGN}1.3%"), (-0.0001, "0.0%"), (None, "unknown")],
)
def test_a_change_is_signed_unless_it_rounds_to_nothing(share, text):
    assert wording.change(share) == text


@pytest.mark.parametrize(
    ("value", "text"), [(-0.004, "no measurable difference"), (-0.02, "\N{MINUS SIGN}2.0%")]
)
def test_a_loss_is_shown_from_where_the_verdict_names_it(value, text):
    assert gain_cell(Gain(value=value, low=-0.03, high=-0.002)).text == text


def test_a_range_names_its_unit_once_only_where_that_is_unambiguous():
    assert wording.span("3.10 GiB", "4.00 GiB") == "3.10 to 4.00 GiB"
    assert wording.span("47 s", "4 min 55 s") == "47 s to 4 min 55 s"
    assert wording.span("2 min 00 s", "5 min 00 s") == "2 min 00 s to 5 min 00 s"


def test_graphs_that_outgrow_their_reserve_take_from_the_margin(tmp_path):
    entry = entries_of(studies.finished(tmp_path)).baseline
    memory = Memory(total=100, weights=15, kv_cache=70, graph_reserve=5, margin=10)
    entry = entry.but(result=entry.result.but(memory=memory, graph_memory_gib=8))
    (bar,) = memory_bars(Entries(entry, (), (), ()))
    assert [(part.kind, part.gib) for part in bar.parts[2:]] == [("graphs", 8), ("reserve", 0), ("margin", 7)]
    assert bar.overrun == 3


def test_knobs_are_ranked_and_those_that_shift_nothing_stand_apart(tmp_path):
    knobs = knobs_of(studies.finished(tmp_path).outcome.knobs[::-1])
    ranked = [row.cells[0].text for row in knobs.table.rows]
    assert ranked == ["VLLM_PROMPT_QUERY_BUCKET_STEP", "VLLM_DECODE_BS_BUCKET_STEP"]
    assert list(knobs.idle) == ["VLLM_DECODE_BS_BUCKET_MIN"]


@given(
    st.lists(
        st.sampled_from(["# a", "export A=1", "(1, 128, 0)", "", "x\x0cy", "<a>\r", "HF_TOKEN: ${HF_TOKEN}"])
    ).map("\n".join)
)
def test_a_preset_in_runs_is_the_same_text(preset):
    assert html.unescape("".join(text for _, text in runs_of(preset))) == preset.removesuffix("\n")


@given(st.lists(st.sets(st.sampled_from("abcd")), min_size=1, max_size=4))
def test_each_remark_is_made_once_and_about_exactly_its_configs(remarks):
    plain = entries_of(studies.one_trial(Path())).baseline.but(checked=Message("unchecked", ""))
    entries = [
        plain.but(name=str(i), remarks=tuple(Message(code, code) for code in sorted(own)))
        for i, own in enumerate(remarks)
    ]
    made = [(said, group.entries) for group in groups_of(entries) for said in group.statements]
    assert len(made) == len(set().union(*remarks))
    assert all(list(about) == [entry for entry in entries if said in entry.remarks] for said, about in made)


def test_a_measured_frame_has_a_row_for_each_trial_and_gaps_where_one_failed(tmp_path):
    frame = trials_frame(studies.finished(tmp_path, "measured"))
    assert list(frame["trial"]) == list(range(7))
    assert set(frame["source"]) == {"measured"}
    assert frame.loc[2, ["name", "warmup_seconds", "warmup_seconds_source"]].tolist() == [
        "recommended",
        118,
        "measured",
    ]
    assert frame.loc[2, "VLLM_PROMPT_QUERY_BUCKET_STEP"] == 256
    assert frame.loc[6, "status"] == "out_of_memory"
    assert frame.loc[6, ["buckets", "output_tokens_per_second", "warmup_seconds_source"]].isna().all()


def test_a_predicted_frame_has_the_picks_and_the_screened_configs(tmp_path):
    frame = trials_frame(studies.finished(tmp_path, size=10))
    assert frame["purpose"].value_counts().to_dict() == {"screened": 10, "pick": 4, "baseline": 1, "named": 1}
    assert set(frame["source"]) == {"predicted"}
    assert not frame.set_index("name").loc["one-bucket", "safe"]


def test_a_study_without_trials_gives_an_empty_frame_with_the_usual_columns(tmp_path):
    frame = trials_frame(studies.running(tmp_path, 0))
    assert frame.empty
    assert {"source", "status", "output_tokens_per_second"} <= set(frame.columns)


def test_a_long_table_keeps_the_picks_and_the_front(tmp_path):
    study = studies.finished(tmp_path, size=MOST_ROWS + 200)
    rows = trial_table(listed_rows(trial_rows(study)), entries_of(study)).rows
    assert len(rows) == MOST_ROWS
    assert rows[1].cells[0].text == "recommended"
    on_front = sum(point.on_front and point.safe for point in study.outcome.screened)
    assert sum(row.cells[1].text == "on the front" for row in rows) == on_front
