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
    own = options.workload is not None or shape != (None, None, None)
    served = _served_traffic(running, options.seed or 0, notes) if running and not own else None
    if own and running and not running.saved:
        notes.append(
            Message("served_traffic_unused", "The server's own traffic is not used: another was given.")
        )
    if served is not None:
        workload = served
    elif shape == (None, None, None):
        name = DEFAULT_WORKLOAD if options.workload is None else options.workload
        is_trace = Path(name).expanduser().exists()
        columns = ({"output": "none"} if pooling and is_trace else {}) | options.columns
        workload = load_workload(name, columns=columns, seed=options.seed or 0)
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


def within_model_length(workload: Workload, max_model_len: int, notes: list[str]) -> Workload:
    kept = within_length(workload, max_model_len)
    for reason, count in kept.skipped.items():
        text = f"Skipped {count:,} of the workload's requests: {reason}."
        notes.append(Message("requests_skipped", text, count=count))
    return kept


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
