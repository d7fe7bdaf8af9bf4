"""Studies made by real sweeps. Each costs seconds, so the tests share them."""

import functools
import json

import pytest

from tests.report.swept import EXAMPLE, HOSTILE_MODEL, HOSTILE_STUDY, HOSTILE_TRACE, TRACE, swept_once
from tests.standin.rig import Fault
from tests.support import LLAMA_8B, ROOT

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
    return functools.partial(swept_once, tmp_path_factory)


@pytest.fixture(scope="session")
def august(sweep):
    return sweep("august", ROOT / "studies" / "august-2024.toml")[0]


@pytest.fixture(scope="session")
def predicted(sweep):
    return sweep("example", EXAMPLE)[0]


@pytest.fixture(scope="session")
def batch_timed(sweep):
    """On the stand-in, under the latency benchmark, with one start that runs out of memory."""
    flags = ("--max-num-seqs", 16, "--strategies", "file", "--benchmark", "latency", "--trials", 4)
    host = {"faults": [Fault("out_of_memory", starts=(3,))]}
    return sweep("batch-timed", "--model", LLAMA_8B, "--workload", TRACE, *flags, host=host)[0]


@pytest.fixture(scope="session")
def all_failed(sweep):
    flags = ("--input-len", 300, "--output-len", 40, "--batch-size", 6, "--strategies", "file", "--trials", 2)
    return sweep(
        "all-failed", "--model", LLAMA_8B, *flags, host={"faults": [Fault("out_of_memory")]}, code=1
    )[0]


@pytest.fixture(scope="session")
def hostile_sweep(sweep):
    def prepare(folder):
        (folder / HOSTILE_MODEL).mkdir(parents=True)
        (folder / HOSTILE_MODEL / "config.json").write_text(json.dumps(SMALL_MODEL))
        (folder / HOSTILE_TRACE).write_text("".join(TRACE.read_text().splitlines(keepends=True)[:80]))

    flags = ("--max-num-seqs", 8, "--strategies", "file")
    names = ("--model", HOSTILE_MODEL, "--workload", HOSTILE_TRACE)
    return sweep("hostile", *names, *flags, study=HOSTILE_STUDY, prepare=prepare)


@pytest.fixture(scope="session")
def hostile(hostile_sweep):
    return hostile_sweep[0]
