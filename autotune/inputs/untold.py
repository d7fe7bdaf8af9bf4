"""What a server does not tell: taken as a default, or guessed from its cache, and always said."""

import math
from contextlib import suppress
from itertools import product
from typing import Any

from autotune.core.candidate import Candidate
from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.model.shape import ModelShape
from autotune.engine.baseline_inputs import BaselineInputs
from autotune.engine.variables import is_fp8, without_bucketing
from autotune.inputs.options import flag_of
from autotune.workload.fixed import fixed_workload

_OF_THE_HOST = ("engine", "device")
_OF_THE_COMMAND = (
    "tensor_parallel_size",
    "max_num_seqs",
    "max_num_batched_tokens",
    "dtype",
    "quantization",
    "max_model_len",
    "kv_cache_dtype",
    "enable_prefix_caching",
    "gpu_memory_utilization",
)
_CHOICES: dict[str, tuple[str | int, ...]] = {  # the likeliest first
    "device": ("gaudi3", "gaudi2"),
    "tensor_parallel_size": (1, 2, 4, 8),
    "max_num_seqs": (256, 128, 64, 32, 16, 8),
}
_SAME_CACHE = math.log(1.15)  # Gaudi 2 and 3, and each count of cards, lie further apart than this


def guess_cards(
    inputs: BaselineInputs, candidate: Candidate, model: ModelShape, *, measuring: bool
) -> dict[str, Any]:
    """The device and the count of cards whose predicted cache is the server's, if the defaults' is not.

    Where it tells no cache, the fewest cards that hold the model. A hybrid's slots take memory too.
    """
    from autotune.predict.predictor import Predictor

    settings, predictor = candidate.settings, Predictor(model, fixed_workload(1, 1, 1))
    names = [name for name in _untold(inputs) if name in _CHOICES and not (measuring and name == "device")]
    names = [name for name in names if name != "max_num_seqs" or model.recurrent]
    own, blocks = tuple(getattr(settings, name) for name in names), settings.kv_blocks
    if settings.device == "cpu":
        return {}
    if settings.kv_cache_dtype == "fp8_inc" and not is_fp8(candidate):
        settings = settings.but(quantization="inc")
    errors: dict[tuple[Any, ...], float] = {}
    for values in (own, *product(*(_CHOICES[name] for name in names))):
        tried = settings.but(**dict(zip(names, values, strict=True)), kv_blocks=None)
        with suppress(InputError):  # the model does not fit, or its heads do not divide
            if predicted := predictor.kv_blocks(candidate.but(settings=tried)):
                errors[values] = abs(math.log(predicted / (blocks or predicted)))
    nearest = own if own in errors else min(errors, key=errors.__getitem__, default=own)
    best = next((values for values, error in errors.items() if error <= _SAME_CACHE), nearest)
    guess = {name: value for name, value, usual in zip(names, best, own, strict=True) if value != usual}
    if guess:
        clue = f"the server's {blocks:,} blocks" if blocks else "the model's size"
        taken = " ".join(f"{flag_of(name)} {value}" for name, value in guess.items())
        inputs.notes.append(Message("cards_guessed", f"Guessed from {clue}: {taken}.", **guess))
    return guess


def guessed_settings(inputs: BaselineInputs, candidate: Candidate) -> tuple[str, ...]:
    """Each as its flag, with the value that was taken."""
    taken = {flag_of(name): getattr(candidate.settings, name) for name in _untold(inputs)}
    guessed = [f"{flag} {'none' if value is None else str(value).lower()}" for flag, value in taken.items()]
    deployed = any(origin.kind in ("file", "log") for origin in inputs.origins.values())
    if not (deployed or without_bucketing(inputs.env) != inputs.env):
        guessed.append("the default buckets (no VLLM_*_BUCKET_* variables)")
    return tuple(guessed)


def untold_note(inputs: BaselineInputs, guessed: tuple[str, ...]) -> Message:
    has_file = any(origin.kind == "file" for origin in inputs.origins.values())
    fix = (
        "State each by its flag, or give its log as --from-log."
        if has_file
        else "Give its deployment as --env-file or its log as --from-log, "
        "or state each by its flag and --env NAME=VALUE."
    )
    text = f"The server does not tell these, so they are guessed: {', '.join(guessed)}. {fix}"
    return Message("server_does_not_tell", text, guessed=", ".join(guessed))


def _untold(inputs: BaselineInputs) -> list[str]:
    """In a deployment's own command, a flag that is absent has vLLM's default. That is no guess."""
    names = _OF_THE_HOST + (() if inputs.has_command else _OF_THE_COMMAND)
    logged = any(origin.kind == "log" for origin in inputs.origins.values())
    known = ("dtype", "quantization") if logged else ()
    return [name for name in names if inputs.origin(name).kind == "default" and name not in known]
