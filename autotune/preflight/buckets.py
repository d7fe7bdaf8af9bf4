"""What `autotune buckets` reports: one config's lists and verdict, without any traffic."""

from collections.abc import Sequence
from typing import Any

from autotune.core.candidate import PHASES, Phase
from autotune.core.errors import InputError
from autotune.core.messages.finding import Finding, finding, ranked
from autotune.core.units import format_gib, format_seconds
from autotune.engine.bucketing.plan import BucketPlan, plan_buckets
from autotune.engine.bucketing.queries import Query, answer
from autotune.engine.checks.plan import check_plan
from autotune.engine.checks.probe import probe_seconds
from autotune.engine.checks.setup import skipped_line_findings, unmodelled_findings
from autotune.engine.variables import GRAPH_RESERVE
from autotune.engine.wording import as_printed
from autotune.inputs.resolve import Setup
from autotune.preflight.sources import placed, source, sourced_settings
from autotune.safety.verdict import decide

Document = dict[str, Any]
_USUAL_PROBE_SECONDS = 900  # the start-up probe of OPEA's charts


def preflight(setup: Setup, queries: Sequence[Query]) -> Document:
    plan = plan_buckets(setup.candidate, setup.kv_blocks)
    predicted, findings = _predicted_start(setup, plan)
    findings += [found for found in check_plan(plan) if found.code != "unmodelled_features"]
    findings += (*skipped_line_findings(plan, setup.bucket_text), *unmodelled_findings(setup.unmodelled))
    return {
        "engine": plan.release.id,
        "strategy": plan.strategy,
        "contiguous_pa": plan.contiguous_pa,
        "prefix_caching": plan.prefix_caching,
        "block_size": plan.layout.scheduler_block_size,
        "kv_blocks": plan.kv_blocks,
        "kv_blocks_source": "stated" if setup.candidate.settings.kv_blocks else "predicted",
        "ranges": plan.ranges,
        **{phase: _printed(plan, phase) for phase in PHASES},
        "columns": _columns(plan),
        "settings": sourced_settings(setup),
        "variables": [
            {"name": effect.name, "value": effect.value, "effect": effect.text, "ignored": effect.ignored}
            | source(setup.inputs.origin(effect.name))
            for effect in plan.effects
        ],
        "ignored": plan.ignored,
        "lookups": [answer(plan, query) for query in queries],
        "start": predicted,
        "safe": not decide(findings).unsafe,
        "findings": [placed(found, setup) for found in ranked(findings)],
    }


def _printed(plan: BucketPlan, phase: Phase) -> Sequence[tuple[int, ...]]:
    buckets = plan.prompt if phase == "prompt" else plan.decode
    return buckets if plan.release.dimensions == 3 else [as_printed(plan.release, phase, b) for b in buckets]


def _columns(plan: BucketPlan) -> dict[Phase, tuple[str, ...]]:
    if plan.release.dimensions == 3:
        return {"prompt": ("batch", "query tokens", "context blocks"), "decode": ("batch", "1", "blocks")}
    return {
        "prompt": ("batch", "tokens"),
        "decode": ("batch", "tokens" if plan.release.decode_in_tokens else "blocks"),
    }


def _predicted_start(setup: Setup, plan: BucketPlan) -> tuple[Document | None, list[Finding]]:
    """Warm-up time and memory need a model."""
    if setup.model is None:
        return None, []
    from autotune.predict.predictor import Predictor
    from autotune.workload.fixed import fixed_workload

    predictor = Predictor(setup.model, fixed_workload(1, 1, 1))
    try:
        start = predictor.startup(plan)
    except InputError as error:
        return None, [finding("does_not_fit", f"Predicted: {error.cause}", error.fix)]
    findings = []
    caveats = () if start.fits else predictor.evaluate(plan.candidate).caveats
    if too_large := [caveat for caveat in caveats if caveat.code == "pinned_though_too_large"]:
        findings.append(finding("does_not_fit", too_large[0], "Use more cards, or FP8."))
    elif not start.fits:
        message = (
            f"Warm-up is predicted to peak at {format_gib(start.peak_memory_gib)}, more than is "
            "left beside the weights and the KV cache."
        )
        fix = f"Use fewer and smaller buckets, or raise {GRAPH_RESERVE}."
        findings.append(finding("warmup_out_of_memory", message, fix))
    if start.startup_seconds > _USUAL_PROBE_SECONDS / 2:  # the prediction can be off by as much
        likely = predictor.evaluate(plan.candidate).intervals.get("startup_seconds")
        findings.append(_slow_start(start.startup_seconds, likely.high if likely else start.startup_seconds))
    return {"source": "predicted", **start._asdict(), "fits": bool(start.fits)}, findings


def _slow_start(seconds: float, slowest: float) -> Finding:
    return finding(
        "slow_start",
        f"A cold start is predicted to take {format_seconds(seconds)}. A pod whose start-up probe gives up "
        "sooner restarts for ever.",
        f"Allow the probe {probe_seconds(slowest)} s, or find buckets that fit it with "
        "`autotune sweep --max-warmup`.",
        severity="warning" if seconds > _USUAL_PROBE_SECONDS else "note",
    )
