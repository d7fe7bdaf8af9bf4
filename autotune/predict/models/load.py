"""Finding a model's shape: a local folder, the built-in catalogue, then the Hub."""

import difflib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError
from autotune.core.files import read_text
from autotune.core.model.shape import ModelShape
from autotune.predict.models.catalogue import CATALOGUE
from autotune.predict.models.config_keys import Config
from autotune.predict.models.hub import HubError, fetch_config
from autotune.predict.models.model_config import shape_from_config

_BY_LOWER_CASE = {name.lower(): name for name in CATALOGUE}
# The first organisation wins where two hold the same name.
_BY_SHORT_NAME = {name.lower().partition("/")[2]: name for name in reversed(CATALOGUE)}
_CONFIG_FILES = ("config.json", "params.json")  # the second is Mistral's own format
_FIX = "Give --model a Hugging Face id, or a folder that holds the model's config.json."


def load_model(name_or_folder: str, token: str | None = None, overrides: Config | None = None) -> ModelShape:
    """As in vLLM, a folder of that name wins over a Hub id. `token` defaults to the Hub client's own.

    `overrides` are those of vLLM's --hf-overrides.
    """
    name = name_or_folder.strip()
    return shape_from_config(name, _overridden(_find_config(name, token), overrides or {}))


def built_in_name(path: str) -> str | None:
    """The built-in model that a path is named after: NAME, ORG_NAME, ORG--NAME, a Hub folder or an image."""
    folders = re.sub(r"/snapshots/[^/]*$", "", path.strip().rstrip("/")).lower()
    last = folders.rpartition("/")[2]
    names = (last, last.rpartition("--")[2], last.partition("_")[2], *last.split(":"))
    return _BY_LOWER_CASE.get(folders) or next(filter(None, map(_BY_SHORT_NAME.get, names)), None)


def _overridden(config: Config, overrides: Config) -> Config:
    """As in vLLM, a section such as text_config is updated key by key, and any other value is replaced."""
    merged = dict(config)
    for key, value in overrides.items():
        if key == "text_config" and isinstance(value, Mapping):
            inner = config.get(key)  # the catalogue keeps the text model's keys at the top
            merged |= {key: {**inner, **value}} if isinstance(inner, Mapping) else value
        else:
            merged[key] = value
    return merged


def _find_config(name: str, token: str | None) -> Config:
    if not name:
        raise InputError("No model was named.", _FIX)
    path = os.path.expanduser(name)  # noqa: PTH111 - Path's methods raise on odd or overlong names
    if os.path.isdir(path):  # noqa: PTH112
        return _from_folder(name, Path(path))
    if os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"The model {name} is a file.", "Give --model the folder that holds config.json.")
    if name.lower() in _BY_LOWER_CASE:
        return CATALOGUE[_BY_LOWER_CASE[name.lower()]]
    if name.startswith(("/", ".", "~")) or name.count("/") > 1:
        raise InputError(f"The model folder {name} does not exist.", _suggestion(name) + _FIX)
    try:
        return _from_file(fetch_config(name, token))
    except HubError as error:
        raise InputError(
            f"Unknown model {name}: it is not built in, not a folder, and {error}.", _suggestion(name) + _FIX
        ) from error


def _suggestion(name: str) -> str:
    """Built-in models whose name, less the organisation, is like this one."""
    short = _BY_SHORT_NAME
    wanted = name.lower().rstrip("/").rpartition("/")[2][:100]
    if near := difflib.get_close_matches(wanted, short, n=3, cutoff=0.5):
        return f"Built-in models with a similar name: {', '.join(short[match] for match in near)}. "
    return "Built-in models include meta-llama/Llama-3.1-8B-Instruct and Qwen/Qwen3-32B. "


def _from_folder(name: str, folder: Path) -> Config:
    path = next(filter(os.path.isfile, (folder / file for file in _CONFIG_FILES)), None)
    if path is None:
        raise InputError(f"The model folder {name} has no readable config.json.", _FIX)
    # vLLM serves a sentence-transformers folder as a pooling model, whatever its architecture.
    return _from_file(path) | ({"pooling": True} if any(folder.glob("*_Pooling/config.json")) else {})


def _from_file(path: Path) -> dict[str, Any]:
    fix = "Correct the file, or download it again."
    try:
        config = json.loads(read_text(path, "model config"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.", fix) from error
    if not isinstance(config, dict):
        raise InputError(f"{path} does not hold a JSON object.", fix)
    return config
