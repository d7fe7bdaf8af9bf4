"""Kubernetes objects: whatever holds containers, and the resources of KServe and KubeAI."""

import re
from collections.abc import Iterator

from autotune.core.messages.message import Message
from autotune.core.origin import located, origin_of
from autotune.engine.flags import flags
from autotune.inputs.files.documents import Yaml, as_text, dig, mappings
from autotune.inputs.files.manifests.container import ContainerReader, model_at, without_templates
from autotune.inputs.files.manifests.placed import PlacedServer
from autotune.inputs.files.manifests.pod import Cluster
from autotune.inputs.files.server import DeploymentFormat, KeyPath
from autotune.inputs.files.unknown import unknown

_RUNTIMES = ("ServingRuntime", "ClusterServingRuntime")
_KSERVE_FOLDER = "/mnt/models"  # where it puts the model


def read_kubernetes(cluster: Cluster) -> Iterator[PlacedServer]:
    used = [_runtime_name(cluster, dig(item, "spec", "predictor", "model")) for _, item in cluster.objects]
    for path, item in cluster.objects:
        kind, name = item.get("kind"), str(as_text(dig(item, "metadata", "name")))
        if kind == "Model" and dig(item, "spec", "url"):
            servers = list(_kubeai(cluster, item["spec"], (*path, "spec")))
        elif dig(item, "spec", "predictor", "model"):
            servers = _predictor(cluster, item, (*path, "spec", "predictor"))
        else:
            servers = [] if kind in _RUNTIMES and name in used else list(_containers(cluster, item, path))
        for server in servers:
            own = server.found.names
            server.found.names = tuple(filter(None, (name, *own, *(f"{name}/{each}" for each in own))))
            if len(servers) > 1 and own:
                server.found.names = server.found.names[::-1]
        yield from servers


def _containers(cluster: Cluster, item: Yaml, path: KeyPath) -> Iterator[PlacedServer]:
    form: DeploymentFormat = "kserve" if "kserve" in as_text(item.get("apiVersion")) else "kubernetes"
    below = dict(mappings(item, path))
    for at, pod in below.items():
        if not isinstance(pod.get("containers"), list) or "status" in at or "openAPIV3Schema" in at:
            continue
        annotations = pod.get("annotations") or dig(below.get(at[:-1]), "metadata", "annotations")
        for index, container in enumerate(pod["containers"]):
            section = (*at, "containers", index)
            reader = cluster.reader(container, pod, annotations or dig(item, "metadata", "annotations"))
            cluster.add_variables(reader, container, section)
            words = _words(reader, container, "command") + _words(reader, container, "args")
            uri = dig(item, "spec", "model", "uri") or reader.state.values.get("STORAGE_URI")
            if item.get("kind") == "LLMInferenceService" and not container.get("command") and not index:
                words += [
                    "--model",
                    _KSERVE_FOLDER,
                    *reader.words(reader.state.values.get("VLLM_ADDITIONAL_ARGS")),
                ]
            if form == "kserve":
                words = _for_vllm(words, model_at(uri))
            key = "command" if container.get("command") and not container.get("args") else "args"
            for found in reader.started_by(words, container.get("image")):
                found.names = tuple(filter(None, [str(as_text(container.get("name")))]))
                yield PlacedServer(found, form, section, (*section, "env"), (*section, key), at)


def _words(reader: ContainerReader, container: Yaml, key: str) -> list[str]:
    return reader.words(container.get(key), reader.expanded)


def _runtime_name(cluster: Cluster, model: Yaml | None) -> str | None:
    """Where a model names none, KServe takes the runtime that offers itself for the model's format."""
    if not isinstance(model, dict):
        return None
    wanted = as_text(dig(model, "modelFormat", "name")).lower()
    offers = [
        (int(as_text(offer.get("priority")) or 0), dig(item, "metadata", "name"))
        for _, item in cluster.objects
        if item.get("kind") in _RUNTIMES
        for offer in dig(item, "spec", "supportedModelFormats") or ()
        if as_text(offer.get("name")).lower() == wanted and as_text(offer.get("autoSelect")).lower() == "true"
    ]
    return model.get("runtime") or max(offers, key=lambda offer: offer[0], default=(0, None))[1]


