"""A service of a Compose file."""

from autotune.apply.durations import health_check_seconds
from autotune.apply.editor import digest
from autotune.apply.formats.manifest import ManifestEditor
from autotune.engine.variables import FROM_FILE
from autotune.inputs.files.server import Assignment
from autotune.presets.cold_start import ColdStart
from autotune.presets.formats.container import BUCKET_PATH
from autotune.presets.quoting import Block


class ComposeEditor(ManifestEditor):
    def hide_variable(self, name: str) -> None:
        """A name without a value overrules a merged table and `env_file`, and leaves the variable unset."""
        path = self.server.env_path
        if isinstance(self.get(*path), list):
            self.append(path, name)
        else:
            self.put((*path, name), None)
        text = "Names without a value hide shared variables. Keep those unset in the shell that runs Compose."
        self.draft.note("compose_names_hidden", text)

    def is_own(self, assignment: Assignment) -> bool:
        return assignment.style != "mapping" and super().is_own(assignment)

    def add_bucket_file(self, content: str) -> None:
        service, name = self.server.section, f"autotune-buckets-{digest(content)}"
        if self.get(*service, "read_only") == "true":  # Compose copies inline content into the container
            self.put((service[0], "configs", name), {"file": f"./{self.sibling(content).name}"})
        else:
            self.put((service[0], "configs", name), {"content": Block(content)})
            self.draft.note("compose_version", "A bucket file inside a Compose file needs Compose 2.23.1.")
        self.append((*service, "configs"), {"source": name, "target": BUCKET_PATH})
        self.set_variable(FROM_FILE, BUCKET_PATH)

    def remove_bucket_file(self) -> None:
        super().remove_bucket_file()
        service = self.server.section
        mounts = self.drop(
            (*service, "configs"), lambda item: isinstance(item, dict) and item.get("target") == BUCKET_PATH
        )
        for source in (mount.get("source") for mount in mounts):
            users = [other.get("configs") or () for other in self.get(*service[:-1]).values() if other]
            used = [
                item.get("source") if isinstance(item, dict) else item for items in users for item in items
            ]
            if source not in used and self.get(service[0], "configs", source):
                self.delete((service[0], "configs", source))

    def allow_start(self, start: ColdStart) -> None:
        path = (*self.server.section, "healthcheck")
        check = self.get(*path)
        if check and check.get("disable") != "true" and health_check_seconds(check) < start.seconds:
            self.put((*path, "start_period"), f"{start.seconds}s")
            self.draft.note("probe_raised", f"The health check now {start}")
