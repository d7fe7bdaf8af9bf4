"""The engine's own timeouts, which a trial raises and a deployment must raise too."""

from collections.abc import Mapping

from autotune.core.candidate import Candidate
from autotune.engine.flags import flag_value
from autotune.engine.releases import get_release

_READY = "VLLM_ENGINE_READY_TIMEOUT_S"
_STEP = "VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS"
_DEFAULT_SECONDS = {_READY: 600, _STEP: 300}  # vllm/envs.py
_COMPILING_STEP_SECONDS = 3600  # what Intel's launch scripts allow


def count_of(candidate: Candidate, flag: str) -> int:
    text = flag_value(candidate.settings.extra_args, flag) or ""
    return int(text) if text.isdecimal() else 1


def start_timeout(candidate: Candidate, env: Mapping[str, str], start_seconds: int) -> dict[str, str]:
    """With several API servers or engines, vLLM gives up on a start that takes longer."""
    several = max(count_of(candidate, "--api-server-count"), count_of(candidate, "--data-parallel-size")) > 1
    return _raised(candidate, env, _READY, start_seconds) if several else {}


def step_timeout(candidate: Candidate, env: Mapping[str, str]) -> dict[str, str]:
    """On several cards, a step that compiles for longer ends the engine."""
    cards = candidate.settings.tensor_parallel_size * count_of(candidate, "--pipeline-parallel-size")
    return _raised(candidate, env, _STEP, _COMPILING_STEP_SECONDS) if cards > 1 else {}


def _raised(candidate: Candidate, env: Mapping[str, str], name: str, seconds: int) -> dict[str, str]:
    stated = env.get(name, "").strip()
    allowed = int(stated) if stated.isdecimal() else _DEFAULT_SECONDS[name]
    return {name: str(seconds)} if allowed < seconds and get_release(candidate.settings.engine).v1 else {}
