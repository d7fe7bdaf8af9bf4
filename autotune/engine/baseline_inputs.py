"""What one source says of the baseline: the flags, the shell, a log or a deployment file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from autotune.core.candidate import Bucket
from autotune.core.origin import Origin, origin_of
from autotune.core.secrets import split_secret_args, split_secret_env
from autotune.engine.flags import flags
from autotune.engine.settings import split_engine_args
from autotune.engine.variables import FROM_FILE


@dataclass
class BaselineInputs:
    """Only what was stated: defaults come after the last merge."""

    source: Origin  # of every value that has no closer place
    settings: dict[str, Any] = field(default_factory=dict)  # fields of `EngineSettings`
    env: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    bucket_text: str | None = None  # a bucket file, which only a known release can parse
    bucket_list: tuple[Bucket, ...] | None = None  # a log's, in place of a file on another host
    unmodelled: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)
    origins: dict[str, Origin] = field(default_factory=dict)  # by setting, variable or extra flag

    def origin(self, name: str) -> Origin:
        return self.origins.get(name, Origin("default"))

    def add_settings(self, settings: Mapping[str, Any]) -> None:
        for name, value in settings.items():
            if value is not None:
                self.settings[name] = str(value) if isinstance(value, str) else value
                self.origins[name] = origin_of(value) or self.source

    def add_env(self, env: Mapping[str, str]) -> None:
        plain, secret = split_secret_env({str(name): str(value) for name, value in env.items()})
        self.env |= plain
        self.secrets |= secret
        self.origins |= {str(name): origin_of(value) or self.source for name, value in env.items()}

    def add_args(self, args: Sequence[str]) -> None:
        plain, secret = split_secret_args(args)
        self.secrets |= {name: str(value) for name, value in secret.items()}
        for flag in flags(plain):
            settings, rest = split_engine_args(flag.words)
            self.add_settings(settings)
            self._add_extra_args(tuple(map(str, rest)))
            names = [flag.name] if rest and flag.name else settings
            self.origins |= dict.fromkeys(names, origin_of(flag.words[-1]) or self.source)

    def _add_extra_args(self, args: tuple[str, ...]) -> None:
        if args:
            self.settings["extra_args"] = (*self.settings.get("extra_args", ()), *args)


def merge_baseline_inputs(*sources: BaselineInputs) -> BaselineInputs:
    """Later sources win, and extra arguments add up."""
    merged = BaselineInputs(Origin("default"))
    for later in sources:
        merged.settings |= {name: value for name, value in later.settings.items() if name != "extra_args"}
        if later.settings.get("extra_args") != merged.settings.get("extra_args"):
            merged._add_extra_args(later.settings.get("extra_args", ()))
        merged.env |= later.env
        merged.secrets |= later.secrets
        merged.origins |= later.origins
        merged.notes += later.notes
        merged.unmodelled += later.unmodelled
        if later.bucket_text is not None or later.bucket_list or FROM_FILE in later.env:
            merged.bucket_text, merged.bucket_list = later.bucket_text, later.bucket_list
    return merged
