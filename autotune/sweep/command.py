"""The command line that repeats a study, without its secrets."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from autotune.core.secrets import redact, split_secret_args, split_secret_env
from autotune.inputs.options import Options, flag_of

_NOT_FLAGS = ("engine_args", "configs")


def command_of(study_file: str | None, options: Options) -> tuple[str, ...]:
    stated = without_secrets(options).stated()
    words = ["autotune", "sweep", *([study_file] if study_file else [])]
    words += [word for name, value in stated.items() if name not in _NOT_FLAGS for word in _flag(name, value)]
    return tuple(map(redact, [*words, "--", *stated["engine_args"]] if "engine_args" in stated else words))


def without_secrets(options: Options) -> Options:
    env, args = split_secret_env(options.env)[0], split_secret_args(options.engine_args)[0]
    return dataclasses.replace(options, env=env, engine_args=args)


def _flag(name: str, value: Any) -> Iterator[str]:
    flag = flag_of(name)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from (flag, f"{key}={':'.join(map(str, item)) if isinstance(item, list) else item}")
    elif name in ("calibrate", "server", "workload") and isinstance(value, list):
        yield from (word for path in value for word in (flag, path))
    elif isinstance(value, list):
        yield from (flag, ",".join(map(str, value)).lower())
    elif value is True:
        yield flag
    elif value is False:
        yield from ["--no-enable-prefix-caching"] if name == "enable_prefix_caching" else []
    else:
        yield from (flag, str(value))
