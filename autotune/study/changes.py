"""How a spec differs from the one that a study was started with."""

from collections.abc import Iterator
from typing import Any

from autotune.core.spec import Spec

# These change how patiently a trial is watched, not what it measures.
_FREE_TO_CHANGE: dict[str, Any] = {"launcher": {"stall_timeout_seconds"}}
# These describe the baseline's source, and change no figure.
_FREE_TO_CHANGE |= dict.fromkeys(
    (
        "secret_names",
        "left_out",
        "open_arguments",
        "probe_seconds",
        "deployment_path",
        "deployment_server",
        "deployment_model",
        "defaulted",
        "guessed",
    ),
    True,
)


def spec_changes(stored: Spec, wanted: Spec) -> list[str]:
    before, after = (spec.model_dump(mode="json", exclude=_FREE_TO_CHANGE) for spec in (stored, wanted))
    for spec in (before, after):
        for candidate in (spec["baseline"], *spec["configs"].values()):
            del candidate["settings"]["model_shape"]  # the spec's own `model` is compared
    same_requests = stored.workload.digest == wanted.workload.digest
    del before["workload"], after["workload"], before["model"]["name"], after["model"]["name"]
    if stored.baseline.settings.model != wanted.baseline.settings.model:
        del before["model"], after["model"]
    changes = list(_differences("", before, after))
    if not same_requests:
        then, now = (
            f"{spec.workload.name} ({spec.workload.requests:,} requests)" for spec in (stored, wanted)
        )
        changes.append(f"the workload was {then} and is now {now}, with other contents")
    return changes


def _differences(name: str, before: Any, after: Any) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            yield from _differences(f"{name}.{key}" if name else key, before.get(key), after.get(key))
    elif before != after:
        yield f"{_spelt(name)} was {_short(before)} and is now {_short(after)}"


def _spelt(name: str) -> str:
    setting = name.removeprefix("baseline.settings.")
    if setting == name:
        return name.removeprefix("baseline.env.")
    return f"{setting} (--{setting.replace('_', '-')})"


def _short(value: Any) -> str:
    text = "unset" if value is None else str(value)
    return text if len(text) <= 60 else text[:57] + "..."
