"""From a server's command line and variables to what they say of the baseline."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.origin import Origin, located, origin_of
from autotune.engine.baseline_inputs import BaselineInputs
from autotune.engine.flags import Flag, flags, is_switch, takes_a_list
from autotune.engine.variables import FROM_FILE
from autotune.inputs.files.found import Evidence, FoundServer
from autotune.inputs.files.image import release_of_image
from autotune.inputs.files.server import DeploymentFormat, Server
from autotune.inputs.files.text import DeploymentFile
from autotune.inputs.files.unknown import as_written, is_known, is_unset, references, variable_of
from autotune.inputs.files.vllm_config import with_config
from autotune.inputs.unresolved import MORE_ARGUMENTS
from autotune.presets.formats.container import CARD_CHOICE, MODEL_CACHE
from autotune.presets.recipe_cache import without_key

_SHORTEST_COPY = 6  # characters; a shorter value equals a secret by chance


def server_of(found: FoundServer, form: DeploymentFormat, file: DeploymentFile, **places: Any) -> Server:
    inputs = BaselineInputs(Origin("file", str(file)), notes=list(found.notes), left_out=dict(found.left_out))
    server = Server(form, "", inputs, found.names, found.arguments, found.env, found.assignments, **places)
    server.launch, server.image, server.problem = found.launch, found.image, found.problem
    try:
        _add_arguments(inputs, with_config(found.arguments, found.files))
        inputs.add_settings(found.settings)
        _add_variables(inputs, found, file)
        _add_release(inputs, found.image)
    except InputError as error:
        server.problem = server.problem or error
    inputs.has_command = found.evidence > Evidence.VARIABLES and not file.is_preset
    server.name = next(iter(found.names), None) or inputs.settings.get("model") or "server"
    return server


def _add_arguments(inputs: BaselineInputs, arguments: Sequence[str]) -> None:
    stated, before = list[Flag](), Flag("", None, ())
    has_model = any(flag.name == "--model" for flag in flags(arguments))
    for flag in flags(arguments):
        listed = not flag.name and takes_a_list(before.name)
        if not (flag.name or listed or has_model):
            flag, has_model = Flag("--model", flag.value, ("--model", *flag.words)), True
        before = before if listed else flag
        if all(map(is_known, flag.words)) and listed:
            # The rest of a list goes where its start went.
            if stated and stated[-1].name == before.name:
                stated[-1] = Flag(before.name, before.value, (*stated[-1].words, *filter(None, flag.words)))
            inputs.open_arguments.pop(before.name, None)
        elif all(map(is_known, flag.words)):
            stated += [flag] if any(flag.words) else []
            inputs.unresolved.pop(flag.name, None)
        elif not flag.name and all(map(is_unset, flag.words)):
            name = as_written(flag.words[0])
            text = (
                f"Nothing in the file sets {name}, so it adds no arguments. If it does, give them after --."
            )
            inputs.notes.append(Message("arguments_assumed_empty", text, name=name))
        else:
            name = before.name if is_known(before.name) and not is_switch(before.name) else ""
            inputs.add_unresolved(name or MORE_ARGUMENTS, _waits_for(flag.words), origin_of(flag.words[-1]))
            stated = [each for each in stated if not name or each.name != name]
            if variable := not listed and variable_of(flag.value or ""):
                inputs.open_arguments[name] = variable
            else:
                inputs.open_arguments.pop(name, None)
    inputs.add_args([word for flag in stated for word in flag.words])


def _waits_for(texts: Sequence[str]) -> str:
    return " and ".join(references("".join(texts)))


def _add_variables(inputs: BaselineInputs, found: FoundServer, file: DeploymentFile) -> None:
    env = dict(found.env)
    if named := env.get(FROM_FILE):
        text = found.files(named)
        inputs.bucket_text = str(text) if text is not None and is_known(text) else None
        if inputs.bucket_text is None and found.in_container and is_known(named):
            raise InputError(
                f"{file} names the bucket file {named}, but does not hold it.",
                f"Copy that file to {file.path.parent}, or put its ConfigMap in the same file.",
            )
        if inputs.bucket_text is not None and (found.in_container or file.is_preset or not is_known(named)):
            del env[FROM_FILE]
    if found.in_container:  # these only place a container, or a file inside it
        env = without(env, CARD_CHOICE, *(["HF_HOME"] if env.get("HF_HOME") == MODEL_CACHE else []))
    inputs.add_env(without_key({name: value for name, value in env.items() if is_known(value)}))
    # A variable that only hands a secret on, under any name, is one too.
    held = [value for value in inputs.secrets.values() if len(value) >= _SHORTEST_COPY]
    for name in [name for name, value in inputs.env.items() if value in held]:
        del inputs.env[name]
        inputs.left_out[name] = "it holds a secret"
    inputs.origins |= {name: origin for name, value in found.env.items() if (origin := origin_of(value))}
    for name, value in env.items():
        if not is_known(value):
            inputs.add_unresolved(name, _waits_for([value]), origin_of(value))


def _add_release(inputs: BaselineInputs, image: str | None) -> None:
    if image and "engine" not in inputs.settings:
        release, note = release_of_image(image)
        inputs.add_settings({"engine": release and located(release, origin_of(image))})
        inputs.image = as_written(image)
        inputs.image_note = note


def assignments(words: Sequence[str]) -> dict[str, str]:
    """The words that read NAME=VALUE."""
    pairs = ((word, *word.split("=", 1)) for word in words if re.match(r"[^=\s]+=", word))
    return {name: located(value, origin_of(word)) for word, name, value in pairs}


def without(env: Mapping[str, str], *names: str) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in names}
