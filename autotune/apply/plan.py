"""From a pick and a deployment file to the edited file, checked through the readers before it is written."""

import os
from dataclasses import dataclass
from pathlib import Path

from autotune.apply.change import change_for, check_same_server
from autotune.apply.diff import unified_diff
from autotune.apply.draft import Draft
from autotune.apply.editor import Editor
from autotune.apply.formats.charts import KubeAiEditor, OpeaEditor, ProductionStackEditor, SectionEditor
from autotune.apply.formats.compose import ComposeEditor
from autotune.apply.formats.env_file import EnvFileEditor
from autotune.apply.formats.kubernetes import KubernetesEditor
from autotune.apply.formats.script import DockerEditor, ScriptEditor
from autotune.apply.saved_file import SavedFile
from autotune.apply.splice import UnsafeEditError, splice
from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.messages.wording import shell_path
from autotune.engine.variables import is_engine_variable
from autotune.inputs.files.read import read_servers
from autotune.inputs.files.select import select_server
from autotune.inputs.files.server import DeploymentFormat, Server
from autotune.presets import recipe_cache
from autotune.presets.header import MARK, header_of
from autotune.presets.preset import Preset, Target
from autotune.presets.render import check_starts, pick_warnings
from autotune.study.study import Study

_EDITORS: dict[DeploymentFormat, type[Editor]] = {
    "env": EnvFileEditor,
    "shell": ScriptEditor,
    "docker": DockerEditor,
    "compose": ComposeEditor,
    "kubernetes": KubernetesEditor,
    "kserve": KubernetesEditor,
    "kubeai": KubeAiEditor,
    "production-stack": ProductionStackEditor,
    "opea": OpeaEditor,
    "recipe": SectionEditor,
}
_LABELS = ("Figures", "Worst", "Unwarmed", "Verify")
_NOTHING_TO_DO = ("idle_buckets", "spare_graph_reserve")
_INTEL_IMAGE = "habanalabs/vllm-"
_NOT_EDITED: dict[DeploymentFormat, tuple[str, str]] = {
    "vllm-config": (
        "holds only arguments, and buckets are set by variables",
        "Apply the pick to the script or the manifest that names it.",
    ),
    "preset": ("is a preset, whose header would no longer be true", "Export the new pick in its place."),
}


@dataclass(frozen=True)
class FileEdits:
    contents: dict[SavedFile, str]  # only the files that change, the deployment last
    diff: str
    encoding: str  # in which `patch` finds the file's lines
    notes: list[Message]

    @property
    def changed(self) -> list[Path]:
        return [file.path for file in reversed(self.contents)]

    def write(self) -> None:
        for file in self.contents:
            file.check_writable()
        for file, content in self.contents.items():
            file.write(content)


def plan_edits(study: Study, pick: str, path: Path, select: str | None = None) -> FileEdits:
    check_starts(study, pick)
    preset = Preset(study, pick, study.config(pick), Target(), None)
    path = path.expanduser()
    saved = SavedFile.read(path)
    named = path.absolute()  # a script finds its siblings beside the name that it is run by
    # What the sweep was told with --env, such as the $NUM_CARDS of a Compose file.
    given = {name: value for name, value in study.spec.baseline.env.items() if not is_engine_variable(name)}
    servers = read_servers(named, saved.text, given=given)
    model = preset.candidate.settings.model
    if select is None and len(servers) > 1 and Path(study.spec.deployment_path or "").name == path.name:
        select = next((each.name for each in servers if each.name == study.spec.deployment_server), None)
    server = select_server(servers, select, model)
    editor = _editor(server, path)
    notes = check_same_server(server, preset, str(path))
    draft = Draft(named, saved.text, servers.index(server), given)
    change = change_for(server, preset)
    untouched = draft.meaning(*change.names)
    editor(draft, preset).edit(change)
    if change.names:
        _renew_recipe_cache(draft, preset)
    if (wrong := change_for(draft.server, preset).names) or draft.meaning(*change.names) != untouched:
        what = f"have the pick's {', '.join(wrong)}" if wrong else "keep everything else"
        raise UnsafeEditError(f"Once edited, {path} would not {what}, so it was left alone.")
    contents = _new_siblings(draft)
    if draft.text != saved.text:
        contents[saved] = saved.content_for(draft.text)
        if f"# {MARK} v" in saved.text:
            draft.note(
                "header_stale", "The file's header still describes the config that it was exported for."
            )
        notes += draft.notes
    return _with_diff(contents, servers, [*dict.fromkeys(notes), *_pick_notes(preset)])


