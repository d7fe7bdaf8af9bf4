"""A command that may start vLLM, before it is read as settings."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from autotune.core.errors import InputError
from autotune.engine.flags import flags
from autotune.engine.variables import is_engine_variable
from autotune.inputs.files.server import Assignment, LaunchCommand

FileLookup = Callable[[str], str | None]  # the text that the server finds at a path
_OWN_FLAGS = {
    "--max-model-len",
    "--max-num-seqs",
    "--max-num-batched-tokens",
    "--gpu-memory-utilization",
    "--tensor-parallel-size",
    "--block-size",
}
_API_SERVER = re.compile(r"\S*vllm\S*[./]api_server(?:\.py)?")
_ADDRESS = re.compile(r"_(?:ENDPOINT|URL|HOST|IP|PORT|API_KEY|MODEL|MODEL_ID)$")  # a client's variables


class Evidence(IntEnum):
    """Why it is taken for the server. Only the best in a file counts."""

    NONE = 0
    VARIABLES = 1
    MODEL = 2
    FLAGS = 3
    PROGRAM = 4


@dataclass
class FoundServer:
    evidence: Evidence
    arguments: list[str] = field(repr=False)
    env: dict[str, str] = field(repr=False)
    assignments: list[Assignment] = field(default_factory=list)
    files: FileLookup = lambda _: None
    launch: LaunchCommand | None = None
    image: str | None = None
    in_container: bool = False
    names: tuple[str, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)  # stated outside its command; these win
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    problem: InputError | None = None


def arguments_start(words: Sequence[str]) -> int | None:
    """Where vLLM's arguments begin, if this command starts its server."""
    for at, word in enumerate(words):
        if _API_SERVER.fullmatch(word) or (at and word == "serve" and "vllm" in words[at - 1].lower()):
            return None if "--help" in words or "-h" in words[at:] else at + 1
    return None


def evidence_of(arguments: Sequence[str], variables: Iterable[str] = ()) -> Evidence:
    """For a program that is not named vLLM: a wrapper, or an image's own."""
    names = {flag.name for flag in flags(arguments)}
    if names & _OWN_FLAGS:
        return Evidence.FLAGS
    if "--model" in names:
        return Evidence.MODEL
    tuned = any(is_engine_variable(name) and not _ADDRESS.search(name) for name in variables)
    return Evidence.VARIABLES if tuned else Evidence.NONE


def best_of(found: Sequence[FoundServer]) -> list[FoundServer]:
    best = max((each.evidence for each in found), default=Evidence.NONE)
    return [each for each in found if each.evidence == best != Evidence.NONE]
