"""What a deployment leaves to the running system. If it shapes buckets, the user must give it."""

import re

from autotune.core.candidate import EngineSettings
from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.secrets import is_secret
from autotune.engine.baseline_inputs import BaselineInputs
from autotune.engine.flags import shapes_buckets

MORE_ARGUMENTS = "its further arguments"  # the name of an unknown word that may hold any flags
_SHAPING_VARIABLE = re.compile(
    r"VLLM_\w*(?:BUCKET_(?:MIN|STEP|MAX|LIMIT|PAD)|BUCKETING|CONTIGUOUS|WARMUP|DEFRAG|GRAPH_|SLICE|MERGED_PREFILL|UNIFIED|USE_V1)\w*"
    r"|PT_HPU_LAZY_MODE|QUANT_CONFIG"
)


def require_resolved(inputs: BaselineInputs) -> None:
    needed = {name: what for name, what in inputs.unresolved.items() if _is_needed(name)}
    if not needed:
        return
    name = next(iter(needed))
    origin = inputs.origin(name)
    place = f"Line {origin.line} of {origin.path}" if origin.line else origin.path or "The deployment"
    waits = "; ".join(f"{what} open for {each}" for each, what in needed.items())
    variables = re.findall(r"\$[({]?(\w+)\b(?! ?\.\.\.)", " ".join(needed.values()))
    ways = [" ".join(f"--env {each}=VALUE" for each in dict.fromkeys(variables) if not each.isdecimal())]
    if MORE_ARGUMENTS not in needed:
        ways.append(" ".join(map(_as_option, sorted(needed, key=lambda each: _as_option(each)[:3] == "-- "))))
    fix = " or ".join(dict.fromkeys(filter(None, ways)))
    raise InputError(
        f"{place} leaves {waits}. That shapes the buckets, and the file is never run.",
        f"Give {fix}." if fix else "Give a copy of the file with those arguments written out.",
    )


def _is_needed(name: str) -> bool:
    return name == MORE_ARGUMENTS or shapes_buckets(name) or bool(_SHAPING_VARIABLE.fullmatch(name))


def _as_option(name: str) -> str:
    if not name.startswith("-"):
        return f"--env {name}=VALUE"
    return (
        f"{name} VALUE" if name[2:].replace("-", "_") in EngineSettings.model_fields else f"-- {name} VALUE"
    )


def left_out(inputs: BaselineInputs) -> dict[str, str]:
    """With the reason. Secrets are not among them: a study keeps their names apart."""
    open_ended = {name: what for name, what in inputs.unresolved.items() if not is_secret(name)}
    return inputs.left_out | {name: f"its value comes from {what}" for name, what in open_ended.items()}


def unresolved_notes(inputs: BaselineInputs) -> list[str]:
    names = ", ".join(name for name in inputs.unresolved if not is_secret(name))
    text = f"Left out, as the file does not give their values: {names}. None shapes buckets."
    return [Message("values_left_out", text, names=names)] if names else []
