"""Small studies, and programs that stand in for an engine."""

import sys
import time
from contextlib import closing

import numpy as np

from autotune.core.candidate import Candidate
from autotune.core.spec import BenchmarkSettings, Spec
from autotune.core.traffic import Load, TrialLoad, Workload
from autotune.core.trial_job import TrialJob
from autotune.engine.settings import default_settings
from autotune.measure.runner import open_runner
from autotune.predict.models.load import load_model
from autotune.workload.fixed import fixed_workload
from autotune.workload.summary import summarize
from tests.support import LLAMA_8B

BATCH = TrialLoad(Load(), fixed_workload(200, 8, 4))
LINEAR = {"VLLM_BUCKETING_STRATEGY": "lin", "VLLM_PROMPT_QUERY_BUCKET_STEP": "256"}


def candidate(engine="plugin-0.26", env=None, bucket_list=None, **stated):
    stated = {"model": LLAMA_8B, "max_model_len": 1024, "max_num_seqs": 8} | stated
    return Candidate(settings=default_settings(engine, **stated), env=env or {}, bucket_list=bucket_list)


def requests(count=12, seed=0):
    rng = np.random.default_rng(seed)
    prompts, outputs = rng.integers(20, 600, count), rng.integers(2, 12, count)
    return Workload("test", prompts, outputs, arrival_seconds=np.linspace(0, 0.3, count))


def spec_for(baseline, **bench):
    return Spec(
        mode="measure",
        baseline=baseline,
        model=load_model(LLAMA_8B),
        workload=summarize(BATCH.workload),
        launcher=BenchmarkSettings(**bench),
    )


def runner_for(baseline, trial_loads=(BATCH,), secrets=None, on_phase=None, **bench):
    on_phase = on_phase or (lambda number, phase: None)
    spec = spec_for(baseline, **bench)
    return closing(open_runner(spec, trial_loads, secrets=secrets or {}, on_phase=on_phase))


def job_for(folder, config, number=0, **details):
    return TrialJob(number, config, folder / "trials" / str(number), expected_kv_blocks=5000, **details)


def trial(folder, config=None, *, stress=False, max_attempts=3, **options):
    config = config or candidate()
    with runner_for(config, **options) as runner:
        return runner.submit(job_for(folder, config, stress=stress, max_attempts=max_attempts)).result(120)


def codes(result):
    return [finding.code for finding in result.findings]


def program(folder, name, python_source):
    path = folder / name
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{sys.executable} -S\n{python_source}\n")
    path.chmod(0o755)
    return path


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value
