"""Values for vLLM's production-stack chart (vllm-stack 0.1.12)."""

import json

from autotune.core.errors import InputError
from autotune.engine.flags import without_flags
from autotune.presets.formats import pod
from autotune.presets.formats.container import Container, container_of
from autotune.presets.formats.pod import Yaml
from autotune.presets.left_out import left_out_lines
from autotune.presets.preset import Preset
from autotune.presets.quoting import pod_argument, shell_word, to_yaml, without_expansion
from autotune.presets.secrets import API_KEY

# The chart writes these itself, from vllmConfig.
_CHART_FLAGS = ("--tensor-parallel-size", "--enable-prefix-caching", "--no-enable-prefix-caching")
# It sets these too, and server-side apply refuses a second entry of one name.
_CHART_VARIABLES = ("HF_HOME", "PYTHONHASHSEED", "POD_IP", "PROMETHEUS_MULTIPROC_DIR")


def render(preset: Preset) -> dict[str, str]:
    container = container_of(preset)
    secret, keyed = _secret(preset), API_KEY in preset.secrets.required
    engine = {
        "runtimeClassName": preset.target.runtime_class or "",  # the chart's default is nvidia
        "containerPort": container.port,
        "containerSecurityContext": pod.SECURITY_CONTEXT,
        "startupProbe": pod.probe(container, container.cold_start.probe_failures),
        "readinessProbe": pod.probe(container, pod.READY_FAILURES),
        "livenessProbe": pod.probe(container, pod.LIVE_FAILURES),
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
        **({"vllmApiKey": {"secretName": secret, "secretKey": API_KEY}} if keyed else {}),
        "modelSpec": [_model_spec(preset, container)],
    }
    # A router without the key finds no engine. The chart hands it `vllmApiKey`, which cannot be optional.
    router = {} if keyed else {"routerSpec": {"env": pod.secret_entries(preset, secret, [API_KEY])}}
    unreachable = {
        "progressDeadlineSeconds": container.cold_start.deadline_seconds,
        "template": {"spec": pod.SWITCHES},
    }
    patch = shell_word(json.dumps({"spec": unreachable}, separators=(",", ":")))
    heading = preset.heading(
        *container.notes,
        *left_out_lines({name: "the chart sets its own" for name in _CHART_VARIABLES if name in preset.env}),
        pod.secrets_note(preset, secret),
        *pod.runtime_notes(preset),
        ("Note", "A rollout stops one pod before it starts the next, so it needs no spare cards."),
        (
            "Note",
            "The chart cannot set hostIPC, service links or the deadline: the second command does.",
        ),
        ("Use", "helm upgrade --install RELEASE vllm/vllm-stack --values values.yaml"),
        ("Then", f"kubectl patch deployment RELEASE-{preset.target.name}-deployment-vllm --patch {patch}"),
    )
    return {"values.yaml": heading + to_yaml({"servingEngineSpec": engine, **router})}


def _secret(preset: Preset) -> str:
    """The chart makes RELEASE-secrets itself, so no name that ends like that is free."""
    return f"{preset.target.name}-keys"


def _model_spec(preset: Preset, container: Container) -> Yaml:
    annotations, volumes = pod.annotated_buckets(preset, "helm")
    env = {name: value for name, value in container.env.items() if name not in _CHART_VARIABLES}
    cache = container.model_cache
    secrets = [
        name for name in preset.secrets.handed_on if name != API_KEY or name not in preset.secrets.required
    ]
    volumes += pod.node_volumes(container)
    if cache:
        env.setdefault("HF_HUB_CACHE", f"{cache}/hub")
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
        "env": pod.env_entries(env) + pod.secret_entries(preset, _secret(preset), secrets),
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
    others = without_flags(container.args, _CHART_FLAGS)
    return {
        "tensorParallelSize": settings.tensor_parallel_size,  # also gives the pod a memory-backed /dev/shm
        "enablePrefixCaching": settings.enable_prefix_caching,
        "extraArgs": [pod_argument(word) for word in others],
    }


def _repository_and_tag(image: str) -> tuple[str, str]:
    """The chart joins the two with a colon, which also restores NAME@sha256:DIGEST."""
    repository, colon, tag = image.rpartition(":")
    return (repository, tag) if colon and "/" not in tag else (image, "latest")
