"""One pick, gathered into what every format needs."""

import re
from dataclasses import dataclass
from pathlib import Path

from autotune.core.candidate import Candidate
from autotune.core.errors import InputError
from autotune.core.outcome import ConfigSummary
from autotune.core.secrets import split_secret_args, split_secret_env
from autotune.engine.bucketing.bucket_file import format_bucket_file
from autotune.engine.releases import Release, get_release
from autotune.engine.settings import engine_args
from autotune.engine.variables import FROM_FILE, is_lazy
from autotune.presets.cold_start import ColdStart, cold_start
from autotune.presets.header import Header, header_comments, header_of
from autotune.presets.left_out import CARD_PIN
from autotune.presets.quoting import shell_line
from autotune.presets.recipe_cache import config_key
from autotune.presets.secrets import VARIABLE_NAME, Secrets, demand, secrets_of
from autotune.presets.timeouts import start_timeout, step_timeout
from autotune.study.study import Study

BUCKET_FILE = "buckets.txt"
_LAZY_COLLECTIVES = "PT_HPU_ENABLE_LAZY_COLLECTIVES"


@dataclass(frozen=True)
class Target:
    """What a study cannot know about the deployment."""

    image: str | None = None
    name: str = "vllm"  # of the service, the Deployment and its container
    hugepages: str | None = None  # per pod, such as 95000Mi
    replicas: int = 1
    runtime_class: str | None = None  # some clusters give a pod its cards only under `habana`

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z](?:[a-z0-9-]{0,38}[a-z0-9])?", self.name):
            raise InputError(
                f"--name {self.name!r} is not a name that Kubernetes and Docker accept.",
                "Use up to 40 lower-case letters, digits and hyphens, starting with a letter.",
            )
        if self.image is not None and not re.fullmatch(r"[A-Za-z0-9][\w./:@-]*", self.image, re.ASCII):
            raise InputError(f"--image {self.image!r} is not an image.", "Write it like REPOSITORY:TAG.")
        if self.runtime_class is not None and not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", self.runtime_class):
            raise InputError(
                f"--runtime-class {self.runtime_class!r} is not a name.", "Write it like habana."
            )
        if self.hugepages is not None and not re.fullmatch(r"[1-9][0-9]*[MG]i", self.hugepages):
            raise InputError(f"--hugepages {self.hugepages!r} is not a size.", "Write it like 95000Mi.")


@dataclass(frozen=True)
class Preset:
    study: Study
    pick: str
    config: ConfigSummary
    target: Target
    folder: Path | None  # absolute; where the bundle is written, or None when the preset is printed

    @property
    def candidate(self) -> Candidate:
        return self.config.candidate

    @property
    def release(self) -> Release:
        return get_release(self.candidate.settings.engine)

    @property
    def key(self) -> str:
        return config_key(self.candidate)

    @property
    def model(self) -> str:
        """A folder by its absolute path, so that the preset works from anywhere."""
        return absolute_if_present(self.candidate.settings.model)

    @property
    def args(self) -> list[str]:
        return split_secret_args(engine_args(self.candidate.settings))[0]

    @property
    def command(self) -> list[str]:
        return ["vllm", "serve", self.model, *self.args]

    @property
    def env(self) -> dict[str, str]:
        """The engine's whole env, but for the bucket file and the recipe cache, whose paths vary."""
        env = split_secret_env(self.candidate.env)[0]
        env.pop(FROM_FILE, None)
        env.pop(CARD_PIN, None)
        if odd := next((name for name in env if not VARIABLE_NAME.fullmatch(name)), None):
            raise InputError(
                f"{odd!r} cannot be a variable's name.", "Mend it in the baseline and sweep again."
            )
        if "QUANT_CONFIG" in env:
            env["QUANT_CONFIG"] = absolute_if_present(env["QUANT_CONFIG"])
        sharded = self.candidate.settings.tensor_parallel_size > 1
        if sharded and self.release.needs_lazy_collectives and is_lazy(self.candidate):
            env.setdefault(_LAZY_COLLECTIVES, "true")
        env |= start_timeout(self.candidate, env, self.cold_start.seconds) | step_timeout(self.candidate, env)
        return dict(sorted(env.items()))

    @property
    def secrets(self) -> Secrets:
        return secrets_of(self.study, self.candidate)

    @property
    def cold_start(self) -> ColdStart:
        return cold_start(self.study, self.config, downloads=not self.model.startswith("/"))

    @property
    def use_line(self) -> str:
        """The command on one line, which a shell refuses to run without the required secrets."""
        demanded = "".join(f'{name}="{demand(name)}" ' for name in self.secrets.required)
        return demanded + shell_line(self.command, ascii_only=True)

    @property
    def bucket_text(self) -> str | None:
        listed = self.candidate.bucket_list
        return format_bucket_file(listed) if listed is not None and self.release.reads_bucket_file else None

    @property
    def header(self) -> Header:
        return header_of(self.study, self.pick, self.config)

    def heading(self, *more: tuple[str, str]) -> str:
        return header_comments(self.pick, self.candidate, self.secrets, [*self.header, *more])

    def bucket_path(self, form: str) -> str:
        """For the forms that can only name a bucket file."""
        if self.folder is None:
            raise InputError(
                f"The pick {self.pick} needs a bucket file, which the {form} format cannot carry inline.",
                "Add --output DIR to write both files, use --pick ranges (variables alone), "
                "or use --format shell.",
            )
        return str(self.folder / BUCKET_FILE)

    def bucket_files(self) -> dict[str, str]:
        """The bucket file of a bundle, if the pick has one."""
        if self.bucket_text is None or self.folder is None:
            return {}
        return {BUCKET_FILE: ascii_only(self.heading()) + self.bucket_text}


def ascii_only(text: str) -> str:
    """The engine opens a bucket file in its locale's encoding, which a container may not set."""
    return text.encode("ascii", "backslashreplace").decode()


def absolute_if_present(name: str) -> str:
    try:
        path = Path(name).expanduser()
        return str(path.absolute()) if name and not name.startswith("/") and path.exists() else name
    except (OSError, RuntimeError):
        return name
