from pathlib import Path

import pytest

from tests.support import autotune
from tests.sweep.support import MODEL, QUICK, SMALL

STEP = "VLLM_DECODE_BS_BUCKET_STEP"
BACKWARDS = ("--env", "VLLM_DECODE_BS_BUCKET_MIN=64", "--env", "VLLM_DECODE_BS_BUCKET_MAX=8")
CASES = {
    "no model": ((), "--model"),
    "unknown model": (("--model", "./no/such/model"), "no/such/model"),
    "missing trace": ((*MODEL, "--workload", "gone.csv"), "gone.csv"),
    "empty trace": ((*MODEL, "--workload", "empty.csv"), "empty.csv"),
    "missing study file": (("gone.toml",), "gone.toml"),
    "min above max": ((*SMALL, *BACKWARDS), "Lower the min"),
    "bounds backwards": ((*SMALL, "--range", f"{STEP}=64:8"), "Swap the two"),
    "unknown variable": ((*SMALL, "--range", "VLLM_DECODE_BS_STEP=8"), f"Did you mean {STEP}"),
    "model too large": (("--model", "meta-llama/Llama-3.1-405B-Instruct"), "--tensor-parallel-size"),
    "warm-up budget": ((*SMALL, "--max-warmup", "1s"), "Raise the budget"),
    "memory budget": ((*SMALL, "--max-graph-memory", "1MiB"), "Raise the budget"),
    "bucket budget": ((*SMALL, "--max-buckets", 1), "the nearest needs 2"),
    "budget just missed": ((*QUICK, "--max-warmup", "12s"), "Raise the budget"),
    "bounds without cover": (
        (*SMALL, "--strategies", "lin", "--range", "VLLM_DECODE_BS_BUCKET_MAX=2"),
        "Loosen",
    ),
    "nothing is warmed": ((*SMALL, "--", "--enforce-eager"), "Leave out --enforce-eager"),
    "no card": ((*SMALL, "--mode", "measure"), "--mode predict"),
    "release by its number": ((*SMALL, "--engine", "vllm-gaudi-0.21"), "Did you mean plugin-0.21"),
    "unknown mode": ((*SMALL, "--mode", "guess"), "auto, predict or measure"),
    "unknown strategy": ((*SMALL, "--strategies", "log"), "lin, exp, pad, file"),
    "strategy of another release": ((*QUICK, "--engine", "fork-1.17"), "--strategies lin"),
    "no trials": ((*SMALL, "--trials", 0), "above zero"),
    "thousands separator": ((*SMALL, "--max-num-batched-tokens", "2,048"), "whole numbers"),
    "someone's folder": ((*SMALL, "--study", "mine"), "new or empty folder"),
    "a file as the folder": ((*SMALL, "--study", "empty.csv"), "another --study"),
}


@pytest.mark.parametrize(("args", "said"), CASES.values(), ids=CASES)
def test_one_message_names_the_fix_and_nothing_is_left_behind(args, said):
    Path("empty.csv").touch()
    Path("mine").mkdir()
    Path("mine/report.html").write_text("mine")
    ran = autotune("sweep", *args)
    errors = [line for line in ran.stderr.splitlines() if line.startswith("Error: ")]
    assert (ran.code, ran.stdout, len(errors)) == (2, "", 1)
    assert said in errors[0]
    assert sorted(map(str, Path().rglob("*"))) == ["empty.csv", "mine", "mine/report.html"]
