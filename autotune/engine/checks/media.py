"""What --limit-mm-per-prompt says, as vLLM reads it."""

import json
import re
from collections.abc import Sequence
from typing import Any

from autotune.engine.flags import flags, switched_on

_FLAG = "--limit-mm-per-prompt"


def media_limits(args: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each modality's options, such as {"image": {"count": 2}}. What cannot be read is left to vLLM."""
    limits: dict[str, dict[str, Any]] = {}
    for name, value, _ in flags(args):
        flag, *path = name.split(".")
        if flag == _FLAG and value:
            stated = _parsed(value)
            for key in reversed(path):
                stated = {key: stated}
            for modality, options in stated.items() if isinstance(stated, dict) else ():
                limits.setdefault(modality, {}).update(
                    options if isinstance(options, dict) else {"count": options}
                )
    return limits


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):  # older releases take image=2,video=0
        return {name: int(count) for name, count in re.findall(r"(\w+)=(\d{1,9})", text)}


def allows(args: Sequence[str], modality: str) -> bool:
    text_only = switched_on(args, "--language-model-only")
    return not text_only and media_limits(args).get(modality, {}).get("count") != 0
