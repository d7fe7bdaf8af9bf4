"""Intel's image for a release, where vllm-gaudi's own quick start names one."""

from autotune.engine.variables import is_lazy
from autotune.presets.preset import Preset

_REGISTRY = "vault.habana.ai/gaudi-docker"
_SHARED_TAG = "1.23.0/ubuntu24.04/habanalabs/vllm-plugin-2.9.0"  # named by five releases
_IMAGES = {
    "fork-1.22": "1.22.0/ubuntu22.04/habanalabs/vllm-installer-2.7.1",
    "plugin-0.11": "1.22.2/ubuntu24.04/habanalabs/vllm-plugin-2.7.1",
    **{f"plugin-0.{minor}": _SHARED_TAG for minor in (13, 14, 15, 16, 17)},
    "plugin-0.19": "1.24.0/ubuntu24.04/habanalabs/vllm-0.19.1-ptupstream-2.10.0",
    "plugin-0.21": "1.24.0/ubuntu24.04/habanalabs/vllm-0.21.0-ptupstream-2.10.0",
    "plugin-0.24": "1.24.1/ubuntu24.04/habanalabs/vllm-0.24.0-ptupstream-2.11.0",
    "plugin-0.26": "1.24.1/ubuntu24.04/habanalabs/vllm-0.26.0-ptupstream-2.11.0",
}


def image_of(preset: Preset) -> tuple[str, str | None]:
    """The image, and what its user must know about it."""
    release = preset.release.id
    if preset.target.image:
        return preset.target.image, None
    known = _IMAGES.get(release)
    # localhost/ keeps a runtime from pulling a stranger's image of that name.
    own = f"localhost/vllm-gaudi:{release}"
    fix = f"Tag your own {release} image as {own}, or export again with --image."
    if known is None:
        return own, f"No ready image is known for this release. {fix}"
    if "ptupstream" in known and is_lazy(preset.candidate):
        return own, f"Lazy mode needs Intel's PyTorch fork, and the ready image has upstream PyTorch. {fix}"
    if known == _SHARED_TAG:
        return f"{_REGISTRY}/{known}:latest", (
            f"Several releases share this tag. Check that it holds {release}, or export again with --image."
        )
    return f"{_REGISTRY}/{known}:latest", None
