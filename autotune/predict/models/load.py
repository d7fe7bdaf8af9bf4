"""Finding a model's shape: a local folder, the built-in catalogue, then the Hub."""

import difflib
import json
import os
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.files import read_text
from autotune.core.model.shape import ModelShape
from autotune.predict.models.catalogue import CATALOGUE
from autotune.predict.models.hub import HubError, fetch_config
from autotune.predict.models.model_config import shape_from_config

_BY_LOWER_CASE = {name.lower(): name for name in CATALOGUE}
_FIX = "Give --model a Hugging Face id, or a folder that holds the model's config.json."


def load_model(name_or_folder: str, token: str | None = None) -> ModelShape:
    """As in vLLM, a folder of that name wins over a Hub id. `token` defaults to the Hub client's own."""
    name = name_or_folder.strip()
    if not name:
        raise InputError("No model was named.", _FIX)
    path = os.path.expanduser(name)  # noqa: PTH111 - Path's methods raise on odd or overlong names
    if os.path.isdir(path):  # noqa: PTH112
        return _from_folder(name, Path(path))
    if os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"The model {name} is a file.", "Give --model the folder that holds config.json.")
    if name.lower() in _BY_LOWER_CASE:
        return shape_from_config(name, CATALOGUE[_BY_LOWER_CASE[name.lower()]])
    if name.startswith(("/", ".", "~")) or name.count("/") > 1:
        raise InputError(f"The model folder {name} does not exist.", _suggestion(name) + _FIX)
    try:
        return _from_file(name, fetch_config(name, token))
    except HubError as error:
        raise InputError(
            f"Unknown model {name}: it is not built in, not a folder, and {error}.", _suggestion(name) + _FIX
        ) from error


def _suggestion(name: str) -> str:
    """Built-in models whose name, less the organisation, is like this one."""
    short = {known.lower().partition("/")[2]: known for known in CATALOGUE}
    wanted = name.lower().rstrip("/").rpartition("/")[2][:100]
    if near := difflib.get_close_matches(wanted, short, n=3, cutoff=0.5):
        return f"Built-in models with a similar name: {', '.join(short[match] for match in near)}. "
    return "Built-in models include meta-llama/Llama-3.1-8B-Instruct and Qwen/Qwen3-32B. "


def _from_folder(name: str, folder: Path) -> ModelShape:
    if not os.path.isfile(folder / "config.json"):  # noqa: PTH113
        raise InputError(f"The model folder {name} has no readable config.json.", _FIX)
    return _from_file(name, folder / "config.json")


def _from_file(name: str, path: Path) -> ModelShape:
    fix = "Correct the file, or download it again."
    try:
        config = json.loads(read_text(path, "model config"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.", fix) from error
    if not isinstance(config, dict):
        raise InputError(f"{path} does not hold a JSON object.", fix)
    return shape_from_config(name, config)
