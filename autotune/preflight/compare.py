"""Two studies or two deployments side by side: what changed, and what that costs."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from autotune.core.candidate import Candidate
from autotune.core.errors import InputError
from autotune.core.messages import figures
from autotune.core.messages.finding import Finding, finding, ranked
from autotune.core.messages.message import Message
from autotune.core.messages.wording import milliseconds
from autotune.core.outcome import PICK_NAMES
from autotune.core.record import Record
from autotune.core.result import Result, Source
from autotune.engine.bucketing.plan import plan_buckets
from autotune.engine.checks.plan import check_plan
from autotune.inputs.options import Options
from autotune.inputs.resolve import resolve, resolve_engine
from autotune.preflight.prediction import predict_with_verdict
from autotune.preflight.sources import setting_values
from autotune.study.store import load_study

_TTFT, _TPOT = (
    figures.Figure(f"{name}_ms", f"{name.upper()} p99", milliseconds) for name in ("ttft", "tpot")
)
FIGURES = {
    figure.field: figure
    for figure in (
        *(figures.THROUGHPUT, _TTFT, _TPOT, figures.PADDING, figures.WARMUP, figures.STARTUP),
        *(figures.GRAPH_MEMORY, figures.KV_BLOCKS, figures.BUCKETS, figures.UNWARMED),
    )
}


class ComparedConfig(Record):
    name: str
    kind: Literal["study", "deployment"]
    config: str = ""  # of a study: the pick's name, or baseline
    engine: str
    settings: dict[str, Any]
    env: dict[str, str]
    bucket_file: str | None = None  # its size and digest
    workload: str | None = None
    figures: dict[str, float]
    sources: dict[str, Source]  # of each figure
    safe: bool
    findings: tuple[Finding, ...]
    notes: tuple[str, ...] = ()


class Difference(Record):
    """None is unset, unknown or absent. A finding's values are its severities."""

    kind: Literal["workload", "setting", "variable", "figure", "finding"]
    name: str
    a: Any
    b: Any
    relative: float | None = None  # b / a - 1, for figures of one source
    message: str = ""


class Comparison(Record):
    a: ComparedConfig
    b: ComparedConfig
    changes: tuple[Difference, ...]
    notes: tuple[Message, ...]


def compare_paths(
    paths: tuple[str, str], options: Options, engines: list[str], pick: str | None
) -> Comparison:
    """`engines` holds no release, one for both sides, or one for each."""
    if len(engines) > 2:
        raise InputError("--engine is given more than twice.", "Give it once for both, or once for each.")
    folders = [Path(path).expanduser().is_dir() for path in paths]
    if all(folders):
        if stated := [*options.stated(), *(["engine"] if engines else [])]:
            raise InputError(f"A study keeps its own {', '.join(stated)}.", "Leave those flags out.")
        a, b = (_study(path, pick) for path in paths)
    elif any(folders):
        study, other = paths if folders[0] else paths[::-1]
        raise InputError(
            f"{study} is a folder and {other} is not.", "Give two studies, or two deployment files."
        )
    elif pick:
        raise InputError("--pick names a config of a study.", "Leave it out for deployment files.")
    else:
        each = zip(paths, (engines[0], engines[-1]) if engines else (None, None), strict=True)
        a, b = (_deployment(path, replace(options, env_file=path, engine=engine)) for path, engine in each)
    return Comparison(a=a, b=b, changes=tuple(_differences(a, b)), notes=tuple(_caveats(a, b)))


def _study(path: str, pick: str | None) -> ComparedConfig:
    study = load_study(path)
    if study.outcome is None:
        raise InputError(f"The study {path} has no result yet.", "Run its `autotune sweep` command again.")
    configs = {**study.outcome.picks, "baseline": study.outcome.baseline}
    name = pick or next(name for name in (PICK_NAMES[0], "baseline") if name in configs)
    if name not in configs:
        raise InputError(f"The study {path} has no pick {name!r}.", f"Use one of: {', '.join(configs)}.")
    config, traffic = configs[name], study.spec.workload
    workload = f"{traffic.name} ({traffic.requests:,} requests, {traffic.digest[:8]}), {study.spec.load}"
    side = _side(path, config.candidate, config.result, (*config.unsafe, *config.result.findings))
    return side.but(kind="study", config=name, workload=workload)


