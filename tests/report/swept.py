"""The inputs of the sweeps in conftest.py, and how tests share a sweep."""

import fcntl
import os
import pickle

import pytest

from tests.standin.rig import install
from tests.support import ROOT, autotune

TRACE = ROOT / "studies" / "example-trace.csv"
EXAMPLE = ROOT / "studies" / "example.toml"
INJECTED = "touch injected"  # what stands after each name's line break
_NAME = f"=a\"b'c$(touch injected)`touch injected`[bold]<script>alert(1)\n{INJECTED} #"
HOSTILE_MODEL = f"{_NAME}</script>model"
HOSTILE_TRACE = f"{_NAME}trace.csv"
HOSTILE_STUDY = f"{_NAME}study"


def swept_once(tmp_path_factory, name, *args, study="study", prepare=None, host=None, code=0):
    """The study's path and what was printed. The sweep runs once in a test run, whichever worker asks."""
    root = tmp_path_factory.getbasetemp()
    folder = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / f"swept-{name}"
    folder.mkdir(exist_ok=True)
    printed = folder / "printed.pickle"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not printed.exists():
            printed.write_bytes(pickle.dumps(_sweep(folder, ("--study", study, *args), prepare, host)))
    ran = pickle.loads(printed.read_bytes())
    assert ran.code == code, ran.stderr
    return folder / study, ran


def _sweep(folder, args, prepare, host):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name in [name for name in os.environ if name.startswith(("VLLM_", "PT_HPU_"))]:
            patch.delenv(name)
        if prepare:
            prepare(folder)
        rig = install(folder, **host).activate(patch) if host else None
        try:
            return autotune("sweep", "--mode", "measure" if rig else "predict", *args)
        finally:
            if rig:
                rig.stop_all()
