"""Which config gets the next engine start."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from autotune.core.candidate import Candidate
from autotune.core.outcome import SMALLEST_GAIN
from autotune.search.picks.evaluator import Evaluator
from autotune.search.picks.rules import Objectives
from autotune.search.picks.selection import Selection, needs_stress, open_rows, select
from autotune.search.screening.table import ScreenedTable
from autotune.search.trials.history import PASSING_FAULTS

Purpose = Literal["baseline", "named", "explore", "confirm"]
_WEIGHTS = {"recommended": 3.0, "ranges": 1.0, "fastest-start": 1.0, "max-throughput": 1.5}
_WARMUP_WORTH_ONE_PERCENT = 0.2  # as a log ratio
_MOST_REPEATS = 4


@dataclass(frozen=True)
class TrialProposal:
    candidate: Candidate
    purpose: Purpose
    stress: bool = False
    alone: bool = False  # no other trial may run beside it
    spare: bool = False  # it only fills a card that would idle


def starts_kept_for_repeats(max_starts: int) -> int:
    return min(3, max(0, (max_starts - 2) // 2))


def retry(judge: Evaluator) -> TrialProposal | None:
    """A second chance after a crash or a hang, unless another config has already had that fault twice."""
    evidence = judge.evidence
    starts = [evidence.of(candidate) for candidate in evidence.candidates.values()]
    lasting = {trials[0].result.status for trials in starts if len(trials) > 1 and not trials[1].result.ok}
    for first, *later in starts:
        if not later and first.result.status in set(PASSING_FAULTS) - lasting:
            stress = needs_stress(judge, first.candidate)
            return TrialProposal(first.candidate, first.purpose, stress, alone=not first.shared_host)
    return None


def explorations(
    judge: Evaluator, table: ScreenedTable, wanted: Selection, *, spare_cards: bool
) -> Iterator[TrialProposal]:
    """The unstarted picks, by how much a start could gain. Idle cards get the rest of the front."""
    had = select(judge, None).picks
    unstarted = [name for name, pick in wanted.picks.items() if not judge.evidence.of(pick.candidate)]
    ranked = sorted(unstarted, key=lambda name: -_WEIGHTS[name] * _regret(wanted.picks[name], had.get(name)))
    for name in ranked:
        candidate = wanted.picks[name].candidate
        yield TrialProposal(candidate, "explore", needs_stress(judge, candidate))
    if spare_cards or judge.spec.unmodelled:
        for candidate in map(table.candidate, _spread(judge, table)):
            if not judge.evidence.of(candidate) and not judge.assess(candidate).unsafe:
                yield TrialProposal(candidate, "explore", needs_stress(judge, candidate), spare=True)


def _regret(wanted: Objectives, had: Objectives | None) -> float:
    if had is None:
        return 1e6
    throughput = abs(wanted.throughput / had.throughput - 1) / SMALLEST_GAIN
    return (
        throughput
        + abs(math.log((had.warmup_seconds + 1) / (wanted.warmup_seconds + 1))) / _WARMUP_WORTH_ONE_PERCENT
    )


def _spread(judge: Evaluator, table: ScreenedTable) -> Iterator[int]:
    """The best row at each of many warm-ups: the middle first, then ever finer between."""
    rows = open_rows(judge, table)
    if not rows.any():
        return
    usable = table.warmup_seconds[rows & (table.throughput >= 0.8 * table.throughput[rows].max())]
    low, high = float(usable.min()), float(np.percentile(usable, 90))
    for depth in range(1, 7):
        for share in np.arange(1, 2**depth, 2) / 2**depth:
            affordable = rows & (table.warmup_seconds <= low * (high / low) ** share)
            yield int(np.where(affordable, table.throughput, 0).argmax())


def confirmation(judge: Evaluator, *, times_throughput: bool) -> TrialProposal | None:
    """The next repeat, or None when more starts would change nothing."""
    evidence, baseline = judge.evidence, judge.spec.baseline
    picks = select(judge, None).picks
    order = [
        picks[name] for name in ("recommended", "max-throughput", "ranges", "fastest-start") if name in picks
    ]
    finalists = [pick for pick in order if pick.candidate != baseline]
    wanted: list[tuple[Candidate, int]] = []  # a config, and the fair starts that it should have
    if times_throughput and evidence.passed(baseline) and not evidence.failure(baseline):
        for rank, pick in enumerate(finalists):
            if rank == 0 or _may_gain(judge, pick):
                wanted += [
                    (pick.candidate, 1),
                    (baseline, 2),
                    (pick.candidate, 2 if _may_gain(judge, pick) else 1),
                ]
        wanted += _until_decided(judge, finalists)
    for candidate, count in wanted:
        if len(evidence.alone(candidate) if candidate == baseline else evidence.repeats(candidate)) < count:
            return TrialProposal(candidate, "confirm", alone=True)
    for candidate in (*(pick.candidate for pick in finalists), baseline):
        if evidence.passed(candidate) and not evidence.alone(candidate) and not evidence.failure(candidate):
            return TrialProposal(candidate, "confirm", alone=True)
    return None


def _may_gain(judge: Evaluator, pick: Objectives) -> bool:
    baseline = judge.baseline.contender
    return baseline is None or pick.throughput >= (1 + SMALLEST_GAIN) * baseline.throughput


def _until_decided(judge: Evaluator, finalists: Sequence[Objectives]) -> list[tuple[Candidate, int]]:
    """More repeats only for a gain that is still open, and large enough for them to settle."""
    noise, baseline = judge.evidence.noise, judge.baseline.contender
    if not finalists or noise is None or baseline is None:
        return []
    pick = finalists[0]
    gain = judge.evidence.gain(pick.candidate, baseline.candidate)
    reachable = 2 * noise.deviation * math.sqrt(2 / _MOST_REPEATS)
    if (
        gain is None
        or gain.significant
        or pick.throughput / baseline.throughput - 1 < max(reachable, SMALLEST_GAIN)
    ):
        return []
    return [
        (each, count)
        for count in range(3, _MOST_REPEATS + 1)
        for each in (baseline.candidate, pick.candidate)
    ]
