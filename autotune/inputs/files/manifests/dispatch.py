"""Which reader each document of a file goes to."""

from collections.abc import Iterator
from typing import Any

from autotune.inputs.files.command import server_of
from autotune.inputs.files.documents import Yaml, as_text, dig
from autotune.inputs.files.found import Evidence, FoundServer, best_of
from autotune.inputs.files.manifests.charts import read_opea, read_production_stack
from autotune.inputs.files.manifests.compose import read_compose
from autotune.inputs.files.manifests.kubernetes import read_kubeai_catalog, read_kubernetes
from autotune.inputs.files.manifests.placed import PlacedServer
from autotune.inputs.files.manifests.pod import Cluster
from autotune.inputs.files.manifests.sections import read_sections
from autotune.inputs.files.server import KeyPath, Server
from autotune.inputs.files.text import DeploymentFile
from autotune.inputs.files.vllm_config import config_arguments, is_vllm_config


def read_manifests(documents: list[Any], file: DeploymentFile) -> list[Server]:
    objects: list[tuple[KeyPath, Yaml]] = []
    for index, document in enumerate(documents):
        key = next((key for key in ("items", "objects") if isinstance(dig(document, key), list)), None)
        listed: list[tuple[KeyPath, Any]] = (
            [((index, key, at), item) for at, item in enumerate(document[key])] if key else []
        )
        objects += [each for each in listed or [((index,), document)] if isinstance(each[1], dict)]
    cluster = Cluster(file, [(path, item) for path, item in objects if item.keys() & {"kind", "spec"}])
    placed = [
        *read_kubernetes(cluster),
        *(each for path, item in objects for each in _values(cluster, item, path)),
    ]
    if not placed and not any("services" in item for _, item in objects):
        placed = [
            each for at, document in enumerate(documents) for each in read_sections(document, (at,), file)
        ]
    else:
        best = {id(found) for found in best_of([each.found for each in placed])}
        placed = [each for each in placed if id(each.found) in best]
    places = ("section", "env_path", "args_path", "pod", "role")
    servers = [
        server_of(each.found, each.format, file, **{key: getattr(each, key) for key in places})
        for each in placed
    ]
    for server in servers:
        server.inputs.probe_seconds = _probe_seconds(documents, server.section)
    return servers


def _probe_seconds(node: Any, section: KeyPath) -> float | None:
    """By the probe of the section, or of the closest one around it, with the defaults of Kubernetes."""
    probe = None
    for key in section:
        node = node[int(key)] if isinstance(node, list) else node.get(key, {})
        probe = dig(node, "startupProbe") or dig(node, "livenessProbe") or probe
    defaults = {"initialDelaySeconds": 0, "periodSeconds": 10, "failureThreshold": 3}
    stated = [as_text(dig(probe, key) or default) for key, default in defaults.items()]
    if not probe or not all(map(str.isdecimal, stated)):
        return None
    delay, period, failures = map(float, stated)
    return delay + period * failures


def _values(cluster: Cluster, document: Yaml, path: KeyPath) -> Iterator[PlacedServer]:
    if "servingEngineSpec" in document:
        yield from read_production_stack(cluster, document, path)
    elif "services" in document:
        yield from read_compose(document, path, cluster.file)
    elif isinstance(document.get("catalog"), dict):
        yield from read_kubeai_catalog(cluster, document, path)
    elif "kind" not in document:
        servers = list(read_opea(cluster, document, path))
        if not servers and is_vllm_config(document):
            found = FoundServer(Evidence.PROGRAM, config_arguments(document), {}, files=cluster.file.beside)
            servers = [PlacedServer(found, "vllm-config", path, args_path=path)]
        yield from servers
