"""The stand-in's latency benchmark: the same batch of equal prompts, again and again."""

import json
from pathlib import Path

import numpy as np

from tests.standin.launch import EngineFailure
from tests.standin.process import hang
from tests.standin.scheduler import Request

_PERCENTILES = (10, 25, 50, 75, 90, 99)


def benchmark(engine):
    args, log = engine.args, engine.log
    log.process = ""
    if engine.launch.family.pooling:
        raise EngineFailure("crash", "ValueError: LLM.generate() is only supported for generative models.")
    if args.input_len + args.output_len > engine.settings.max_model_len:
        cause = "Please ensure that max_model_len is greater than the sum of input_len and output_len."
        raise EngineFailure("crash", f"AssertionError: {cause}")
    print("Warming up...")
    _iterate(engine, "Warmup iterations", args.num_iters_warmup)
    latencies = _iterate(engine, "Bench iterations" if log.v1 else "Profiling iterations", args.num_iters)
    percentiles = dict(zip(_PERCENTILES, np.percentile(latencies, _PERCENTILES).tolist(), strict=True))
    print(f"Avg latency: {np.mean(latencies)} seconds")
    for percentile, seconds in percentiles.items():
        print(f"{percentile}% percentile latency: {seconds} seconds")
    if args.output_json:
        results = {"avg_latency": np.mean(latencies), "latencies": latencies, "percentiles": percentiles}
        Path(args.output_json).write_text(json.dumps(results, indent=4))


def _iterate(engine, label, count):
    latencies, jitter = [], np.random.default_rng(engine.process.start.number)
    for done in range(1, count + 1):
        latencies.append(_run_batch(engine) * (1 + jitter.normal(0, engine.options.noise / 5)))
        engine.log.bar(label, done, count, sum(latencies))
    return latencies


def _run_batch(engine):
    args, scheduler, seconds = engine.args, engine.card.scheduler, 0.0
    blocks = range(args.input_len // engine.launch.rules.block_size)
    for prompt in range(args.batch_size):
        # Every iteration has the same prompts, so with prefix caching the later ones hardly prefill.
        scheduler.add(Request(args.input_len, args.output_len, [(prompt, block) for block in blocks]))
        if engine.log.v1 and not prompt:  # the engine's process begins as soon as it has a request
            seconds += engine.step()[1]
    while scheduler.busy:
        if engine.hangs:
            hang()
        seconds += engine.step()[1]
    return seconds
