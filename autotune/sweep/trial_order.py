"""What to start next, given what is running and how many starts are left."""

from collections.abc import Iterator, Sequence

from autotune.search.trials.proposals import (
    TrialProposal,
    confirmation,
    explorations,
    retry,
    starts_kept_for_repeats,
)
from autotune.sweep.analysis import StudyAnalysis


def next_starts(
    view: StudyAnalysis, running: Sequence[TrialProposal], left: int, most: int, slots: int
) -> Iterator[TrialProposal]:
    """The best first. `left` and `most` count engine starts; `slots` trials can run at once."""
    if any(start.alone for start in running):
        return
    busy = [start.candidate for start in running]
    for start in _in_order(view, running, left, most, slots):
        if start.candidate not in busy and not (start.alone and running):
            yield start


def _in_order(
    view: StudyAnalysis, running: Sequence[TrialProposal], left: int, most: int, slots: int
) -> Iterator[TrialProposal]:
    spec, evidence, judge = view.spec, view.evidence, view.judge
    kept = starts_kept_for_repeats(most)
    if not evidence.of(spec.baseline):
        # The baseline calibrates the choice of the rest, unless there are starts enough for a second wave.
        yield TrialProposal(spec.baseline, "baseline", alone=slots == 1 or most <= slots + kept + 1)
    if again := retry(judge):
        yield again
    for candidate in spec.configs.values():
        if not evidence.of(candidate) and judge.assess(candidate).predicted.ok:
            yield TrialProposal(candidate, "named")
    kept += slots > 1 and not evidence.alone(spec.baseline)
    if left > kept or not (running or view.picked.picks):
        # An idle card costs no time while a start that matters is still running.
        spare_cards = any(not start.spare for start in running)
        yield from explorations(judge, view.table, view.wanted, spare_cards=spare_cards)
    if running:
        return
    if repeat := confirmation(judge, times_throughput=spec.times_throughput):
        yield repeat
    yield from explorations(judge, view.table, view.wanted, spare_cards=False)
