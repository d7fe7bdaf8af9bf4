"""What the real plugin's own runner did on a CPU, for each family of model, through the real commands."""

import json
from collections import Counter

import pytest

from autotune.core.traffic import Load
from autotune.engine.bucketing.plan import plan_buckets
from autotune.engine.coverage.windows import window_gaps
from autotune.engine.layout import schedules_async
from autotune.inputs.options import Options
from autotune.inputs.resolve import resolve_engine
from autotune.predict.replay.run import replay
from tests.engine.helpers import env_flags
from tests.replay.cases import LAW, steps_of, workload_of
from tests.support import SHARED, autotune, needs_shared

RECORDINGS = [
    json.loads(path.read_text()) for path in sorted((SHARED / "real-plugin" / "recordings").glob("*"))
]
CHUNK_TOKENS = 16  # divides every block size
pytestmark = needs_shared


def each_recording(keep=lambda case: True):
    return pytest.mark.parametrize("case", list(filter(keep, RECORDINGS)), ids=lambda case: case["id"])


def stated(case, folder):
    env = dict(case["env"])
    if case["bucket_file"] is not None:
        (folder / "buckets.txt").write_text(case["bucket_file"])
        env["VLLM_BUCKETING_FROM_FILE"] = str(folder / "buckets.txt")
    return str(SHARED / "models" / case["model"]), env


def arguments(case, folder, *, pinned=True):
    model, env = stated(case, folder)
    pin = ["--kv-blocks", case["kv_blocks"] or 1000] if pinned else []
    engine = ["--engine", case["release"], "--device", case["device"], "--model", model]
    return [*engine, *pin, *env_flags(env), "--", *case["args"]]


def plan_of(case, folder):
    model, env = stated(case, folder)
    options = Options(
        engine=case["release"], device=case["device"], model=model, env=env, engine_args=case["args"]
    )
    return plan_buckets(resolve_engine(options).candidate, case["kv_blocks"])


def workload(case):
    names = {}
    chunks = [
        [
            names.setdefault((shared[0], n), len(names))
            for n in range(shared[1] // CHUNK_TOKENS if shared else 0)
        ]
        for _, _, *shared in case["requests"]
    ]
    return workload_of([each[:2] for each in case["requests"]], chunks=chunks, chunk_tokens=CHUNK_TOKENS)


def shares(case):
    return any(len(each) > 2 for each in case["requests"])


def forwards(steps):
    return Counter(tuple(shape) for step in steps for shape in step["forwards"])


def recorded_forwards(case):
    return Counter({tuple(shape): count for shape, count in case["forwards"]})


def test_the_recordings_are_found():
    assert len(RECORDINGS) >= 46


@each_recording(lambda case: case["prompt"])
def test_buckets_prints_the_engines_block_size_and_lists(case, tmp_path):
    document = autotune("buckets", "--json", *arguments(case, tmp_path)).json
    assert document["block_size"] == case["scheduler_block_size"]
    assert (document["prompt"], document["decode"]) == (case["prompt"], case["decode"])


@each_recording(lambda case: case["kv_blocks"] and "device_gib" not in case)
def test_the_cache_of_a_real_card_is_predicted_within_two_percent(case, tmp_path):
    document = autotune("buckets", "--json", *arguments(case, tmp_path, pinned=False)).json
    assert document["kv_blocks"] == pytest.approx(case["kv_blocks"], rel=0.02)


@each_recording(lambda case: case["outcome"] != "start_fails")
def test_defaults_warm_up_and_live_shapes_are_the_engines(case, tmp_path):
    plan = plan_of(case, tmp_path)
    settings = plan.candidate.settings
    assert (plan.prefix_caching, plan.contiguous_pa) == (case["prefix_caching"], case["contiguous_pa"])
    assert settings.max_num_batched_tokens == case["max_num_batched_tokens"]
    assert schedules_async(settings) == case["async_scheduling"]
    assert plan.layout.decode_block_size == case["kernel_block_size"]
    warmed = plan.compiled_shapes("prompt").tolist() + plan.compiled_shapes("decode").tolist()
    assert sorted(warmed) == case["warmed"]
    result = replay(workload(case), plan, LAW, Load(), keep_steps=True)
    if case["outcome"] == "dies_under_load":  # the replay goes on past the fault
        assert recorded_forwards(case) <= forwards(steps_of(result))
        return
    assert forwards(steps_of(result)) == recorded_forwards(case)
    assert (result.steps, result.preemptions) == (case["steps"], case["preemptions"])
    assert sorted(map(list, result.unwarmed_list)) == case["unwarmed"]


@each_recording(lambda case: any(len(shape) == 4 for shape in case["unwarmed"]))
def test_every_unwarmed_window_is_foreseen_without_the_traffic(case, tmp_path):
    plan = plan_of(case, tmp_path)
    of_warmed_buckets = [shape for shape in case["unwarmed"] if shape[:3] in plan.warmed("decode").tolist()]
    foreseen = window_gaps(plan).tolist()
    assert [shape for shape in of_warmed_buckets if shape not in foreseen] == []


@each_recording(lambda case: case["outcome"] == "ok" and not shares(case))
def test_predict_writes_the_engines_padded_forwards(case, tmp_path):
    trace, steps = tmp_path / "trace.csv", tmp_path / "steps.jsonl"
    trace.write_text(
        "prompt_tokens,output_tokens\n" + "".join(f"{p},{max(o, 1)}\n" for p, o in case["requests"])
    )
    ran = autotune("predict", "--workload", trace, "--steps", steps, *arguments(case, tmp_path))
    assert ran.code == 0, ran.stderr
    assert forwards(map(json.loads, steps.read_text().splitlines())) == recorded_forwards(case)


@each_recording(lambda case: case["outcome"] != "ok")
def test_what_fails_on_the_engine_is_called_unsafe(case, tmp_path):
    document = autotune("buckets", "--json", *arguments(case, tmp_path)).json
    errors = {found["code"] for found in document["findings"] if found["severity"] == "error"}
    assert errors - {"prompt_shapes_uncovered", "decode_shapes_uncovered"}
