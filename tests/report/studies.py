"""Made-up studies in every state that the report must draw. No figure here comes from a card."""

import random
from dataclasses import replace

from autotune.core.candidate import Candidate, EngineSettings
from autotune.core.capacity import CapacityPlan, ReplicaCapacity, Targets
from autotune.core.messages.finding import Finding
from autotune.core.messages.message import Message
from autotune.core.model.shape import ModelShape
from autotune.core.outcome import (
    ConfigSummary,
    DoctorReport,
    Gain,
    Knob,
    Outcome,
    Screened,
    ShapeCount,
    Trial,
)
from autotune.core.result import BucketLists, Interval, LoadPoint, Memory, Percentiles, Result
from autotune.core.spec import Budgets, Spec
from autotune.core.traffic import Load, Spread, WorkloadSummary
from autotune.study.study import Study

HOSTILE = (
    "=a\"b'c$(touch x)$\\frac{$</script><script>alert(1)</script><img src=x onerror=alert(2)>\n{{7*7}}模型"
)
UNSAFE = Finding(
    code="prompt_shapes_uncovered",
    severity="error",
    message="A prompt of 2 tokens or more fits no bucket, so it compiles while users wait.",
    fix="Raise VLLM_PROMPT_SEQ_BUCKET_MAX to 8192.",
)


def candidate(step, model="example/model-8b", device="gaudi3"):
    settings = EngineSettings(
        engine="plugin-0.26",
        device=device,
        model=model,
        max_model_len=8192,
        max_num_seqs=128,
        max_num_batched_tokens=2048,
    )
    env = {"VLLM_PROMPT_QUERY_BUCKET_STEP": str(step), "VLLM_PROMPT_QUERY_BUCKET_MIN": "128"} if step else {}
    return Candidate(settings=settings, env=env)


def spread(value):
    return Percentiles(mean=value * 0.6, p50=value * 0.5, p90=value * 0.8, p99=value)


def point(load, source, ttft, tpot):
    return LoadPoint(
        load=load,
        source=source,
        requests=100,
        output_tokens_per_second=90 * (load.value or 50),
        ttft_ms=spread(ttft),
        tpot_ms=spread(tpot),
    )


