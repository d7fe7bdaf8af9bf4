"""Keeping tokens and keys out of studies, logs, reports and presets."""

import re
from collections.abc import Iterable, Mapping, Sequence

REDACTED = "[redacted]"
_SECRET_WORDS = {"TOKEN", "KEY", "APIKEY", "SECRET", "PASSWORD", "PASSWD", "PASS", "CREDENTIALS", "AUTH"}
_SECRET_FLAGS = ("--api-key", "--hf-token")
_SHORTEST_SECRET = 6  # shorter values, such as "true" or "1", would blank ordinary text
_URL_PASSWORD = r"(?<=://)[^/\s:@]{1,200}:[^/\s@]{1,200}(?=@)"
_WELL_KNOWN = re.compile(rf"\bhf_[A-Za-z0-9]{{20,}}|\bsk-[A-Za-z0-9_-]{{20,}}|{_URL_PASSWORD}")


def is_secret(name: str, value: str = "") -> bool:
    """Whether a variable holds a secret, by its name or by the look of its value."""
    words = re.split(r"[_\W]+", name.upper())
    named = words[-1] in _SECRET_WORDS or bool({"SECRET", "PASSWORD", "KEY"} & set(words))
    return named or bool(_WELL_KNOWN.search(value))


def split_secret_env(env: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The variables that may be stored, and the secret ones."""
    secret = {name: value for name, value in env.items() if is_secret(name, value)}
    return {name: value for name, value in env.items() if name not in secret}, secret


def split_secret_args(args: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The arguments that may be stored, and the secret ones as the variables that vLLM also reads."""
    kept: list[str] = []
    secret: dict[str, str] = {}
    pending = None
    for arg in args:
        flag, equals, value = arg.partition("=")
        if flag.replace("_", "-") in _SECRET_FLAGS:
            pending = "HF_TOKEN" if "token" in flag else "VLLM_API_KEY"
            if equals:
                secret[pending], pending = value, None
        elif pending and not arg.startswith("--"):
            secret.setdefault(pending, arg)
        else:
            pending = None
            kept.append(arg)
    return kept, secret


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """The text without the given values, or anything else that looks like a token."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, REDACTED)
    return _WELL_KNOWN.sub(REDACTED, text)
