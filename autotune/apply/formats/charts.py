"""Files from which a chart or an operator makes the pod. Each offers only some of a pod's fields."""

from autotune.apply.formats.manifest import ManifestEditor
from autotune.apply.splice import UnsafeEditError
from autotune.engine.variables import FROM_FILE
from autotune.presets.cold_start import ColdStart
from autotune.presets.formats import pod
from autotune.presets.formats.container import BUCKET_FOLDER, BUCKET_PATH
from autotune.presets.quoting import Block

# From the charts' own values.yaml.
_STACK_PROBE = {"initialDelaySeconds": 15, "periodSeconds": 10, "failureThreshold": 60}
_STACK_DEADLINE_SECONDS = 1200
_OPEA_PROBE = {"initialDelaySeconds": 5, "periodSeconds": 5, "failureThreshold": 120}
_KUBEAI_PROBE_SECONDS = 3 * 3600
_KUBEAI_FILE_CHARACTERS = 100_000
_RANGES = "Use --pick ranges, which needs variables alone."


class ProductionStackEditor(ManifestEditor):
    lists_variables = True

    def add_bucket_file(self, content: str) -> None:
        model = self.server.section
        annotations, [(volume, mount)] = pod.annotated_buckets(self.preset, "helm")
        self.put((*model, "podAnnotations", pod.BUCKETS_ANNOTATION), annotations[pod.BUCKETS_ANNOTATION])
        self.append((*model, "extraVolumes"), volume)
        self.append((*model, "extraVolumeMounts"), mount)
        self.set_variable(FROM_FILE, BUCKET_PATH)

    def remove_bucket_file(self) -> None:
        super().remove_bucket_file()
        model = self.server.section
        mounts = self.drop((*model, "extraVolumeMounts"), lambda item: item.get("mountPath") == BUCKET_FOLDER)
        self.drop(
            (*model, "extraVolumes"), lambda item: item.get("name") in [mount["name"] for mount in mounts]
        )
        if self.get(*model, "podAnnotations", pod.BUCKETS_ANNOTATION):
            self.delete((*model, "podAnnotations", pod.BUCKETS_ANNOTATION))

    def allow_start(self, start: ColdStart) -> None:
        raised = self.raise_probe((*self.server.section[:-2], "startupProbe"), _STACK_PROBE, start)
        if raised and len(self.draft.servers) > 1:
            self.draft.note("probe_shared", "The chart has one start-up probe for all its models.")
        if start.seconds > _STACK_DEADLINE_SECONDS:
            text = "The chart's progressDeadlineSeconds is 20 minutes, so a rollout may look stuck."
            self.draft.note("deadline_fixed", text)


class SectionEditor(ManifestEditor):
    """A table of variables, of which nothing more is known."""

    def add_bucket_file(self, content: str) -> None:
        raise UnsafeEditError("The pick needs a bucket file, and this file has no way to mount one.", _RANGES)

    def allow_start(self, start: ColdStart) -> None:
        self.draft.note("start_time", f"Check that whatever waits for the server {start}")


class OpeaEditor(SectionEditor):
    def allow_start(self, start: ColdStart) -> None:
        section = self.server.section
        tables = [at for at, key in enumerate(section) if key in ("modelConfigs", "defaultModelConfigs")]
        path = (*section[: tables[0] if tables else None], "startupProbe")
        if self.get(*path, "failureThreshold") is None:
            # Another values file may allow more, and a value here could then lower it.
            text = f"This file sets no startupProbe.failureThreshold. Check that the release's {start}"
            self.draft.note("start_time", text)
        elif self.raise_probe(path, _OPEA_PROBE, start) and tables:
            self.draft.note("probe_shared", "The chart has one start-up probe for all its models.")


class KubeAiEditor(ManifestEditor):
    def add_bucket_file(self, content: str) -> None:
        if len(content) > _KUBEAI_FILE_CHARACTERS:
            raise UnsafeEditError("The pick's bucket file is larger than KubeAI allows.", _RANGES)
        self.append((*self.server.section, "files"), {"path": BUCKET_PATH, "content": Block(content)})
        self.set_variable(FROM_FILE, BUCKET_PATH)

    def remove_bucket_file(self) -> None:
        super().remove_bucket_file()
        self.drop((*self.server.section, "files"), lambda item: item.get("path") == BUCKET_PATH)

    def allow_start(self, start: ColdStart) -> None:
        if start.seconds > _KUBEAI_PROBE_SECONDS:
            self.draft.note(
                "start_time", f"KubeAI gives a start 3 hours. This pick needs a probe that {start}"
            )
