"""Steps recorded from vLLM's own scheduler, on a CPU: without async scheduling or the plugin's patches."""

import gzip
import json

import pytest

from autotune.core.traffic import Load
from autotune.predict.replay.run import replay
from tests.replay.cases import LAW, plan_for, steps_of, workload_of
from tests.support import LLAMA_8B, SHARED, autotune, needs_shared

GOLDENS = sorted((SHARED / "vllm-cpu" / "steps").rglob("*.json.gz"))
# vLLM 0.27.1 has no plugin release. Without prefix caching it schedules as 0.21 does.
RELEASE_OF = {"0.17.1": "plugin-0.17", "0.26.0": "plugin-0.26", "0.27.1": "plugin-0.21"}
pytestmark = needs_shared
each_golden = pytest.mark.parametrize("path", GOLDENS, ids=lambda path: path.name)


def scheduled(steps):
    return [{key: value for key, value in step.items() if key != "forwards"} for step in steps]


def test_the_recorded_runs_are_found():
    assert len(GOLDENS) >= 8


@each_golden
def test_the_replay_equals_the_real_scheduler_step_for_step(path):
    golden = json.loads(gzip.decompress(path.read_bytes()))
    plan = plan_for(
        RELEASE_OF[golden["vllm_version"]], device="cpu", enable_prefix_caching=False, **golden["settings"]
    )
    result = replay(workload_of(golden["requests"]), plan, LAW, Load(), keep_steps=True)
    assert scheduled(steps_of(result)) == golden["steps"]


@each_golden
def test_predict_writes_the_real_schedulers_steps(path, tmp_path):
    golden = json.loads(gzip.decompress(path.read_bytes()))
    trace, steps = tmp_path / "trace.csv", tmp_path / "steps.jsonl"
    trace.write_text("prompt_tokens,output_tokens\n" + "".join(f"{p},{o}\n" for p, o in golden["requests"]))
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in golden["settings"].items()]
    engine = [
        "--engine",
        RELEASE_OF[golden["vllm_version"]],
        "--no-enable-prefix-caching",
        "--device=cpu",
        *flags,
    ]
    ran = autotune("predict", "--model", LLAMA_8B, "--workload", trace, "--steps", steps, *engine)
    assert ran.code == 0, ran.stderr
    assert scheduled(map(json.loads, steps.read_text().splitlines())) == golden["steps"]
