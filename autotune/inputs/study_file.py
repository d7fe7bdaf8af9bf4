"""A study file: the sweep's flags as TOML keys, plus ranges to bound and configs to compare."""

import dataclasses
import difflib
import re
import sys
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from autotune.core.errors import InputError
from autotune.core.files import read_text
from autotune.core.formats import StoredFormat
from autotune.inputs.files.env_dialects import TYPOGRAPHY
from autotune.inputs.options import NAMES, Options

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FORMAT = StoredFormat()
_LISTS = {"strategies", "max_num_seqs", "max_num_batched_tokens", "prompt_batch_size", "contiguous_pa"}
_TEXTS = {"time_limit", "max_warmup", "max_graph_memory", "max_slowdown", "stall_timeout", "load_duration"}
_TEXTS |= {"since", "ttft_p99", "tpot_p99"}
_PATHS = {"study", "env_file", "from_log", "benchmark_script", "calibrate"}
_NAMES_OR_PATHS = {"model", "workload", "engine_python"}
_WORDS = {"mode", "benchmark", "device", "engine", "dtype"}


def read_study_file(path: str | Path) -> Options:
    try:
        return _read(path)
    except RecursionError as error:
        raise InputError(f"The study file {path} is nested too deeply.", "Write it out plainly.") from error


def _read(path: str | Path) -> Options:
    stated = _keys(_parse(path), path)
    version = str(stated.pop("format_version", FORMAT.version))
    stated = FORMAT.upgrade(stated, int(version) if re.fullmatch(r"\d{1,6}", version) else version, path)
    if not stated:
        raise InputError(f"The study file {path} is empty.", 'Start it with a line such as model = "NAME".')
    return options_from(stated, str(path), Path(path).expanduser().parent)


def options_from(stated: dict[str, Any], path: str, folder: Path = Path()) -> Options:
    """`path` names the source in errors, and relative paths count from `folder`."""
    for key in stated.keys() - NAMES:
        near = difflib.get_close_matches(key, NAMES, 2)
        fix = f"Did you mean {' or '.join(near)}?" if near else "The keys are the flags of `autotune sweep`."
        raise InputError(f"{path} has an unknown key, {key}.", fix)
    _refuse_strays(stated, path)
    return _validated({key: _tidied(key, value, folder) for key, value in stated.items()}, path)


def overlaid(base: Options, flags: Options) -> Options:
    """Flags win over the file; tables are merged."""
    stated = flags.stated()
    tables = {name: getattr(base, name) | value for name, value in stated.items() if isinstance(value, dict)}
    if flags.workload and len(flags.workloads) == 1:  # the file's weights were for its own mix
        base = dataclasses.replace(base, workload_weights=[])
    return dataclasses.replace(base, **stated | tables)


def _refuse_strays(stated: dict[str, Any], path: str) -> None:
    """In TOML, a key that is added at the end of the file belongs to the last table."""
    configs = stated.get("configs")
    for table in (
        stated.get("env"),
        stated.get("ranges"),
        *(configs.values() if isinstance(configs, dict) else ()),
    ):
        for name in table if isinstance(table, dict) else ():
            if name.replace("-", "_") in NAMES:
                raise InputError(
                    f"{path} has {name} in a table of engine variables.",
                    "Keys of the whole study go above the first [table].",
                )


def _parse(path: str | Path) -> dict[str, Any]:
    text = read_text(path, "study file", 2**20).rstrip("\x1a\0")
    text = re.sub(r"(?m)^```\w*\s*$", "", text)  # copied from a page with its fence
    if re.search(r"""(?m)^[\[ \t]*(?:[\w"' -]+\.){100}""", text):  # tomllib takes quadratic time over these
        raise RecursionError
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        pass
    # Word processors curl quotes, and Python habits capitalise booleans.
    plain = re.sub(
        r"(?i)(?<=[=\[,\s])(true|false)(?=\s*(?:[,\]#]|$))", lambda word: word[0].lower(), text, flags=re.M
    )
    try:
        return tomllib.loads(plain.translate(TYPOGRAPHY))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"The study file {path} is not valid TOML: {error}.",
            "Put text in quotes, start comments with #, and write paths with forward slashes.",
        ) from error


def _keys(document: dict[str, Any], path: str | Path) -> dict[str, Any]:
    stated: dict[str, Any] = {}
    for written, value in document.items():
        key = written.strip().lower().lstrip("-").replace("-", "_")
        if key in stated:
            raise InputError(f"{path} sets {key} twice, in two spellings.", "Keep one.")
        stated[key] = value
    return stated


def _tidied(key: str, value: Any, folder: Path) -> Any:
    if key == "workload" and isinstance(value, list):
        located = [_located(key, item, folder) for item in value]
        return located[0] if len(located) == 1 else located
    if key in _LISTS or key == "workload_weights":
        listed = re.split(r"\s*[,;]\s*", value.strip().lower()) if isinstance(value, str) else value
        return listed if isinstance(listed, list) else [listed]
    if key == "server":
        return value if isinstance(value, list) else [value]
    if key in _TEXTS:
        return str(value)
    if key == "calibrate":
        return [_located(key, item, folder) for item in (value if isinstance(value, list) else [value])]
    if key in _PATHS | _NAMES_OR_PATHS:
        return _located(key, value, folder)
    if key in _WORDS and isinstance(value, str):
        return value.strip().lower()
    if not isinstance(value, dict):
        return value
    if key == "ranges":
        return {name.upper(): ends if isinstance(ends, list) else [ends] for name, ends in value.items()}
    if key == "configs":
        return {name: _variables(env) for name, env in value.items()}
    return _variables(value) if key == "env" else value


def _variables(table: Any) -> Any:
    if not isinstance(table, dict):
        return table
    texts = {name: str(value).lower() if isinstance(value, bool) else value for name, value in table.items()}
    return {
        name.upper(): str(value) if isinstance(value, int | float) else value for name, value in texts.items()
    }


def _located(key: str, value: Any, folder: Path) -> Any:
    """A path counts from the study file's folder, unless it exists only from the current one."""
    if not isinstance(value, str) or value == "-":
        return value
    if re.search(r"[\x00-\x1f]", value) and not Path(value).exists():
        raise InputError(
            f"{key} = {value!r} holds a control character: TOML reads a backslash as an escape.",
            "Write the path with forward slashes.",
        )
    beside = folder / Path(value.strip()).expanduser()
    if key == "study" or beside.exists() or (key in _PATHS and not Path(value).exists()):
        return str(beside)
    return value.strip()


def _validated(values: dict[str, Any], path: str | Path) -> Options:
    try:
        return TypeAdapter(Options).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(
            f"{path}: {place} = {first['input']!r} is not valid. {first['msg']}.",
            "Correct it; keys of the whole study go above the first [table].",
        ) from error
