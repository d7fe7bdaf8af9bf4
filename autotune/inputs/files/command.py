"""From a server's command and env to a baseline."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.files import read_text
from autotune.engine.flags import flags
from autotune.engine.variables import FROM_FILE
from autotune.inputs.files.env_file import EnvFile
from autotune.presets.formats.container import CARD_CHOICE, MODEL_CACHE
from autotune.presets.recipe_cache import without_key


def served(command: Sequence[str], env: Mapping[str, str], bucket_text: str | None) -> EnvFile:
    """The command may lack its program, where that is the image's entrypoint."""
    words = list(command)
    program = (at for at, word in enumerate(words) if word == "serve" or word.endswith(".api_server"))
    words = words[next(program, -1) + 1 :]
    model = words.pop(0) if words and not words[0].startswith("-") else None
    given = list(flags(words))
    model = next((flag.value for flag in given if flag.name == "--model"), model)
    return EnvFile(
        env={name: value for name, value in without_key(env).items() if name != FROM_FILE},
        engine_args=tuple(word for flag in given if flag.name != "--model" for word in flag.words),
        model=model,
        bucket_text=bucket_text,
    )


def container_config(
    command: Sequence[str], env: Mapping[str, str], bucket_text: str | None, path: Path
) -> EnvFile:
    """As `served`, less the variables that only place a container."""
    if env.get(FROM_FILE) and bucket_text is None:
        beside = path.with_name(Path(env[FROM_FILE]).name or path.name)
        if not beside.is_file() or beside == path:
            raise InputError(
                f"{path} names the bucket file {env[FROM_FILE]}, but does not hold it.",
                f"Copy that file to {beside}, or put its ConfigMap in the same file.",
            )
        bucket_text = read_text(beside, "bucket file")
    placing = {(CARD_CHOICE, env.get(CARD_CHOICE)), ("HF_HOME", MODEL_CACHE)}
    return served(command, dict(pair for pair in env.items() if pair not in placing), bucket_text)
