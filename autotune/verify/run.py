"""Verifying one of a study's configs, and keeping the verdict with the study."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError
from autotune.core.outcome import Verification
from autotune.core.secrets import redact, split_secret_env
from autotune.engine.layout import is_pooling
from autotune.engine.variables import is_fp8
from autotune.measure.host.cards import detect_device, list_cards
from autotune.measure.host.pool import open_pool
from autotune.measure.process.cleanup import stop_leftovers
from autotune.measure.process.commands import require_launchable
from autotune.measure.process.launch import LOG_NAME, ignore_phase
from autotune.measure.results import source_of
from autotune.study.store import save_verification
from autotune.study.study import Study
from autotune.verify.exams import Exam, TextExam, VectorExam
from autotune.verify.prompts import DEFAULT_EDGES
from autotune.verify.verifier import Verifier


@dataclass(frozen=True)
class VerifyResult:
    verification: Verification
    stored: bool  # not if the host got in the way: that says nothing of the config
    logs: Path


def verify_pick(
    study: Study,
    pick: str = "recommended",
    *,
    engine_python: str | None = None,
    stall_timeout_seconds: float | None = None,
    edges: int | None = None,
    on_phase: Callable[[str], None] = ignore_phase,
) -> VerifyResult:
    """Start the pick and then the baseline, and compare them. Secrets come from this process's env."""
    config, baseline = study.config(pick), study.config("baseline")
    candidate = config.candidate
    bench = study.spec.launcher.but(
        benchmark="serve",
        engine_python=engine_python or study.spec.launcher.engine_python,
        stall_timeout_seconds=stall_timeout_seconds or study.spec.launcher.stall_timeout_seconds,
    )
    _require_device(candidate.settings.device)
    require_launchable(candidate, bench)
    pool = open_pool(candidate, bench)
    folder = study.path / "verifications" / candidate.id
    for note in stop_leftovers(folder.parent):
        on_phase(note)
    for old_log in folder.glob(f"*/{LOG_NAME}"):
        old_log.unlink()
    secrets = split_secret_env(os.environ)[1]
    vocab, most_edges = study.spec.model.vocab, edges or DEFAULT_EDGES
    exam: Exam[Any] = (VectorExam if is_pooling(candidate.settings) else TextExam)(is_fp8(candidate))
    verifier = Verifier(exam, config, baseline, bench, pool, folder, vocab, most_edges, on_phase, secrets)
    verifier.run()
    verification = Verification(
        candidate_id=candidate.id,
        source=source_of(candidate),
        passed=all(check.passed for check in verifier.checks),
        checks=tuple(check.but(detail=redact(check.detail, secrets.values())) for check in verifier.checks),
        date=datetime.now(timezone.utc).isoformat(timespec="seconds"),
    )
    if verifier.conclusive:
        save_verification(study.path, verification)
    return VerifyResult(verification, verifier.conclusive, folder)


def _require_device(device: str) -> None:
    if device == "cpu":
        return
    found = detect_device()
    if found is None and not list_cards():
        raise InputError(
            "Verifying starts the engine on a Gaudi card, and hl-smi lists none for this job.",
            "Copy the study's folder to a Gaudi host, and run this there.",
        )
    if found not in (None, device):
        raise InputError(
            f"The study is for {device}, and this host has {found}, where the cache and the buckets differ.",
            f"Verify it on {device}, or sweep again here.",
        )
