"""The baseline's sources, merged: the shell, a log, a server, a deployment and the flags. Later ones win."""

import os
from pathlib import Path

from autotune.core.candidate import EngineSettings
from autotune.core.errors import InputError
from autotune.core.files import read_text
from autotune.core.messages.message import Message
from autotune.core.origin import Origin
from autotune.engine.baseline_inputs import BaselineInputs, merge_baseline_inputs
from autotune.engine.detect import release_from_versions
from autotune.engine.flags import flag_value
from autotune.engine.releases import DEFAULT_RELEASE, get_release, nearest_note
from autotune.engine.variables import FROM_FILE, is_engine_variable, without_bucketing
from autotune.inputs.options import Options
from autotune.inputs.running import Running
from autotune.inputs.unresolved import require_resolved, unresolved_notes

# These describe this host or pod, not the config.
_HOST_VARIABLES = ("VLLM_PORT", "VLLM_HOST_IP", "VLLM_SERVICE_", "VLLM_CACHE_ROOT", "VLLM_CONFIG_ROOT")


def read_baseline(
    options: Options, running: Running | None = None, *, measuring: bool = False
) -> tuple[BaselineInputs, BaselineInputs | None]:
    """All sources merged, with the release and the device settled; and the one that saw the cache's size."""
    logged = _from_log(options.from_log) if options.from_log else None
    sources = [from_shell(own_config=bool(options.env_file or logged), measuring=measuring)]
    sources += [logged] if logged else []
    deployed = [_from_file(options, logged)] if options.env_file else []
    if options.select and not deployed:
        raise InputError("--select names a server in a file, and there is none.", "Give --env-file too.")
    stated, observed = [*deployed, from_flags(options)], logged
    if running:
        reported = running.inputs_beside(merge_baseline_inputs(*sources, *stated))
        if deployed and deployed[0].image and "engine" in reported.settings:
            _forget_image_release(deployed[0])
        observed = reported if "kv_blocks" in reported.settings else logged
        # A page given for its traffic may be of another deployment: a whole command keeps its defaults.
        whole = running.saved and any(each.has_command for each in deployed)
        sources.append(_cache_size_of(reported) if whole else reported)
    inputs = merge_baseline_inputs(*sources, *stated)
    require_resolved(inputs)
    inputs.notes += unresolved_notes(inputs)
    _settle_release(inputs, options.engine_python, measuring=measuring)
    _settle_device(inputs)
    follow_paths(inputs)
    return inputs, observed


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
    args = options.engine_args
    if flag_value(args, "--config") is not None:
        from autotune.inputs.files.text import DeploymentFile
        from autotune.inputs.files.vllm_config import with_config

        args = with_config(args, DeploymentFile(Path("-"), "").beside)
    inputs.add_args(args)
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


def _from_file(options: Options, logged: BaselineInputs | None) -> BaselineInputs:
    from autotune.inputs.files.read import read_server

    inputs = read_server(options.env_file or "", options.select, options.model, given=options.env).inputs
    for name in options.env.keys() & inputs.env.keys():  # the file inherited it, and the flag sets it anyway
        del inputs.env[name]
    if inputs.image and (options.engine or (logged and "engine" in logged.settings)):  # those know better
        _forget_image_release(inputs)
    elif inputs.image_note:
        inputs.notes.append(inputs.image_note)
    return inputs


def _cache_size_of(reported: BaselineInputs) -> BaselineInputs:
    inputs = BaselineInputs(reported.source, notes=reported.notes)
    inputs.add_settings({"kv_blocks": reported.settings.get("kv_blocks")})
    return inputs


def _forget_image_release(inputs: BaselineInputs) -> None:
    inputs.settings.pop("engine", None)
    inputs.origins.pop("engine", None)
    inputs.notes = [note for note in inputs.notes if note != inputs.image_note]


def _settle_release(inputs: BaselineInputs, engine_python: str | None, *, measuring: bool) -> None:
    from autotune.measure.host.versions import engine_versions

    wanted, note = inputs.settings.get("engine"), None
    from_image = inputs.image and inputs.origin("engine").kind == "file"
    from_server = inputs.origin("engine").kind == "server"
    if not wanted or (measuring and (from_image or from_server)):
        installed, note = release_from_versions(engine_versions(engine_python))
        if wanted and installed and installed != wanted:
            what = "server" if from_server else "image"
            text = f"The {what} is {wanted}, but {installed} is installed here, and that is what is measured."
            note = Message("image_not_installed", text, image=wanted, engine=installed)
            del inputs.origins["engine"]
        wanted = installed or wanted
    if not (wanted or note):
        tag = f"The image {inputs.image} names no release, and no" if inputs.image else "No"
        text = f"{tag} engine was found here, so {DEFAULT_RELEASE} is assumed; see --engine."
        note = Message("engine_assumed", text, engine=DEFAULT_RELEASE)
    inputs.settings["engine"] = get_release(wanted or DEFAULT_RELEASE).id
    for each in filter(None, (note, wanted and nearest_note(wanted))):
        inputs.notes += [] if each in inputs.notes else [each]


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
