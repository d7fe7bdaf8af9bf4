"""A pick in any format: printed, or written as a bundle."""

from collections.abc import Callable, Iterator
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.files import write_atomically
from autotune.core.messages.message import Message
from autotune.presets.formats import bucket_list, compose, docker, document, env, helm, kubernetes, shell
from autotune.presets.preset import Preset, Target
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
    config = study.config(pick)
    for reason in config.unsafe:
        text = f"Warning: {pick} is unsafe. {reason.message}"
        yield Message("unsafe_config", text, config=pick, finding=reason.code)
    if (verification := study.verification(config.candidate)) and not verification.passed:
        text = f"Warning: {pick} failed `autotune verify`. Do not deploy it."
        yield Message("verify_failed", text, config=pick)


def _files(
    study: Study, pick: str, format: str, target: Target | None, folder: Path | None
) -> dict[str, str]:
    if format not in FORMATS:
        raise InputError(f"There is no preset format {format!r}.", f"Use one of: {', '.join(FORMATS)}.")
    config = study.config(pick)
    result = config.result
    if not result.ok and format not in _ONLY_DESCRIBE:
        cause = f"The pick {pick} does not start ({result.source}: {result.status})."
        raise InputError(
            f"{cause} {result.error or ''}".strip(),
            "Export another pick, or look at this one with --format json.",
        )
    return FORMATS[format](Preset(study, pick, config, target or Target(), folder))
