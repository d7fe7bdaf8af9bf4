"""Reading Compose files, Kubernetes objects and production-stack values: ours, or the user's own."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from autotune.core.errors import InputError
from autotune.core.origin import located, origin_of
from autotune.engine.baseline_inputs import BaselineInputs
from autotune.engine.variables import FROM_FILE, is_engine_variable
from autotune.inputs.files.command import arguments_start, assignments, container_inputs
from autotune.inputs.files.documents import as_text
from autotune.inputs.files.shell import shell_commands
from autotune.presets.formats.pod import BUCKETS_ANNOTATION, Yaml

_CHART_SETTINGS = {
    "tensorParallelSize": "--tensor-parallel-size",
    "dtype": "--dtype",
    "maxModelLen": "--max-model-len",
    "maxNumSeqs": "--max-num-seqs",
    "gpuMemoryUtilization": "--gpu-memory-utilization",
}
_COMPOSE_VARIABLE = re.compile(r"\$(?:\$|\{\w+:?-(?P<default>[^}]*)\}|(?P<unknown>\{\w+[^}]*\}|\w+))")


class _Container(NamedTuple):
    spec: Yaml
    command: list[str]
    env: dict[str, str]
    pod: Yaml


def read_manifests(documents: list[Yaml], path: Path) -> BaselineInputs:
    objects = [item for document in documents for item in document.get("items", [document])]
    if values := next((item["servingEngineSpec"] for item in objects if "servingEngineSpec" in item), None):
        return _read_helm(values, path)
    if compose := next((item for item in objects if "services" in item), None):
        return _read_compose(compose, path)
    return _read_kubernetes(objects, path)


def _only(found: list[Any], path: Path) -> Any:
    if len(found) != 1:
        raise InputError(
            f"{path} describes {len(found) or 'no'} vLLM servers.",
            "Give a file with exactly one, or an env file.",
        )
    return found[0]


def _command(*parts: Any) -> list[str]:
    """The server's words, also from inside `sh -c`."""
    words: list[str] = []
    for part in filter(None, parts):
        lines = _lines(part) if isinstance(part, str) else [list(map(as_text, part))]
        words += [word for line in lines for word in line]
    if len(words) > 2 and words[0].endswith("sh") and words[1].endswith("c"):
        lines = [line for line in _lines(words[2]) if any("vllm" in word for word in line)]
        return next((line for line in lines if arguments_start(line)), lines[0] if lines else [])
    return words


def _lines(script: str) -> list[list[str]]:
    """Each word has the place of the whole scalar, which YAML may have folded or unescaped."""
    return shell_commands(script, lambda *_: origin_of(script))


def _server(containers: list[_Container], path: Path) -> _Container:
    """The one that serves a model; failing that, the one with the engine's variables."""
    if any(found.command[:1] == ["server"] for found in containers):
        raise InputError(
            f"{path} runs the entrypoint of Intel's image, which works out its own buckets.",
            "Start it once with DRY_RUN=1, and give the vllm_server.sh that it writes.",
        )
    serving = [
        found for found in containers if any(re.match(r"serve$|--model\b", word) for word in found.command)
    ]
    server: _Container = _only(
        serving or [found for found in containers if any(map(is_engine_variable, found.env))], path
    )
    return server


def _read_compose(document: Yaml, path: Path) -> BaselineInputs:
    servers = []
    for service in document["services"].values():
        listed = service.get("environment") or {}
        pairs = listed if isinstance(listed, dict) else assignments(listed)
        env = {as_text(name): as_text(value) for name, value in pairs.items() if value is not None}
        command = _command(service.get("entrypoint"), service.get("command"))
        servers.append(_Container(service, command, env, {}))
    service, command, env, _ = _server(servers, path)
    if service.get("env_file"):
        raise InputError(
            f"The service in {path} takes variables from an env_file.",
            "Give the output of `docker compose config`, which has them all.",
        )
    mounted = (entry for entry in service.get("configs", ()) if isinstance(entry, dict))
    source = next((entry["source"] for entry in mounted if entry.get("target") == env.get(FROM_FILE)), None)
    buckets = document["configs"][source].get("content") if source else None
    env = {name: _interpolated(value, path, needed=is_engine_variable(name)) for name, value in env.items()}
    return container_inputs([_interpolated(word, path, needed=True) for word in command], env, buckets, path)


