"""A container of a pod, in a workload or in a KServe resource."""

import math
from collections.abc import Iterator
from typing import Any

from autotune.apply import yaml_editor
from autotune.apply.editor import digest
from autotune.apply.formats.manifest import POD_PROBE, ManifestEditor
from autotune.apply.splice import UnsafeEditError
from autotune.engine.variables import FROM_FILE
from autotune.inputs.files.server import Assignment, KeyPath
from autotune.presets.cold_start import PROBE_PERIOD_SECONDS, ColdStart
from autotune.presets.formats import pod
from autotune.presets.formats.container import BUCKET_FOLDER, BUCKET_PATH
from autotune.presets.preset import BUCKET_FILE
from autotune.presets.quoting import Block

_VOLUME = "autotune-buckets"
_PROGRESS_DEADLINE_SECONDS = 600  # the default of a Deployment, and of Knative under KServe
_HANDLER = ("httpGet", "exec", "tcpSocket", "grpc", "timeoutSeconds")


class KubernetesEditor(ManifestEditor):
    lists_variables = True

    @property
    def workload(self) -> KeyPath:
        section = self.server.section
        return section[:3] if section[1] == "items" else section[:1]

    def replace_assignment(self, assignment: Assignment, value: str) -> None:
        self._check_sole_reader(assignment)
        super().replace_assignment(assignment, value)

    def cut_assignment(self, assignment: Assignment) -> None:
        self._check_sole_reader(assignment)
        super().cut_assignment(assignment)

    def _check_sole_reader(self, assignment: Assignment) -> None:
        """Sidecars count too. An immutable ConfigMap cannot be applied again with other data."""
        if assignment.style == "configmap" and assignment.path:
            config_map = self.get(*assignment.path[:-2])
            if self._references(config_map["metadata"]["name"]) > 1 or config_map.get("immutable") == "true":
                raise UnsafeEditError(f"{assignment.name} comes from a ConfigMap that others read too.")

    def _references(self, name: str) -> int:
        keys = ("configMapRef", "configMapKeyRef", "configMap")
        sources = (table.get(key) for table in _tables(self.get()) for key in keys)
        return sum(isinstance(source, dict) and source.get("name") == name for source in sources)

    def hide_variable(self, name: str) -> None:
        """`envFrom` takes a whole ConfigMap, so its other keys are named one by one instead."""
        section = self.server.section
        paths = {
            found.path
            for found in self.server.assignments
            if (found.name, found.style) == (name, "configmap")
        }
        for config_map in [self.get(*path[:-2]) for path in sorted(paths, key=str) if path]:
            source = config_map["metadata"]["name"]
            sources = self.get(*section, "envFrom") or []
            at = next(
                (at for at, item in enumerate(sources) if item.get("configMapRef", {}).get("name") == source),
                None,
            )
            if at is None or "prefix" in sources[at]:
                break
            # A later source overrules this one, but would not overrule `env`.
            winners = {found.name: found.path for found in self.server.assignments}
            for key in config_map["data"]:
                if (
                    key != name and winners.get(key) and self.get(*winners[key][:-2]) is config_map
                ) or key not in winners:
                    reference = {"configMapKeyRef": {"name": source, "key": key}}
                    self.append(self.server.env_path, {"name": key, "valueFrom": reference})
            self.delete((*section, "envFrom", at))
            text = f"Others read the ConfigMap {source} too, so this container now takes its keys one by one."
            self.draft.note("config_map_shared", text)

    def add_bucket_file(self, content: str) -> None:
        workload, spec = self.workload, self.server.pod
        taken = {volume.get("name") for volume in self.get(*spec, "volumes") or ()}
        name = _VOLUME if _VOLUME not in taken else f"{_VOLUME}-{len(taken)}"
        if len(workload) == 1 and yaml_editor.is_flow(
            self.draft.text, int(workload[0])
        ):  # JSON holds one object
            annotations, [(volume, _)] = pod.annotated_buckets(self.preset, "JSON")
            self.put(
                (*spec[:-1], "metadata", "annotations", pod.BUCKETS_ANNOTATION),
                annotations[pod.BUCKETS_ANNOTATION],
            )
        else:
            volume = {"configMap": {"name": self._add_config_map(content)}}
        self.append((*spec, "volumes"), {"name": name} | volume | {"name": name})
        mount = {"name": name, "mountPath": BUCKET_FOLDER, "readOnly": True}
        self.append((*self.server.section, "volumeMounts"), mount)
        self.set_variable(FROM_FILE, BUCKET_PATH)

    def _add_config_map(self, content: str) -> str:
        """Named by its contents, so that old pods keep their own file during a rollout."""
        metadata = self.get(*self.workload, "metadata") or {}
        name = f"{metadata.get('name') or 'vllm'}-buckets-{digest(content)}"
        if not self._references(name):
            own = {"name": name} | {key: metadata[key] for key in ("namespace",) if key in metadata}
            data = {BUCKET_FILE: Block(content)}
            self.append(
                self.workload[:-1], {"apiVersion": "v1", "kind": "ConfigMap", "metadata": own, "data": data}
            )
        return name

    def remove_bucket_file(self) -> None:
        super().remove_bucket_file()
        mounts = self.drop(
            (*self.server.section, "volumeMounts"), lambda item: item.get("mountPath") == BUCKET_FOLDER
        )
        spec = self.server.pod
        mounted = {
            mount["name"] for table in _tables(self.get(*spec)) for mount in table.get("volumeMounts") or ()
        }
        unused = {mount["name"] for mount in mounts} - mounted
        for volume in self.drop((*spec, "volumes"), lambda item: item.get("name") in unused):
            source = volume.get("configMap", {}).get("name")
            annotation = (*spec[:-1], "metadata", "annotations", pod.BUCKETS_ANNOTATION)
            if source and not self._references(source):
                self._drop_config_map(source)
            elif "downwardAPI" in volume and self.get(*annotation):
                self.delete(annotation)

    def _drop_config_map(self, name: str) -> None:
        self.drop(
            self.workload[:-1],
            lambda item: (
                bool(item) and item.get("kind") == "ConfigMap" and item["metadata"].get("name") == name
            ),
        )

    def allow_start(self, start: ColdStart) -> None:
        section, workload = self.server.section, self.workload
        if self.get(*section, "startupProbe"):
            self.raise_probe((*section, "startupProbe"), POD_PROBE, start)
        elif liveness := self.get(*section, "livenessProbe"):
            delay, period, failures = self.probe_numbers((*section, "livenessProbe"), POD_PROBE)
            if delay + period * failures < start.seconds:
                handler = yaml_editor.copied(
                    {key: liveness[key] for key in _HANDLER if key in liveness}, section
                )
                times = {"periodSeconds": PROBE_PERIOD_SECONDS, "failureThreshold": start.probe_failures}
                self.put((*section, "startupProbe"), handler | times)
                self.draft.note(
                    "probe_raised", f"A new start-up probe holds back the liveness probe, and {start}"
                )
        deadline = (*workload, "spec", "progressDeadlineSeconds")
        stated = str(self.get(*deadline) or _PROGRESS_DEADLINE_SECONDS)
        if (int(stated) if stated.isdecimal() else math.inf) >= start.seconds:
            return
        if self.get(*workload, "kind") == "Deployment":
            self.put(deadline, start.deadline_seconds)
        elif self.server.format == "kserve":
            self.draft.note(
                "start_time", f"Under Knative, check that serving.knative.dev/progress-deadline {start}"
            )


def _tables(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _tables(item)
