"""The model that the baseline serves, and the length that vLLM allows it."""

import json
import os
from typing import Any

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.model.shape import ModelShape
from autotune.core.secrets import redact
from autotune.engine.baseline_inputs import BaselineInputs
from autotune.engine.flags import flag_value, flags

SERVED_NAME = "--served-model-name"
_ALLOW_LONG = "VLLM_ALLOW_LONG_MAX_MODEL_LEN"


def find_model(inputs: BaselineInputs) -> ModelShape | None:
    from autotune.predict.models.load import built_in_name, load_model

    if not (name := inputs.settings.get("model")):
        return None
    elsewhere = not (is_hub_id(name) or os.path.exists(name))  # noqa: PTH110
    if elsewhere and (known := built_in_name(name) or _by_served_name(inputs)) and known != name:
        text = f"{name} is not on this machine, so it is taken for {known}. If it is not that, give --model."
        inputs.notes.append(Message("model_matched_by_name", text, path=name, model=known))
        name = known
    try:
        return load_model(name, inputs.secrets.get("HF_TOKEN"), _overrides(inputs))
    except InputError as error:
        if inputs.origin("model").kind != "server":
            raise
        raise InputError(f"The server's model cannot be read here. {error.cause}", error.fix) from error


def described_model(inputs: BaselineInputs) -> str | None:
    """The file's model, if --model stands in for it. In place of a known one, --model asks "what if"."""
    from autotune.predict.models.load import built_in_name

    name = inputs.overridden_model
    if not name or os.path.exists(name) or (is_hub_id(name) and built_in_name(name)):  # noqa: PTH110
        return None
    return redact(name)


def is_hub_id(name: str) -> bool:
    return name.count("/") == 1 and not name.startswith(("/", ".", "~"))


def _by_served_name(inputs: BaselineInputs) -> str | None:
    """A server that loads a folder such as /mnt/models often answers to the model's real name."""
    from autotune.predict.models.load import built_in_name

    stated = flags(inputs.settings.get("extra_args", ())) if inputs.origin("model").kind == "server" else ()
    names = [word for flag in stated if flag.name == SERVED_NAME for word in flag.words[1:]]
    return next(filter(None, map(built_in_name, names)), None) or next(filter(is_hub_id, names), None)


def _overrides(inputs: BaselineInputs) -> dict[str, Any]:
    """Older releases have --rope-scaling as a flag of its own."""
    args, overrides = inputs.settings.get("extra_args", ()), dict[str, Any]()
    for flag, key in (("--rope-scaling", "rope_scaling"), ("--hf-overrides", None)):
        if text := flag_value(args, flag):
            try:
                stated = dict(json.loads(text))
            except (ValueError, TypeError, RecursionError) as error:
                raise InputError(f"{flag} is not a JSON object.", "Write it as vLLM takes it.") from error
            overrides |= {key: stated} if key else stated
    if (state := flag_value(args, "--mamba-ssm-cache-dtype")) and state != "auto":
        dtypes = {"mamba_ssm_dtype": state, "mamba_ssm_cache_dtype": state}
        overrides["text_config"] = dict(overrides.get("text_config") or {}) | dtypes
    return overrides


def require_length_allowed(inputs: BaselineInputs, model: ModelShape | None) -> None:
    length = inputs.settings.get("max_model_len")
    if not (model and length and length > model.max_positions):
        return
    # A log or a server shows that the engine took it, and a folder that is not here may hold a longer config.
    guessed = any(getattr(note, "code", "") == "model_matched_by_name" for note in inputs.notes)
    beyond = f"--max-model-len {length:,} is beyond the {model.max_positions:,} of {model.name}"
    allowed = inputs.env.get(_ALLOW_LONG, "0").strip().lower() in ("1", "true")
    if not (allowed or guessed or inputs.origin("max_model_len").kind in ("log", "server")):
        raise InputError(
            f"{beyond}, so vLLM would not start.",
            f"Lower it, or extend the model with --hf-overrides. {_ALLOW_LONG}=1 only lifts the check.",
        )
    text = f"{beyond}: answers past that may be garbage."
    inputs.notes.append(Message("length_beyond_model", text, max_positions=model.max_positions))
