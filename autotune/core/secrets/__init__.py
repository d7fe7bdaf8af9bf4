"""Keeping passwords, tokens and keys out of studies, logs, reports and presets.

A variable that holds one is set aside whole. In an argument, `${SECRET_<FLAG>}` takes its place, so that the
rest of the argument is kept, and `fill_secrets` puts it back when an engine starts.
"""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from urllib.parse import unquote

from autotune.core.errors import InputError
from autotune.core.secrets.spans import REDACTED, is_stand_in, names_a_secret, secret_spans

__all__ = [
    "PLACEHOLDER",
    "REDACTED",
    "fill_secrets",
    "is_secret",
    "redact",
    "secrets_named_in",
    "split_secret_args",
    "split_secret_env",
]

PLACEHOLDER = re.compile(r"\$\{(SECRET_[A-Z0-9_]+)\}")
# Flags for which vLLM also reads a variable, each with the shortest abbreviation that can mean it.
_AS_VARIABLES = (("--api-key", "--ap", "VLLM_API_KEY"), ("--hf-token", "--hf-t", "HF_TOKEN"))
_FLAG = re.compile(r"--?[A-Za-z][\w.+-]*(?==|$)")
_SHORTEST_SECRET = 6  # shorter values, such as "true" or "1", would blank ordinary text


def is_secret(name: str, value: str = "") -> bool:
    """Whether a variable holds a secret, by its name or by the look of its value."""
    return names_a_secret(name, value) or bool(secret_spans(value))


def split_secret_env(env: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The variables that may be stored, and the secret ones."""
    secret = {name: value for name, value in env.items() if is_secret(name, value)}
    return {name: value for name, value in env.items() if name not in secret}, secret


def split_secret_args(args: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The arguments that may be stored, and the secrets by the name of their variable or placeholder."""
    kept: list[str] = []
    secrets: dict[str, str] = {}
    flag, values = "", 0
    for arg in args:
        start = 0
        if named := _FLAG.match(arg):
            flag, values, start = named[0].replace("_", "-"), 0, named.end() + 1
        variable, value = _variable_for(flag), arg[start:]
        if start > len(arg):
            kept += [] if variable else [arg]
            continue
        if variable and not values:
            secrets[variable] = value
        elif variable == "VLLM_API_KEY":  # the flag takes several keys, and the variable one
            _placeholder(flag, value, secrets)
        else:
            whole = not values and names_a_secret(flag.rpartition(".")[2], value) and not is_stand_in(value)
            hidden = _with_placeholders(value, "" if values else flag, secrets, whole=whole)
            kept.append(arg if hidden == value else arg[:start] + hidden)
        flag, values = "" if named else flag, values + 1
    return kept, secrets


def _variable_for(flag: str) -> str | None:
    meant = (name for full, least, name in _AS_VARIABLES if flag.startswith(least) and full.startswith(flag))
    return next(meant, None)


def _with_placeholders(value: str, flag: str, secrets: dict[str, str], *, whole: bool) -> str:
    parts, done = [], 0
    for start, end, key in [(0, len(value), "")] if whole else secret_spans(value):
        parts += [value[done:start], _placeholder(f"{flag or 'argument'} {key}", value[start:end], secrets)]
        done = end
    return "".join(parts) + value[done:]


def _placeholder(place: str, value: str, secrets: dict[str, str]) -> str:
    stem = "_".join(["SECRET", *re.findall(r"[A-Z0-9]+", place.upper())])
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    name = next(name for name in names if secrets.setdefault(name, value) == value)
    return f"${{{name}}}"


def secrets_named_in(args: Iterable[str]) -> list[str]:
    """The variables that must be supplied before these arguments can start an engine."""
    return list(dict.fromkeys(name for arg in args for name in PLACEHOLDER.findall(arg)))


def fill_secrets(args: Sequence[str], secrets: Mapping[str, str]) -> list[str]:
    """The arguments as the user gave them. What `secrets` lacks, as on a resume, comes from the shell."""
    known = {**os.environ, **secrets}
    if missing := [name for name in secrets_named_in(args) if name not in known]:
        raise InputError(
            f"The engine's arguments hold a secret that is never stored: {', '.join(missing)}.",
            "Export each as a variable of that name, then run again.",
        )
    return [PLACEHOLDER.sub(lambda found: known[found[1]], arg) for arg in args]


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """The text without the given values, or anything else that looks like a secret."""
    for secret in _spellings(frozenset(secrets)):
        text = text.replace(secret, REDACTED)
    parts, done = [], 0
    for start, end, _ in secret_spans(text):
        parts += [text[done:start], REDACTED]
        done = end
    return "".join(parts) + text[done:]


@lru_cache(maxsize=8)
def _spellings(secrets: frozenset[str]) -> list[str]:
    found = {spelt for secret in secrets for part in _parts(secret) for spelt in (part, unquote(part))}
    return sorted((spelt for spelt in found if len(spelt) >= _SHORTEST_SECRET), key=len, reverse=True)


def _parts(secret: str) -> Iterator[str]:
    """An engine may print a URL's password alone."""
    yield secret
    for part in [secret[start:end] for start, end, _ in secret_spans(secret)] or [secret]:
        unescaped = part.replace('\\"', '"').replace("\\\\", "\\")
        yield from (part, part.partition(":")[2], unescaped, repr(part)[1:-1])
