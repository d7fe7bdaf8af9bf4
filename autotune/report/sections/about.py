"""Versions and assumptions: what someone needs in order to judge the study, or to repeat it."""

from autotune import __version__
from autotune.core.messages import wording
from autotune.core.messages.figures import GRAPH_MEMORY, WARMUP
from autotune.core.messages.wording import number
from autotune.core.spec import Spec
from autotune.core.traffic import Spread
from autotune.core.units import format_seconds
from autotune.engine.layout import is_pooling
from autotune.study.study import Study

Facts = dict[str, str]


def fact_groups(study: Study) -> dict[str, Facts]:
    groups = {
        "Workload": _workload(study.spec),
        "Engine settings of the baseline": _engine(study.spec),
        "Search": _search(study),
        "Versions": _versions(study),
    }
    return {title: {name: text for name, text in facts.items() if text} for title, facts in groups.items()}


def _workload(spec: Spec) -> Facts:
    workload = spec.workload
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in workload.skipped_reasons.items())
    rate, shared = workload.requests_per_second, workload.shared_prefix_share
    return {
        "Name": workload.name,
        "Mixed from": ", ".join(f"{part.name} ({part.share:.0%})" for part in workload.parts),
        "Requests counted": f"{workload.requests_counted:,}" if workload.requests_counted else "",
        "Requests": f"{workload.requests:,}",
        "Left out": reasons or (f"{workload.skipped:,}" if workload.skipped else ""),
        "Batch size": number(workload.batch_size) if workload.batch_size else "",
        "Prompt tokens": _spread(workload.prompt_tokens),
        "Output tokens": "" if is_pooling(spec.baseline.settings) else _spread(workload.output_tokens),
        "Mean arrival rate": f"{number(rate)} requests/s" if rate else "",
        "Busiest minute": f"{number(peak)} requests/s" if (peak := workload.peak_requests_per_second) else "",
        "Shared prefixes": f"{wording.percent(shared)} of prompt tokens" if shared else "",
        "Precision": "lengths were drawn from wide histogram bins" if workload.coarse else "",
        "Assumed": " ".join(workload.notes),
        "Load for throughput": str(spec.load),
        "Credit": workload.credit,
    }


def _spread(spread: Spread) -> str:
    if spread.mean == spread.max:
        return number(spread.max)
    marks = {"median": spread.p50, "mean": spread.mean, "p99": spread.p99, "max": spread.max}
    return ", ".join(f"{name} {number(value)}" for name, value in marks.items())


def _engine(spec: Spec) -> Facts:
    settings = spec.baseline.settings
    return {
        "Model": settings.model or spec.model.name,
        "Parameters": f"{number(spec.model.parameters / 1e9)} billion",
        "Cards per replica": f"{settings.tensor_parallel_size} ({wording.DEVICES[settings.device]})",
        "Data type": settings.dtype,
        "Quantization": settings.quantization or "",
        "KV cache type": settings.kv_cache_dtype,
        "Model length": f"{settings.max_model_len:,} tokens",
        "Sequences": f"at most {settings.max_num_seqs:,}",
        "Batched tokens": f"at most {settings.max_num_batched_tokens:,}",
        "Block size": f"{settings.block_size} tokens",
        "Memory utilization": f"{settings.gpu_memory_utilization:g}",
        "Prefix caching": "on" if settings.enable_prefix_caching else "off",
        "KV blocks": f"pinned at {settings.kv_blocks:,}" if settings.kv_blocks else "",
    }


def _search(study: Study) -> Facts:
    spec, budgets = study.spec, study.spec.budgets
    warmup, memory = budgets.max_warmup_seconds, budgets.max_graph_memory_gib
    screened = study.outcome.screened_count if study.outcome else 0
    spent = sum(trial.seconds for trial in study.trials)
    return {
        "Strategies": ", ".join(wording.STRATEGIES[strategy] for strategy in spec.space.strategies),
        "Configs screened": f"{screened:,}, by prediction" if screened else "",
        "Benchmark": spec.launcher.benchmark if spec.mode == "measure" else "",
        "Time in trials": format_seconds(spent) if spent else "",
        "Warm-up budget": WARMUP.write(warmup) if warmup is not None else "",
        "Graph memory budget": GRAPH_MEMORY.write(memory) if memory is not None else "",
        "Bucket budget": number(budgets.max_buckets) if budgets.max_buckets is not None else "",
        "Bounds": ", ".join(f"{name} {low} to {high}" for name, (low, high) in spec.space.bounds.items()),
        "Latency targets": str(spec.targets) if spec.has_targets else "",
        "Slowdown allowed": f"{spec.max_slowdown:.0%} on other traffic",
        "Seed": str(spec.seed),
        "Begun": study.created.replace("T", " ").replace("+00:00", " UTC"),
    }


def _versions(study: Study) -> Facts:
    found = study.checkup.versions if study.checkup else {}
    hosts = sorted({trial.host for trial in study.trials if trial.host})
    return {
        "autotune": __version__,
        "Engine release": study.spec.baseline.settings.engine,
        **found,
        "Hosts": ", ".join(hosts),
    }
