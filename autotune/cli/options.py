"""The flags that become `Options`."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from autotune.core.errors import InputError
from autotune.inputs.options import SEARCHED, Options, flag_of

Group = dict[str, Any]
_ENGINE_ARGS = "engine_args"
_SWITCHES = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}


def option(kind: Any, text: str, *names: str, **details: Any) -> Any:
    """An option that is None unless the user states it."""
    return Annotated[kind | None, typer.Option(*names, help=text, show_default=False, **details)]


ENGINE: Group = {
    "model": option(str, "A Hugging Face id or a folder.", metavar="NAME"),
    "engine": option(str, "A release id, such as plugin-0.26. Default: detected, else the newest."),
    "device": option(str, "gaudi2, gaudi3 or cpu. Default: detected, else gaudi3."),
    "tensor_parallel_size": option(int, "Cards per replica.", "--tensor-parallel-size", "-tp"),
    "dtype": option(str, "As in vLLM."),
    "quantization": option(str, "As in vLLM."),
    "kv_cache_dtype": option(str, "As in vLLM."),
    "max_model_len": option(int, "Default: the workload's longest request, rounded up."),
    "max_num_seqs": option(int, "As in vLLM."),
    "max_num_batched_tokens": option(int, "As in vLLM."),
    "block_size": option(int, "As in vLLM."),
    "gpu_memory_utilization": option(float, "As in vLLM."),
    "enable_prefix_caching": option(
        bool, "As in vLLM.", "--enable-prefix-caching/--no-enable-prefix-caching"
    ),
    "kv_blocks": option(int, "Pin the KV cache size in predictions."),
    "env": option(list[str], "A variable of today's config. Repeatable.", metavar="NAME=VALUE"),
    "env_file": option(list[str], "Today's deployment, which is the baseline; - is stdin.", metavar="FILE"),
    "select": option(str, "The server to read, where that file has several.", metavar="NAME"),
    "from_log": option(str, "Take release, settings, env and cache size from a server's log.", metavar="LOG"),
    "engine_python": option(str, "The Python of the engine's environment.", metavar="PATH"),
    "benchmark_script": option(str, "The fork's benchmark_latency.py.", metavar="PATH"),
}
RUNNING: Group = {
    "server": option(
        list[str], "Ask a running vLLM for its settings and traffic. Repeatable.", metavar="URL"
    ),
    "prometheus": option(str, "Read the traffic and its rate from this Prometheus.", metavar="URL"),
    "selector": option(str, 'The pods to read there, such as namespace="prod".', metavar="LABELS"),
    "since": option(str, "The window to read there. Default: 7d.", metavar="7d"),
}
WORKLOAD: Group = {
    "workload": option(
        list[str],
        "A trace, or chat (default), code, rag or long-context. Repeat to mix.",
        metavar="NAME|FILE",
    ),
    "workload_weights": option(str, "Each workload's share of the requests.", metavar="3,1"),
    "columns": option(list[str], "Name the prompt, output or time column.", "--column", metavar="ROLE=NAME"),
    "input_len": option(int, "A fixed shape: prompt tokens."),
    "output_len": option(int, "A fixed shape: output tokens."),
    "batch_size": option(int, "A fixed shape: requests per batch."),
    "concurrency": option(int, "Keep this many requests in flight. Default: the queue is always full."),
    "request_rate": option(float, "Send this many requests a second."),
    "trace_times": option(bool, "Send requests at the trace's own times.", "--trace-times"),
    "calibrate": option(list[str], "A log, benchmark result or study to learn from.", metavar="LOG"),
    "seed": option(int, "The same seed gives the same result. Default: 0."),
}
SWEEP: Group = {
    "study": option(str, "The study's folder; an existing one is resumed.", metavar="DIR"),
    "mode": option(str, "auto (measure if there is a card), predict or measure.", metavar="MODE"),
    "trials": option(int, "The most engine starts, repeats included. Default: 8.", metavar="N"),
    "time_limit": option(str, "Start no trial that cannot finish in this time.", metavar="4h"),
    "strategies": option(str, "Default: all that the release has.", metavar="lin,pad,exp,file"),
    "max_warmup": option(str, "A budget for the picks.", metavar="5m"),
    "max_graph_memory": option(str, "A budget for the picks.", metavar="4GiB"),
    "max_slowdown": option(
        str, "The most that a pick may lose on other traffic. Default: 10%.", metavar="10%"
    ),
    "ttft_p99": option(
        str, "Tune for the request rate that keeps this time to the first token.", metavar="2s"
    ),
    "tpot_p99": option(str, "And this time per output token.", metavar="50ms"),
    "max_buckets": option(int, "A budget for the picks.", metavar="N"),
    "max_num_seqs": option(str, "As in vLLM. A list is searched; the first is today's.", metavar="N,..."),
    "max_num_batched_tokens": option(str, "As in vLLM. A list is searched likewise.", metavar="N,..."),
    "prompt_batch_size": option(str, "Prompt batch sizes to search.", metavar="N,..."),
    "contiguous_pa": option(str, "Search with and without contiguous PA.", metavar="on,off"),
    "tune_settings": option(
        bool, "Also search slots, token budget, prompt batch and more.", "--tune-settings"
    ),
    "ranges": option(
        list[str], "Bound a range variable, or pin it. Repeatable.", "--range", metavar="NAME=LOW:HIGH"
    ),
    "benchmark": option(str, "Default: serve, or latency for a fixed shape.", metavar="latency|serve"),
    "stall_timeout": option(str, "An engine without progress for this long hangs.", metavar="10m"),
    "load_duration": option(str, "How long serve is sent the study's own load.", metavar="2m"),
    "iterations": option(int, "Batches that latency times. Default: 3.", metavar="N"),
    "warm_restart": option(bool, "Also time a restart with the recipe cache filled.", "--warm-restart"),
    "parallel": option(int, "The most trials at once. Default: one a card group.", metavar="N"),
    "ray": option(str, "Run the trials on this Ray cluster.", metavar="ADDRESS"),
}


class PassThroughCommand(TyperCommand):
    """Keeps what follows `--` for vLLM."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        ctx.meta[_ENGINE_ARGS] = args[cut + 1 :]
        return super().parse_args(ctx, args[:cut])


