"""The plan's claims, checked by replaying the traffic again."""

import math

import pytest

from autotune.capacity.plan import default_capacity, plan_capacity
from autotune.core.capacity import Targets
from autotune.core.result import Result
from autotune.core.traffic import Load
from autotune.predict.predictor import Predictor
from autotune.search.rate.traffic import planning_workloads
from autotune.workload.fixed import fixed_workload
from tests.capacity.studies import bursty, make_study
from tests.replay.cases import chatty, workload_of

TARGETS = Targets(ttft_p99_ms=1000, tpot_p99_ms=40)


def meets(study, workload, name, rate, targets):
    predictor, candidate = Predictor(study.spec.model, workload), study.config(name).candidate
    point = predictor.replay(candidate, Load(kind="rate", value=rate)).point
    return (
        point.ttft_ms.p99 <= (targets.ttft_p99_ms or math.inf)
        and point.tpot_ms.p99 <= (targets.tpot_p99_ms or math.inf)
        and rate <= predictor.replay(candidate).point.requests_per_second
    )


@pytest.mark.parametrize(
    ("rate", "targets", "limit"),
    [
        (100, TARGETS.but(ttft_p99_ms=3000), "tpot"),
        (333, Targets(ttft_p99_ms=250), "ttft"),
        (2500, Targets(tpot_p99_ms=20), "tpot"),
        (60, Targets(), "throughput"),
    ],
)
def test_the_planned_fleet_meets_the_targets_and_one_replica_fewer_does_not(study, rate, targets, limit):
    plan = plan_capacity(study, rate, targets)
    assert [row.name for row in plan.configs] == ["baseline", "recommended"]
    for row in plan.configs:
        replicas = row.fleet(rate).expected.replicas
        assert meets(study, bursty(), row.name, row.requests_per_second, targets)
        assert meets(study, bursty(), row.name, rate / replicas, targets)
        assert not meets(study, bursty(), row.name, rate / (replicas - 1), targets)
        assert row.limited_by == limit


def test_low_and_high_counts_surround_the_plan(study):
    fleet = plan_capacity(study, 500, TARGETS).main.fleet(500)
    assert fleet.low.replicas < fleet.expected.replicas < fleet.high.replicas
    assert fleet.high.nodes == math.ceil((fleet.high.replicas + fleet.high.spares) / 8)


def test_impossible_targets_come_with_the_nearest_possible_ones(study):
    row = plan_capacity(study, 10, Targets(ttft_p99_ms=5, tpot_p99_ms=100)).main
    nearest = row.nearest_targets
    assert row.fleet(10) is None
    assert "impossible" in row.problem
    assert nearest.tpot_p99_ms == 100
    assert plan_capacity(study, 10, nearest).main.fleet(10)
    assert plan_capacity(study, 10, nearest.but(ttft_p99_ms=0.95 * nearest.ttft_p99_ms)).main.problem


def test_devices_and_sizes_are_compared_at_their_own_prices(study):
    prices = {"gaudi2": 1.0, "gaudi3": 2.0}
    plan = plan_capacity(
        study, 100, TARGETS, devices=list(prices), tensor_parallel_sizes=[1, 3], card_price=prices
    )
    rows = {(row.device, row.cards_per_replica): row for row in plan.configs if row.compared}
    assert set(rows) == {("gaudi2", 1), ("gaudi2", 3), ("gaudi3", 3)}
    older = rows["gaudi2", 1]
    assert older.requests_per_second < plan.main.requests_per_second
    assert (older.card_price, plan.main.card_price) == (1, 2)
    assert any("on Gaudi 2 rests on thin evidence" in caveat for caveat in plan.caveats)
    assert "cannot be divided over 3 cards" in rows["gaudi3", 3].problem


def test_a_pinned_cache_is_not_carried_to_other_cards(tmp_path):
    study = make_study(tmp_path / "study", bursty(), with_pick=False, kv_blocks=40)
    pinned, doubled = plan_capacity(study, 100, tensor_parallel_sizes=[2]).configs
    assert doubled.requests_per_second > 3 * pinned.requests_per_second
    assert doubled.fleet(100).expected.cards == 2 * doubled.fleet(100).expected.replicas


def test_a_measured_start_sets_the_time_until_a_replica_serves(tmp_path):
    measured = Result(source="measured", startup_seconds=1.0)
    study = make_study(tmp_path / "study", bursty(), baseline_result=measured)
    plan = plan_capacity(study, 100, TARGETS)
    quick, slow = plan.configs
    assert (plan.source, quick.ready_source, slow.ready_source) == ("predicted", "measured", "predicted")
    assert quick.ready_seconds == 1
    assert quick.fleet(100).expected.spares < slow.fleet(100).expected.spares


def test_a_config_that_failed_on_the_card_gets_no_fleet(tmp_path):
    failed = Result(source="measured", status="out_of_memory", error="Allocation failed.")
    study = make_study(tmp_path / "study", bursty(), baseline_result=failed, with_pick=False)
    row = plan_capacity(study, 100).main
    assert (row.fleet(100), row.problem) == (None, "It does not run (measured): Allocation failed.")


@pytest.mark.parametrize("workload", [chatty(20), fixed_workload(512, 64, 8)], ids=["short", "fixed"])
def test_a_short_workload_is_repeated_and_has_unknown_spares(tmp_path, workload):
    plan = plan_capacity(make_study(tmp_path / "study", workload, with_pick=False), 100, TARGETS)
    assert plan.requests_replayed >= 2000
    assert plan.main.fleet(100).expected.spares is None
    assert any("Spares are unknown" in note for note in plan.notes)


def test_repeating_a_workload_adds_no_prefix_hits():
    [repeated, _], _ = planning_workloads(workload_of([(256, 4)] * 2, chunks=[[0, 1], [0, 2]]), 1e9, 0)
    assert repeated.prefixes.ids[:8].tolist() == [0, 1, 0, 2, 3, 4, 3, 5]


def test_a_long_workload_is_sampled_and_the_plan_says_so():
    [sampled], [note] = planning_workloads(chatty(20000), 5e6, 0)
    assert 1000 <= len(sampled) < 5000
    assert f"sample of {len(sampled):,}" in note


def test_the_default_plan_is_for_the_traces_own_rate_and_is_possible(study):
    plan = default_capacity(study)
    assert plan.request_rate == pytest.approx(study.spec.workload.requests_per_second, rel=0.1)
    assert plan.main.fleet(plan.request_rate).expected.replicas == 1
    assert "targets are defaults" in plan.notes[0]


def test_precisions_are_compared_as_devices_are(tmp_path):
    study = make_study(tmp_path / "study", bursty(), with_pick=False)
    plan = plan_capacity(study, 100, TARGETS, precisions=["bf16", "fp8"])
    own, other = plan.configs
    assert (own.precision, other.precision, other.name) == ("bf16", "fp8", "baseline on 1 x gaudi3 in fp8")
    assert other.requests_per_second > own.requests_per_second
    assert "fp8_needs_scales" in {note.code for note in plan.notes}
