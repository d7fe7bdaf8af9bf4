from pathlib import Path

import pytest

from autotune.core.errors import InputError
from autotune.inputs.options import Options
from autotune.inputs.study_file import overlaid, read_study_file
from autotune.sweep.request import make_request
from tests.support import ROOT

CLEAN = """model = "org/name"
max_num_seqs = [64, 128]
enable_prefix_caching = false
max_warmup = "5m"
strategies = ["lin", "file"]

[ranges]
VLLM_DECODE_BS_BUCKET_STEP = [8, 32]

[configs.mine]
VLLM_CONTIGUOUS_PA = "true"
"""
SAVED = {
    "Windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "flag spelling": CLEAN.replace("max_num_seqs", "Max-Num-Seqs").encode(),
    "Python's booleans": CLEAN.replace("false", "False").replace('"true"', "True").encode(),
    "curly quotes": CLEAN.replace('"5m"', "\u201c5m\u201d").encode(),
    "a list as text": CLEAN.replace('["lin", "file"]', '"LIN, file"').encode(),
    "in a code fence": f"```toml\n{CLEAN}```\n".encode(),
    "small letters": CLEAN.lower().encode(),
}


def read(data):
    Path("study.toml").write_bytes(data)
    return read_study_file("study.toml")


@pytest.mark.parametrize("data", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(data):
    assert read(data) == Options(
        model="org/name",
        enable_prefix_caching=False,
        max_num_seqs=[64, 128],
        max_warmup="5m",
        strategies=["lin", "file"],
        ranges={"VLLM_DECODE_BS_BUCKET_STEP": [8, 32]},
        configs={"mine": {"VLLM_CONTIGUOUS_PA": "true"}},
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "is empty"),
        ("model = llama", "not valid TOML"),
        ('modle = "x"', "Did you mean mode or model"),
        ('trials = "many"', "trials = 'many' is not valid"),
        ("seed = 1\nSEED = 2", "twice"),
        ("format_version = 2", "Upgrade"),
        ('workload = "C:\\traces\\new.csv"', "forward slashes"),
        ('[configs.mine]\nmax_warmup = "5m"', "above the first"),
        ('[env]\nmodel = "x"', "above the first"),
    ],
)
def test_a_mistake_is_named(text, said):
    with pytest.raises(InputError, match=said):
        read(text.encode())


def test_flags_win_and_tables_merge():
    filed = Options(model="a", seed=3, enable_prefix_caching=True, env={"A": "1", "B": "1"})
    flags = Options(seed=0, enable_prefix_caching=False, env={"B": "2"})
    assert overlaid(filed, flags) == Options(
        model="a", seed=0, enable_prefix_caching=False, env={"A": "1", "B": "2"}
    )


def test_the_example_finds_its_trace_from_any_folder():
    spec = make_request(str(ROOT / "studies" / "example.toml"), Options(mode="predict")).spec
    assert (spec.workload.name, spec.budgets.max_warmup_seconds) == ("example-trace.csv", 600)
    assert spec.configs["linear-defaults"].env == {"VLLM_BUCKETING_STRATEGY": "lin"}
