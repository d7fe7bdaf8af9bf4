"""What a container image's name says."""

import re

from autotune.core.messages.message import Message
from autotune.engine.detect import release_from_versions
from autotune.engine.releases import RELEASES
from autotune.inputs.files.unknown import as_written

_OTHER_SERVER = re.compile(r"text-(?:generation|embeddings)|\b(?:tgi|tei|sglang|ollama)\b|router|exporter")
_OTHER_DEVICE = re.compile(r"vllm-openai|cpu|rocm|cuda|xpu")
_VLLM_VERSION = re.compile(r"(?<![\d.])0\.\d{1,3}(?:\.\d+)*(?:\.post\d)?")
_SOFTWARE_VERSION = re.compile(r"(?<![\d.])1\.(?:1[7-9]|[2-9]\d)(?:\.\d+)?")  # Intel Gaudi's, from 1.17


def _name(image: str | None) -> str:
    return as_written(image or "").lower().partition("@")[0].rpartition("/")[2]


def is_vllm_image(image: str | None) -> bool:
    return "vllm" in _name(image) and not re.search(r"llm-(?:vllm|textgen)|-ui\b", _name(image))


def is_other_server(image: str | None) -> bool:
    return "vllm-gaudi" not in _name(image) and bool(_OTHER_SERVER.search(_name(image).partition(":")[0]))


def release_of_image(image: str) -> tuple[str | None, Message | None]:
    """The release id, and a note if it is a guess."""
    name, whole = _name(image), as_written(image).lower().partition("@")[0]
    if not re.search(r"vllm|gaudi", name) or _OTHER_DEVICE.search(name):
        return None, None
    vllm = _VLLM_VERSION.search(name)
    software = _SOFTWARE_VERSION.search(name) or _SOFTWARE_VERSION.search(whole)
    if vllm:
        return release_from_versions(
            {"vllm": vllm[0], "habana_torch_plugin": software[0] if software else ""}
        )
    if not software or "vllm" not in name:
        return None, None
    minor = ".".join(software[0].split(".")[:2])
    forks = [release.id for release in RELEASES.values() if release.id == f"fork-{minor}"]
    plugins = [each for each in RELEASES.values() if each.is_plugin and (each.image or "").startswith(minor)]
    exact = [each for each in plugins if (each.image or "").startswith(software[0])]
    fitting = forks if forks and "plugin" not in name else [release.id for release in exact or plugins]
    if not fitting[1:]:
        return next(iter(fitting), None), None
    text = f"The image {name} may be {' or '.join(fitting)}: using {fitting[-1]}. See --engine."
    return fitting[-1], Message("release_ambiguous", text)
