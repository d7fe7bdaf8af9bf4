import threading
import time
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.core.errors import InputError
from autotune.core.spec import BenchmarkSettings
from autotune.measure.failure import EngineFailure, Stopped
from autotune.measure.host.cards import Card, list_cards
from autotune.measure.host.pool import CardPool, card_groups, open_pool
from tests.measure.support import candidate, job_for, runner_for, wait_for


def groups_of(modules, size):
    return [[card.id for card in group] for group in card_groups([Card(m, m) for m in modules], size)]


def test_groups_follow_the_wiring_where_the_given_cards_allow():
    assert groups_of(range(8), 4) == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert groups_of([1, 2, 3, 4], 2) == [[2, 3]]
    assert groups_of([1, 2], 2) == [[1, 2]]


@given(st.sets(st.integers(0, 15)), st.integers(1, 8))
def test_groups_are_whole_disjoint_and_found_whenever_there_are_enough_cards(modules, size):
    groups = groups_of(sorted(modules), size)
    used = [module for group in groups for module in group]
    assert len(set(used)) == len(used) == size * len(groups) and set(used) <= modules
    assert bool(groups) == (len(modules) >= size)


def test_cards_without_module_ids_take_one_trial_at_a_time():
    assert len(card_groups([Card(0), Card(1)], 1)) == 1


def test_only_free_cards_of_this_job_are_leased(host, monkeypatch):
    host(cards=8, busy=(2,))
    monkeypatch.setenv("HABANA_VISIBLE_MODULES", "2,3,5")
    pool = open_pool(candidate(), BenchmarkSettings())
    with pool.lease(1) as one, pool.lease(1) as other:
        assert (pool.slots(1), one[0].id, other[0].id) == (2, 3, 5)
    with pytest.raises(InputError, match="needs 4 cards, and this job has 3"):
        open_pool(candidate(tensor_parallel_size=4), BenchmarkSettings())


def test_two_studies_on_a_host_never_lease_the_same_card(host):
    host(cards=1)
    first, second = (CardPool(list_cards(), {}, release_seconds=0) for _ in range(2))
    with first.lease(1), pytest.raises(EngineFailure) as refused, second.lease(1):
        pass
    assert refused.value.status == "device_unavailable"
    with second.lease(1) as cards:
        assert cards[0].id == 0


def test_waiting_for_a_card_ends_when_the_runner_stops(host):
    host(cards=1, busy=(0,))
    stop = threading.Event()
    stop.set()
    with pytest.raises(Stopped), open_pool(candidate(), BenchmarkSettings()).lease(1, stop):
        pass


def test_closing_the_runner_stops_its_engines(host, tmp_path):
    rig = host(sleep=60)
    with runner_for(candidate()) as runner:
        running, queued = (runner.submit(job_for(tmp_path, candidate(), number)) for number in range(2))
        wait_for(rig.running)
    assert isinstance(running.exception(), Stopped) and queued.cancelled()
    assert not rig.running() and not list(tmp_path.rglob("process.json"))


@pytest.mark.slow
def test_sixteen_trials_on_eight_cards_take_a_quarter_of_the_time_and_never_share_a_card(host, tmp_path):
    sleep, config = 12, candidate()
    rig = host(cards=8, sleep=sleep, release_seconds=0.5)
    began = time.monotonic()
    with runner_for(config) as runner:
        futures = [runner.submit(job_for(tmp_path, config, number)) for number in range(16)]
        runs = [future.result(170) for future in futures]
    took = time.monotonic() - began
    print(f"16 trials on 8 cards: {took:.1f} s; on one card their sleep alone is {16 * sleep} s")
    assert all(run.result.ok and run.attempts == 1 and run.shared_host for run in runs)
    assert not rig.clashes()
    for card in range(8):
        turns = sorted((start.started, start.ended) for start in rig.starts() if start.cards == [card])
        assert turns and all(before[1] < after[0] for before, after in pairwise(turns))
    assert took <= 16 * sleep / 4


@pytest.mark.slow
def test_tensor_parallel_trials_get_a_pair_each(host, tmp_path):
    rig, config = host(cards=4, sleep=1), candidate(tensor_parallel_size=2)
    with runner_for(config) as runner:
        runs = [
            future.result(60) for future in [runner.submit(job_for(tmp_path, config, n)) for n in range(3)]
        ]
        alone = runner.submit(job_for(tmp_path, config, 3)).result(60)
    assert {run.cards for run in runs} == {(0, 1), (2, 3)} and not rig.clashes()
    assert runs[0].shared_host and not alone.shared_host and alone.result.ok
