"""The words of `docker run`, and of `docker exec`."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from autotune.core.origin import Origin, located, origin_of
from autotune.inputs.files.unknown import as_written, is_known, is_unset

_ENGINES = ("docker", "podman", "nerdctl")
_SWITCH = re.compile(
    r"-[ditPq]+|--(?:rm|detach|interactive|tty|privileged|init|read-only|publish-all|no-healthcheck"
    r"|oom-kill-disable|sig-proxy|quiet|replace)"
)
_LONG = {"-e": "--env", "-v": "--volume"}


@dataclass
class DockerCommand:
    verb: str
    # The option's long name, its value, and the word that names it.
    options: list[tuple[str, str, str]] = field(default_factory=list)
    image: str = ""  # for `exec`, the container
    command: list[str] = field(default_factory=list)

    def values(self, option: str) -> list[str]:
        return [value for name, value, _ in self.options if name == option]

    @property
    def mounts(self) -> dict[str, str]:
        """The host's path for each of the container's."""
        mounts = dict(filter(None, map(bind_mount, self.values("--volume"))))
        for value in self.values("--mount"):
            keys = dict(part.partition("=")[::2] for part in next(csv.reader([value]), []))
            target = keys.get("target") or keys.get("dst") or keys.get("destination", "")
            mounts[target] = keys.get("source") or keys.get("src", "")
        return mounts


def docker_command(words: Sequence[str]) -> DockerCommand | None:
    at = next((at for at, word in enumerate(words) if PurePosixPath(word).name in _ENGINES), len(words))
    rest = [word for word in words[at + 1 : at + 2] if word != "container"] + list(words[at + 2 :])
    if not rest or rest[0] not in ("run", "create", "exec"):
        return None
    docker, waiting = DockerCommand(rest[0]), rest[:0:-1]
    # A variable that nothing sets, before an option, stands for more options.
    while waiting and (waiting[-1].startswith("-") or _is_placeholder(waiting)):
        word = waiting.pop()
        if (found := re.fullmatch(r"(--[\w-]+|-\w)(?:=?(.+))?", word, re.DOTALL)) and not _SWITCH.fullmatch(
            word
        ):
            value = located(found[2], origin_of(word)) if found[2] else waiting.pop() if waiting else ""
            docker.options.append((_LONG.get(found[1], found[1]), value, word))
    docker.image, *docker.command = waiting[::-1] or [""]
    return docker


def _is_placeholder(waiting: Sequence[str]) -> bool:
    following = waiting[-2] if len(waiting) > 1 else ""
    if is_unset(waiting[-1]) and re.search(r"OPT|ARG|FLAG|PARAM", as_written(waiting[-1])):
        return True
    return not is_known(waiting[-1]) and bool(
        re.match(r"-[evpd]$|-it$|--(?:env|name|net|rm|runtime)", following)
    )


def bind_mount(volume: str) -> tuple[str, str] | None:
    """The target and the source of SOURCE:TARGET[:MODE]."""
    parts = volume.split(":")
    return (parts[1], parts[0]) if parts[1:] else None


def host_path(name: str, mounts: Mapping[str, str]) -> str:
    """Where a container's file lies outside it, by the closest mount."""
    for target in sorted(mounts, key=len, reverse=True):
        if PurePosixPath(name).is_relative_to(target):
            return str(PurePosixPath(mounts[target]) / PurePosixPath(name).relative_to(target))
    return name


def listed_variables(text: str) -> list[str]:
    """The NAME=VALUE lines of an --env-file, which takes quotes literally."""
    origin = origin_of(text)
    lines = enumerate((line.lstrip() for line in text.split("\n")), 1)
    return [
        located(line, origin and Origin("file", origin.path, number))
        for number, line in lines
        if line and not line.startswith("#")
    ]
