"""A Deployment with its Service, and a patch for a Deployment that already exists."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from autotune.core.errors import InputError
from autotune.core.messages.wording import listed
from autotune.engine.flags import flag_value
from autotune.presets.formats import pod
from autotune.presets.formats.container import BUCKET_FOLDER, CARD_CHOICE, Container, container_of
from autotune.presets.formats.pod import Volume, Yaml
from autotune.presets.overrides import ranges_to_clear, switches_to_clear
from autotune.presets.preset import BUCKET_FILE, Preset
from autotune.presets.quoting import Block, Inline, pod_argument, shell_word, to_yaml
from autotune.presets.recipe_cache import own_root

PATCH_FILE = "deployment.patch"  # not .yaml, so that `kubectl apply -f FOLDER` passes it over
_PRIVILEGES = (
    "The pod uses hostIPC, host paths and SYS_NICE, which a restricted namespace refuses. It requests no CPU "
    "or memory. Pin the image with --image."
)
_UNSEEN_PROBE_SECONDS = 6 * 3600  # a patch replaces a probe that it cannot see, and must not shorten it


def render(preset: Preset) -> dict[str, str]:
    container, name = container_of(preset), preset.target.name
    volumes = [_shared_memory(), *pod.node_volumes(container)]
    documents = []
    if preset.bucket_text is not None:
        # Named by the config, so that old pods keep their own file during a rollout.
        source = {"name": f"{name}-buckets-{preset.key}"}
        documents.append(
            _object("v1", "ConfigMap", source["name"], data={BUCKET_FILE: Block(preset.bucket_text)})
        )
        volumes.append(pod.volume("autotune-buckets", BUCKET_FOLDER, {"configMap": source}, writable=False))
    ports = [{"name": "http", "port": container.port, "targetPort": container.port}]
    documents += [
        _object("apps/v1", "Deployment", name, spec=_deployment(preset, container, volumes)),
        _object("v1", "Service", name, spec={"selector": {"app": name}, "ports": ports}),
    ]
    heading = preset.heading(
        *container.notes,
        pod.secrets_note(preset, _secret(preset)),
        *pod.runtime_notes(preset),
        ("Replicas", f"{preset.target.replicas}. `autotune plan` counts them, and --replicas sets them."),
        ("Note", _PRIVILEGES),
        ("Use", "kubectl apply -f kubernetes.yaml"),
    )
    return {
        "kubernetes.yaml": heading + to_yaml(*documents),
        **(render_patch(preset) if preset.folder and not _lost_by_patch(preset) else {}),
    }


def _object(api: str, kind: str, name: str, **body: Yaml) -> Yaml:
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, **body}


def _secret(preset: Preset) -> str:
    return f"{preset.target.name}-secrets"


def _shared_memory() -> Volume:
    return pod.volume("autotune-shm", "/dev/shm", {"emptyDir": {"medium": "Memory"}})


def _engine(preset: Preset, container: Container, env: list[Yaml], volumes: list[Volume]) -> Yaml:
    return {
        # The command replaces the entrypoint of Intel's image, which would set its own buckets.
        "command": ["vllm", "serve"],
        "args": [pod_argument(word) for word in (preset.model, *container.args)],
        "env": env,
        "resources": pod.resources(preset, container),
        "startupProbe": pod.probe(container, container.cold_start.probe_failures),
        "volumeMounts": [mount for _, mount in volumes],
    }


def _pod_spec(preset: Preset, engine: Yaml, volumes: list[Volume]) -> Yaml:
    sources = [source for source, _ in volumes]
    return {**pod.SWITCHES, **pod.runtime_class(preset), "containers": [engine], "volumes": sources}


def _deployment(preset: Preset, container: Container, volumes: list[Volume]) -> Yaml:
    name = preset.target.name
    secrets = pod.secret_entries(preset, _secret(preset), preset.secrets.handed_on)
    engine = {
        "name": name,
        "image": container.image,
        **_engine(preset, container, pod.env_entries(container.env) + secrets, volumes),
        "ports": [{"name": "http", "containerPort": container.port}],
        "readinessProbe": pod.probe(container, pod.READY_FAILURES),
        "livenessProbe": pod.probe(container, pod.LIVE_FAILURES),
        "securityContext": pod.SECURITY_CONTEXT,
    }
    return {
        "replicas": preset.target.replicas,
        "progressDeadlineSeconds": container.cold_start.deadline_seconds,
        "selector": {"matchLabels": {"app": name}},
        "template": {
            "metadata": {"labels": {"app": name}},
            "spec": _pod_spec(preset, engine, volumes),
        },
    }


def _lost_by_patch(preset: Preset) -> list[str]:
    """Flags of the deployment whose values neither the study nor the pod's variables give."""
    spec = preset.study.spec
    unknown = spec.left_out if spec.deployment_path else ()
    return [name for name in unknown if name.startswith("-") and name not in spec.open_arguments]


