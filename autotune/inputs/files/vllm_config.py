"""vLLM's own --config file: its flags as YAML keys."""

import json
from collections.abc import Sequence
from typing import Any

from autotune.core.errors import InputError
from autotune.core.origin import located, origin_of
from autotune.engine.flags import flags, is_read_flag
from autotune.inputs.files.documents import Scalar, Yaml, as_text, load_documents
from autotune.inputs.files.found import FileLookup
from autotune.inputs.files.unknown import as_written

_MOST_VALUES = 10_000  # a few aliases would otherwise fill the memory


def is_vllm_config(document: Yaml) -> bool:
    read = {key: value for key, value in document.items() if is_read_flag(f"--{as_text(key)}")}
    nested = any(isinstance(value, dict) for key, value in read.items() if key in ("model", "config"))
    return bool(read) and not nested and not any(as_text(key).isupper() for key in document)


def config_arguments(document: Yaml) -> list[str]:
    arguments = []
    for key, value in document.items():
        flag = located(f"--{as_text(key)}", origin_of(key))
        if isinstance(value, Scalar) and isinstance(value.value, bool):
            arguments += [flag] if value else []  # so `false` leaves a switch at its default
        elif isinstance(value, list):
            arguments += [flag, *map(as_text, value)] if value else []
        elif isinstance(value, dict):
            arguments += [flag, located(json.dumps(_plain(value, [])), origin_of(key))]
        else:
            arguments += [flag, "None" if value is None else as_text(value)]
    return arguments


def _plain(value: Any, seen: list[None]) -> Any:
    seen.append(None)
    if len(seen) > _MOST_VALUES:
        raise InputError(f"An argument in the config has over {_MOST_VALUES:,} values.", "Shorten it.")
    if isinstance(value, dict):
        return {as_text(key): _plain(item, seen) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, seen) for item in value]
    if isinstance(value, Scalar):
        return value.value if isinstance(value.value, int | float) else value.text
    return value


def with_config(arguments: Sequence[str], files: FileLookup) -> list[str]:
    """--config gives way to its file's flags, which come first, so that the command line wins."""
    kept, stated = list[str](), list[str]()
    for flag in flags(arguments):
        if flag.name != "--config":
            kept += flag.words
            continue
        name = as_written(flag.value or "")
        if (text := files(flag.value or "")) is None:
            raise InputError(
                f"The server takes flags from --config {name}, which is not here.",
                "Copy it beside the deployment, or put its ConfigMap in the same file.",
            )
        origin = origin_of(text)
        whole = origin and origin.span == (0, len(text))
        try:
            document = next(iter(load_documents(text, origin.path if origin and whole else name)), None)
            stated = config_arguments(document or {})
        except (AttributeError, TypeError, RecursionError) as error:
            raise InputError(
                f"--config {name} is not a table of flags.", "Write one FLAG: VALUE a line."
            ) from error
        stated = (
            stated if whole else [located(str(word), origin or origin_of(flag.words[-1])) for word in stated]
        )
    if kept and stated and not kept[0].startswith("-"):
        return [*stated, located("--model", origin_of(kept[0])), *kept]
    return stated + kept
