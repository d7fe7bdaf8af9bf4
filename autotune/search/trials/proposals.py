"""Which config gets the next engine start."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from autotune.core.candidate import Candidate
from autotune.core.outcome import SMALLEST_GAIN, Purpose
from autotune.search.picks.evaluator import Evaluator
from autotune.search.picks.rules import Objectives
from autotune.search.picks.selection import Selection, needs_stress, open_rows, select
from autotune.search.ranges.from_trials import learnt_from_trials
from autotune.search.screening.table import ScreenedTable
from autotune.search.trials.history import PASSING_FAULTS

# Whose regret counts most: `recommended` is what most users deploy, and `max-throughput` shows the limit.
_WEIGHTS = {"recommended": 3.0, "ranges": 1.0, "fastest-start": 1.0, "max-throughput": 1.5}
_WARMUP_WORTH_ONE_PERCENT = 0.2  # of throughput, as a log ratio; it only orders the trials
_MOST_REPEATS = 4  # a fifth would narrow the interval by about a tenth
_WORTH_A_SPARE_CARD = 0.8  # of the best throughput: slower rows would never be picked


@dataclass(frozen=True)
class TrialProposal:
    candidate: Candidate
    purpose: Purpose
    stress: bool = False
    alone: bool = False  # no other trial may run beside it
    spare: bool = False  # it only fills a card that would idle


def starts_kept_for_repeats(max_starts: int) -> int:
    """Three give a finalist two repeats and the baseline one. The first two go to the baseline and a pick."""
    return min(3, max(0, (max_starts - 2) // 2))


def retry(evaluator: Evaluator) -> TrialProposal | None:
    """A second chance after a crash or a hang, unless another config has already had that fault twice."""
    history = evaluator.history
    starts = [history.of(candidate) for candidate in history.candidates.values()]
    lasting = {trials[0].result.status for trials in starts if len(trials) > 1 and not trials[1].result.ok}
    for first, *later in starts:
        if not later and first.result.status in set(PASSING_FAULTS) - lasting:
            stress = needs_stress(evaluator, first.candidate)
            return TrialProposal(first.candidate, first.purpose, stress, alone=not first.shared_host)
    return None


def explorations(
    evaluator: Evaluator, table: ScreenedTable, wanted: Selection, *, spare_cards: bool
) -> Iterator[TrialProposal]:
    """The unstarted picks, by how much a trial could gain. Idle cards get the rest of the front.

    Where the model does not hold, Optuna's choices come first, once it has trials to learn from.
    """
    for candidate in learnt_from_trials(evaluator, table) if evaluator.spec.unmodelled else ():
        yield TrialProposal(candidate, "explore", needs_stress(evaluator, candidate))
    had = select(evaluator, None).picks
    unstarted = [name for name, pick in wanted.picks.items() if not evaluator.history.of(pick.candidate)]
    ranked = sorted(unstarted, key=lambda name: -_WEIGHTS[name] * _regret(wanted.picks[name], had.get(name)))
    for name in ranked:
        candidate = wanted.picks[name].candidate
        yield TrialProposal(candidate, "explore", needs_stress(evaluator, candidate))
    if spare_cards or evaluator.spec.unmodelled:
        for candidate in map(table.candidate, _spread(evaluator, table)):
            if not evaluator.history.of(candidate) and not evaluator.evaluate(candidate).unsafe:
                yield TrialProposal(candidate, "explore", needs_stress(evaluator, candidate), spare=True)


def _regret(wanted: Objectives, had: Objectives | None) -> float:
    if had is None:
        return 1e6  # a pick that no trial fills yet comes first
    throughput = abs(wanted.throughput / had.throughput - 1) / SMALLEST_GAIN
    warmup = abs(math.log((had.warmup_seconds + 1) / (wanted.warmup_seconds + 1)))
    return throughput + warmup / _WARMUP_WORTH_ONE_PERCENT


def _spread(evaluator: Evaluator, table: ScreenedTable) -> Iterator[int]:
    """The best row at each of many warm-ups: the middle first, then ever finer between."""
    rows = open_rows(evaluator, table)
    if not rows.any():
        return
    usable = table.warmup_seconds[
        rows & (table.throughput >= _WORTH_A_SPARE_CARD * table.throughput[rows].max())
    ]
    low, high = float(usable.min()), float(np.percentile(usable, 90))  # the longest tenth gains least
    for depth in range(1, 7):  # 63 rows: more than a study has idle cards for
        for share in np.arange(1, 2**depth, 2) / 2**depth:
            affordable = rows & (table.warmup_seconds <= low * (high / low) ** share)
            yield int(np.where(affordable, table.throughput, 0).argmax())


def confirmation(evaluator: Evaluator) -> TrialProposal | None:
    """The next repeat, or None when more trials would change nothing."""
    history, baseline = evaluator.history, evaluator.spec.baseline
    picks = select(evaluator, None).picks
    order = [name for name in sorted(_WEIGHTS, key=lambda name: -_WEIGHTS[name]) if name in picks]
    finalists = [picks[name] for name in order if picks[name].candidate != baseline]
    wanted: list[tuple[Candidate, int]] = []  # a config, and the fair trials that it should have
    if evaluator.spec.times_throughput and history.passed(baseline) and not history.failure(baseline):
        for rank, pick in enumerate(finalists):
            if rank == 0 or _may_gain(evaluator, pick):
                repeats = 2 if _may_gain(evaluator, pick) else 1
                wanted += [(pick.candidate, 1), (baseline, 2), (pick.candidate, repeats)]
        wanted += _until_decided(evaluator, finalists)
    for candidate, count in wanted:
        if len(history.fair(candidate)) < count:
            return TrialProposal(candidate, "confirm", alone=True)
    for candidate in (*(pick.candidate for pick in finalists), baseline):
        if history.passed(candidate) and not history.alone(candidate) and not history.failure(candidate):
            return TrialProposal(candidate, "confirm", alone=True)
    return None


def _may_gain(evaluator: Evaluator, pick: Objectives) -> bool:
    baseline = evaluator.baseline.objectives
    return baseline is None or pick.throughput >= (1 + SMALLEST_GAIN) * baseline.throughput


def _until_decided(evaluator: Evaluator, finalists: Sequence[Objectives]) -> list[tuple[Candidate, int]]:
    """More repeats only for a gain that is still open, and large enough for them to settle."""
    noise, baseline = evaluator.history.noise, evaluator.baseline.objectives
    if not finalists or noise is None or baseline is None:
        return []
    pick = finalists[0]
    gain = evaluator.history.gain(pick.candidate)
    reachable = 2 * noise.deviation * math.sqrt(2 / _MOST_REPEATS)  # two standard errors, after all repeats
    expected = pick.throughput / baseline.throughput - 1
    if gain is None or gain.significant or expected < max(reachable, SMALLEST_GAIN):
        return []
    pair = baseline.candidate, pick.candidate
    return [(each, count) for count in range(3, _MOST_REPEATS + 1) for each in pair]
