"""Values for vLLM's production-stack chart (vllm-stack 0.1.12)."""

import json

from autotune.core.errors import InputError
from autotune.engine.flags import flags
from autotune.presets.formats import pod
from autotune.presets.formats.container import Container, container_of
from autotune.presets.formats.pod import Yaml
from autotune.presets.preset import Preset
from autotune.presets.quoting import shell_word, to_yaml, without_expansion

# The chart writes these itself, from vllmConfig.
_CHART_FLAGS = ("--tensor-parallel-size", "--enable-prefix-caching", "--no-enable-prefix-caching")


def render(preset: Preset) -> dict[str, str]:
    container = container_of(preset)
    health = {"httpGet": pod.probe(container, 1)["httpGet"]}
    engine = {
        "runtimeClassName": "",  # the chart's default is nvidia
        "containerPort": container.port,
        "containerSecurityContext": pod.SECURITY_CONTEXT,
        "startupProbe": pod.probe(container, container.cold_start.probe_failures),
        "readinessProbe": health,
        "livenessProbe": health,
        "modelSpec": [_model_spec(preset, container)],
    }
    unreachable = {
        "progressDeadlineSeconds": container.cold_start.deadline_seconds,
        "template": {"spec": pod.SWITCHES},
    }
    patch = shell_word(json.dumps({"spec": unreachable}, separators=(",", ":")))
    heading = preset.heading(
        *container.notes,
        pod.secrets_note(preset),
        (
            "Note",
            "The chart cannot set hostIPC, service links or the deadline: the second command does.",
        ),
        ("Use", "helm upgrade --install RELEASE vllm/vllm-stack --values values.yaml"),
        ("Then", f"kubectl patch deployment RELEASE-{preset.target.name}-deployment-vllm --patch {patch}"),
    )
    return {"values.yaml": heading + to_yaml({"servingEngineSpec": engine})}


def _model_spec(preset: Preset, container: Container) -> Yaml:
    annotations, volumes = pod.annotated_buckets(preset, "helm")
    env = dict(container.env)
    # The chart sets HF_HOME itself, and a second entry of that name is refused by server-side apply.
    cache = env.pop("HF_HOME", None) and container.model_cache
    volumes += pod.node_volumes(container)
    if cache:
        env["HF_HUB_CACHE"] = f"{cache}/hub"
    repository, tag = _repository_and_tag(container.image)
    return {
        "name": preset.target.name,
        "enabled": True,
        "repository": repository,
        "tag": tag,
        "modelURL": without_expansion(preset.model),
        "replicaCount": preset.target.replicas,
        "resources": pod.resources(preset, container),
        "requestGPU": container.cards,
        "requestGPUType": "habana.ai/gaudi",
        "vllmConfig": _vllm_config(preset, container),
        "env": pod.env_entries(env) + pod.secret_entries(preset),
        **({"podAnnotations": annotations} if annotations else {}),
        "extraVolumes": [source for source, _ in volumes],
        "extraVolumeMounts": [mount for _, mount in volumes],
    }


def _vllm_config(preset: Preset, container: Container) -> Yaml:
    settings = preset.candidate.settings
    if not settings.enable_prefix_caching and not preset.release.negates_prefix_caching:
        raise InputError(
            f"The production-stack chart passes --no-enable-prefix-caching, which stops {preset.release.id}.",
            "Use --format kubernetes.",
        )
    others = [word for flag in flags(container.args) if flag.name not in _CHART_FLAGS for word in flag.words]
    return {
        "tensorParallelSize": settings.tensor_parallel_size,  # also gives the pod a memory-backed /dev/shm
        "enablePrefixCaching": settings.enable_prefix_caching,
        "extraArgs": [without_expansion(word) for word in others],
    }


def _repository_and_tag(image: str) -> tuple[str, str]:
    """The chart joins the two with a colon, which also restores NAME@sha256:DIGEST."""
    repository, colon, tag = image.rpartition(":")
    return (repository, tag) if colon and "/" not in tag else (image, "latest")
