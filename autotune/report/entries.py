"""The configs that the report compares, each with the one colour and marker it keeps throughout."""

from dataclasses import dataclass
from itertools import cycle

from autotune.core.candidate import Strategy
from autotune.core.outcome import PICK_NAMES, ConfigSummary, Trial
from autotune.core.result import Result
from autotune.study.study import Study


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str  # matplotlib's code; templates/parts.html draws the same shapes


# Marker shapes differ too, for grey print and colour-blind readers.
LOOKS = {
    "baseline": Look("#3d4654", "s"),
    "recommended": Look("#0b7a5c", "o"),
    "fastest-start": Look("#1f6fc4", "^"),
    "max-throughput": Look("#c2620a", "D"),
    "ranges": Look("#8a4fbf", "v"),
}
TRIAL_LOOK = Look("#7b8594", "p")
_NAMED_LOOKS = (Look("#b03a6e", "P"), Look("#7a6a12", "<"), Look("#0e7f91", ">"), Look("#8c4a2f", "p"))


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


@dataclass(frozen=True)
class Entries:
    baseline: Entry | None
    picks: tuple[Entry, ...]  # those that differ from the baseline and from each other
    named: tuple[Entry, ...]  # from the study file
    tried: tuple[Entry, ...]  # started, but neither picked nor named

    @property
    def leading(self) -> tuple[Entry, ...]:
        return ((self.baseline,) if self.baseline else ()) + self.picks

    @property
    def compared(self) -> tuple[Entry, ...]:
        return self.leading + self.named

    def pick(self, name: str) -> Entry | None:
        return next((entry for entry in self.leading if name in entry.names), None)


def entries_of(study: Study) -> Entries:
    if study.outcome is None:
        return _entries_so_far(study)
    outcome = study.outcome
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
