"""The configs that the report compares, each with the one colour and marker it keeps throughout."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle

from autotune.core.candidate import Strategy
from autotune.core.messages.figures import COSTS, THROUGHPUT, Figure, in_one_unit
from autotune.core.messages.finding import Finding, finding
from autotune.core.messages.finding_kinds import FAULT_KINDS
from autotune.core.messages.impacts import by_impact, impact_words
from autotune.core.messages.wording import number
from autotune.core.outcome import PICK_NAMES, ConfigSummary, Outcome, Trial
from autotune.core.result import Result
from autotune.engine.layout import is_pooling
from autotune.study.study import Study


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str  # a key of the shapes in charts/canvas.py


# Marker shapes differ too, for grey print and colour-blind readers.
LOOKS = {
    "baseline": Look("var(--slate)", "s"),
    "recommended": Look("var(--good)", "o"),
    "fastest-start": Look("var(--blue)", "^"),
    "max-throughput": Look("var(--orange)", "D"),
    "ranges": Look("var(--violet)", "v"),
}
_RATE = Figure("requests_per_second", "Within the targets", number, "requests/s")
TRIAL_LOOK = Look("var(--grey)", "p")
_NAMED_LOOKS = (
    Look("var(--pink)", "P"),
    Look("var(--olive)", "<"),
    Look("var(--teal)", ">"),
    Look("var(--brown)", "p"),
)


class Entry(ConfigSummary):
    """One candidate, under every name that the study gave it."""

    strategy: Strategy | None = None  # type: ignore[assignment]  # unknown until the study has an outcome
    look: Look
    aliases: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.aliases

    @property
    def label(self) -> str:
        return " = ".join(self.names)

    @property
    def results(self) -> tuple[Result, ...]:
        """The best figures, then the prediction where that is something else."""
        if self.predicted is None or self.result.source == "predicted":
            return (self.result,)
        return (self.result, self.predicted)

    @property
    def findings(self) -> list[Finding]:
        """One of each code, the most harmful first. A start overrules a predicted error."""
        predicted = [f for f in self.results[-1].findings if f.severity != "error"]
        # A stall that the release cannot avoid bars no pick, but the traffic meets it all the same.
        stalls = [
            finding("traffic_unwarmed", str(remark), severity="warning")
            for remark in self.remarks
            if remark.code == "unwarmable_shapes"
        ]
        found = {f.code: f for f in (*stalls, *predicted, *self.result.findings, *self.unsafe)}
        return by_impact(found.values())

    @property
    def faults(self) -> list[Finding]:
        """The engine's own bugs that it can meet, though it need not."""
        return [f for f in self.findings if f.severity == "warning" and f.kind in FAULT_KINDS]

    @property
    def flaws(self) -> list[Finding]:
        """What is wrong with the config itself. A gap counts alike, whether or not it bars a pick."""
        harmful = [f for f in self.findings if f.kind.impact not in ("waste", "information")]
        warned = [f for f in harmful if f.severity != "note" and f not in self.faults]
        return by_impact(dict.fromkeys((*self.unsafe, *warned)))

    @property
    def worst_flaw(self) -> Finding | None:
        """What bars it from being picked comes before what only may happen."""
        return next(iter(by_impact(self.unsafe) or self.flaws), None)

    @property
    def impact(self) -> str:
        flaw = self.worst_flaw
        return (impact_words(flaw) or "cannot be picked") if flaw else ""


@dataclass(frozen=True)
class Entries:
    baseline: Entry | None
    picks: tuple[Entry, ...]  # those that differ from the baseline and from each other
    named: tuple[Entry, ...]  # from the study file
    tried: tuple[Entry, ...]  # started, but neither picked nor named
    pooling: bool = False  # the model gives no output tokens, so its throughput counts requests
    rate: Figure | None = None  # the objective of a study with latency targets

    @property
    def speed(self) -> Figure:
        return replace(THROUGHPUT, unit="requests/s") if self.pooling else THROUGHPUT

    @cached_property
    def costs(self) -> tuple[Figure, ...]:
        """Each is written in one unit throughout the page."""
        results = [entry.result for entry in (*self.compared, *self.tried)]
        return tuple(in_one_unit(cost, map(cost.of, results)) for cost in COSTS)

    @property
    def pair(self) -> tuple[Entry, ...]:
        """The baseline and the recommended config."""
        chosen = self.pick("recommended") or next(iter(self.picks), None)
        return tuple(entry for entry in self.leading if entry is self.baseline or entry is chosen)

    def anchor(self, entry: Entry) -> str:
        """The id of its row in the comparison."""
        return f"config-{[each.name for each in (*self.compared, *self.tried)].index(entry.name)}"

    @property
    def leading(self) -> tuple[Entry, ...]:
        return ((self.baseline,) if self.baseline else ()) + self.picks

    @property
    def compared(self) -> tuple[Entry, ...]:
        return self.leading + self.named

    def pick(self, name: str) -> Entry | None:
        return next((entry for entry in self.leading if name in entry.names), None)


def entries_of(study: Study) -> Entries:
    entries = _entries_of_outcome(study, study.outcome) if study.outcome else _entries_so_far(study)
    rate = _RATE if study.spec.has_targets else None
    return replace(entries, pooling=is_pooling(study.spec.baseline.settings), rate=rate)


def _entries_of_outcome(study: Study, outcome: Outcome) -> Entries:
    order = [name for name in PICK_NAMES if name in outcome.picks]
    leading: dict[str, Entry] = {}
    for name, config in [("baseline", outcome.baseline), *((name, outcome.picks[name]) for name in order)]:
        known = leading.get(config.candidate.id)
        leading[config.candidate.id] = (
            known.but(aliases=(*known.aliases, name)) if known else _from_config(config, name, LOOKS[name])
        )
    named = [config for config in outcome.others if config.name in study.spec.configs]
    tried = [config for config in outcome.others if config.name not in study.spec.configs]
    baseline, *picks = leading.values()
    return Entries(
        baseline,
        tuple(picks),
        tuple(_from_config(config, config.name, look) for config, look in zip(named, cycle(_NAMED_LOOKS))),
        tuple(_from_config(config, config.name, TRIAL_LOOK) for config in tried),
    )


def _entries_so_far(study: Study) -> Entries:
    """Before there is an outcome, each candidate is shown by its latest start that worked.

    What was predicted before that start is out of date, so it is left out.
    """
    starts: dict[str, list[Trial]] = {}
    for trial in study.trials:
        starts.setdefault(trial.candidate.id, []).append(trial)
    first = starts.pop(study.spec.baseline.id, None)
    named = [
        _from_trials(starts.pop(candidate.id), name, look)
        for (name, candidate), look in zip(study.spec.configs.items(), cycle(_NAMED_LOOKS))
        if candidate.id in starts
    ]
    return Entries(
        _from_trials(first, "baseline", LOOKS["baseline"]) if first else None,
        (),
        tuple(named),
        tuple(_from_trials(trials, f"trial {trials[0].number}", TRIAL_LOOK) for trials in starts.values()),
    )


def _from_config(config: ConfigSummary, name: str, look: Look) -> Entry:
    return Entry.model_validate({**dict(config), "name": name, "look": look})


def _from_trials(trials: list[Trial], name: str, look: Look) -> Entry:
    shown = ([trial for trial in trials if trial.result.ok] or trials)[-1]
    return Entry(name=name, look=look, candidate=shown.candidate, result=shown.result, starts=len(trials))