def parse_pairs(pairs: list[str] | None, flag: str) -> dict[str, str]:
    parsed = {}
    for pair in pairs or []:
        name, equals, value = pair.partition("=")
        if not equals or not name.strip():
            raise InputError(f"{flag} needs a name, an equals sign and a value.", f"Write {flag} NAME=VALUE.")
        parsed[name.strip()] = value
    return parsed


def _parsed(name: str, value: Any) -> Any:
    flag = flag_of(name)
    if name in ("env", "columns"):
        return parse_pairs(value, flag)
    if name == "env_file":
        if len(value) > 1:
            raise InputError(f"{flag} was given {len(value)} times.", "Give one; only `buckets` takes more.")
        return value[0]
    if name == "workload":
        return value[0] if len(value) == 1 else value
    if name == "workload_weights":
        return _weights(value, flag)
    if name == "ranges":
        return {key.upper(): _numbers(ends, flag) for key, ends in parse_pairs(value, flag).items()}
    if name in (*SEARCHED, "prompt_batch_size"):
        return [value] if isinstance(value, int) else _numbers(value, flag)
    if name == "contiguous_pa":
        if not _SWITCHES.keys() >= set(_words(value.lower())):
            raise InputError(f"{flag} {value!r} is unknown.", "Write on, off or on,off.")
        return [_SWITCHES[word] for word in _words(value.lower())]
    return _words(value) if name == "strategies" else value


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s,;:]+", text)


def _weights(text: str, flag: str) -> list[float]:
    try:
        return [float(word.removesuffix("%")) for word in _words(text) or [text]]
    except ValueError as error:
        raise InputError(f"{flag} {text!r} is not made of numbers.", "Write it like 3,1.") from error


def _numbers(text: str, flag: str) -> list[int]:
    words = _words(text)
    if not words or not all(re.fullmatch(r"[1-9]\d{0,8}|0", word) for word in words):
        example = "NAME=32:256" if flag == "--range" else "128, or a list such as 64,128"
        raise InputError(f"{flag} {text!r} is not made of whole numbers.", f"Write it like {example}.")
    return [int(word) for word in words]


def with_options(*groups: Group) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add the groups' flags to a command, which gets them as its first parameter, an `Options`."""
    shared = {name: annotation for group in groups for name, annotation in group.items()}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(ctx: typer.Context, **values: Any) -> None:
            given = {name: values.pop(name) for name in shared}
            stated = {name: _parsed(name, value) for name, value in given.items() if value is not None}
            command(Options(**stated, engine_args=ctx.meta.get(_ENGINE_ARGS, [])), **values)

        keyword = inspect.Parameter.KEYWORD_ONLY
        own = list(inspect.signature(command, eval_str=True).parameters.values())[1:]
        parameters = [
            inspect.Parameter("ctx", keyword, annotation=typer.Context),
            *(
                inspect.Parameter(name, keyword, default=None, annotation=kind)
                for name, kind in shared.items()
            ),
            *(parameter.replace(kind=keyword) for parameter in own),
        ]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        vars(run).update(__signature__=inspect.Signature(parameters), shared_options=tuple(shared))
        return run

    return decorate
