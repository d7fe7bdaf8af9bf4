"""The process group, its record, the watchdog and the log."""

import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.core.errors import RunError
from autotune.core.spec import BenchmarkSettings
from autotune.measure.process.cleanup import EngineRecord, ProcessId, identify, stop_leftovers, this_machine
from autotune.measure.process.engine_log import EngineLog
from autotune.measure.process.engine_process import EngineProcess, running
from autotune.measure.process.group import members, stop_group
from autotune.measure.process.launch import Launch
from autotune.measure.process.watchdog import Watchdog, Work
from tests.measure.support import candidate, wait_for
from tests.support import ROOT

STUBBORN = ["sh", "-c", "trap '' TERM; sleep 100 & echo up; sleep 100"]
COORDINATOR = """
import sys, time
from pathlib import Path
from autotune.measure.process.engine_process import running
from tests.measure.test_supervision import launch_in
with running(launch_in(Path(sys.argv[1])), ["sh", "-c", "sleep 100 & echo up; sleep 100"]):
    time.sleep(100)
"""


def launch_in(folder):
    scratch = folder / "autotune-recipes-test"
    scratch.mkdir(exist_ok=True)
    return Launch(candidate(device="cpu"), BenchmarkSettings(), folder / "trial", scratch)


def leader_in(folder):
    return json.loads((folder / "trial/process.json").read_text())["keeper"]["pid"]


@pytest.fixture
def stray():
    """A process that leads a session, as a supervisor does."""
    process = subprocess.Popen(["sleep", "100"], start_new_session=True)
    yield process
    process.kill()
    process.wait()


def write_record(folder, keeper, **changes):
    dead = ProcessId(pid=os.getpid(), started=-1)
    record = EngineRecord(
        machine=this_machine(), coordinator=dead, keeper=keeper, mark="m", scratch=str(folder)
    )
    (folder / "process.json").write_text(record.but(**changes).model_dump_json())


def test_no_engine_starts_before_it_is_on_record(tmp_path):
    engine = EngineProcess(launch_in(tmp_path), ["touch", str(tmp_path / "started")])
    (tmp_path / "trial/process.json").mkdir()
    time.sleep(0.3)
    with pytest.raises(RunError, match="Cannot write"):
        engine.begin()
    engine.stop()
    assert not (tmp_path / "started").exists()


def test_a_group_that_ignores_sigterm_is_killed_and_nothing_else_is(tmp_path, stray):
    with running(launch_in(tmp_path), STUBBORN) as engine:
        wait_for(lambda: engine.log.last_line == "up")
        leader = leader_in(tmp_path)
        assert len(members(leader)) >= 3
        assert stop_group(leader, grace_seconds=0.1) and not members(leader)
    assert stray.poll() is None


@pytest.mark.parametrize("supervisor_too", [False, True])
def test_nothing_outlives_a_killed_coordinator(tmp_path, supervisor_too):
    log = tmp_path / "trial/engine.log"
    with subprocess.Popen([sys.executable, "-c", COORDINATOR, tmp_path], cwd=ROOT) as coordinator:
        try:
            wait_for(lambda: log.exists() and log.read_text())
            leader = leader_in(tmp_path)
            assert stop_leftovers(tmp_path) == [] and members(leader), "a live run's engine is left alone"
            if supervisor_too:
                os.kill(leader, signal.SIGKILL)
        finally:
            coordinator.kill()
    if supervisor_too:
        assert members(leader)
        assert "Stopped the engine" in stop_leftovers(tmp_path)[0]
    wait_for(lambda: not members(leader), 10)
    assert not (tmp_path / "autotune-recipes-test").exists()


def test_a_leftover_is_stopped_by_its_recorded_identity(tmp_path, stray):
    write_record(tmp_path, identify(stray.pid))
    assert len(stop_leftovers(tmp_path)) == 1 and stray.wait(5) == -signal.SIGTERM
    assert tmp_path.is_dir() and not (tmp_path / "process.json").exists()


@pytest.mark.parametrize("other", ["started", "boot", "host", "pid_namespace"])
def test_a_process_that_only_has_the_recorded_id_is_left_alone(tmp_path, stray, other):
    keeper = identify(stray.pid)
    if other == "started":
        write_record(tmp_path, keeper.but(started=keeper.started - 0.01))
    else:
        write_record(tmp_path, keeper, machine=this_machine().but(**{other: "another"}))
    notes = stop_leftovers(tmp_path)
    assert psutil.Process(stray.pid).status() != psutil.STATUS_ZOMBIE
    assert bool(notes) == (other in ("host", "pid_namespace"))


def test_an_unreadable_record_is_reported(tmp_path):
    (tmp_path / "process.json").write_text("{")
    assert "Cannot read" in stop_leftovers(tmp_path)[0]
    assert stop_leftovers(tmp_path / "missing") == []


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_stops_the_engine_with_one_message(tmp_path):
    (tmp_path / "trial").mkdir()
    (tmp_path / "trial/engine.log").symlink_to("/dev/full")
    with (
        pytest.raises(RunError, match=r"No space left on device.*finished trials are kept"),
        running(launch_in(tmp_path), ["sh", "-c", "echo up; sleep 100"]) as engine,
    ):
        leader = leader_in(tmp_path)
        wait_for(engine.watch, 10)
    assert not members(leader)


def hung_after(progress, work):
    watchdog = Watchdog(stall_seconds=600, now=0)
    return next((now for now in range(5, 20000, 5) if watchdog.judge(now, progress(now), work(now))), None)


def test_the_watchdog_waits_for_a_busy_engine_but_not_for_ever():
    assert hung_after(lambda now: 0, lambda now: Work(cpu_seconds=now * 0.01)) == 600
    assert hung_after(lambda now: 0, lambda now: Work(bytes_moved=min(now, 900) * 10**8)) == 1500
    assert hung_after(lambda now: 0, lambda now: Work(cpu_seconds=now)) == 6000
    assert hung_after(lambda now: now // 500, lambda now: Work()) is None


class Trickle(io.BytesIO):
    def __init__(self, data, size):
        super().__init__(data)
        self.size = size

    def read(self, _):
        return super().read(self.size)


@given(size=st.integers(1, 40))
def test_a_secret_is_redacted_however_the_output_is_cut(tmp_path_factory, size):
    log = EngineLog(tmp_path_factory.getbasetemp() / "cut.log", ["swordfish-42", "two-lines\nof-a-key"])
    log.follow(Trickle("é=swordfish-42\r\n 1/2\r 2/2\rtwo-lines\nof-a-key\nend swordfish-42".encode(), size))
    expected = "é=[redacted]\r\n 1/2\r 2/2\r[redacted]\n[redacted]\nend [redacted]"
    assert log.path.read_bytes().decode() == expected


def test_what_a_stuck_engine_keeps_printing_is_not_progress(tmp_path):
    log = EngineLog(tmp_path / "engine.log", [])
    lines = [
        f"INFO 01-01 10:00:{second} {text}\n"
        for second in range(10, 20)
        for text in (
            f"Avg prompt throughput: 0.0 tokens/s, Running: {second} reqs",
            "Still waiting for rank 1",
        )
    ]
    log.follow(io.BytesIO("".join(lines).encode()))
    assert log.progress_count == 1
