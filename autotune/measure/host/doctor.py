"""What a measured study needs, checked before any card time is spent."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from autotune.core.candidate import Candidate
from autotune.core.errors import InputError
from autotune.core.messages.check import Check
from autotune.core.messages.wording import plural
from autotune.core.outcome import DoctorReport
from autotune.core.spec import BenchmarkSettings
from autotune.core.units import GIB, format_gib
from autotune.engine.detect import release_from_versions
from autotune.engine.releases import get_release
from autotune.measure.checks import failed, passed, skipped, warned
from autotune.measure.host.cards import MODULE_ID, VISIBLE_MODULES, Card, host_cards, list_cards, name_modules
from autotune.measure.host.model_checks import check_fp8, check_model
from autotune.measure.host.pool import card_groups, cards_needed, too_few_cards
from autotune.measure.host.scratch import is_local, scratch_root
from autotune.measure.host.versions import engine_versions
from autotune.measure.process.commands import require_launchable, vllm_command

_STUDY_GIB = 0.1  # the logs of many trials
_RECIPE_GIB = 1.0  # the least that one start's compiled recipes should find


def check_setup(
    candidate: Candidate | None, bench: BenchmarkSettings, folder: Path, *, remote: bool = False
) -> DoctorReport:
    """`remote` says that trials run on other hosts."""
    checks = [_check_disk("study disk", folder, _STUDY_GIB, "Free some space, or choose another --study.")]
    if remote:
        checks.append(skipped("workers", "remote", "each Ray worker checks its own cards and engine"))
        return DoctorReport(passed=all(check.passed for check in checks), checks=tuple(checks))
    device = candidate.settings.device if candidate else None
    cards = [] if device == "cpu" else list_cards(candidate.env if candidate else None)
    versions = engine_versions(bench.engine_python)
    release, note = release_from_versions(versions)
    checks = [
        *_check_cards(cards, device, cards_needed(candidate) if candidate else 1),
        _check_program(candidate, bench),
        _check_versions(versions, release, note, candidate, on_gaudi=device != "cpu"),
        *([check_model(candidate)] if candidate and candidate.settings.model else []),
        *(check_fp8(candidate) if candidate else []),
        *checks,
        _check_disk(
            "recipe cache", scratch_root(), _RECIPE_GIB, "Free some space, or set TMPDIR to a local disk."
        ),
    ]
    drivers = {"driver": cards[0].driver} if cards and cards[0].driver else {}
    return DoctorReport(
        passed=all(check.passed for check in checks),
        checks=tuple(checks),
        cards=tuple({**asdict(card), "free": card.free} for card in cards),
        engine=release or (candidate.settings.engine if candidate else None),
        device="cpu" if device == "cpu" else next((card.device for card in cards if card.device), None),
        versions=versions | drivers,
    )


def _check_cards(cards: Sequence[Card], device: str | None, size: int) -> list[Check]:
    if device == "cpu":
        return [passed("cards", "None is needed for --device cpu.")]
    if not cards:
        return [_no_cards()]
    kinds = sorted({card.device for card in cards if card.device})
    found = f"{len(cards)} x {' and '.join(kinds) or cards[0].name or 'Gaudi'}"
    if device and kinds and device not in kinds:
        fix = f"Pass --device {kinds[0]}, or leave it out."
        return [failed("cards", f"{found}, but the device is {device}.", fix)]
    listed = passed("cards", f"{found}: {name_modules(cards)}.", cards=len(cards))
    if len(cards) < size:
        return [listed, failed("free cards", *too_few_cards(len(cards), size))]
    groups = sum(all(card.free for card in group) for group in card_groups(cards, size))
    busy = [card for card in cards if not card.free]
    trials = plural(groups, "trial") if groups else "No trial"
    detail = f"{trials} of {plural(size, 'card')} can run"
    detail += (" at once" if groups > 1 else "") + (f"; in use: {name_modules(busy)}." if busy else ".")
    fix = "Stop what holds them (hl-smi lists the processes), or wait for it."
    return [
        listed,
        passed("free cards", detail, slots=groups) if groups else failed("free cards", detail, fix),
    ]


def _no_cards() -> Check:
    fix = "Measure on a Gaudi host (in Docker: --runtime=habana). --mode predict needs no card."
    if shutil.which("hl-smi") is None:
        detail = "There is no hl-smi on PATH."
    elif others := host_cards():
        detail = f"{VISIBLE_MODULES} or {MODULE_ID} names none of this host's cards ({name_modules(others)})."
        fix = "Set it to module ids, which `hl-smi -Q index,module_id -f csv` lists, not to indexes."
    else:
        detail = "hl-smi lists no card, or does not answer."
    return failed("cards", detail, fix)


def _check_program(candidate: Candidate | None, bench: BenchmarkSettings) -> Check:
    try:
        program = require_launchable(candidate, bench) if candidate else vllm_command(bench)
    except InputError as error:
        return failed("engine", error.cause, error.fix)
    return passed("engine", " ".join(program))


def _check_versions(
    versions: Mapping[str, str],
    release: str | None,
    note: str | None,
    candidate: Candidate | None,
    on_gaudi: bool,
) -> Check:
    """Never fatal: a wrapper can start any engine, and a trial's log settles what did run."""
    if not versions:
        detail = "Unknown: no Python with vLLM was found, as is usual behind a wrapper script."
        return warned("versions", detail, "Pass --engine-python, or state the release with --engine.")
    detail = ", ".join(f"{name} {version}" for name, version in versions.items()) + "."
    doubts = [note] if note else []
    if on_gaudi and "habana-torch-plugin" not in versions:
        doubts.append("Without habana-torch-plugin the engine cannot use a card: run in Intel's container.")
    if on_gaudi and release and get_release(release).is_plugin and "vllm_gaudi" not in versions:
        doubts.append("Without vllm-gaudi this vLLM falls back to the CPU: install it.")
    if candidate and release not in (None, candidate.settings.engine):
        assumed = candidate.settings.engine
        doubts.append(f"This is {release}, but the study assumes {assumed}: check --engine.")
    return warned("versions", detail, " ".join(doubts)) if doubts else passed("versions", detail)


def _check_disk(name: str, folder: Path, needed_gib: float, fix: str) -> Check:
    folder = folder.absolute()
    existing = next(place for place in (folder, *folder.parents) if os.path.exists(place))  # noqa: PTH110
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        return failed(name, f"Cannot write in {existing}.", fix)
    free_gib = shutil.disk_usage(existing).free / GIB
    where = "" if is_local(existing) else " (on the network)"
    detail = f"{format_gib(free_gib)} free in {existing}{where}"
    if free_gib < needed_gib:
        return failed(name, f"{detail}; {format_gib(needed_gib)} is needed.", fix)
    return passed(name, f"{detail}.")
