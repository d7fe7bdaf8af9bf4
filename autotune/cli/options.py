"""The engine and workload options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from autotune.core.errors import InputError
from autotune.inputs.options import SEARCHED, Options

Group = dict[str, Any]
_ENGINE_ARGS = "engine_args"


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
    "env_file": option(str, "Today's config, which is the baseline.", metavar="FILE"),
    "from_log": option(str, "Take release, settings, env and cache size from a server's log.", metavar="LOG"),
    "engine_python": option(str, "The Python of the engine's environment.", metavar="PATH"),
    "benchmark_script": option(str, "The fork's benchmark_latency.py.", metavar="PATH"),
}
WORKLOAD: Group = {
    "workload": option(str, "A trace, or chat (default), code, rag or long-context.", metavar="NAME|FILE"),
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


def with_options(*groups: Group) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add the groups' flags to a command, which gets them as its first parameter, an `Options`."""
    shared = {name: annotation for group in groups for name, annotation in group.items()}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(ctx: typer.Context, **values: Any) -> None:
            stated = {name: values.pop(name) for name in shared}
            stated["env"] = parse_pairs(stated.get("env"), "--env")
            stated["columns"] = parse_pairs(stated.get("columns"), "--column")
            stated["calibrate"] = stated.get("calibrate") or []
            stated |= {name: [] if stated.get(name) is None else [stated[name]] for name in SEARCHED}
            command(Options(**stated, engine_args=ctx.meta[_ENGINE_ARGS]), **values)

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
