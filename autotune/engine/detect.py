"""Telling the release from the versions of the installed packages."""

import re
from collections.abc import Mapping

from autotune.core.messages.message import Message
from autotune.engine.releases import RELEASES, get_release, minor_version, nearest_note

_PLUGINS = [release for release in RELEASES.values() if release.is_plugin]
_FORKS = [release for release in RELEASES.values() if not release.is_plugin]
_FIRST_FORK, _FIRST_PLUGIN = (minor_version(rows[0].vllm) or () for rows in (_FORKS, _PLUGINS))


def release_from_versions(versions: Mapping[str, str]) -> tuple[str | None, Message | None]:
    """The release id, and a note if it is a guess. Keys are distribution names, as `vllm_gaudi`."""
    named = {name.lower().replace("-", "_"): version for name, version in versions.items() if version}
    plugin, vllm = minor_version(named.get("vllm_gaudi", "")), minor_version(named.get("vllm", ""))
    if plugin and plugin >= _FIRST_PLUGIN:
        release, note = _plugin(plugin)
        if not note and vllm and vllm >= _FIRST_PLUGIN and vllm != plugin:
            note = Message(
                "versions_disagree",
                f"vllm_gaudi is {named['vllm_gaudi']} but vllm is {named['vllm']}: using {release}. "
                "Pass --engine if that is wrong.",
            )
        return release, note
    if vllm and vllm >= _FIRST_PLUGIN:
        return _plugin(vllm)
    if named.keys() & {"vllm", "vllm_gaudi"}:
        return _fork(named, vllm)
    return None, None


def _plugin(version: tuple[int, int]) -> tuple[str, Message | None]:
    wanted = "plugin-{}.{}".format(*version)
    return get_release(wanted).id, None if wanted in RELEASES else nearest_note(wanted)


def _fork(named: Mapping[str, str], vllm: tuple[int, int] | None) -> tuple[str | None, Message | None]:
    version = named.get("vllm", "").lstrip("v")
    if "vllm_gaudi" in named or not vllm or vllm < _FIRST_FORK:
        seen = named.get("vllm_gaudi") or version
        return None, Message(
            "no_release", f"The engine's version, {seen}, does not name a release. Pass --engine."
        )
    suffix = re.search(r"gaudi-?(1)\.?(\d\d)", version.lower())
    software = minor_version(".".join(suffix.groups()) if suffix else named.get("habana_torch_plugin", ""))
    by_software = "fork-{}.{}".format(*software) if software else None
    matching = [release.id for release in _FORKS if version.startswith(release.vllm.removesuffix(".post1"))]
    if by_software in matching or len(matching) == 1:
        return by_software if by_software in matching else matching[0], None
    if matching:
        text = f"vLLM {version} is {' or '.join(matching)}: using {matching[-1]}."
        return matching[-1], Message("release_ambiguous", text)
    earlier = [release.id for release in _FORKS if (minor_version(release.vllm) or vllm) <= vllm]
    nearest = by_software if by_software in RELEASES else earlier[-1]
    text = f"vLLM {version} is not a known release: using the nearest, {nearest}."
    return nearest, Message("release_unknown", text, nearest=nearest)