def _interpolated(text: str, path: Path, *, needed: bool) -> str:
    def value(found: re.Match[str]) -> str:
        if found["unknown"] and needed:
            raise InputError(
                f"{path} leaves {found[0]} to the shell that starts it.",
                "Give the output of `docker compose config`, which has its value.",
            )
        return "$" if found[0] == "$$" else found["default"] or ""

    return located(_COMPOSE_VARIABLE.sub(value, text), origin_of(text))


def _literal(value: Any) -> str:
    return located(as_text(value).replace("$$", "$"), origin_of(value))


def _pod_env(entries: list[Yaml] | None) -> dict[str, str]:
    return {entry["name"]: _literal(entry["value"]) for entry in entries or () if "value" in entry}


def _read_kubernetes(objects: list[Yaml], path: Path) -> BaselineInputs:
    maps = {
        item["metadata"]["name"]: item.get("data", {}) for item in objects if item.get("kind") == "ConfigMap"
    }
    servers = []
    for item in objects:
        pod = item.get("spec", {}).get("template", item)
        for container in pod.get("spec", {}).get("containers", ()):
            command = [_literal(word) for word in _command(container.get("command"), container.get("args"))]
            servers.append(_Container(container, command, _pod_env(container.get("env")), pod))
    container, command, env, pod = _server(servers, path)
    env = _env_from(container, maps, path) | env
    buckets = None
    if env.get(FROM_FILE):
        buckets = ((pod.get("metadata") or {}).get("annotations") or {}).get(BUCKETS_ANNOTATION)
        buckets = _mounted_text(env[FROM_FILE], pod, container, maps) or buckets
    return container_inputs(command, env, buckets, path)


def _env_from(container: Yaml, maps: Mapping[str, Yaml], path: Path) -> dict[str, str]:
    env: dict[str, str] = {}
    for source in container.get("envFrom", ()):
        if name := source.get("configMapRef", {}).get("name"):
            if name not in maps:
                raise InputError(
                    f"{path} takes variables from the ConfigMap {name}, but does not hold it.",
                    "Save both in one file: kubectl get deployment/NAME configmap/NAME --output yaml",
                )
            env |= {source.get("prefix", "") + key: as_text(value) for key, value in maps[name].items()}
    return env


def _mounted_text(file: str, pod: Yaml, container: Yaml, maps: Mapping[str, Yaml]) -> str | None:
    sources = {
        volume["name"]: volume.get("configMap", {}).get("name") for volume in pod["spec"].get("volumes", ())
    }
    for mount in container.get("volumeMounts", ()):
        if Path(mount["mountPath"]) in (Path(file), Path(file).parent):
            text = maps.get(sources.get(mount["name"]) or "", {}).get(mount.get("subPath", Path(file).name))
            return None if text is None else as_text(text)
    return None


def _read_helm(values: Yaml, path: Path) -> BaselineInputs:
    spec = _only([spec for spec in values["modelSpec"] if spec.get("enabled", True)], path)
    config = spec.get("vllmConfig") or {}
    args = [
        word
        for key, flag in _CHART_SETTINGS.items()
        if key in config
        for word in (flag, as_text(config[key]))
    ]
    if config:
        args.append(f"--{'' if config.get('enablePrefixCaching') else 'no-'}enable-prefix-caching")
    args += map(_literal, config.get("extraArgs") or ())
    env = {name: as_text(value) for name, value in (values.get("configs") or {}).items()}
    env |= _pod_env(values.get("env")) | _pod_env(spec.get("env"))
    if env.get("HF_HUB_CACHE", "").endswith("/hub"):
        env["HF_HOME"] = env.pop("HF_HUB_CACHE").removesuffix("/hub")
    buckets = (spec.get("podAnnotations") or {}).get(BUCKETS_ANNOTATION)
    return container_inputs(["serve", _literal(spec["modelURL"]), *args], env, buckets, path)
