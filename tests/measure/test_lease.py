import pytest

from autotune.measure.host.cards import Card, list_cards
from autotune.measure.host.lease import lease_env, wrong_cards
from autotune.measure.host.pool import cards_needed
from tests.measure.support import candidate, trial
from tests.standin.rig import Fault


def cards(*used_mib):
    return [Card(7 - module, module, used_mib=used) for module, used in enumerate(used_mib)]


def test_only_a_lone_card_is_named_by_its_module_id():
    host = cards(768, 768, 768)
    assert lease_env(host[2:]) == {"HABANA_VISIBLE_MODULES": "2", "HLS_MODULE_ID": "2"}
    assert lease_env(host[:2]) == {"HABANA_VISIBLE_MODULES": "0,1"}
    assert lease_env([Card(0)]) == {}


@pytest.mark.parametrize(
    ("used_mib", "wrong"),
    [
        ((98304, 98304, 768), False),
        ((98304, 98304, 98304), False),  # another job or trial has started too
        ((768, 768, 768), False),  # an hl-smi that sees no memory in use
        ((None, None, 98304), False),
        ((), False),  # hl-smi does not answer
        ((98304, 768, 98304), True),
    ],
)
def test_only_a_leased_card_that_stays_idle_is_an_alarm(used_mib, wrong):
    assert bool(wrong_cards(cards(768, 768), cards(*used_mib))) == wrong


def test_data_parallel_replicas_need_cards_too():
    assert cards_needed(candidate(tensor_parallel_size=2, extra_args=("--data-parallel-size", "4"))) == 8


def test_a_module_id_that_the_user_set_is_the_jobs_only_card(host, monkeypatch):
    host(cards=4)
    monkeypatch.setenv("HLS_MODULE_ID", "2")
    assert [card.id for card in list_cards()] == [2]


def test_a_trial_runs_on_its_own_card_though_others_are_free(host, tmp_path, monkeypatch):
    rig = host(cards=4, busy=(1,))
    monkeypatch.setenv("HABANA_VISIBLE_MODULES", "3")
    assert trial(tmp_path, benchmark="serve").result.ok
    assert rig.starts()[0].cards == [3]


def test_an_engine_on_another_card_is_stopped(host, tmp_path, monkeypatch):
    host(cards=4, faults=[Fault("ignores_lease")])
    monkeypatch.setenv("HABANA_VISIBLE_MODULES", "3")
    result = trial(tmp_path, benchmark="serve").result
    assert result.status == "not_applied" and "module 3 stayed idle (in use: module 0)" in result.error


@pytest.mark.slow
def test_it_is_stopped_before_its_warm_up_ends(host, tmp_path, monkeypatch):
    host(cards=2, faults=[Fault("ignores_lease")], sleep=600)
    monkeypatch.setenv("HABANA_VISIBLE_MODULES", "1")
    assert trial(tmp_path, benchmark="latency").result.status == "not_applied"
