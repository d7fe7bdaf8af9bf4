"""The first screen's words: what was studied, the verdict, and where the figures come from."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from autotune.core.messages import wording
from autotune.core.messages.figures import THROUGHPUT
from autotune.core.messages.message import Message
from autotune.core.messages.wording import plural
from autotune.core.outcome import Gain
from autotune.core.result import Source
from autotune.core.spec import Spec
from autotune.report.entries import Entries, Entry
from autotune.study.study import Study

_NOISY = 0.05  # between starts: most gains are smaller
_REMEASURE = "Measure again before you switch.", "The starts so far do not tell which settings are faster."
_LABELS = {"predicted": "Predicted", "measured": "Measured", "cpu": "CPU"}


@dataclass(frozen=True)
class Summary:
    model: str
    setting: tuple[str, ...]
    action: str  # what to do, for someone who knows nothing of buckets
    reason: str
    remeasure: str  # the command that would decide it, where the starts so far do not
    load: str  # that the gain holds for
    verdict: str
    source: Source
    label: str  # of the source
    tone: str  # green only for a measurement that can be trusted
    provenance: str
    batch_only: bool  # the starts timed one batch, and not the workload
    has_figures: bool
    finished: bool
    caveats: tuple[Message, ...]
    notes: tuple[Message, ...]


def summary_of(study: Study, entries: Entries) -> Summary:
    settings, outcome = study.spec.baseline.settings, study.outcome
    source = outcome.source if outcome else study.spec.source
    speed = THROUGHPUT.field
    started = [e.result for e in entries.compared if e.result.ok and e.result.source != "predicted"]
    partly = any(result.source_of(speed) == "predicted" for result in started)
    batch_only = bool(study.trials) and not study.spec.times_throughput
    noisy = source == "measured" and bool(outcome and (outcome.noise or 0) >= _NOISY)
    finished = bool(outcome and outcome.finished)
    has_figures = any(entry.result.ok for entry in (*entries.compared, *entries.tried))
    label = "Partly measured" if partly and source == "measured" else _LABELS[source]
    gain = (pick.gain if (pick := entries.pick("recommended")) else None) or Gain()
    doubtful = source == "measured" and (noisy or partly or gain.undecided or not finished)
    action, reason = _advice(study, entries)
    return Summary(
        model=settings.model or study.spec.model.name,
        setting=(
            f"{settings.tensor_parallel_size} \N{MULTIPLICATION SIGN} {wording.DEVICES[settings.device]}",
            settings.engine,
            f"workload {study.spec.workload.name}",
            str(study.spec.targets if study.spec.has_targets else study.spec.load),
        ),
        action=action,
        reason=reason,
        remeasure=_remeasure(study, gain) if (action, reason) == _REMEASURE else "",
        load=_load(study.spec),
        verdict=outcome.verdict if outcome else _verdict_so_far(study),
        source=source,
        label=f"{label}, but noisy" if noisy else label,
        tone="mixed" if not has_figures else "predicted" if doubtful else source,
        provenance=f"{_provenance(study, source, batch_only)} {gain.advice}".strip(),
        batch_only=batch_only,
        has_figures=has_figures,
        finished=finished,
        caveats=tuple(dict.fromkeys(_caveats(study, entries))),
        notes=tuple(dict.fromkeys(outcome.notes if outcome else ())),
    )


def _remeasure(study: Study, gain: Gain) -> str:
    """More starts mend too few. Noisy ones would stay in the study, so those call for a new one."""
    launcher = study.spec.launcher
    if gain.difference == "too_few_starts" or not study.command:
        starts = 2 * sum(trial.attempts for trial in study.trials)
        return f"autotune sweep --study {wording.shell_path(study.path)} --trials {starts}"
    flags = {"--study": f"{study.path}-again"}
    if launcher.benchmark == "serve":
        flags["--load-duration"] = f"{3 * launcher.load_seconds:g}s"
    else:
        flags["--iterations"] = str(3 * launcher.iterations)
    return shlex.join(with_flags(study.command, flags))


def with_flags(command: Sequence[str], flags: Mapping[str, str]) -> list[str]:
    """Each flag once, and before the `--` that begins vLLM's own."""
    end = command.index("--") if "--" in command else len(command)
    words = list(command[:end])
    for flag, value in flags.items():
        at = words.index(flag) if flag in words else len(words)
        words[at : at + 2] = flag, value
    return [*words, *command[end:]]


def _load(spec: Spec) -> str:
    if spec.has_targets:
        return "Within the latency targets."
    return "At full load." if spec.load.kind == "full" else f"At {spec.load}."


