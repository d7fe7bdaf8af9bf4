"""What the baseline had and a preset does not carry, each with its reason."""

from collections.abc import Iterator, Mapping

from autotune.core.candidate import Candidate
from autotune.core.messages.wording import plural
from autotune.engine.flags import flags
from autotune.presets.secrets import secrets_of
from autotune.study.study import Study

CARD_PIN = "HLS_MODULE_ID"


def left_out_lines(reasons: Mapping[str, str]) -> list[tuple[str, str]]:
    names: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names.setdefault(reason.rstrip("."), []).append(name)
    return [("Left out", f"{', '.join(alike)}: {reason}.") for reason, alike in names.items()]


def left_out_of(study: Study, candidate: Candidate) -> dict[str, str]:
    return {**study.spec.left_out, **dict(_dropped_by_pick(study, candidate))}


def _dropped_by_pick(study: Study, candidate: Candidate) -> Iterator[tuple[str, str]]:
    baseline = study.spec.baseline
    kept = {*candidate.env, *(flag.name for flag in flags(candidate.settings.extra_args))}
    for name in (*baseline.env, *(flag.name for flag in flags(baseline.settings.extra_args))):
        if name not in kept:
            yield name, "the pick has its own buckets and warm-up"
    if CARD_PIN in candidate.env:
        yield CARD_PIN, "it ties a server to one card of one host"
    if further := secrets_of(study, candidate).further_keys:
        yield f"{plural(further, 'further key')} of --api-key", "VLLM_API_KEY holds only one"