def result(throughput, warmup, graphs, buckets, source="predicted"):
    slow = 4000 / throughput
    loads = [point(Load(), source, 90_000, 42 * slow)]
    loads += [
        point(Load(kind="concurrency", value=n), source, (120 + 14 * n) * slow, (8 + n / 4) * slow)
        for n in (1, 8, 32, 128)
    ]
    side = round((buckets / 2) ** 0.5)
    ranges = {"output_tokens_per_second": (throughput, 0.8, 1.2), "warmup_seconds": (warmup, 0.4, 2.5)}
    return Result(
        source=source,
        engine_args=("--max-model-len", "8192"),
        buckets=buckets,
        output_tokens_per_second=throughput,
        warmup_seconds=warmup,
        startup_seconds=warmup + 60,
        graph_memory_gib=graphs,
        kv_blocks=5900,
        padding_share=1 - throughput / 4500,
        unwarmed_shapes=0,
        memory=Memory(total=126.5, weights=15.0, kv_cache=90.3, graph_reserve=10.0, margin=11.2),
        bucket_lists=BucketLists(
            prompt=tuple(
                (1, 2048 * (q + 1) // side, 64 * c // side) for q in range(side) for c in range(side)
            ),
            decode=tuple(
                (128 * (b + 1) // side, 1, 5900 * (k + 1) // side) for b in range(side) for k in range(side)
            ),
        ),
        loads=tuple(loads),
        intervals={
            name: Interval(low=value * low, high=value * high) for name, (value, low, high) in ranges.items()
        }
        if source == "predicted"
        else {},
        caveats=("Warm-up is not calibrated, and varies more than tenfold between set-ups.",)
        * (source == "predicted"),
    )


def config(name, step, figures, source, model, **more):
    gain = figures[0] / 4000 - 1
    return ConfigSummary(
        name=name,
        candidate=candidate(step, model, "cpu" if source == "cpu" else "gaudi3"),
        strategy="lin" if step else "exp",
        result=result(*figures, source),
        predicted=None
        if source == "predicted"
        else result(figures[0] * 1.04, figures[1] * 0.9, *figures[2:]),
        gain=Gain(value=gain, low=gain - 0.015, high=gain + 0.015, significant=gain > 0.015, source=source)
        if step
        else None,
        checked="It warms every shape of the replayed traffic.",
        **more,
    )


def screened(count):
    draw = random.Random(0)
    for _ in range(count):
        buckets = round(12 * 40 ** draw.random())
        yield Screened(
            strategy=draw.choice(["lin", "pad", "file"]),
            params={
                "VLLM_PROMPT_QUERY_BUCKET_STEP": draw.choice([32, 128, 1024]),
                "VLLM_DECODE_BS_BUCKET_MIN": 1,
            },
            buckets=buckets,
            output_tokens_per_second=(4330 - 6000 / buckets) * (1 - draw.random() ** 2 * 0.3),
            warmup_seconds=20 + 2.3 * buckets,
            graph_memory_gib=2 + draw.random() * 5,
            safe=draw.random() > 0.2,
            on_front=draw.random() < 0.1,
        )


def shapes(count):
    draw = random.Random(0)
    prompt = [(1, 2048 - int(draw.random() ** 3 * 2000), int(draw.random() ** 4 * 50)) for _ in range(count)]
    sizes = [128 - int(draw.random() ** 3 * 127) for _ in range(count)]
    decode = [(size, 1, int(size * draw.uniform(7, 14))) for size in sizes]
    return {
        phase: tuple(ShapeCount(shape=shape, count=1 + draw.expovariate(0.1)) for shape in found)
        for phase, found in (("prompt", prompt), ("decode", decode))
    }


def capacity(configs):
    def replica(name, found):
        rate = found.output_tokens_per_second / 900
        return ReplicaCapacity(
            name=name,
            device="gaudi3",
            cards_per_replica=2 if name == "ranges" else 1,
            requests_per_second=rate,
            requests_per_second_low=None if name == "fastest-start" else rate * 0.7,
            requests_per_second_high=rate * 1.3,
            limited_by="ttft",
            curve=tuple(
                point(Load(kind="trace", value=rate * x), "predicted", 200 * 10**x, 10 + 25 * x)
                for x in (0.25, 0.5, 1, 1.25)
            ),
            output_tokens_per_request=211,
            ready_seconds=found.startup_seconds,
            burst_factor=1 + found.startup_seconds / 900,
        )

    return CapacityPlan(
        request_rate=20,
        targets=Targets(ttft_p99_ms=2000, tpot_p99_ms=50),
        headline="recommended",
        configs=tuple(replica(name, found.result) for name, found in configs.items()),
        requests_replayed=2000,
        notes=("Traffic is split evenly between replicas.",),
    )


def finished(path, source="predicted", name=None, size=60):
    """`name`, if given, stands in for the model's, the workload's and a named config's."""
    model = name or "example/model-8b"
    baseline = config("baseline", 0, (4000, 330, 6.1, 130), source, model)
    picks = {
        "recommended": config("recommended", 256, (4210, 118, 4.2, 41), source, model),
        "fastest-start": config("fastest-start", 512, (3990, 62, 3.9, 18), source, model),
        "max-throughput": config("max-throughput", 64, (4290, 410, 6.4, 162), source, model),
        "ranges": config("ranges", 128, (4120, 300, 5.2, 120), source, model),
    }
    named = config(
        name or "one-bucket",
        1,
        (4005, 45, 3.4, 8),
        source,
        model,
        unsafe=(UNSAFE,),
        remarks=(Message("idle_graphs", "Its prompt graphs buy no throughput."),),
    )
    lengths = Spread(mean=1155, p50=1020, p99=4142, max=8000)
    spec = Spec(
        mode="predict" if source == "predicted" else "measure",
        baseline=baseline.candidate,
        model=ModelShape(
            name=model,
            layers=32,
            hidden=4096,
            heads=32,
            kv_heads=8,
            head_dim=128,
            intermediate=14336,
            vocab=128256,
            max_positions=131072,
            parameters=8_030_000_000,
            active_parameters=8_030_000_000,
        ),
        workload=WorkloadSummary(
            name=name or "trace.csv",
            digest="0",
            requests=19366,
            skipped=0,
            prompt_tokens=lengths,
            output_tokens=lengths,
        ),
        configs={named.name: named.candidate},
        budgets=Budgets(max_warmup_seconds=600),
    )
    outcome = Outcome(
        source=source,
        verdict="The recommended config gives 5.2% more throughput, and warms up in 2 minutes instead of 5.",
        baseline=baseline,
        picks=picks,
        others=(named,),
        screened=tuple(screened(size)),
        screened_count=size * 10,
        knobs=(
            Knob(
                name="VLLM_PROMPT_QUERY_BUCKET_STEP",
                throughput=0.08,
                warmup_seconds=400,
                graph_memory_gib=0,
                summary="Shifts throughput and warm-up.",
            ),
            Knob(
                name="VLLM_DECODE_BS_BUCKET_STEP",
                throughput=0.02,
                warmup_seconds=90,
                graph_memory_gib=0.4,
                summary="Shifts all three.",
            ),
            Knob(
                name="VLLM_DECODE_BS_BUCKET_MIN",
                throughput=0,
                warmup_seconds=0,
                graph_memory_gib=0,
                summary="Shifts nothing.",
            ),
        ),
        shapes=shapes(size * 5),
        zero_padding_tokens_per_second=4500,
    )
    started = [] if source == "predicted" else [baseline, named, *picks.values()]
    trials = [
        Trial(
            number=number,
            purpose="explore" if number else "baseline",
            candidate=found.candidate,
            result=found.result,
            predicted=found.predicted,
            seconds=600,
            host=name or "node-1",
        )
        for number, found in enumerate(started)
    ]
    return Study(
        path=path,
        spec=spec,
        created="2026-01-05T10:00:00+00:00",
        command=("autotune", "sweep", "--model", model),
        checkup=DoctorReport(passed=True, versions={"vllm": "0.26.0"}) if trials else None,
        trials=(*trials, failed_trial(len(trials), source, error=name)) if trials else (),
        outcome=outcome,
        capacity=capacity({"baseline": baseline, **picks}),
    )


def failed_trial(number, source="measured", status="out_of_memory", error=None):
    return Trial(
        number=number,
        purpose="explore" if number else "baseline",
        candidate=candidate(number and 1000 + number),
        result=Result(
            source=source, status=status, error=error or "Allocation failed at bucket (128, 1, 81920)."
        ),
        log=f"trials/{number:04d}/engine.log",
    )


def running(path, trials=3):
    study = finished(path, "measured")
    return replace(study, trials=study.trials[:trials], outcome=None, capacity=None)


def one_trial(path):
    study = running(path, 1)
    baseline = finished(path, "measured").outcome.baseline
    outcome = Outcome(
        source="measured", verdict="Keep the baseline.", baseline=baseline, picks={"recommended": baseline}
    )
    return replace(study, outcome=outcome)


def only_failures(path):
    trials = (failed_trial(0), failed_trial(1), failed_trial(2, status="hang", error="Silent for 10 min."))
    baseline = ConfigSummary(
        name="baseline", candidate=trials[0].candidate, strategy="exp", result=trials[0].result
    )
    outcome = Outcome(
        source="measured", verdict="Every start failed, so there is no pick.", baseline=baseline
    )
    return replace(running(path), trials=trials, outcome=outcome)


STATES = {
    "predicted": finished,
    "measured": lambda path: finished(path, "measured"),
    "cpu": lambda path: finished(path, "cpu"),
    "hostile": lambda path: finished(path, "measured", HOSTILE + "x" * 120),
    "running": running,
    "not-begun": lambda path: running(path, 0),
    "one-trial": one_trial,
    "only-failures": only_failures,
    "failing": lambda path: replace(only_failures(path), outcome=None),
}
