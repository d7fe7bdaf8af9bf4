"""A pick in any format: printed, or written as a bundle."""

from collections.abc import Callable, Iterator
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.files import write_atomically
from autotune.core.messages.impacts import why_not_picked
from autotune.core.messages.message import Message
from autotune.presets.formats import bucket_list, compose, docker, document, env, helm, kubernetes, shell
from autotune.presets.preset import Preset, Target
from autotune.presets.secrets import secrets_of
from autotune.study.study import Study

# Each gives its files by name, the preset itself first.
FORMATS: dict[str, Callable[[Preset], dict[str, str]]] = {
    "env": env.render,
    "shell": shell.render,
    "buckets": bucket_list.render,
    "json": document.render,
    "docker": docker.render,
    "compose": compose.render,
    "kubernetes": kubernetes.render,
    "kubernetes-patch": kubernetes.render_patch,
    "helm": helm.render,
}
_ONLY_DESCRIBE = ("buckets", "json")


def render_preset(study: Study, pick_name: str, format: str, target: Target | None = None) -> str:
    """The preset as one text. InputError where one text would not work."""
    return next(iter(_files(study, pick_name, format, target, None).values()))


def write_preset(
    study: Study, pick_name: str, format: str, folder: str | Path, target: Target | None = None
) -> list[Path]:
    """The files written, the preset itself first."""
    folder = Path(folder).expanduser().resolve()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--output {folder} is a file.", "Name a folder: a preset can be several files.")
    files = _files(study, pick_name, format, target, folder)
    for name, text in reversed(files.items()):  # the preset last, so that what it names is already there
        write_atomically(folder / name, text)
    return [folder / name for name in files]


def preset_warnings(study: Study, pick: str) -> Iterator[Message]:
    """What the header says and nobody should miss."""
    for name, reason in study.spec.left_out.items():
        yield Message("left_out", f"Left out: {name}: {reason.rstrip('.')}.", name=name)
    if names := ", ".join(secrets_of(study, study.config(pick).candidate).required):
        text = f"The baseline had {names}. Supply each by name: the server must not start without it."
        yield Message("secrets_required", text, names=names)
    yield from pick_warnings(study, pick)


def pick_warnings(study: Study, pick: str) -> Iterator[Message]:
    config = study.config(pick)
    for reason in config.unsafe:
        text = f"Warning: {why_not_picked(pick, [reason])}"
        yield Message("unsafe_config", text, config=pick, finding=reason.code)
    if (worst := config.worst_case) and not worst.within_bound:
        yield Message("past_bound", f"Warning for {pick}: {worst}", config=pick, slowdown=worst.slowdown)
    if (verification := study.verification(config.candidate)) and not verification.passed:
        text = f"Warning: {pick} failed `autotune verify`. Do not deploy it."
        yield Message("verify_failed", text, config=pick)


def check_starts(study: Study, pick: str) -> None:
    if not (result := study.config(pick).result).ok:
        cause = f"The pick {pick} does not start ({result.source}: {result.status})."
        raise InputError(
            f"{cause} {result.error or ''}".strip(),
            "Choose another pick, or look at this one with `autotune export --format json`.",
        )


def _files(
    study: Study, pick: str, format: str, target: Target | None, folder: Path | None
) -> dict[str, str]:
    if format not in FORMATS:
        raise InputError(f"There is no preset format {format!r}.", f"Use one of: {', '.join(FORMATS)}.")
    if format not in _ONLY_DESCRIBE:
        check_starts(study, pick)
    return FORMATS[format](Preset(study, pick, study.config(pick), target or Target(), folder))
