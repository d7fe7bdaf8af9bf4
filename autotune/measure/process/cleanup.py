"""Stopping the engines that a dead run left behind."""

import contextlib
from pathlib import Path

import psutil

from autotune.measure.host.scratch import remove_scratch
from autotune.measure.process.group import members, stop_group
from autotune.measure.process.identity import MARK_VARIABLE, RECORD_NAME, EngineRecord, this_machine

_GRACE_SECONDS = 5.0  # short: nobody wants its result, and the user is waiting


def stop_leftovers(trials_folder: Path) -> list[str]:
    """Stop every recorded engine whose coordinator is dead, and say what was done or could not be."""
    notes = (_clean_up(path) for path in sorted(trials_folder.rglob(RECORD_NAME)))
    return [note for note in notes if note]


def _clean_up(path: Path) -> str | None:
    try:
        record = EngineRecord.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValueError):
        return f"Cannot read {path}, so its engine was not looked for. Check the cards with hl-smi."
    here, leader = this_machine(), record.keeper.pid
    rebooted = record.machine.host == here.host and record.machine.boot != here.boot
    if record.machine != here and not rebooted:
        return (
            f"An earlier run started an engine on {record.machine.host} (process group {leader}), which "
            "cannot be checked from here. It stops by itself when its run dies."
        )
    note = None
    if not rebooted:
        if record.coordinator.is_running():
            return None
        if _engine_is_running(record):
            if not stop_group(leader, _GRACE_SECONDS):
                return f"The engine of an earlier run (process group {leader}) does not die. Check its card."
            note = f"Stopped the engine that an earlier run left (process group {leader})."
    remove_scratch(Path(record.scratch))
    with contextlib.suppress(OSError):
        path.unlink()
    return note


def _engine_is_running(record: EngineRecord) -> bool:
    if record.keeper.is_running():
        return True
    for process in members(record.keeper.pid):
        with contextlib.suppress(psutil.Error):
            if process.environ().get(MARK_VARIABLE) == record.mark:
                return True
    return False
