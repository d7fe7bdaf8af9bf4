"""Small studies built by hand, so that these tests need no sweep."""

from pathlib import Path

from autotune.core.candidate import Candidate
from autotune.core.model.shape import ModelShape
from autotune.core.outcome import ConfigSummary, Outcome
from autotune.core.result import Interval, Result
from autotune.core.spec import Spec
from autotune.engine.bucketing.plan import plan_buckets
from autotune.engine.coverage.configure import with_bucket_list, with_ranges
from autotune.engine.releases import get_release
from autotune.engine.settings import default_settings
from autotune.study import store
from autotune.study.study import Study
from autotune.workload.fixed import fixed_workload
from autotune.workload.summary import summarize
from tests.support import LLAMA_8B

HOSTILE = "=a'b\"c $(touch ran) `touch ran` ${HOME} $$ \\x41 <script>\ntouch ran\r\u2028#é: {{ .x }}"
KV_BLOCKS = 3000
LISTED = [(1, 256, 0), (1, 1024, 0), (1, 2048, 0), (1, 2048, 16), (1, 1, 128), (8, 1, 512), (32, 1, 8192)]
RANGES = {"VLLM_DECODE_BS_BUCKET_MIN": 4, "VLLM_DECODE_BS_BUCKET_STEP": 16, "VLLM_DECODE_BS_BUCKET_MAX": 32}
SHAPE = {"layers": 32, "hidden": 4096, "heads": 32, "kv_heads": 8, "head_dim": 128, "intermediate": 14336}
SIZES = {"vocab": 128256, "max_positions": 131072, "parameters": 8 * 10**9, "active_parameters": 8 * 10**9}


def config_of(name, candidate, **figures):
    result = Result(
        source="predicted",
        buckets=plan_buckets(candidate, KV_BLOCKS).count,
        output_tokens_per_second=4321.0,
        warmup_seconds=200.0,
        startup_seconds=300.0,
        graph_memory_gib=2.5,
        kv_blocks=KV_BLOCKS,
        intervals={"startup_seconds": Interval(low=100, high=2000)},
    ).but(**figures)
    strategy = "file" if candidate.bucket_list else "lin"
    remarks = ("Decode buckets cover up to 8192 blocks.",)
    return ConfigSummary(name=name, candidate=candidate, strategy=strategy, result=result, remarks=remarks)


def make_study(
    engine="plugin-0.26", *, model=LLAMA_8B, env=None, workload="trace.csv", figures=None, **stated
):
    settings = default_settings(engine, max_model_len=4096, model=model, max_num_seqs=32, **stated)
    baseline = Candidate(settings=settings, env=env or {})
    ranges = with_ranges(baseline, "lin", RANGES)
    best = with_bucket_list(baseline, LISTED) if get_release(engine).reads_bucket_file else ranges
    candidates = {"recommended": best, "ranges": ranges}
    outcome = Outcome(
        source="predicted",
        verdict="",
        baseline=config_of("baseline", baseline, **figures or {}),
        picks={name: config_of(name, pick, **figures or {}) for name, pick in candidates.items()},
    )
    spec = Spec(
        mode="predict",
        baseline=baseline,
        model=ModelShape(name=model, **SHAPE, **SIZES),
        workload=summarize(fixed_workload(128, 16, 4)).but(name=workload),
    )
    return Study(path=Path("study"), spec=spec, outcome=outcome)


def save(study, folder):
    store.create_study(folder, study.spec, fixed_workload(128, 16, 4), [], [])
    store.save_outcome(folder, study.outcome)
    return folder