def _through_shell(open_arguments: Mapping[str, str]) -> list[str]:
    """Kubernetes would pass $(NAME) on as text where the image sets the variable, or nothing does."""
    filled = " ".join(f'{shell_word(flag)} "${{{name}?}}"' for flag, name in open_arguments.items())
    return ["/bin/sh", "-c", f'exec vllm serve "$@" {filled}', "vllm"]


def render_patch(preset: Preset) -> dict[str, str]:
    """A strategic merge patch. The Deployment keeps its image, secrets, model volumes and other variables."""
    if lost := _lost_by_patch(preset):
        raise InputError(
            f"A patch replaces the container's arguments, and would drop {listed(lost)}, which the "
            "deployment leaves open.",
            f"Use `autotune apply`, which keeps them, or sweep again with `-- {lost[0]} VALUE`.",
        )
    spec = preset.study.spec
    left_out = {name: why for name, why in spec.left_out.items() if name not in spec.open_arguments}
    preset = replace(preset, study=replace(preset.study, spec=spec.but(left_out=left_out)))
    container, name = container_of(preset), preset.target.name
    if spec.probe_seconds is None:
        start = container.cold_start.at_least(_UNSEEN_PROBE_SECONDS, "the present probe is not known")
        container = replace(container, cold_start=start)
    annotations, volumes = pod.annotated_buckets(preset, "patch")
    volumes += [_shared_memory(), *([] if own_root(preset.env) else [pod.recipe_volume(container)])]
    env = {key: value for key, value in container.env.items() if key != "HF_HOME" or key in preset.env}
    stale = [CARD_CHOICE, *switches_to_clear(env), *ranges_to_clear(preset.release, env)]
    entries = pod.env_entries(env) + [Inline({"name": variable, "$patch": "delete"}) for variable in stale]
    # The arguments that it replaces may have held these.
    required = preset.secrets.required
    entries += [{**entry, "value": None} for entry in pod.secret_entries(preset, _secret(preset), required)]
    engine: dict[str, Any] = {"name": name, **({"image": container.image} if preset.target.image else {})}
    engine |= _engine(preset, container, entries, volumes)
    if spec.open_arguments:
        engine["command"] = _through_shell(spec.open_arguments)
    # A probe has one handler, and the present one may be of another kind.
    engine["startupProbe"] |= {"exec": None, "grpc": None, "tcpSocket": None}
    engine["resources"].pop("requests", None)
    template = {
        "metadata": {"annotations": annotations or {pod.BUCKETS_ANNOTATION: None}},
        "spec": _pod_spec(preset, engine, volumes),
    }
    port = "" if flag_value(container.args, "--port") else f" It serves on port {container.port}."
    heading = preset.heading(
        *container.left_out,
        ("Probe", str(container.cold_start)),
        *([("Note", f"Put {listed(required)} in the Secret {_secret(preset)} first.")] if required else []),
        (
            "Note",
            f"The container must be named {name} (see --name). Its command and arguments are replaced.{port} "
            "Bucket variables that reach it through envFrom must be removed there. `autotune apply` "
            "makes a smaller change to the manifest itself.",
        ),
        ("Use", f"kubectl patch deployment DEPLOYMENT --patch-file {PATCH_FILE}"),
    )
    patch = {"spec": {"progressDeadlineSeconds": container.cold_start.deadline_seconds, "template": template}}
    return {PATCH_FILE: heading + to_yaml(patch)}
