"""The baseline's sources, merged: the shell, a log, a deployment file and the flags. Later ones win."""

import os
from pathlib import Path

from autotune.core.candidate import EngineSettings
from autotune.core.errors import InputError
from autotune.core.files import read_text
from autotune.core.messages.message import Message
from autotune.core.origin import Origin
from autotune.engine.baseline_inputs import BaselineInputs, merge_baseline_inputs
from autotune.engine.detect import release_from_versions
from autotune.engine.releases import NEWEST, get_release, nearest_note
from autotune.engine.variables import FROM_FILE, is_engine_variable, without_bucketing
from autotune.inputs.options import Options

# These describe this host or pod, not the config.
_HOST_VARIABLES = ("VLLM_PORT", "VLLM_HOST_IP", "VLLM_SERVICE_", "VLLM_CACHE_ROOT", "VLLM_CONFIG_ROOT")


def read_baseline(
    options: Options, *, measuring: bool = False
) -> tuple[BaselineInputs, BaselineInputs | None]:
    """All sources merged, with the release and the device settled; and the log's alone."""
    logged = _from_log(options.from_log) if options.from_log else None
    sources = [from_shell(own_config=bool(options.env_file or logged), measuring=measuring)]
    sources += [logged] if logged else []
    if options.env_file:
        from autotune.inputs.files.read import read_config_file

        sources.append(read_config_file(options.env_file))
    inputs = merge_baseline_inputs(*sources, from_flags(options))
    _settle_release(inputs, options.engine_python)
    _settle_device(inputs)
    follow_paths(inputs)
    return inputs, logged


def from_shell(*, own_config: bool = False, measuring: bool = False) -> BaselineInputs:
    """The shell's variables are today's config, unless a file is. A real engine still needs the image's."""
    shell = {
        name: value
        for name, value in sorted(os.environ.items())
        if is_engine_variable(name) and not name.startswith(_HOST_VARIABLES)
    }
    if own_config:
        shell = without_bucketing(shell) if measuring else {}
    inputs = BaselineInputs(Origin("shell"))
    inputs.add_env(shell)
    if names := ", ".join(inputs.env):
        text = f"The baseline takes these variables from your shell: {names}."
        inputs.notes.append(Message("shell_variables", text, names=names))
    return inputs


def from_flags(options: Options) -> BaselineInputs:
    inputs = BaselineInputs(Origin("flag"))
    inputs.add_args(options.engine_args)
    inputs.add_env(options.env)
    for name in EngineSettings.model_fields:
        value = getattr(options, name, None)
        inputs.add_settings({name: next(iter(value), None) if isinstance(value, list) else value})
    return inputs


def _from_log(path: str) -> BaselineInputs:
    from autotune.logs.reader import read_log
    from autotune.logs.setup import setup_from_start

    starts = read_log(path)
    if not starts:
        raise InputError(f"{path} shows no engine start.", "Give a log that holds the server's first lines.")
    return setup_from_start(next((start for start in reversed(starts) if start.kv_blocks), starts[-1]), path)


def _settle_release(inputs: BaselineInputs, engine_python: str | None) -> None:
    wanted = inputs.settings.get("engine")
    if not wanted:
        from autotune.measure.host.versions import engine_versions

        wanted, note = release_from_versions(engine_versions(engine_python))
        if note or not wanted:
            text = f"No engine was found here, so {NEWEST} is assumed; see --engine."
            inputs.notes.append(note or Message("engine_assumed", text, engine=NEWEST))
    inputs.settings["engine"] = get_release(wanted or NEWEST).id
    if wanted and (nearest := nearest_note(wanted)):
        inputs.notes.append(nearest)


def _settle_device(inputs: BaselineInputs) -> None:
    from autotune.measure.host.cards import detect_device

    stated = inputs.settings.get("device")
    inputs.settings["device"] = (detect_device() or "gaudi3") if stated is None else stated.lower()


def follow_paths(inputs: BaselineInputs) -> None:
    """Paths become absolute, as trials and presets run from other folders, and a bucket file is read."""
    for values, name in ((inputs.settings, "model"), (inputs.env, "QUANT_CONFIG")):
        if values.get(name) and os.path.exists(path := os.path.expanduser(values[name])):  # noqa: PTH110, PTH111
            values[name] = str(Path(path).absolute())
    named, unread = inputs.env.get(FROM_FILE), inputs.bucket_text is None and not inputs.bucket_list
    if named and unread and get_release(inputs.settings["engine"]).reads_bucket_file:
        inputs.bucket_text = read_text(Path(named), f"bucket file ({FROM_FILE})")