def _predictor(cluster: Cluster, item: Yaml, at: KeyPath) -> list[PlacedServer]:
    """KServe lays an InferenceService's model over its runtime's container, and adds up their arguments."""
    predictor, section = item["spec"]["predictor"], (*at, "model")
    model = predictor["model"]
    runtime_at, runtime = next(
        filter(None, (cluster.find(kind, _runtime_name(cluster, model)) for kind in _RUNTIMES)), ((), {})
    )
    base: Yaml = next(iter(dig(runtime, "spec", "containers") or ()), {})
    annotations = (dig(item, "metadata", "annotations") or {}) | (predictor.get("annotations") or {})
    reader = cluster.reader(model, predictor, annotations)
    cluster.add_variables(reader, base, (*runtime_at, "spec", "containers", 0))
    cluster.add_variables(reader, model, section)
    words = _words(reader, model, "command") or _words(reader, base, "command")
    words += _words(reader, base, "args") + _words(reader, model, "args")
    words = _for_vllm(words, name := model_at(model.get("storageUri") or dig(model, "storage", "path")))
    image = model.get("image") or base.get("image")
    servers = reader.started_by(words, image)
    if not runtime:
        text = f"Its ServingRuntime is not in {cluster.file}, so any flag or variable set there is missing."
        named = f"{model.get('runtime')} {dig(model, 'modelFormat', 'name')}".lower()
        servers = [reader.serving(words, image)] if re.search("vllm|huggingface", named) else servers
        for found in servers:
            found.notes.append(Message("reference_not_held", text, kind="ServingRuntime"))
    for found in servers:
        if all(flag.name not in ("", "--model") for flag in flags(found.arguments)):
            found.settings["model"] = name
    return [
        PlacedServer(found, "kserve", section, (*section, "env"), (*section, "args"), at) for found in servers
    ]


def _for_vllm(words: list[str], model: str | None) -> list[str]:
    """Less KServe's own spellings and placeholders."""

    def plain(word: str) -> str:
        text = without_templates(word)
        text = re.sub(
            r"^--model[_-]name\b", "--served-model-name", re.sub(r"^--model[_-](id|dir)\b", "--model", text)
        )
        stored = rf"(?:^|(?<=[ =])){_KSERVE_FOLDER}/?(?=\s|$)"
        return located(
            re.sub(stored, lambda _: model or unknown("the InferenceService"), text), origin_of(word)
        )

    return list(map(plain, words))


def _kubeai(cluster: Cluster, spec: Yaml, at: KeyPath) -> Iterator[PlacedServer]:
    if as_text(spec.get("engine", "VLLM")).upper() != "VLLM":
        return
    files = {entry["path"]: entry["content"] for entry in spec.get("files") or ()}
    reader = ContainerReader(cluster.file, lambda name: files.get(name) or cluster.file.beside(name))
    cluster.add_variables(reader, {"envFrom": spec.get("envFrom")}, at)
    reader.add_table(spec.get("env"), (*at, "env"), reader.expanded)
    found = reader.serving(
        ["--model", model_at(spec["url"]) or "", *_words(reader, spec, "args")], spec.get("image")
    )
    yield PlacedServer(found, "kubeai", at, (*at, "env"), (*at, "args"))


def read_kubeai_catalog(cluster: Cluster, values: Yaml, path: KeyPath) -> Iterator[PlacedServer]:
    """The values of KubeAI's chart of models."""
    for name, spec in values["catalog"].items():
        if dig(spec, "url") and spec.get("enabled", True):
            for server in _kubeai(cluster, spec, (*path, "catalog", str(name))):
                server.found.names = (str(name),)
                yield server
