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
_CARD_COUNTS = (1, 2, 4, 8)
_SAME_CACHE = math.log(1.15)  # Gaudi 2 and 3, and each count of cards, lie further apart than this


def guess_cards(
    inputs: BaselineInputs, candidate: Candidate, model: ModelShape, *, measuring: bool
) -> dict[str, Any]:
    """The device and the count of cards whose predicted cache is the server's, if the defaults' is not.

    Where it tells no cache, the fewest cards that hold the model.
    """
    from autotune.predict.predictor import Predictor

    settings, predictor = candidate.settings, Predictor(model, fixed_workload(1, 1, 1))
    own, blocks = (settings.device, settings.tensor_parallel_size), settings.kv_blocks
    untold = _untold(inputs)
    devices = ("gaudi3", "gaudi2") if "device" in untold and not measuring else own[:1]
    if settings.kv_cache_dtype == "fp8_inc" and not is_fp8(candidate):
        settings = settings.but(quantization="inc")
    errors: dict[tuple[str, int], float] = {}
    for device, cards in product(devices, _CARD_COUNTS if "tensor_parallel_size" in untold else own[1:]):
        tried = settings.but(device=device, tensor_parallel_size=cards, kv_blocks=None)
        with suppress(InputError):  # the model does not fit, or its heads do not divide
            if device != "cpu" and (predicted := predictor.kv_blocks(candidate.but(settings=tried))):
                errors[device, cards] = abs(math.log(predicted / (blocks or predicted)))
    best = min(errors, key=errors.__getitem__, default=own)
    if best == own or (own in errors and (errors[own] <= _SAME_CACHE or errors[best] > _SAME_CACHE)):
        return {}
    clue = f"its cache of {blocks:,} blocks" if blocks else "the model's size"
    text = f"The server is taken to have {best[1]} x {best[0]}, by {clue}."
    inputs.notes.append(Message("cards_guessed", text, device=best[0], tensor_parallel_size=best[1]))
    return {"device": best[0], "tensor_parallel_size": best[1]}


def guessed_settings(inputs: BaselineInputs, candidate: Candidate) -> tuple[str, ...]:
    """Each as its flag, with the value that was taken."""
    taken = {flag_of(name): getattr(candidate.settings, name) for name in _untold(inputs)}
    guessed = [f"{flag} {'none' if value is None else str(value).lower()}" for flag, value in taken.items()]
    deployed = any(origin.kind in ("file", "log") for origin in inputs.origins.values())
    if not (deployed or without_bucketing(inputs.env) != inputs.env):
        guessed.append("the default buckets (no VLLM_*_BUCKET_* variables)")
    return tuple(guessed)


def untold_note(guessed: tuple[str, ...]) -> Message:
    text = (
        f"The server does not tell these, so they are guessed: {', '.join(guessed)}. Give its deployment "
        "as --env-file or its log as --from-log, or state each by its flag and --env NAME=VALUE."
    )
    return Message("server_does_not_tell", text, guessed=", ".join(guessed))


def _untold(inputs: BaselineInputs) -> list[str]:
    """In a deployment's own command, a flag that is absent has vLLM's default. That is no guess."""
    names = _OF_THE_HOST + (() if inputs.has_command else _OF_THE_COMMAND)
    logged = any(origin.kind == "log" for origin in inputs.origins.values())
    known = ("dtype", "quantization") if logged else ()
    return [name for name in names if inputs.origin(name).kind == "default" and name not in known]
