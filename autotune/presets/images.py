"""Intel's image for a release, where vllm-gaudi's own quick start names one."""

from autotune.engine.releases import RELEASES
from autotune.engine.variables import is_lazy
from autotune.presets.preset import Preset

_REGISTRY = "vault.habana.ai/gaudi-docker"


def image_of(preset: Preset) -> tuple[str, str | None]:
    """The image, and what its user must know about it."""
    release = preset.release.id
    if preset.target.image:
        return preset.target.image, None
    known = preset.release.image
    # localhost/ keeps a runtime from pulling a stranger's image of that name.
    own = f"localhost/vllm-gaudi:{release}"
    fix = f"Tag your own {release} image as {own}, or export again with --image."
    if known is None:
        return own, f"No ready image is known for this release. {fix}"
    if "ptupstream" in known and is_lazy(preset.candidate):
        return own, f"Lazy mode needs Intel's PyTorch fork, and the ready image has upstream PyTorch. {fix}"
    if preset.release.image_inferred:
        return f"{_REGISTRY}/{known}:latest", (
            "This name follows Intel's pattern, but has not been seen. Check it, or give --image."
        )
    if sum(row.image == known for row in RELEASES.values()) > 1:
        return f"{_REGISTRY}/{known}:latest", (
            f"Several releases share this tag. Check that it holds {release}, or export again with --image."
        )
    return f"{_REGISTRY}/{known}:latest", None
