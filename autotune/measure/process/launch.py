"""Everything that one engine start needs, and the env that it runs in."""

import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from autotune.core.candidate import Candidate
from autotune.core.files import write_atomically
from autotune.core.secrets import split_secret_env
from autotune.core.spec import BenchmarkSettings
from autotune.engine.bucketing.bucket_file import format_bucket_file
from autotune.engine.releases import get_release
from autotune.engine.variables import FROM_FILE, is_engine_variable
from autotune.measure.host.cards import MODULE_ID
from autotune.measure.host.lease import lease_env
from autotune.measure.host.pool import Cards

LOG_NAME = "engine.log"
_RECIPE_CACHE_MB = 8192  # roomy, so that a warm restart finds every recipe
_DAY = 86400
# A slow compile must not trip the engine's own timeouts. The watchdog judges instead.
_PATIENCE = {
    "VLLM_ENGINE_READY_TIMEOUT_S": str(_DAY),
    "VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS": str(_DAY),
    "VLLM_ENGINE_ITERATION_TIMEOUT_S": str(_DAY),
    "VLLM_RPC_TIMEOUT": str(_DAY * 1000),
}
_DEFAULTS = {"VLLM_NO_USAGE_STATS": "1", "RAY_USAGE_STATS_ENABLED": "0"}
_DROPPED = (
    "VLLM_CONFIGURE_LOGGING",  # this and the next can hide the lines that hold the figures
    "VLLM_LOGGING_CONFIG_PATH",
    "VLLM_PORT",  # trials on one host would share it
    MODULE_ID,  # the lease sets it; several ranks would all ask for the one card
)


def ignore_phase(phase: str) -> None:
    pass


@dataclass(frozen=True)
class Launch:
    candidate: Candidate
    bench: BenchmarkSettings
    folder: Path
    scratch: Path
    cards: Cards = ()
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    on_phase: Callable[[str], None] = ignore_phase
    stop: threading.Event = field(default_factory=threading.Event)
    log_name: str = LOG_NAME

    @property
    def on_gaudi(self) -> bool:
        return self.candidate.settings.device != "cpu"

    def secret_values(self) -> list[str]:
        return [*self.secrets.values(), *split_secret_env(os.environ)[1].values()]


def engine_env(launch: Launch) -> dict[str, str]:
    """The candidate's env is the whole engine env: an inherited variable must not override a trial."""
    inherited = {name: value for name, value in os.environ.items() if not is_engine_variable(name)}
    env = {**_DEFAULTS, **inherited, **launch.candidate.env, **launch.secrets, **_PATIENCE}
    for name in _DROPPED:
        env.pop(name, None)
    env["PYTHONUNBUFFERED"] = "1"
    env["SPT_NOENV"] = "1"  # vLLM renames its processes, which would wipe the env that identifies them
    if env.get("VLLM_LOGGING_LEVEL", "INFO").upper() != "DEBUG":
        env["VLLM_LOGGING_LEVEL"] = "INFO"
    # False means not to empty the folder: it is new for a cold start, and a warm restart reuses it.
    env["PT_HPU_RECIPE_CACHE_CONFIG"] = f"{launch.scratch / 'recipes'},False,{_RECIPE_CACHE_MB}"
    env |= lease_env(launch.cards)
    settings = launch.candidate.settings
    if settings.tensor_parallel_size > 1 and get_release(settings.engine).needs_lazy_collectives:
        env.setdefault("PT_HPU_ENABLE_LAZY_COLLECTIVES", "true")
    if launch.candidate.bucket_list is not None:
        path = launch.folder.absolute() / "buckets.txt"
        write_atomically(path, format_bucket_file(launch.candidate.bucket_list))
        env[FROM_FILE] = str(path)
    return env
