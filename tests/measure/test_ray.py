import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from autotune.core.errors import InputError
from autotune.measure.process.group import stop_group
from autotune.measure.ray.cluster import card_groups_in, join_cluster
from autotune.measure.ray.worker import LogTail
from tests.measure.support import wait_for
from tests.support import LLAMA_8B, ROOT

# Loaded by every Python process of the cluster: refuses, and notes, any address but loopback.
TRIPWIRE = """
import os, sys
HERE = (None, "localhost", "127.0.0.1", "::1", os.uname()[1])
def refuse_outside(event, args):
    address = args[1] if event == "socket.connect" else args if event == "socket.getaddrinfo" else None
    if isinstance(address, tuple) and address[0] not in HERE:
        with open(os.path.join(os.environ["HOME"], "outside"), "a") as file:
            print(sys.argv[0], address, file=file)
        raise OSError("only loopback")
sys.addaudithook(refuse_outside)
"""


@pytest.fixture
def on_cluster():
    """Runs a command beside a cluster that loses its worker node, and returns its JSON."""
    unshare = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if not (importlib.util.find_spec("ray") and shutil.which("unshare") and shutil.which("ip")):
        pytest.skip("needs Ray, unshare and ip")
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("cannot make a network namespace")

    def run(rig, *command):
        with tempfile.TemporaryDirectory(prefix="ray") as home:  # short: Ray puts sockets in it
            (Path(home) / "sitecustomize.py").write_text(TRIPWIRE)
            env = {
                **rig.env,
                "HOME": home,
                "RAY_TMPDIR": home,
                "TMPDIR": home,
                "PYTHONPATH": f"{home}{os.pathsep}{ROOT}",
                "RAY_USAGE_STATS_ENABLED": "0",
                "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # every listener on loopback
                "RAY_AUTH_MODE": "disabled",
            }
            program = [*unshare, sys.executable, "-m", "tests.measure.ray_cluster", rig.home, sys.executable]
            with subprocess.Popen(
                [*program, *command], env=env, cwd=home, stdout=subprocess.PIPE, start_new_session=True
            ) as cluster:
                try:
                    output = cluster.communicate(timeout=240)[0]
                finally:
                    stop_group(cluster.pid, grace_seconds=2)
            outside = Path(home) / "outside"
            assert not outside.exists(), outside.read_text()
        assert cluster.returncode == 0
        wait_for(lambda: not rig.running(), 20)
        return json.loads(output)

    return run


@pytest.mark.slow
def test_a_study_finishes_although_its_worker_node_is_killed(host, on_cluster, tmp_path):
    rig, study = host(cards=2, sleep=4, echo_secrets=True), tmp_path / "study"
    command = ["-m", "autotune", "sweep", "--ray", "ADDRESS", "--study", study, "--trials", "4", "--json"]
    command += ["--model", LLAMA_8B, "--engine", "plugin-0.26", "--device", "gaudi3", "--max-num-seqs", "8"]
    command += ["--input-len", "200", "--output-len", "8", "--batch-size", "4"]
    found = on_cluster(rig, *command, "--env", "HF_TOKEN=a-given-token")
    assert found["source"] == "measured" and found["picks"]["recommended"]["status"] == "ok"
    assert {trial["status"] for trial in found["trials"]} == {"ok"}
    assert len(rig.starts()) == found["engine_starts"] + 1 and not rig.clashes()
    logs = [path.read_text() for path in study.glob("trials/*/engine.log")]
    assert len(logs) == len(found["trials"]) > 1
    assert all(log.count("Warmup finished") == 1 and "[redacted]" in log for log in logs)
    assert not any(b"a-given-token" in path.read_bytes() for path in study.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "address", ["local", "", "auto", "ray://127.0.0.1:10001", "127.0.0.1", "127.0.0.1:port"]
)
def test_no_address_makes_autotune_start_a_cluster(address, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    monkeypatch.setitem(sys.modules, "ray", None)  # so that this test cannot reach Ray even if it fails
    with pytest.raises(InputError, match="not the address of a running cluster"):
        join_cluster(address)


def test_a_trial_needs_all_its_cards_on_one_living_node():
    nodes = [
        {"Alive": alive, "Resources": {"HPU": cards}}
        for alive, cards in ((True, 3.0), (True, 1.0), (False, 8.0))
    ]
    assert [card_groups_in(nodes, size) for size in (1, 2, 4)] == [4, 1, 0]


def test_a_renamed_log_is_sent_again_under_its_new_name(tmp_path):
    tail, log = LogTail(tmp_path), tmp_path / "engine.log"
    log.write_text("one")
    assert tail.read() == (("engine.log", 0, b"one"),) and tail.read() == ()
    log.rename(tmp_path / "engine.other.log")
    log.write_text("second")
    assert tail.read() == (("engine.log", 0, b"second"), ("engine.other.log", 0, b"one"))
