"""Studies made by real sweeps. Each costs seconds, so the tests share them."""

import json
import os

import pytest

from tests.report.swept import HOSTILE_MODEL, HOSTILE_STUDY, HOSTILE_TRACE, TRACE
from tests.standin.rig import Fault, install
from tests.support import LLAMA_8B, ROOT, autotune

SMALL_MODEL = {
    "model_type": "llama",
    "num_hidden_layers": 16,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
}


@pytest.fixture(scope="session")
def sweep(tmp_path_factory):
    """Runs a sweep in a folder of its own, and gives the study's path and what was printed."""

    def run(*args, study="study", prepare=None, host=None, code=0):
        folder = tmp_path_factory.mktemp("swept")
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            for name in [name for name in os.environ if name.startswith(("VLLM_", "PT_HPU_"))]:
                patch.delenv(name)
            if prepare:
                prepare(folder)
            rig = install(folder, **host).activate(patch) if host else None
            try:
                ran = autotune("sweep", "--study", study, "--mode", "measure" if rig else "predict", *args)
            finally:
                if rig:
                    rig.stop_all()
        assert ran.code == code, ran.stderr
        return folder / study, ran

    return run


@pytest.fixture(scope="session")
def august(sweep):
    return sweep(ROOT / "studies" / "august-2024.toml")[0]


@pytest.fixture(scope="session")
def predicted(sweep):
    return sweep(ROOT / "studies" / "example.toml")[0]


@pytest.fixture(scope="session")
def batch_timed(sweep):
    """On the stand-in, under the latency benchmark, with one start that runs out of memory."""
    flags = ("--max-num-seqs", 16, "--strategies", "file", "--benchmark", "latency", "--trials", 4)
    host = {"faults": [Fault("out_of_memory", starts=(3,))]}
    return sweep("--model", LLAMA_8B, "--workload", TRACE, *flags, host=host)[0]


@pytest.fixture(scope="session")
def all_failed(sweep):
    flags = ("--input-len", 300, "--output-len", 40, "--batch-size", 6, "--strategies", "file", "--trials", 2)
    return sweep("--model", LLAMA_8B, *flags, host={"faults": [Fault("out_of_memory")]}, code=1)[0]


@pytest.fixture(scope="session")
def hostile_sweep(sweep):
    def prepare(folder):
        (folder / HOSTILE_MODEL).mkdir(parents=True)
        (folder / HOSTILE_MODEL / "config.json").write_text(json.dumps(SMALL_MODEL))
        (folder / HOSTILE_TRACE).write_text("".join(TRACE.read_text().splitlines(keepends=True)[:80]))

    flags = ("--max-num-seqs", 8, "--strategies", "file")
    names = ("--model", HOSTILE_MODEL, "--workload", HOSTILE_TRACE)
    return sweep(*names, *flags, study=HOSTILE_STUDY, prepare=prepare)


@pytest.fixture(scope="session")
def hostile(hostile_sweep):
    return hostile_sweep[0]
