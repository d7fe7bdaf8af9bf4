import random
import time
from pathlib import Path

import pytest

from autotune.study import store
from tests.measure.support import wait_for
from tests.support import autotune
from tests.sweep.support import QUICK, SMALL, finished_trials, in_background

pytestmark = pytest.mark.slow
STUDY = Path("study")


def test_twenty_kills_lose_and_repeat_no_trial_and_leave_no_engine(host):
    rig, dice, kept = host(cards=2, sleep=0.5), random.Random(0), {}
    # Named configs keep the study from ending before the last kill.
    configs = "".join(
        f"[configs.c{each}]\nVLLM_DECODE_BLOCK_BUCKET_LIMIT = {each}\nRUN = {each}\n" for each in range(4, 34)
    )
    Path("study.toml").write_text(configs)
    command = ("sweep", "study.toml", *QUICK, "--study", STUDY, "--trials", 33)
    for _ in range(20):
        sweep, awaited = in_background(*command), len(rig.starts()) + dice.choice((0, 1, 1, 2, 3))
        wait_for(lambda n=awaited, sweep=sweep: len(rig.starts()) >= n or sweep.poll() is not None, 120)
        time.sleep(dice.uniform(0, 1.5))
        assert sweep.poll() is None
        sweep.kill()
        sweep.wait()
        assert kept.items() <= finished_trials(STUDY).items()
        kept = finished_trials(STUDY)
    assert kept
    before = len(rig.starts())
    assert autotune(*command).code == 0
    trials = store.load_trials(STUDY)
    assert kept.items() <= finished_trials(STUDY).items()
    assert len(rig.starts()) - before == len(trials) - len(kept)
    firsts = [trial.candidate.id for trial in trials if trial.purpose != "confirm"]
    assert len(firsts) == len(set(firsts)) >= 30
    assert all(trial.result.ok for trial in trials)
    assert rig.running() == [] and rig.clashes() == []


def test_trials_share_the_jobs_cards_and_finalists_are_confirmed_alone(host, monkeypatch):
    rig = host(cards=8, sleep=2.0)
    monkeypatch.setenv("HABANA_VISIBLE_MODULES", "2,3,5,6")
    assert autotune("sweep", *SMALL, "--strategies", "lin,file", "--study", STUDY, "--trials", 10).code == 0
    study = store.load_study(STUDY)
    used = {card for start in rig.starts() for card in start.cards}
    assert len(used) > 1 and used <= {2, 3, 5, 6} and rig.clashes() == []
    assert any(trial.shared_host for trial in study.trials)
    confirmations = [trial for trial in study.trials if trial.purpose == "confirm"]
    assert not any(trial.shared_host for trial in confirmations)
    assert study.config("recommended").candidate in [trial.candidate for trial in confirmations]