def _advice(study: Study, entries: Entries) -> tuple[str, str]:
    pick, baseline, outcome = entries.pick("recommended"), entries.baseline, study.outcome
    if study.trials and not any(trial.result.ok for trial in study.trials):
        return "Fix the server's start first.", "Every start failed, so there is nothing to deploy."
    if outcome is None or not outcome.finished:
        return "Wait: this study has not finished.", "What it shows so far may still change."
    if pick is None or baseline is None:
        return "There is nothing to recommend yet.", outcome.verdict
    if (verification := study.verification(pick.candidate)) and not verification.passed:
        return "Do not deploy the recommended settings.", "Their answers failed a check on the real engine."
    if outcome.source == "cpu":
        return "Repeat this study on a Gaudi card.", "This rehearsal shows only that the steps work."
    if pick is baseline:
        return "Keep today's settings.", "No other settings do better on this traffic within your limits."
    if outcome.verdict.code == "past_bound":
        return "Keep today's settings.", "The best others are too slow on traffic that differs from this."
    gain = pick.gain or Gain()
    benefits = list(_benefits(pick, baseline, gain.difference))
    if gain.difference in ("too_noisy", "too_few_starts") and baseline.result.ok:
        return _REMEASURE
    if not benefits:
        return "There is little to gain by switching.", "The recommended settings are no faster than today's."
    own, before = pick.result.warmup_seconds, baseline.result.warmup_seconds
    costs = [
        "serves less traffic" if gain.difference == "loss" else "may serve less traffic"
    ] * gain.seems_slower
    costs += ["takes longer to start"] * (own is not None and before is not None and own > 1.05 * before)
    price = f" In return it {wording.listed(costs)}." if costs else ""
    reason = f"With the same model and cards, the server then {wording.listed(benefits)}.{price}"
    return "Switch to the recommended settings.", reason


def _benefits(pick: Entry, baseline: Entry, difference: str) -> Iterator[str]:
    if not baseline.result.ok:
        yield "starts, which today's config does not"
        return
    if difference == "gain":
        yield "serves more traffic"
    own, before = pick.result.warmup_seconds, baseline.result.warmup_seconds
    if own is not None and before and own < 0.95 * before:
        yield "is ready sooner after each start"
    if baseline.unsafe and (flaw := baseline.worst_flaw) and pick.impact != baseline.impact:
        stalls = flaw.kind.impact in ("may_stall", "stalls_traffic")
        yield "stalls less" if stalls else f"is rid of a fault by which today's config {baseline.impact}"


def _caveats(study: Study, entries: Entries) -> Iterator[Message]:
    if guessed := ", ".join(study.spec.guessed):
        text = f"The server did not tell these, so they are guessed: {guessed}. Check them."
        yield Message("settings_guessed", text)
    own = [caveat for entry in entries.leading for caveat in entry.result.caveats]
    features = wording.listed(study.spec.unmodelled)
    if features and not any(caveat.code == "not_modelled" for caveat in own):
        text = f"Not modelled, though it changes the engine's buckets: {features}."
        yield Message("not_modelled", text, features=features)
    yield from own
    if features and study.outcome and study.outcome.picks and study.capacity is None:
        text = "Without a model of the engine there is no capacity plan, and no ranking of knobs."
        yield Message("no_capacity_plan", text)


def _verdict_so_far(study: Study) -> str:
    failed = sum(not trial.result.ok for trial in study.trials)
    if not study.trials:
        return "No verdict yet: this study has no results so far."
    if failed == len(study.trials):
        which = "the only trial so far has" if failed == 1 else f"all {failed} trials so far have"
        return f"No verdict: {which} failed."
    ending = f", and {failed} of them failed." if failed else "."
    return f"No verdict yet: {plural(len(study.trials), 'trial')} finished so far{ending}"


def _provenance(study: Study, source: Source, batch_only: bool) -> str:
    if source == "predicted":
        return (
            "No engine was started: the figures come from a simulation of your traffic. "
            "Budget for the ranges, not for the single figures."
        )
    starts = plural(sum(trial.attempts for trial in study.trials), "engine start")
    if source == "cpu":
        return f"A rehearsal, with {starts} on a CPU. Its figures say nothing about a Gaudi card."
    if not any(trial.result.ok for trial in study.trials):
        causes = dict.fromkeys(wording.FAILURES[trial.result.status] for trial in study.trials)
        return f"No engine start has worked ({len(study.trials)} tried). {'. '.join(causes)}."
    text = f"From {starts} on {wording.DEVICES[study.spec.baseline.settings.device]}."
    if study.outcome and study.outcome.noise is not None:
        text += f" Throughput varies by about {wording.percent(study.outcome.noise)} between starts."
    if failed := sum(not trial.result.ok for trial in study.trials):
        text += f" {plural(failed, 'trial')} failed."
    if batch_only and study.outcome:
        text += " Warm-up and memory were measured; the workload's throughput is predicted."
    elif batch_only:
        text += " Throughput is that of one timed batch, not the workload's."
    return text
