"""What one source says of the baseline: the flags, the shell, a log or a deployment file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from autotune.core.candidate import Bucket
from autotune.core.errors import InputError
from autotune.core.origin import Origin, origin_of
from autotune.core.secrets import is_secret, split_secret_args, split_secret_env
from autotune.engine.flags import flags, meanings
from autotune.engine.settings import split_engine_args
from autotune.engine.variables import FROM_FILE

_AS_VARIABLES = ("--api-key", "--hf-token")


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
    # Variables and flags whose values the source does not give, each with what it waits for.
    unresolved: dict[str, str] = field(default_factory=dict)
    open_arguments: dict[str, str] = field(default_factory=dict)  # flags that just take a variable: its name
    left_out: dict[str, str] = field(default_factory=dict)  # with the reason
    # Of a deployment file:
    server: str | None = None  # its name there
    overridden_model: str | None = None  # the model that it names, if --model names another
    has_command: bool = False  # so a flag that is absent has vLLM's default
    image: str | None = None
    image_note: str | None = None  # if the release is a guess from that image
    probe_seconds: float | None = None  # the longest start that its probe allows

    @property
    def secret_names(self) -> tuple[str, ...]:
        """Also those whose values are held elsewhere."""
        return tuple(sorted({*self.secrets, *filter(is_secret, self.unresolved)}))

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
            if len(fitting := meanings(flag.name)) > 1:
                cause = f"{flag.name} may be {' or '.join(fitting[:4])}, so vLLM would not start."
                raise InputError(cause, "Write the flag in full.")
            settings, rest = split_engine_args(flag.words)
            if flag.name == "--max-model-len" and not settings:  # `auto` takes an earlier length back
                self.settings.pop("max_model_len", None)
                self.origins.pop("max_model_len", None)
            self.add_settings(settings)
            self._add_extra_args(tuple(map(str, rest)))
            names = [flag.name] if rest and flag.name else settings
            self.origins |= dict.fromkeys(names, origin_of(flag.words[-1]) or self.source)

    def add_unresolved(self, name: str, waits_for: str, origin: Origin | None = None) -> None:
        name = next(iter(split_secret_args([name, waits_for])[1]), name) if name in _AS_VARIABLES else name
        self.unresolved[name] = waits_for
        self.origins[name] = origin or self.source

    def states(self, name: str) -> bool:
        """Whether it has a value for this variable or flag."""
        in_args = any(flag.name == name for flag in flags(self.settings.get("extra_args", ())))
        return in_args or name in self.env | self.secrets or name[2:].replace("-", "_") in self.settings

    def _add_extra_args(self, args: tuple[str, ...]) -> None:
        if args:
            self.settings["extra_args"] = (*self.settings.get("extra_args", ()), *args)


def merge_baseline_inputs(*sources: BaselineInputs) -> BaselineInputs:
    """Later sources win, and extra arguments add up."""
    merged = BaselineInputs(Origin("default"))
    for later in sources:
        merged.overridden_model = later.overridden_model or merged.overridden_model
        named = merged.settings.get("model")
        if merged.origin("model").kind == "file" and later.settings.get("model", named) != named:
            merged.overridden_model = named
        merged.settings |= {name: value for name, value in later.settings.items() if name != "extra_args"}
        if later.settings.get("extra_args") != merged.settings.get("extra_args"):
            merged._add_extra_args(later.settings.get("extra_args", ()))
        merged.env |= later.env
        merged.secrets |= later.secrets
        merged.origins |= later.origins
        merged.unresolved = {
            name: what
            for name, what in (merged.unresolved | later.unresolved).items()
            if not merged.states(name)
        }
        merged.open_arguments = {
            flag: name
            for flag, name in (merged.open_arguments | later.open_arguments).items()
            if flag in merged.unresolved
        }
        merged.left_out = {
            name: why for name, why in (merged.left_out | later.left_out).items() if not merged.states(name)
        }
        merged.server, merged.image = later.server or merged.server, later.image or merged.image
        merged.has_command |= later.has_command
        merged.probe_seconds = later.probe_seconds or merged.probe_seconds
        merged.notes += later.notes
        merged.unmodelled += later.unmodelled
        if later.bucket_text is not None or later.bucket_list or FROM_FILE in later.env:
            merged.bucket_text, merged.bucket_list = later.bucket_text, later.bucket_list
    return merged
