"""The secrets that a preset hands on, by name and never by value."""

import re
from dataclasses import dataclass

from autotune.core.candidate import Candidate
from autotune.core.secrets import secrets_named_in, split_secret_args, split_secret_env
from autotune.study.study import Study

API_KEY = "VLLM_API_KEY"
VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_USUAL = ("HF_TOKEN", API_KEY)
_FURTHER_KEY = "SECRET_API_KEY"  # --api-key takes several keys, and the variable one


@dataclass(frozen=True)
class Secrets:
    of_baseline: tuple[str, ...]
    required: tuple[str, ...]  # the server must not start without these
    further_keys: int

    @property
    def handed_on(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*_USUAL, *self.of_baseline)))


def secrets_of(study: Study, candidate: Candidate) -> Secrets:
    # A study of an earlier release may still hold values that it did not take for secrets.
    args, in_args = split_secret_args(candidate.settings.extra_args)
    inside = secrets_named_in(args)
    names = sorted({*study.secret_names, *split_secret_env(candidate.env)[1], *in_args, *inside})
    further = [name for name in names if name.startswith(_FURTHER_KEY) and name not in inside]
    kept = tuple(name for name in names if name not in further and VARIABLE_NAME.fullmatch(name))
    return Secrets(kept, tuple(name for name in kept if name == API_KEY or name in inside), len(further))


def demand(name: str) -> str:
    """Its value; or, in a shell and in Compose alike, an error where it is unset or empty."""
    return f"${{{name}:?the baseline had this secret}}"
