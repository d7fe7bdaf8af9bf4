"""NAME=VALUE lines."""

import shlex

from autotune.core.errors import InputError
from autotune.engine.variables import FROM_FILE
from autotune.presets.preset import Preset
from autotune.presets.recipe_cache import HOST_ROOT, with_key


def host_env(preset: Preset, form: str) -> dict[str, str]:
    env = with_key(preset.env, preset.key, HOST_ROOT)
    return env if preset.bucket_text is None else env | {FROM_FILE: preset.bucket_path(form)}


def render(preset: Preset) -> dict[str, str]:
    heading = preset.heading(
        (
            "Note",
            "These variables hold only with the arguments below, and with no other bucket variable set.",
        ),
        ("Use", preset.use_line),
    )
    lines = [_line(name, value) for name, value in host_env(preset, "env").items()]
    return {"preset.env": heading + "".join(lines), **preset.bucket_files()}


def _line(name: str, value: str) -> str:
    if not value.isprintable():
        raise InputError(
            f"The value of {name} holds a line break or a control character, which an env file cannot carry.",
            "Use --format shell, or a path without it.",
        )
    # Plain values stay bare, since `docker run --env-file` keeps quotes as part of the value.
    return f"{name}={shlex.quote(value) if value else ''}\n"
