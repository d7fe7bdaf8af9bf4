"""The stand-in server's /metrics page, with vLLM's names, labels and bins. Times are real seconds."""

import itertools
import json
import time
from bisect import bisect_left

_FIRST_TOKEN = (0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20)
_TOKEN = (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80)
_REQUEST = (0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680)
_PARTS = ("queue", "inference", "prefill", "decode")
_LENGTHS = ("prompt_tokens", "generation_tokens", "params_max_tokens")


class Histogram:
    def __init__(self, edges):
        self.edges, self.counts, self.sum = edges, [0] * (len(edges) + 1), 0.0

    def observe(self, value, times=1):
        self.counts[bisect_left(self.edges, value)] += times
        self.sum += value * times

    def samples(self):
        bounds = [*map(float, self.edges), "+Inf"]
        for bound, count in zip(bounds, itertools.accumulate(self.counts), strict=True):
            yield "_bucket", {"le": bound}, count
        yield "_count", {}, sum(self.counts)
        yield "_sum", {}, self.sum


class Metrics:
    def __init__(self, engine, model_name):
        self.engine, self.scheduler, self.v1 = engine, engine.card.scheduler, engine.log.v1
        self.labels = {"model_name": model_name} | ({"engine": "0"} if self.v1 else {})
        self.started = time.time()
        self.prompt_tokens = self.generation_tokens = self.successes = 0
        ladder = (digit * 10**power for power in range(8) for digit in (1, 2, 5))
        lengths = [edge for edge in ladder if edge <= engine.settings.max_model_len]
        self.token_gap = "inter_token_latency_seconds" if self.v1 else "time_per_output_token_seconds"
        edges = {
            **{f"request_{name}": lengths for name in _LENGTHS},
            "time_to_first_token_seconds": (*_FIRST_TOKEN, 40, 80, 160, 640, 2560),
            self.token_gap: _TOKEN,
            "request_time_per_output_token_seconds": _TOKEN,
            "e2e_request_latency_seconds": _REQUEST,
            **{f"request_{part}_time_seconds": _REQUEST for part in _PARTS},
        }
        self.histograms = {name: Histogram(bounds) for name, bounds in edges.items()}

    def count_tokens(self, completion, tokens, now):
        """Call it before the completion notes them."""
        self.generation_tokens += 0 if self.engine.launch.family.pooling else tokens
        if completion.first_at is None:
            self.prompt_tokens += len(completion.prompt)
            self.histograms["time_to_first_token_seconds"].observe(now - completion.sent_at)
        else:
            self.histograms[self.token_gap].observe((now - completion.last_at) / tokens, tokens)

    def count_request(self, done):
        self.successes += 1
        decode = done.last_at - done.first_at
        values = {
            "request_prompt_tokens": len(done.prompt),
            "request_generation_tokens": 0 if self.engine.launch.family.pooling else done.count,
            "request_params_max_tokens": done.request.output,
            "request_time_per_output_token_seconds": decode / max(1, done.count - 1),
            "e2e_request_latency_seconds": done.last_at - done.sent_at,
            "request_queue_time_seconds": done.scheduled_at - done.sent_at,
            "request_inference_time_seconds": done.last_at - done.scheduled_at,
            "request_prefill_time_seconds": done.first_at - done.scheduled_at,
            "request_decode_time_seconds": decode,
        }
        for name, value in values.items():
            self.histograms[name].observe(value)

    def page(self):
        lines = _family("process_start_time_seconds", "gauge", [("", {}, self.started)], {})
        if not self.engine.args.disable_log_stats:
            for name, kind, samples in self._families():
                lines += _family(f"vllm:{name}", kind, samples, self.labels)
            lines += _family("vllm:cache_config_info", "gauge", [("", self._cache_config(), 1)], {})
        return "\n".join(lines) + "\n"

    def _families(self):
        scheduler, pool = self.scheduler, self.scheduler.pool
        gauges = {
            "num_requests_running": len(scheduler.decoding) + len(scheduler.prefilling),
            "num_requests_waiting": len(scheduler.waiting),
            f"{'kv' if self.v1 else 'gpu'}_cache_usage_perc": 1 - pool.free / (pool.size - 1),
        }
        counters = {
            "num_preemptions": scheduler.preemptions,
            "prompt_tokens": self.prompt_tokens,
            "generation_tokens": self.generation_tokens,
        }
        if self.v1:
            counters |= {"prefix_cache_queries": scheduler.queried, "prefix_cache_hits": scheduler.hit}
        yield from ((name, "gauge", [("", {}, value)]) for name, value in gauges.items())
        yield from ((f"{name}_total", "counter", [("", {}, value)]) for name, value in counters.items())
        reasons = {"stop": 0, "length": self.successes, "abort": 0}
        ends = [("", {"finished_reason": reason}, count) for reason, count in reasons.items()]
        yield "request_success_total", "counter", ends
        yield from ((name, "histogram", each.samples()) for name, each in self.histograms.items())

    def _cache_config(self):
        launch, settings = self.engine.launch, self.engine.settings
        return {
            "block_size": launch.rules.block_size,
            "cache_dtype": settings.kv_cache_dtype,
            "enable_prefix_caching": settings.enable_prefix_caching,
            "gpu_memory_utilization": settings.gpu_memory_utilization,
            "is_attention_free": False,
            "num_cpu_blocks": None,
            "num_gpu_blocks": launch.kv_blocks,
            "num_gpu_blocks_override": None,
            "sliding_window": None,
        } | ({"engine": "0"} if self.v1 else {})


def _family(name, kind, samples, shared_labels):
    lines = [f"# HELP {name} {name.removeprefix('vllm:').replace('_', ' ')}.", f"# TYPE {name} {kind}"]
    for suffix, labels, value in samples:
        pairs = sorted((shared_labels | labels).items())
        listed = ",".join(f"{label}={json.dumps(str(text), ensure_ascii=False)}" for label, text in pairs)
        lines.append(f"{name}{suffix}{'{' + listed + '}' if listed else ''} {float(value)}")
    return lines
