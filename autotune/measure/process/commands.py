"""The engine's command lines."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from autotune.core.candidate import Candidate, EngineSettings
from autotune.core.errors import InputError
from autotune.core.spec import Benchmark, BenchmarkSettings
from autotune.engine.flags import flags
from autotune.engine.layout import is_pooling
from autotune.engine.releases import get_release
from autotune.engine.settings import default_settings, engine_args
from autotune.measure.host.versions import find_engine_python

LOOPBACK = "127.0.0.1"
# Both tuples hold the beginnings of flags. A trial's server listens on loopback, in plain HTTP.
_LISTENING = ("--host", "--port", "--uds", "--ssl-", "--enable-ssl-", "--root-path", "--grpc")
# Flags of the HTTP front end, at which the latency benchmark would stop.
_SERVER_ONLY = (
    *_LISTENING,
    *("--allow-credentials", "--allowed-origins", "--allowed-methods", "--allowed-headers", "--middleware"),
    *("--api-server-count", "--uvicorn-", "--disable-uvicorn-", "--disable-access-log", "--disable-fastapi-"),
    *("--disable-frontend-", "--disable-log-requests", "--enable-log-", "--no-enable-log-", "--max-log-len"),
    *("--log-config-file", "--log-error-stack"),
    *("--chat-template", "--default-chat-template", "--trust-request-"),
    *("--response-role", "--return-tokens-as-", "--enable-auto-tool-", "--tool-", "--exclude-tools-"),
    *("--lora-modules", "--served-model-name", "--enable-request-id-", "--enable-prompt-tokens-"),
    *("--enable-server-load-", "--enable-force-include-", "--enable-tokenizer-info-"),
    "--enable-per-request-",
)


class Batch(NamedTuple):
    size: int
    input_len: int
    output_len: int


def serve_command(candidate: Candidate, bench: BenchmarkSettings, port: int) -> list[str]:
    model, address = candidate.settings.model, ["--host", LOOPBACK, "--port", str(port)]
    if program := _vllm_program(bench):
        start = [program, "serve", model]
    else:
        start = [_python(bench), "-m", "vllm.entrypoints.openai.api_server", "--model", model]
    return [*start, *address, *arguments(candidate.settings, "serve")]


def latency_command(
    candidate: Candidate, bench: BenchmarkSettings, batch: Batch, iterations: int, output: Path
) -> list[str]:
    settings = candidate.settings
    if batch.input_len + batch.output_len > settings.max_model_len:  # vLLM finds out only after its warm-up
        raise InputError(
            f"{batch.input_len} input and {batch.output_len} output tokens exceed the model length.",
            f"Raise --max-model-len to {batch.input_len + batch.output_len}.",
        )
    return [
        *_latency_program(settings, bench),
        *("--model", settings.model, "--batch-size", str(batch.size)),
        *("--input-len", str(batch.input_len), "--output-len", str(batch.output_len)),
        # An untimed iteration would hide a compile.
        *("--num-iters-warmup", "0", "--num-iters", str(iterations), "--output-json", str(output)),
        *arguments(settings, "latency"),
    ]


def arguments(settings: EngineSettings, benchmark: Benchmark) -> tuple[str, ...]:
    unwanted = _LISTENING if benchmark == "serve" else _SERVER_ONLY
    return engine_args(settings.but(extra_args=_without(settings.extra_args, unwanted)), benchmark)


def require_launchable(candidate: Candidate, bench: BenchmarkSettings) -> list[str]:
    """The program that a trial would start. `InputError` if there is none, or it cannot take the settings."""
    if bench.benchmark == "serve":
        return vllm_command(bench)
    return _latency_program(candidate.settings, bench)


def vllm_command(bench: BenchmarkSettings) -> list[str]:
    program = _vllm_program(bench)
    return [program] if program else [_python(bench), "-m", "vllm.entrypoints.cli.main"]


def _latency_program(settings: EngineSettings, bench: BenchmarkSettings) -> list[str]:
    release = get_release(settings.engine)
    if is_pooling(settings):
        raise InputError(
            "vLLM's latency benchmark generates text, which a pooling model cannot.", "Use --benchmark serve."
        )
    if not release.latency_takes_all_flags:
        _require_default_limits(settings)
    if bench.benchmark_script:
        script = Path(bench.benchmark_script).expanduser().absolute()
        if not script.is_file():
            raise InputError(f"There is no benchmark script {script}.", "Check --benchmark-script.")
        return [_python(bench), str(script)]
    if not release.bench_command:
        raise InputError(
            f"{release.id} has no `vllm bench latency`.",
            "Pass --benchmark-script with the fork's benchmark_latency.py, or use --benchmark serve.",
        )
    return [*vllm_command(bench), "bench", "latency"]


def _require_default_limits(settings: EngineSettings) -> None:
    usual = default_settings(settings.engine, max_model_len=settings.max_model_len)
    limits = (usual.max_num_seqs, usual.max_num_batched_tokens)
    if (settings.max_num_seqs, settings.max_num_batched_tokens) != limits:
        raise InputError(
            f"The latency script of {settings.engine} always runs with {limits[0]} sequences and {limits[1]} "
            "batched tokens, so it would measure another engine than the one asked for.",
            "Use --benchmark serve, or leave out --max-num-seqs and --max-num-batched-tokens.",
        )


def _vllm_program(bench: BenchmarkSettings) -> str | None:
    """None where the given Python has no `vllm` beside it, and so must run vLLM as a module."""
    if bench.engine_python:
        return shutil.which("vllm", path=Path(_python(bench)).parent)
    if program := shutil.which("vllm"):
        return program
    raise InputError(
        "There is no `vllm` on PATH.",
        "Run autotune where the engine is installed, pass --engine-python, or use --mode predict.",
    )


def _python(bench: BenchmarkSettings) -> str:
    python = find_engine_python(bench.engine_python)
    if bench.engine_python and not python:
        raise InputError(f"Cannot run {bench.engine_python}.", "Check --engine-python.")
    return python or sys.executable


def _without(args: Sequence[str], beginnings: tuple[str, ...]) -> tuple[str, ...]:
    kept: list[str] = []
    dropping = False
    for flag in flags(args):
        dropping = flag.name.startswith(beginnings) if flag.name else dropping  # a flag can take many values
        kept += () if dropping else flag.words
    return tuple(kept)