def _editor(server: Server, path: Path) -> type[Editor]:
    if server.format in _NOT_EDITED:
        reason, fix = _NOT_EDITED[server.format]
        raise InputError(f"{path} {reason}.", fix)
    if _INTEL_IMAGE in (server.image or "") and not server.arguments:
        raise InputError(
            f"{path} runs the entrypoint of Intel's image, which overwrites bucket variables with its own.",
            "Use `autotune export` with --format docker, compose or kubernetes: those replace it.",
        )
    if server.role == "fallback":
        raise InputError(
            f"{server.name} in {path} serves every model that has no section of its own.",
            "Copy it to a section for this model, and run this again.",
        )
    return _EDITORS[server.format]


def _new_siblings(draft: Draft) -> dict[SavedFile, str]:
    files = {
        SavedFile.read(path) if path.exists() else SavedFile(path.resolve()): text
        for path, text in draft.siblings.items()
    }
    for file, text in files.items():
        if file.content is not None and file.text != text:
            raise InputError(f"{file.path} exists, and holds other buckets.", "Move it away.")
    return {file: text for file, text in files.items() if file.content is None}


def _renew_recipe_cache(draft: Draft, preset: Preset) -> None:
    """A folder that a preset named after its config follows the pick. The user's own is theirs to empty."""
    spans = [found.span for found in draft.server.assignments if found.name == recipe_cache.VARIABLE]
    if not spans:
        return
    if (span := spans[-1]) and len(draft.servers) == 1:
        written = draft.text[span[0] : span[1]]
        if (renewed := recipe_cache.rekeyed(written, preset.key)) != written:
            draft.text = splice(draft.text, span, renewed)
            return
    text = (
        f"Empty the folder in {recipe_cache.VARIABLE}, or name a new one: a recipe cache that is reused "
        "across bucket settings has crashed engines."
    )
    draft.note("recipe_cache_stale", text)


def _pick_notes(preset: Preset) -> list[Message]:
    """What a preset's header would say. The user's file gets no comment of ours."""
    study, pick = preset.study, preset.pick
    lines = header_of(study, pick, preset.config, named=shell_path(study.path))
    header = [Message("pick", f"{label}: {text}", label=label) for label, text in lines if label in _LABELS]
    remarks = [
        Message("hazard", f"Warning: {each}", **each.fields) if each.code == "hazard" else each
        for each in preset.config.remarks
        if each.code not in _NOTHING_TO_DO
    ]
    return [*header, *remarks, *pick_warnings(study, pick)]


def _with_diff(contents: dict[SavedFile, str], servers: list[Server], notes: list[Message]) -> FileEdits:
    secrets = {value for server in servers for value in server.inputs.secrets.values() if value}
    files, here = list(reversed(contents)), Path.cwd().resolve()
    root = here if all(file.path.is_relative_to(here) for file in files) else files[0].path.parent
    names = [os.path.relpath(file.path, root) for file in files]
    diffs = [
        unified_diff(name, file.content, contents[file], secrets)
        for name, file in zip(names, files, strict=True)
    ]
    encoding = files[0].encoding if files else "utf-8"
    wide = encoding.startswith(("utf-16", "utf-32"))
    if wide or any(diff.masked for diff in diffs):
        cause = (
            f"The file is in {encoding}" if wide else "A line that changes holds a secret, which is masked"
        )
        notes.append(Message("diff_for_reading", f"{cause}, so `patch` cannot use this diff. Use --write."))
    elif root != here:
        notes.append(Message("diff_root", f"The diff's paths start from {root}.", folder=str(root)))
    return FileEdits(contents, "".join(diff.text for diff in diffs), "utf-8" if wide else encoding, notes)
