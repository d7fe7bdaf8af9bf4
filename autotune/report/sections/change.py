"""The change itself: the diff of the user's own file, and every preset format with how to use it."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from markupsafe import escape

from autotune.core.errors import AutotuneError
from autotune.core.messages.wording import shell_path
from autotune.engine.variables import FROM_FILE
from autotune.presets.preset import BUCKET_FILE, Preset, Target
from autotune.presets.render import FORMATS
from autotune.report.entries import Entries, Entry
from autotune.study.study import Study

# An env file and `docker run` name their bucket file by its whole path, so a download needs an agreed place.
BUNDLE_FOLDER = Path("/opt/autotune")
_MOST_CHARACTERS = 750_000  # of all files together, which keeps the page under 2 MB
_USE = re.compile(r"^# (?:Use|Then): +(.*?)(?:   # [\w; ]*)?$", re.MULTILINE)
_SAID_ELSEWHERE = ("pick", "hazard", "unsafe_config", "verify_failed")
_FORMATS = {
    "shell": ("Shell script", "Save it, and run this in bash on the Gaudi host."),
    "kubernetes": ("Kubernetes: a new Deployment and Service", "Save it, and run:"),
    "kubernetes-patch": (
        "Kubernetes: a patch for your Deployment",
        "Save it, and run this with your Deployment's name. The container must be called vllm.",
    ),
    "helm": ("Helm values for production-stack", "Save it, and run these with your release's name."),
    "compose": ("Docker Compose", "Save it, and run:"),
    "docker": ("docker run", "Save it, and run:"),
    "env": ("Env file", "Save it, and run this in bash on the Gaudi host."),
    "buckets": ("Bucket file alone", "Save it, and start the server like this."),
    "json": ("JSON", "For your own scripts: the variables, the arguments, the buckets and the figures."),
}


@dataclass(frozen=True)
class Offer:
    """One form of a pick."""

    form: str
    title: str
    how: str  # or why there are no files
    files: dict[str, str] = field(default_factory=dict)
    use: str = ""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class PickOffers:
    name: str
    entry: Entry
    offers: tuple[Offer, ...]  # the diff first, if the study names a file

    @property
    def diff(self) -> Offer | None:
        return next((offer for offer in self.offers if offer.form == "diff" and offer.files), None)


def offers_of(study: Study, entries: Entries) -> list[PickOffers]:
    """The recommended pick first. It also has the first claim on the page's room."""
    picks, room = [], _MOST_CHARACTERS
    for entry in sorted(entries.leading, key=lambda entry: "recommended" not in entry.names):
        name = next((name for name in entry.names if name != "baseline"), None)
        if name is None or not entry.result.ok:
            continue
        offers = []
        for offer in (*_diff(study, name), *(_preset(study, name, form) for form in _FORMATS)):
            size = sum(len(escape(text)) for text in offer.files.values())
            if size > room:
                offers.append(replace(offer, how="It is too long for this page.", files={}, use=""))
            else:
                offers.append(offer)
                room -= size
        picks.append(PickOffers(name, entry, tuple(offers)))
    return picks


def _preset(study: Study, pick: str, form: str) -> Offer:
    title, how = _FORMATS[form]
    folder = BUNDLE_FOLDER if form in ("env", "docker") else None
    try:
        files = FORMATS[form](Preset(study, pick, study.config(pick), Target(), folder))
    except AutotuneError as error:  # the other formats are still worth having
        return Offer(form, title, f"This format cannot be made. {error}")
    use = "\n".join(_USE.findall(next(iter(files.values()))))
    if form == "env":
        use = f"set -a; source preset.env; set +a\n{use}"
    if form == "buckets":
        use = f'{FROM_FILE}="$PWD/{BUCKET_FILE}" {use}'
    if len(files) > 1:
        how = f"Save both files in {BUNDLE_FOLDER} on the Gaudi host, and run this there."
    return Offer(form, title, how, files, use)


def _diff(study: Study, pick: str) -> list[Offer]:
    """The file is read as it is now, so the diff is the one that `apply` would make."""
    if study.spec.deployment_path in (None, "-"):
        return []
    from autotune.apply.plan import plan_edits  # its parsers are slow to import

    path = Path(study.spec.deployment_path or "")
    title = f"Your own file: {path.name}"
    try:
        if not path.is_file():
            return [Offer("diff", title, f"There is no diff, because {path} is no longer there.")]
        edits = plan_edits(study, pick, path)
    except (AutotuneError, OSError) as error:
        return [Offer("diff", title, f"There is no diff. {error}")]
    if not edits.diff:
        return [Offer("diff", title, "It already runs this pick, so there is nothing to change.")]
    remarks = study.config(pick).remarks
    return [
        Offer(
            "diff",
            title,
            "Only the marked lines change. This command makes the change:",
            {f"{pick}.diff": edits.diff},
            f"autotune apply {shell_path(study.path)} {shell_path(path)} --pick {pick} --write",
            tuple(note for note in edits.notes if note.code not in _SAID_ELSEWHERE and note not in remarks),
        )
    ]
