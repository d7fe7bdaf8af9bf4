import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.capacity.bursts import burst_factor
from autotune.capacity.spares import spares_notes
from autotune.core.capacity import Count, ReplicaCapacity, replicas_for


def poisson(rates, seconds_each, seed=0):
    rng = np.random.default_rng(seed)
    spells = [index + rng.random(rng.poisson(rate * seconds_each)) for index, rate in enumerate(rates)]
    return np.sort(np.concatenate(spells)) * seconds_each


def test_cards_nodes_and_cost_include_the_spares():
    row = ReplicaCapacity(
        name="pick",
        device="gaudi3",
        cards_per_replica=4,
        requests_per_second=10,
        output_tokens_per_request=200,
        burst_factor=1.5,
        card_price=2.0,
    )
    fleet = row.fleet(45)
    assert fleet.expected == Count(replicas=5, spares=2, cards=20, cards_with_spares=28, nodes=4)
    assert fleet.cost_per_hour == 56
    assert fleet.cost_per_million_tokens == pytest.approx(56 / (45 * 200 * 3600 / 1e6))
    assert row.but(card_price=None).fleet(45).cost_per_hour is None


@given(st.integers(1, 10**5), st.floats(1e-3, 1e3))
def test_an_exact_multiple_needs_no_extra_replica(replicas, each):
    assert replicas_for(replicas * each, each) == replicas
    assert replicas_for((replicas + 0.01) * each, each) == replicas + 1


@pytest.mark.parametrize("seed", range(3))
def test_steady_traffic_needs_no_spares(seed):
    assert burst_factor(poisson([20], 3600, seed), 600) < 1.02


def test_a_step_needs_spares_for_its_height():
    # From 100 to 300 a second is a rise by the mean rate.
    assert burst_factor(poisson([100, 300], 900), 300) == pytest.approx(2, abs=0.06)


def test_a_quick_start_follows_a_slow_ramp_with_fewer_spares():
    ramp = poisson(np.linspace(50, 250, 60), 60)
    assert burst_factor(ramp, 60) < 1.1 < 1.5 < burst_factor(ramp, 1800)


@pytest.mark.parametrize("ready_seconds", [0, 300, 310, 1e6])
def test_a_fall_in_the_rate_needs_no_spares(ready_seconds):
    assert burst_factor(poisson([300, 100], 900), ready_seconds) < 1.01


def test_bursts_are_unknown_without_times():
    assert [burst_factor(times, 60) for times in (None, np.zeros(100), np.arange(5.0))] == [None] * 3


@pytest.mark.parametrize(("rise", "saves"), [(1.3, False), (1.05, True)])
def test_the_plan_says_whether_a_quicker_start_saves_spares(rise, saves):
    usual = ReplicaCapacity(
        name="baseline", device="gaudi3", cards_per_replica=1, output_tokens_per_request=100
    ).but(requests_per_second=10, ready_seconds=300, burst_factor=1.3)
    quick = usual.but(name="fastest-start", requests_per_second=8, ready_seconds=100, burst_factor=rise)
    [note] = spares_notes([usual, quick], 200)
    assert note.fields["quicker_start_saves"] == saves
    assert ("each of its replicas serves less" in note) != saves
