"""The engine's settings and env, from the shell, a log, an env file and the flags. Later ones win."""

import dataclasses
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from autotune.core.candidate import EngineSettings
from autotune.core.errors import InputError
from autotune.core.files import read_text
from autotune.core.secrets import split_secret_args, split_secret_env
from autotune.engine.bucketing.bucket_file import format_bucket_file
from autotune.engine.detect import release_from_versions
from autotune.engine.releases import NEWEST, get_release, nearest_note
from autotune.engine.settings import split_engine_args
from autotune.engine.variables import FROM_FILE, is_engine_variable, without_bucketing
from autotune.inputs.options import Options

# These describe this host or pod, not the config.
_HOST_VARIABLES = ("VLLM_PORT", "VLLM_HOST_IP", "VLLM_SERVICE_", "VLLM_CACHE_ROOT", "VLLM_CONFIG_ROOT")


@dataclass
class Stated:
    engine: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    bucket_text: str | None = None
    unmodelled: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)

    def add_env(self, env: dict[str, str]) -> None:
        plain, secret = split_secret_env(env)
        self.env |= plain
        self.secrets |= secret

    def add_args(self, args: list[str]) -> None:
        plain, secret = split_secret_args(args)
        settings, rest = split_engine_args(plain)
        earlier = self.settings.get("extra_args", ())
        self.settings |= settings | {"extra_args": earlier if rest == earlier else (*earlier, *rest)}
        self.secrets |= secret


def gather(options: Options, *, measuring: bool = False) -> Stated:
    stated = Stated()
    _inherit(stated, own_config=bool(options.env_file or options.from_log), measuring=measuring)
    if options.from_log:
        _add_log(stated, options.from_log)
    if options.env_file:
        _add_env_file(stated, options.env_file)
    stated.add_args(options.engine_args)
    stated.add_env(options.env)
    flags = dataclasses.asdict(options)
    stated.settings |= {
        name: flags[name] for name in EngineSettings.model_fields if flags.get(name) is not None
    }
    _settle_release(stated, options)
    _settle_device(stated)
    _make_absolute(stated)
    if FROM_FILE in options.env or stated.bucket_text is None:
        _read_bucket_file(stated)
    return stated


def _inherit(stated: Stated, *, own_config: bool, measuring: bool) -> None:
    """The shell's variables are today's config, unless a file is. A real engine still needs the image's."""
    shell = {
        name: value
        for name, value in sorted(os.environ.items())
        if is_engine_variable(name) and not name.startswith(_HOST_VARIABLES)
    }
    if own_config:
        shell = without_bucketing(shell) if measuring else {}
    stated.add_env(shell)
    if stated.env:
        stated.notes.append(f"The baseline takes these variables from your shell: {', '.join(stated.env)}.")


def _add_log(stated: Stated, path: str) -> None:
    from autotune.logs.reader import read_log
    from autotune.logs.setup import setup_from_start

    starts = read_log(path)
    if not starts:
        raise InputError(f"{path} shows no engine start.", "Give a log that holds the server's first lines.")
    fullest = next((start for start in reversed(starts) if start.kv_blocks), starts[-1])
    logged = setup_from_start(fullest)
    stated.engine, stated.unmodelled = logged.engine or "", tuple(logged.unmodelled)
    stated.settings |= {name: value for name, value in logged.stated.items() if value is not None}
    if logged.kv_blocks:
        stated.settings["kv_blocks"] = logged.kv_blocks
    stated.add_env(dict(logged.env))
    stated.add_args(list(logged.extra_args))
    if logged.bucket_list:
        stated.bucket_text = format_bucket_file(logged.bucket_list)
    stated.notes += logged.notes


def _add_env_file(stated: Stated, path: str) -> None:
    from autotune.inputs.files.read import preset_engine, read_config_file

    if made_for := preset_engine(path):
        stated.engine, stated.settings["device"] = made_for
    file = read_config_file(path)
    stated.add_env(dict(file.env))
    stated.add_args(list(file.engine_args))
    if file.bucket_text is not None or FROM_FILE in file.env:
        stated.bucket_text = file.bucket_text
    stated.notes += file.notes
    if file.model:
        stated.settings["model"] = file.model


def _settle_release(stated: Stated, options: Options) -> None:
    wanted = stated.settings.pop("engine", None) or stated.engine
    if not wanted:
        from autotune.measure.host.versions import engine_versions

        wanted, note = release_from_versions(engine_versions(options.engine_python))
        if note or not wanted:
            stated.notes.append(note or f"No engine was found here, so {NEWEST} is assumed; see --engine.")
    stated.engine = get_release(wanted or NEWEST).id
    if wanted and (nearest := nearest_note(wanted)):
        stated.notes.append(nearest)


def _settle_device(stated: Stated) -> None:
    if "device" in stated.settings:
        stated.settings["device"] = stated.settings["device"].lower()
        return
    from autotune.measure.host.cards import detect_device

    stated.settings["device"] = detect_device() or "gaudi3"


def _make_absolute(stated: Stated) -> None:
    """Trials and presets run from other folders."""
    for values, name in ((stated.settings, "model"), (stated.env, "QUANT_CONFIG")):
        if values.get(name) and os.path.exists(path := os.path.expanduser(values[name])):  # noqa: PTH110, PTH111
            values[name] = str(Path(path).absolute())


def _read_bucket_file(stated: Stated) -> None:
    if stated.env.get(FROM_FILE) and get_release(stated.engine).reads_bucket_file:
        stated.bucket_text = read_text(Path(stated.env[FROM_FILE]), f"bucket file ({FROM_FILE})")
