"""The parts of a pod that the manifest, the patch and the Helm values share."""

from collections.abc import Iterable, Mapping
from typing import Any

from autotune.core.errors import InputError
from autotune.core.messages.wording import listed
from autotune.presets.cold_start import PROBE_PERIOD_SECONDS
from autotune.presets.formats.container import BUCKET_FOLDER, MODEL_CACHE, Container
from autotune.presets.header import Header
from autotune.presets.preset import BUCKET_FILE, Preset
from autotune.presets.quoting import Block, without_expansion
from autotune.presets.recipe_cache import CONTAINER_ROOT

Yaml = dict[str, Any]
Volume = tuple[Yaml, Yaml]  # the pod's volume, and the container's mount of it

BUCKETS_ANNOTATION = "autotune/buckets"
SWITCHES = {"hostIPC": True, "enableServiceLinks": False}  # a Service named vllm would inject VLLM_PORT
SECURITY_CONTEXT = {"capabilities": {"add": ["SYS_NICE"]}}
READY_FAILURES = 3  # Kubernetes' own default
LIVE_FAILURES = 30  # an unwarmed shape can stall a healthy server for minutes
_LARGEST_ANNOTATIONS = 250_000  # Kubernetes allows 256 KiB in all


def env_entries(env: Mapping[str, str]) -> list[Yaml]:
    return [{"name": name, "value": without_expansion(value)} for name, value in env.items()]


def secret_entries(preset: Preset, secret: str, names: Iterable[str]) -> list[Yaml]:
    """A pod does not start while its Secret lacks a key that is not optional."""
    required = preset.secrets.required
    return [
        {
            "name": name,
            "valueFrom": {"secretKeyRef": {"name": secret, "optional": name not in required, "key": name}},
        }
        for name in names
    ]


def secrets_note(preset: Preset, secret: str) -> tuple[str, str]:
    text = f"{listed(preset.secrets.handed_on)} come from the Secret {secret}, if it has them."
    if preset.secrets.required:
        text += f" The pod waits until it has {listed(preset.secrets.required)}."
    return "Note", text


def runtime_class(preset: Preset) -> Yaml:
    return {"runtimeClassName": preset.target.runtime_class} if preset.target.runtime_class else {}


def runtime_notes(preset: Preset) -> Header:
    text = (
        "If `kubectl get runtimeclass` lists habana, export again with --runtime-class habana: without it, "
        "such a cluster gives the pod no card."
    )
    return [] if preset.target.runtime_class else [("Note", text)]


def resources(preset: Preset, container: Container) -> Yaml:
    limits: Yaml = {"habana.ai/gaudi": container.cards}
    if not preset.target.hugepages:
        return {"limits": limits}
    # A pod that asks for huge pages must also ask for CPU or memory.
    return {
        "limits": {**limits, "hugepages-2Mi": preset.target.hugepages},
        "requests": {"cpu": container.cards},
    }


def probe(container: Container, failures: int) -> Yaml:
    request = {"path": "/health", "port": container.port, **({"scheme": "HTTPS"} if container.tls else {})}
    return {
        "httpGet": request,
        "periodSeconds": PROBE_PERIOD_SECONDS,
        "timeoutSeconds": 5,
        "failureThreshold": failures,
    }


def volume(name: str, path: str, source: Yaml, *, writable: bool = True) -> Volume:
    return {"name": name, **source}, {
        "name": name,
        "mountPath": path,
        **({} if writable else {"readOnly": True}),
    }


def _node_folder(path: str) -> Yaml:
    return {"hostPath": {"path": path, "type": "DirectoryOrCreate"}}


def recipe_volume(container: Container) -> Volume:
    return volume("autotune-recipes", container.recipe_root, _node_folder(CONTAINER_ROOT))


def node_volumes(container: Container) -> list[Volume]:
    """The caches on the node's own disk, and the files that the config names."""
    volumes = [recipe_volume(container)]
    if container.model_cache:
        volumes.append(volume("autotune-models", container.model_cache, _node_folder(MODEL_CACHE)))
    for number, (path, writable) in enumerate(container.host_paths.items(), 1):
        volumes.append(
            volume(f"autotune-files-{number}", path, {"hostPath": {"path": path}}, writable=writable)
        )
    return volumes


def annotated_buckets(preset: Preset, form: str) -> tuple[Yaml, list[Volume]]:
    """A bucket file that travels inside the pod's template, for forms that cannot add a ConfigMap."""
    if preset.bucket_text is None:
        return {}, []
    if len(preset.bucket_text) > _LARGEST_ANNOTATIONS:
        raise InputError(
            f"The bucket file of {preset.pick} is too large for the {form} format.",
            "Use --format kubernetes, --format env with --output DIR, or --pick ranges.",
        )
    item = {"path": BUCKET_FILE, "fieldRef": {"fieldPath": f"metadata.annotations['{BUCKETS_ANNOTATION}']"}}
    # Not named like the manifest's volume: a patch would merge the two kinds into one.
    mounted = volume("autotune-annotation", BUCKET_FOLDER, {"downwardAPI": {"items": [item]}}, writable=False)
    return {BUCKETS_ANNOTATION: Block(preset.bucket_text)}, [mounted]
