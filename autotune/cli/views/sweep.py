"""A sweep's result, for people and for scripts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.table import Column, Table
from rich.text import Text

from autotune.cli.views.output import console
from autotune.core.messages import wording
from autotune.core.messages.figures import BUCKETS, COSTS, THROUGHPUT, Figure
from autotune.core.messages.impacts import why_not_picked
from autotune.core.messages.text import one_line
from autotune.core.outcome import SMALLEST_GAIN, ConfigSummary, Gain, Outcome
from autotune.core.result import Source
from autotune.core.spec import Spec
from autotune.core.units import format_seconds
from autotune.engine.layout import is_pooling
from autotune.engine.variables import without_bucketing
from autotune.safety.verdict import hazards
from autotune.study.study import Study
from autotune.sweep.request import SweepRequest
from autotune.sweep.run import SweepResult
from autotune.sweep.trials.dry_run import DryRun

_HEADERS = ("Gain (range)", "Warm-up", "Graphs", "Buckets", "Worst")
_FOOTNOTE, _PAST_BOUND = "*", "!"


def announcement(request: SweepRequest) -> str:
    starts = wording.plural(request.max_starts, "engine start")
    how = f"up to {starts}, under the {request.spec.launcher.benchmark} benchmark."
    return {
        "predicted": "Predicted mode: no engine is started, and every figure comes from the cost model.",
        "measured": f"Measured mode: {how}",
        "cpu": f"A rehearsal on the CPU, which says nothing about a Gaudi: {how}",
    }[request.spec.source]


def document(swept: SweepResult, report: Path) -> dict[str, Any]:
    study, outcome = swept.study, swept.study.outcome
    return {
        "source": study.spec.source,
        "study": str(study.path),
        "verdict": outcome and outcome.verdict,
        "engine_starts": sum(trial.attempts for trial in study.trials),
        "baseline": outcome and _config(outcome.baseline),
        "picks": {name: _config(pick) for name, pick in outcome.picks.items()} if outcome else {},
        "configs": {each.name: _config(each) for each in _named(study)},
        "trials": [
            trial.result.model_dump(mode="json")
            | trial.model_dump(mode="json", exclude={"result", "candidate", "predicted"})
            for trial in study.trials
        ],
        "notes": outcome.notes if outcome else (),
        "report": str(report),
        **({"error": swept.error.cause, "fix": swept.error.fix} if swept.error else {}),
    }


def _config(config: ConfigSummary) -> dict[str, Any]:
    own = config.model_dump(
        mode="json", include={"strategy", "unsafe", "remarks", "starts", "checked", "worst_case"}
    )
    gains = {
        "gain": config.gain and _gain_document(config.gain),
        "workload_gains": {name: _gain_document(gain) for name, gain in config.workload_gains.items()},
    }
    return config.result.model_dump(mode="json") | gains | own


def _gain_document(gain: Gain) -> dict[str, Any]:
    judged = {"difference": gain.difference, "resolution": gain.resolution, "advice": gain.advice or None}
    return gain.model_dump(mode="json") | judged


def _named(study: Study) -> list[ConfigSummary]:
    return [each for each in study.outcome.others if each.name in study.spec.configs] if study.outcome else []


def print_study(study: Study, report: Path) -> None:
    out, outcome = console(), study.outcome
    if outcome:
        configs = [outcome.baseline, *outcome.picks.values(), *_named(study)]
        rows = [list(_cells(config, outcome.source, by_rate=study.spec.has_targets)) for config in configs]
        unit = (
            "Requests/s" if study.spec.has_targets or is_pooling(study.spec.baseline.settings) else "Tokens/s"
        )
        columns = (Column(each, justify="right") for each in (unit, *_HEADERS))
        table = Table(
            Column(f"({outcome.source})", no_wrap=True),
            *columns,
            box=None,
            padding=(0, 0, 0, 1),
            pad_edge=False,
        )
        for row in rows:
            table.add_row(*map(Text, row))
        if warnings := list(_warnings(outcome)):
            out.print("\n".join(["", *map(one_line, warnings)]))
        out.print(f"\n{outcome.verdict}\n", style="bold")
        out.print(table)
        if any(cell.endswith(_FOOTNOTE) for row in rows for cell in row[1:]):
            out.print(f"{_FOOTNOTE} predicted")
        unsafe = [why_not_picked(each.name, each.unsafe) for each in configs if each.unsafe]
        remarks = [f"{each.name}: {each.remarks[0]}" for each in _named(study) if each.remarks]
        caveats = outcome.picks.get("recommended", outcome.baseline).result.caveats
        lines = (
            _legend(study),
            *_open_differences([each for each in configs if each.candidate != outcome.baseline.candidate]),
            *_gain_passed_over(outcome),
            *_workload_gains(outcome),
            *_worst_cases(outcome, study.spec),
            *unsafe,
            *remarks,
            *outcome.notes,
            *caveats,
        )
        out.print("\n".join(["", *map(one_line, lines)]))
    out.print(f"\nReport: {one_line(str(report))}")
    if outcome and outcome.picks and outcome.verdict.code != "past_bound":
        folder = one_line(wording.shell_path(study.path))
        out.print(f"Preset: autotune export {folder} --pick recommended --format shell")
        if (file := study.spec.deployment_path) and file != "-":
            out.print(f"Diff:   autotune apply {folder} {one_line(wording.shell_path(Path(file)))}")


def _cells(config: ConfigSummary, source: Source, *, by_rate: bool) -> Iterator[str]:
    result, gain = config.result, config.gain

    def cell(figure: Figure) -> str:
        return figure.write(figure.of(result)) + _FOOTNOTE * (result.source_of(figure.field) != source)

    yield wording.shortened(config.name, 20)
    if not result.ok:
        yield from ("", result.status + _FOOTNOTE * (result.source != source))
        return
    if by_rate:
        rate = "misses" if result.requests_per_second is None else wording.number(result.requests_per_second)
        yield rate + _FOOTNOTE * (result.source_of("requests_per_second") != source)
    else:
        yield cell(THROUGHPUT)
    yield _gain(gain) + _FOOTNOTE * (gain.source != source) if gain else ""
    yield from map(cell, (*COSTS, BUCKETS))
    if worst := config.worst_case:
        yield (
            f"{-round(100 * worst.slowdown)}%"
            + _PAST_BOUND * (not worst.within_bound)
            + _FOOTNOTE * (worst.source != source)
        )


def _warnings(outcome: Outcome) -> Iterator[str]:
    """What can corrupt output or stop the server, and what the picks changed to avoid more of that."""
    configs = list(outcome.picks.values()) or [outcome.baseline]
    said: dict[tuple[str, object], list[tuple[str, str]]] = {}
    for config in configs:
        for found in hazards((config.predicted or config.result).findings):
            said.setdefault(("Warning", found.code), []).append((config.name, f"{found.message} {found.fix}"))
        for remark in (each for each in config.remarks if each.code in ("fault_avoided", "settings_changed")):
            cause = remark.fields.get("fault") or remark.fields["changes"]
            said.setdefault(("Changed", cause), []).append((config.name, remark))
        for remark in (each for each in config.remarks if each.code == "cache_size_predicted"):
            said.setdefault(("Check", remark.fields["kv_blocks"]), []).append((config.name, remark))
    for (lead, _), words in said.items():
        whose = "" if len(words) == len(configs) else f" ({', '.join(name for name, _ in words)})"
        yield f"{lead}{whose}: {words[0][1]}"


def _open_differences(configs: list[ConfigSummary]) -> Iterator[str]:
    """What the table has no room for: how fine a "none" is, and what would decide the rest."""
    gains = [(each.name, each.gain) for each in configs if each.gain and each.result.ok]
    if fine := [f"{gain.resolution:.1%} for {name}" for name, gain in gains if gain.difference == "none"]:
        yield f"The smallest difference that would have shown is {wording.listed(fine)}."
    yield from dict.fromkeys(
        f"{gain.words.capitalize()}: {gain.advice}" for _, gain in gains if gain.undecided
    )


def _gain_passed_over(outcome: Outcome) -> Iterator[str]:
    pick, best = outcome.picks.get("recommended"), outcome.picks.get("max-throughput")
    kept = pick and pick.candidate == outcome.baseline.candidate
    if kept and best and best.gain and best.gain.difference == "gain":
        yield (
            "recommended must keep --max-slowdown and start no slower than the baseline. "
            "To gain without those rules, apply or export with --pick max-throughput."
        )


def _workload_gains(outcome: Outcome) -> Iterator[str]:
    for name, pick in outcome.picks.items():
        if gains := [f"{part} {_gain(gain)}" for part, gain in pick.workload_gains.items()]:
            yield f"{name} on each workload alone (predicted): {'; '.join(gains)}."


def _worst_cases(outcome: Outcome, spec: Spec) -> Iterator[str]:
    cases = {name: pick.worst_case for name, pick in outcome.picks.items() if pick.worst_case}
    if not cases:
        return
    past = f"; {_PAST_BOUND} is past --max-slowdown {100 * spec.max_slowdown:g}%"
    past *= not all(case.within_bound for case in cases.values())
    yield f"Worst is the most speed that is lost against the baseline on any steady traffic{past}."
    for name, case in cases.items():
        if case.traffic_slowdown >= SMALLEST_GAIN:
            found, most = f"{case.traffic_slowdown:.0%}", f"{case.slowdown:.0%}"
            bound = f", the worst found; {most} is an upper bound" * (found != most)
            yield f"  {name} is {found} slower on {case.traffic}{bound}."


def _legend(study: Study) -> str:
    baseline = study.spec.baseline
    defaults = baseline.bucket_list is None and without_bucketing(baseline.env) == baseline.env
    whose = "the engine's default buckets" if defaults else "the buckets of your config"
    return f"baseline has {whose}; ranges is the best pick without a bucket file."


def _gain(gain: Gain) -> str:
    if gain.value is None:
        return wording.UNKNOWN
    if gain.undecided:
        return f"{gain.value:+.1%}, {gain.words}"
    if gain.difference == "none":
        return gain.words
    return f"{gain.value:+.1%} ({gain.low:+.1%} to {gain.high:+.1%})"


def print_dry_run(plan: DryRun) -> None:
    out = console()
    if plan.mode == "predict":
        out.print("A predicted sweep starts no engine. Add --mode measure to see what a measured one takes.")
        return
    headers = (Column(each, justify="right") for each in ("Buckets", "Warm-up", "Whole start"))
    table = Table("Start (all predicted)", *headers, box=None, pad_edge=False)
    for start in plan.starts:
        times = map(format_seconds, (start.warmup_seconds, start.seconds))
        table.add_row(*map(Text, (wording.shortened(start.name, 30), wording.number(start.buckets), *times)))
    out.print(table)
    out.print(f"\nEach start is sent: {'; '.join(plan.loads)}.")
    low, typical, high = map(
        format_seconds, (plan.card_seconds_low, plan.card_seconds, plan.card_seconds_high)
    )
    out.print(f"Card time, predicted: {typical} ({low} to {high}). Each start can change the later ones.")
