"""From a server's command line and env to what they say of the baseline."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.files import read_text
from autotune.core.origin import Origin, located, origin_of
from autotune.engine.baseline_inputs import BaselineInputs
from autotune.engine.variables import FROM_FILE
from autotune.presets.formats.container import CARD_CHOICE, MODEL_CACHE
from autotune.presets.recipe_cache import without_key


def arguments_start(words: Sequence[str], *, in_container: bool = False) -> int | None:
    """Where vLLM's arguments begin, if this command starts its server. An image may supply the program."""
    for at, word in enumerate(words):
        if word.endswith(".api_server") and (in_container or "vllm.entrypoints.openai" in word):
            return at + 1
        if word == "serve" and (in_container or (at and "vllm" in words[at - 1].lower())):
            return at + 1
    return None


def assignments(words: Sequence[str]) -> dict[str, str]:
    """The words that read NAME=VALUE."""
    pairs = ((word, *word.split("=", 1)) for word in words if re.match(r"[^=\s]+=", word))
    return {name: located(value, origin_of(word)) for word, name, value in pairs}


def server_inputs(
    args: Sequence[str], env: Mapping[str, str], bucket_text: str | None, path: Path
) -> BaselineInputs:
    """`args` follow `vllm serve`."""
    inputs = BaselineInputs(Origin("file", str(path)), bucket_text=bucket_text)
    inputs.add_env(without_key(env))
    inputs.origins |= {name: origin for name, value in env.items() if (origin := origin_of(value))}
    if args and not args[0].startswith("-"):
        inputs.add_settings({"model": args[0] or None})
        args = args[1:]
    inputs.add_args(args)
    return inputs


def container_inputs(
    command: Sequence[str], env: Mapping[str, str], bucket_text: str | None, path: Path
) -> BaselineInputs:
    """Less the variables that only place a container, or a file inside it."""
    if env.get(FROM_FILE) and bucket_text is None:
        beside = path.with_name(Path(env[FROM_FILE]).name or path.name)
        if not beside.is_file() or beside == path:
            raise InputError(
                f"{path} names the bucket file {env[FROM_FILE]}, but does not hold it.",
                f"Copy that file to {beside}, or put its ConfigMap in the same file.",
            )
        bucket_text = read_text(beside, "bucket file")
    env = without(env, CARD_CHOICE, FROM_FILE, *(["HF_HOME"] if env.get("HF_HOME") == MODEL_CACHE else []))
    return server_inputs(command[arguments_start(command, in_container=True) :], env, bucket_text, path)


def without(env: Mapping[str, str], *names: str) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in names}
