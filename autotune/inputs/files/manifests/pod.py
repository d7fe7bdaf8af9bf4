"""A Kubernetes container's variables and files, from the objects beside it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.origin import located, origin_of
from autotune.inputs.files.documents import Yaml, as_text, dig
from autotune.inputs.files.manifests.container import ContainerReader
from autotune.inputs.files.server import KeyPath
from autotune.inputs.files.text import DeploymentFile
from autotune.inputs.files.unknown import unknown


@dataclass
class Cluster:
    """As much of it as the file holds."""

    file: DeploymentFile
    objects: list[tuple[KeyPath, Yaml]]

    def __post_init__(self) -> None:
        self._named = {
            (as_text(item.get("kind")), as_text(dig(item, "metadata", "name"))): (path, item)
            for path, item in self.objects
        }

    def find(self, kind: str, name: Any) -> tuple[KeyPath, Yaml] | None:
        return self._named.get((kind, as_text(name)))

    def reader(self, container: Yaml, pod: Yaml, annotations: Mapping[str, Any] | None) -> ContainerReader:
        def files(name: str) -> str | None:
            text = self._mounted(PurePosixPath(name), container, pod, annotations or {})
            return self.file.beside(name) if text is None else as_text(text)

        return ContainerReader(self.file, files)

    def add_variables(self, reader: ContainerReader, container: Yaml, at: KeyPath) -> None:
        for source in container.get("envFrom") or ():
            self._add_source(reader, source)
        for index, entry in enumerate(container.get("env") or ()):
            if "$patch" in entry:
                continue
            value = (
                self._referenced(reader, entry) if "value" not in entry else reader.expanded(entry["value"])
            )
            if value is not None:
                stated = "value" in entry or "valueFrom" not in entry
                value = value if origin_of(value) else located(value, origin_of(entry["name"]))
                reader.assign(entry["name"], value, "entry" if stated else "elsewhere", (*at, "env", index))

    def _add_source(self, reader: ContainerReader, source: Yaml) -> None:
        kind = "ConfigMap" if "configMapRef" in source else "Secret"
        reference, prefix = source.get("configMapRef") or source["secretRef"], source.get("prefix", "")
        name = reference["name"]
        if found := self.find(kind, name):
            path, item = found
            for key, value in {**(item.get("data") or {}), **(item.get("stringData") or {})}.items():
                if kind == "Secret":
                    reader.assign(prefix + key, unknown(f"the Secret {name}"), "elsewhere")
                else:
                    reader.assign(prefix + key, as_text(value), "configmap", (*path, "data", str(key)))
        elif kind == "ConfigMap" and not reference.get("optional"):
            reader.problem = InputError(
                f"{self.file} takes variables from the ConfigMap {name}, but does not hold it.",
                "Save both in one file: kubectl get deployment/NAME configmap/NAME --output yaml",
            )
        elif not self.file.is_preset:
            reader.left_out[f"the variables of the {kind} {name}"] = "the file does not hold them"
            text = (
                f"The {kind} {name} is not in {self.file}, so it is read as if that sets no engine variable."
            )
            reader.notes.append(Message("reference_not_held", text, kind=kind, name=str(name)))

    def _referenced(self, reader: ContainerReader, entry: Yaml) -> str | None:
        source = entry.get("valueFrom")
        if secret := dig(source, "secretKeyRef"):
            skipped = self.file.is_preset and secret.get("optional")
            return None if skipped else unknown(f"the Secret {secret.get('name')}")
        if not (reference := dig(source, "configMapKeyRef")):
            return "" if source is None else unknown("the pod")
        found = self.find("ConfigMap", reference["name"])
        if (value := dig(found and found[1], "data", reference["key"])) is not None:
            return as_text(value)
        if not reference.get("optional"):
            return unknown(f"the ConfigMap {reference['name']}")
        text = f"{entry['name']} is read as unset: its optional ConfigMap key is not in {self.file}."
        reader.notes.append(
            Message("reference_not_held", text, kind="ConfigMap", name=str(reference["name"]))
        )
        return None

    def _mounted(
        self, name: PurePosixPath, container: Yaml, pod: Yaml, annotations: Mapping[str, Any]
    ) -> Any:
        volumes = {volume["name"]: volume for volume in pod.get("volumes") or ()}
        for mount in container.get("volumeMounts") or ():
            if "mountPath" not in mount or not name.is_relative_to(mount["mountPath"]):
                continue
            inner = str(mount.get("subPath", "") / name.relative_to(mount["mountPath"]))
            volume = volumes.get(mount["name"])
            for item in dig(volume, "downwardAPI", "items") or ():
                field = re.fullmatch(
                    r"metadata\.annotations\['(.*)'\]", dig(item, "fieldRef", "fieldPath") or ""
                )
                if field and item["path"] == inner:
                    return annotations.get(field[1])
            keys = {item["path"]: item["key"] for item in dig(volume, "configMap", "items") or ()}
            found = self.find("ConfigMap", dig(volume, "configMap", "name"))
            if (text := dig(found and found[1], "data", keys.get(inner, inner))) is not None:
                return text
        return None
