"""The workload and the load that the options ask for."""

import math
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.traffic import Load, Workload
from autotune.inputs.options import Options
from autotune.inputs.running import Running
from autotune.workload.fixed import fixed_workload
from autotune.workload.histograms import NoTrafficError
from autotune.workload.load import load_workload
from autotune.workload.mix import by_share, joined
from autotune.workload.select import within_length

DEFAULT_WORKLOAD = "chat"
_LATENCY_BENCHMARK_SHAPE = (32, 128, 8)  # the defaults of `vllm bench latency`


def resolve_workload(
    options: Options, notes: list[str], running: Running | None = None, *, pooling: bool = False
) -> Workload:
    """A pooling model writes no tokens, so its trace needs no such column."""
    shape = (options.input_len, options.output_len, options.batch_size)
    if (options.seed or 0) not in range(2**31):
        raise InputError(f"--seed {options.seed} is out of range.", "Give a number from 0 to 2147483647.")
    if options.workload_weights and not options.workload:
        raise InputError("--workload-weights has no --workload to weigh.", "Give --workload once for each.")
    own = options.workload is not None or shape != (None, None, None)
    served = _served_traffic(running, options.seed or 0, notes) if running and not own else None
    if own and running and not running.saved:
        notes.append(
            Message("served_traffic_unused", "The server's own traffic is not used: another was given.")
        )
    if served is not None:
        workload = served
    elif shape == (None, None, None):
        given = [_loaded(name, options, pooling=pooling) for name in options.workloads or [DEFAULT_WORKLOAD]]
        workload = joined(given, options.workload_weights, options.seed or 0)
    elif options.workload is None:
        pairs = zip(shape, _LATENCY_BENCHMARK_SHAPE, strict=True)
        workload = fixed_workload(*(default if value is None else value for value, default in pairs))
    else:
        raise InputError(
            "--workload and a fixed shape (--input-len, --output-len, --batch-size) were both given.",
            "Keep one.",
        )
    default = " (the default; give --workload for your own traffic)" if not own and served is None else ""
    text = f"Workload: {workload.name}{default}, {len(workload):,} requests."
    notes += [Message("workload", text, name=workload.name, requests=len(workload)), *workload.notes]
    return workload


def _loaded(name: str, options: Options, *, pooling: bool) -> Workload:
    is_trace = Path(name).expanduser().exists()
    columns = ({"output": "none"} if pooling and is_trace else {}) | options.columns
    return load_workload(name, columns=columns, seed=options.seed or 0)


def _served_traffic(running: Running, seed: int, notes: list[str]) -> Workload | None:
    if running.kept is not None:
        text = "The study keeps the traffic that it was started with. For today's, give another --study."
        notes.append(Message("traffic_kept", text))
        return running.kept
    try:
        return running.fleet.workload(seed)
    except NoTrafficError as error:
        notes.append(Message("no_served_traffic", f"{error.cause} So its traffic is unknown. {error.fix}"))
        return None


def within_model_length(workload: Workload, max_model_len: int, notes: list[str], seed: int = 0) -> Workload:
    """A mix gets its shares only now, so that they hold among the requests that are served."""
    kept = within_length(workload, max_model_len)
    for reason, count in kept.skipped.items():
        text = f"Skipped {count:,} of the workload's requests: {reason}."
        notes.append(Message("requests_skipped", text, count=count))
    return by_share(kept, max_model_len, seed)


def resolve_load(options: Options, workload: Workload) -> Load:
    for flag, value in (("--concurrency", options.concurrency), ("--request-rate", options.request_rate)):
        if value is not None and not value > 0:
            raise InputError(
                f"{flag} {value:g} is not above zero.", "Give a positive number, or leave it out."
            )
    rate = None if options.request_rate == math.inf else options.request_rate
    if options.concurrency and (rate or options.trace_times):
        raise InputError("--concurrency was given beside --request-rate or --trace-times.", "Keep one load.")
    if options.trace_times:
        if workload.arrival_seconds is None:
            raise InputError(f"{workload.name} has no arrival times.", "Use --request-rate or --concurrency.")
        return Load(kind="trace", value=rate)
    if options.concurrency:
        return Load(kind="concurrency", value=options.concurrency)
    return Load(kind="rate", value=rate) if rate else Load()
