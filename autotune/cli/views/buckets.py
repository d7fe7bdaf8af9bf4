"""What `autotune buckets` reports, for scripts and for people."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from autotune.cli.output import console, print_findings
from autotune.core.candidate import PHASES, Phase
from autotune.core.errors import InputError
from autotune.core.messages.finding import Finding
from autotune.core.units import format_gib, format_seconds
from autotune.engine.bucketing.plan import BucketPlan, plan_buckets
from autotune.engine.bucketing.queries import Query, answer
from autotune.engine.checks.plan import check_plan, ranked
from autotune.engine.checks.setup import skipped_line_findings, unmodelled_finding
from autotune.engine.wording import as_printed, counted
from autotune.inputs.resolve import EngineSetup

Document = dict[str, Any]
Product = tuple[tuple[int, ...], ...]
_MOST_ROWS, _MOST_VALUES = 40, 20
_USUAL_PROBE_SECONDS = 900  # the start-up probe of OPEA's charts


def preflight(setup: EngineSetup, queries: Sequence[Query]) -> Document:
    plan = plan_buckets(setup.candidate, setup.kv_blocks)
    predicted, findings = _predicted_start(setup, plan)
    findings += [finding for finding in check_plan(plan) if finding.code != "unmodelled_features"]
    findings += skipped_line_findings(plan, setup.bucket_text)
    findings += [unmodelled_finding(setup.unmodelled)] if setup.unmodelled else []
    return {
        "engine": plan.release.id,
        "strategy": plan.strategy,
        "contiguous_pa": plan.contiguous_pa,
        "prefix_caching": plan.prefix_caching,
        "kv_blocks": plan.kv_blocks,
        "kv_blocks_source": "stated" if setup.candidate.settings.kv_blocks else "predicted",
        "ranges": plan.ranges,
        **{phase: _printed(plan, phase) for phase in PHASES},
        "columns": _columns(plan),
        "variables": [
            {"name": effect.name, "value": effect.value, "effect": effect.text, "ignored": effect.ignored}
            for effect in plan.effects
        ],
        "ignored": plan.ignored,
        "lookups": [answer(plan, query) for query in queries],
        "start": predicted,
        "safe": all(finding.severity != "error" for finding in findings),
        "findings": ranked(findings),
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


def _predicted_start(setup: EngineSetup, plan: BucketPlan) -> tuple[Document | None, list[Finding]]:
    """Warm-up time and memory need a model."""
    if setup.model is None:
        return None, []
    from autotune.predict.predictor import Predictor
    from autotune.workload.fixed import fixed_workload

    try:
        start = Predictor(setup.model, fixed_workload(1, 1, 1)).startup(plan)
    except InputError as error:
        return None, [
            Finding(
                code="does_not_fit", severity="warning", message=f"Predicted: {error.cause}", fix=error.fix
            )
        ]
    findings = []
    if not start.fits:
        findings.append(
            Finding(
                code="warmup_out_of_memory",
                severity="warning",
                message=f"Warm-up is predicted to peak at {format_gib(start.peak_memory_gib)}, more than is "
                "left beside the weights and the KV cache.",
                fix="Use fewer and smaller buckets, or raise VLLM_GRAPH_RESERVED_MEM.",
            )
        )
    if start.startup_seconds > _USUAL_PROBE_SECONDS / 2:
        findings.append(
            Finding(
                code="slow_start",
                severity="warning" if start.startup_seconds > _USUAL_PROBE_SECONDS else "note",
                message=f"A cold start is predicted to take {format_seconds(start.startup_seconds)}. A pod "
                "whose start-up probe gives up sooner restarts for ever.",
                fix=f"Allow the probe {2 * start.startup_seconds:.0f} s, or find buckets that fit it with "
                "`autotune sweep --max-warmup`.",
            )
        )
    return {"source": "predicted", **start._asdict(), "fits": bool(start.fits)}, findings


def print_preflight(document: Document) -> None:
    out = console()
    for line, style in _lines(document):
        out.print(line, style=style)
    print_findings(document["findings"])
    errors = sum(finding.severity == "error" for finding in document["findings"])
    verdict = f"Unsafe: {counted(errors, 'error')}." if errors else "No error found."
    out.print(f"\n{verdict}", style="bold red" if errors else "green")


def _lines(document: Document) -> Iterator[tuple[str, str | None]]:
    def state(name: str) -> str:
        return "on" if document[name] else "off"

    yield (
        f"{document['engine']}, {document['strategy']} strategy, {document['kv_blocks']:,} KV blocks "
        f"({document['kv_blocks_source']}), prefix caching {state('prefix_caching')}, "
        f"contiguous PA {state('contiguous_pa')}",
        "bold",
    )
    if start := document["start"]:
        yield (
            f"Predicted, not measured: warm-up {format_seconds(start['warmup_seconds'])}, ready in "
            f"{format_seconds(start['startup_seconds'])}, "
            f"graph memory {format_gib(start['graph_memory_gib'])}",
            None,
        )
    for phase in PHASES:
        heading = (
            f"\n{counted(len(document[phase]), f'{phase} bucket')} ({', '.join(document['columns'][phase])})"
        )
        yield heading, "bold"
        yield from ((row, None) for row in _rows(document[phase]))
    if document["variables"]:
        yield "\nVariables", "bold"
    for variable in document["variables"]:
        effect = f"IGNORED: {variable['effect']}" if variable["ignored"] else variable["effect"]
        stated = f"{variable['name']}={variable['value']}"
        yield f"  {stated:<42} {effect}", "yellow" if variable["ignored"] else None
    if document["lookups"]:
        yield "\nLookups", "bold"
    for found in document["lookups"]:
        runs = "" if found["runs_as"] == found["bucket"] else f", but runs as {found['runs_as']}"
        fate = "compiles under traffic" if found["compiles_under_traffic"] else "warmed"
        yield f"  {found['phase']} {found['shape']} -> {found['bucket']}{runs}: {fate}", None
    if document["findings"]:
        yield "\nFindings", "bold"


def _rows(buckets: Sequence[tuple[int, ...]]) -> list[str]:
    """Products, as a bucket file writes them: each list stands for all of its values."""
    groups: list[Product] = [tuple((value,) for value in bucket) for bucket in buckets]
    for column in reversed(range(len(buckets[0]) if buckets else 0)):
        merged: defaultdict[Product, list[int]] = defaultdict(list)
        for row in groups:
            merged[(*row[:column], *row[column + 1 :])].extend(row[column])
        groups = [(*rest[:column], tuple(values), *rest[column:]) for rest, values in merged.items()]
    rows = [f"  ({', '.join(map(_field, row))})" for row in sorted(groups)]
    more = [f"  and {len(rows) - _MOST_ROWS:,} more rows; --json lists every bucket"]
    return rows[:_MOST_ROWS] + (more if len(rows) > _MOST_ROWS else [])


def _field(values: tuple[int, ...]) -> str:
    if len(values) == 1:
        return str(values[0])
    step = values[1] - values[0]
    if len(values) > 5 and values == tuple(range(values[0], values[0] + step * len(values), step)):
        return f"range({values[0]}, {values[-1] + 1}, {step})"
    shown = values if len(values) <= _MOST_VALUES else (*values[: _MOST_VALUES - 2], "...", values[-1])
    return f"[{', '.join(map(str, shown))}]"