def _deployment(path: str, options: Options) -> ComparedConfig:
    try:
        setup, workload = resolve_engine(options), None
        if setup.model is None and not options.workload:  # a known cache size still gives the lists
            plan = plan_buckets(setup.candidate, setup.kv_blocks)
            result = Result(source="predicted", buckets=plan.count, kv_blocks=plan.kv_blocks)
            findings = tuple(check_plan(plan))
        else:
            setup = resolve(options)
            workload = f"{setup.workload.name} ({len(setup.workload):,} requests), {setup.load}"
            result = setup.predictor.evaluate(setup.candidate)
            if result.ok:
                result, verdict = predict_with_verdict(setup, result)
                findings = (*result.findings, *verdict.unsafe)
            else:
                findings = (finding(result.status, f"Predicted: {result.error}", severity="error"),)
    except InputError as error:
        raise InputError(
            f"{path}: {error.cause}" if path not in error.cause else error.cause, error.fix
        ) from error
    return _side(path, setup.candidate, result, findings).but(workload=workload, notes=tuple(setup.notes))


def _side(path: str, candidate: Candidate, result: Result, findings: tuple[Finding, ...]) -> ComparedConfig:
    values = {name: getattr(value := getattr(result, name), "p99", value) for name in FIGURES}
    known = {name: value for name, value in values.items() if value is not None}
    listed = candidate.bucket_list
    digest = hashlib.sha256(repr(listed).encode()).hexdigest()[:8]
    return ComparedConfig(
        name=path,
        kind="deployment",
        engine=candidate.settings.engine,
        settings=setting_values(candidate),
        env=candidate.env,
        bucket_file=f"{len(listed):,} buckets ({digest})" if listed else None,
        figures=known,
        sources={name: result.source_of(name) for name in known},
        safe=all(found.severity != "error" for found in findings),
        findings=tuple(ranked(dict.fromkeys(findings))),
    )


def _differences(a: ComparedConfig, b: ComparedConfig) -> Iterator[Difference]:
    before, after = map(_values, (a, b))
    messages = {found.code: found.message for found in (*a.findings, *b.findings)}
    for kind, values in before.items():
        for name in values | after[kind]:
            old, new = values.get(name), after[kind].get(name)
            if old != new:
                alike = kind == "figure" and old and a.sources[name] == b.sources.get(name)
                relative = new / old - 1 if alike else None
                message = messages[name] if kind == "finding" else ""
                yield Difference(kind=kind, name=name, a=old, b=new, relative=relative, message=message)


def _values(side: ComparedConfig) -> dict[Any, Any]:
    return {
        "workload": {"workload": side.workload},
        "setting": side.settings | {"bucket_file": side.bucket_file},
        "variable": side.env,
        "figure": side.figures,
        "finding": {found.code: found.severity for found in reversed(side.findings)},
    }


def _caveats(a: ComparedConfig, b: ComparedConfig) -> Iterator[Message]:
    if a.workload != b.workload:
        yield Message(
            "workloads_differ", "The traffic differs, so speeds differ by more than the configs do."
        )
    if any(b.sources.get(name, source) != source for name, source in a.sources.items()):
        yield Message("sources_differ", "Figures of different sources are shown, but no change between them.")
    if "measured" in a.sources.values() and "measured" in b.sources.values():
        yield Message(
            "noise_untested", "A difference between two studies is not tested against start-to-start noise."
        )
    if a.kind == "deployment" and a.engine != b.engine:
        text = "Predictions follow each release's buckets, defaults and memory, but not its kernels' speed."
        yield Message("releases_differ", text)
