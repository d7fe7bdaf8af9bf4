"""What a server must change to run a pick, once it is known to be the server that was studied."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from autotune.core.candidate import Candidate, EngineSettings
from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.engine import variables
from autotune.engine.bucketing.bucket_file import parse_bucket_file
from autotune.engine.features import unmodelled_features
from autotune.engine.flags import flag_value, flags, without_flags
from autotune.engine.memory import BLOCKS_OVERRIDE, blocks_override
from autotune.engine.releases import get_release
from autotune.engine.settings import default_settings
from autotune.engine.variables import FROM_FILE, SKIP_WARMUP, truthy, without_bucketing
from autotune.inputs.files.server import Server
from autotune.presets.preset import Preset, absolute_if_present
from autotune.presets.timeouts import count_of, start_timeout

_NOT_ARGUMENTS = ("engine", "device", "model", "kv_blocks", "extra_args", "model_shape")
_SETTINGS = tuple(name for name in EngineSettings.model_fields if name not in _NOT_ARGUMENTS)
_MODES: dict[str, Callable[[Candidate], object]] = {
    variables.LAZY_MODE: variables.is_lazy,
    variables.CONTIGUOUS_PA: variables.uses_contiguous_pa,
    variables.GRAPH_RESERVE: variables.graph_reserve_share,
    "FP8 (QUANT_CONFIG)": variables.is_fp8,
    "--enforce-eager": variables.enforces_eager,
    "--use-padding-aware-scheduling": variables.is_padding_aware,
    "the prompt batch limit": variables.max_prompt_batch,
    "--pipeline-parallel-size": lambda candidate: count_of(candidate, "--pipeline-parallel-size"),
    "--data-parallel-size": lambda candidate: count_of(candidate, "--data-parallel-size"),
    "the list of unmodelled features": lambda candidate: list(unmodelled_features(candidate, None)),
}


@dataclass(frozen=True)
class Change:
    variables: dict[str, str | None]  # None removes one
    arguments: dict[str, tuple[str, ...]]  # by flag; no words remove one
    buckets_differ: bool

    @property
    def names(self) -> list[str]:
        return [*self.variables, *self.arguments, *([FROM_FILE] if self.buckets_differ else [])]


def flag_of(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def _configs(preset: Preset) -> list[Candidate]:
    """Any of them may have been applied before."""
    picks = preset.study.outcome.picks.values() if preset.study.outcome else ()
    return [preset.study.spec.baseline, *(pick.candidate for pick in picks)]


def has_command(server: Server) -> bool:
    return server.inputs.has_command or (server.format != "env" and bool(server.arguments))


def _settings_of(server: Server, preset: Preset) -> EngineSettings:
    """What the file leaves out has vLLM's default. What it cannot say is taken to be the study's."""
    baseline, stated = preset.study.spec.baseline.settings, server.inputs.settings
    open_flags = server.inputs.unresolved
    unknown = [name for name in _SETTINGS if not has_command(server) or flag_of(name) in open_flags]
    values: dict[str, Any] = {"max_model_len": preset.study.spec.model.max_positions}
    values |= {name: getattr(baseline, name) for name in unknown}
    values |= {name: stated[name] for name in _SETTINGS if name in stated}
    extra = stated.get("extra_args", ()) if has_command(server) else baseline.extra_args
    values |= {"model": baseline.model, "device": baseline.device, "model_shape": baseline.model_shape}
    return default_settings(baseline.engine, extra_args=extra, **values)


def change_for(server: Server, preset: Preset) -> Change:
    inputs, pick, configs = server.inputs, preset.candidate, _configs(preset)
    wanted = {name: value for name, value in pick.env.items() if name != FROM_FILE}
    present = dict.fromkeys(inputs.unresolved, "") | inputs.env
    names = dict.fromkeys(name for name in (*present, *wanted) if name != FROM_FILE)
    others = without_bucketing(dict.fromkeys(names, ""))
    tuned = [name for name in names if name not in others or len({c.env.get(name) for c in configs}) > 1]
    changed = {name: wanted.get(name) for name in tuned if present.get(name) != wanted.get(name)}
    if SKIP_WARMUP not in wanted and not truthy(inputs.env.get(SKIP_WARMUP, "1")):
        changed.pop(SKIP_WARMUP, None)  # it may be there to overrule the image
    changed |= start_timeout(pick, inputs.env, preset.cold_start.seconds)
    listed = None if inputs.bucket_text is None else parse_bucket_file(inputs.bucket_text, preset.release)
    named = FROM_FILE in present or listed is not None
    differ = named if preset.bucket_text is None else set(listed or ()) != set(pick.bucket_list or ())
    return Change(changed, dict(_arguments(_settings_of(server, preset), pick.settings, configs)), differ)


def _arguments(
    found: EngineSettings, wanted: EngineSettings, configs: list[Candidate]
) -> Iterator[tuple[str, tuple[str, ...]]]:
    for name in _SETTINGS:
        flag, value = flag_of(name), getattr(wanted, name)
        if value == getattr(found, name):
            continue
        if isinstance(value, bool):
            yield flag, (flag if value else f"--no-{flag[2:]}",)
        else:
            yield flag, () if value is None else (flag, str(value))
    words = {flag.name: flag.words for flag in flags(wanted.extra_args)}
    for flag in dict.fromkeys(flag.name for config in configs for flag in flags(config.settings.extra_args)):
        tuned = len({flag_value(config.settings.extra_args, flag) for config in configs}) > 1
        if tuned and flag_value(found.extra_args, flag) != flag_value(wanted.extra_args, flag):
            yield flag, words.get(flag, ())


def check_same_server(server: Server, preset: Preset, where: str) -> list[Message]:
    """Buckets hold only for the model and the settings that were swept. The notes say what is unchecked."""
    if differences := list(_differences(server, preset)):
        raise InputError(
            f"{where} is not the server that was studied: {'; '.join(differences)}.",
            f"Make them agree, or sweep this file: autotune sweep --env-file {where}",
        )
    stated, baseline = server.inputs.settings, preset.study.spec.baseline
    assumed = [
        flag_of(name)
        for name in ("model", *_SETTINGS)
        if name not in stated
        and (name == "model" or not has_command(server) or flag_of(name) in server.inputs.unresolved)
        and getattr(baseline.settings, name) is not None
    ]
    notes = []
    if (model := stated.get("model")) and not _same_model(model, baseline.settings.model):
        text = (
            f"The file serves {model}, for which the study took {baseline.settings.model}. "
            "The buckets hold only if the two have the same config.json."
        )
        notes.append(Message("model_described", text, served=model, studied=baseline.settings.model))
    if assumed:
        pairs = ", ".join(
            f"{flag} {getattr(baseline.settings, flag[2:].replace('-', '_'))}" for flag in assumed
        )
        text = f"The file does not say these, and the buckets hold only for the study's: {pairs}."
        notes.append(Message("settings_assumed", text, flags=" ".join(assumed)))
    own, swept, tuned = server.inputs.env, preset.candidate.env, change_for(server, preset).names
    apart = sorted(name for name in {*own, *swept} - {FROM_FILE, *tuned} if own.get(name) != swept.get(name))
    if names := ", ".join(filter(variables.is_engine_variable, apart)):
        text = f"These variables are not as in the study, and stay as they are: {names}."
        notes.append(Message("variables_differ", text, names=names))
    return notes


def _differences(server: Server, preset: Preset) -> Iterator[str]:
    stated, pick, configs = server.inputs.settings, preset.candidate, _configs(preset)
    studied, found = configs[0].settings, _settings_of(server, preset)
    model = stated.get("model")
    if model and model != preset.study.spec.deployment_model and not _same_model(model, studied.model):
        yield f"it serves {model}, not {studied.model}"
    if stated.get("engine") and (release := get_release(stated["engine"]).id) != studied.engine:
        yield f"it runs {release}, not {studied.engine}"
    if stated.get("device", studied.device) != studied.device:
        yield f"it runs on {stated['device']}, not {studied.device}"
    for name in _SETTINGS:
        if all(getattr(found, name) != getattr(config.settings, name) for config in configs):
            default = "" if name in stated else " by default"
            yield f"{flag_of(name)} is {getattr(found, name)}{default}, not {getattr(studied, name)}"
    if all(blocks_override(found) != blocks_override(config.settings) for config in configs):
        own, swept = (blocks_override(each) or "unset" for each in (found, studied))
        yield f"{BLOCKS_OVERRIDE} is {own}, not {swept}"
    change = change_for(server, preset)
    env = {name: value for name, value in (server.inputs.env | change.variables).items() if value is not None}
    kept = without_flags(found.extra_args, change.arguments)
    extra = (*kept, *(word for words in change.arguments.values() for word in words))
    edited = pick.but(env=env, settings=pick.settings.but(extra_args=extra))
    for name, mode in _MODES.items():
        if mode(edited) != mode(pick):
            yield f"{name} is {mode(edited)}, not {mode(pick)}"


def _same_model(served: str, studied: str) -> bool:
    """A container's folder is not here to be read, so it goes by its name, as in /models/Llama-3.1-8B."""
    name = studied.rstrip("/").rpartition("/")[2].lower()
    folders = [part.rpartition("--")[2] for part in served.lower().split("/")]
    copied = served.startswith(("/", ".", "~")) and not studied.startswith("/") and name in folders
    return copied or absolute_if_present(served).rstrip("/") == absolute_if_present(studied).rstrip("/")
