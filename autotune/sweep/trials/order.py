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


def next_proposals(
    analysis: StudyAnalysis, running: Sequence[TrialProposal], left: int, most: int, slots: int
) -> Iterator[TrialProposal]:
    """The best first. `left` and `most` count engine starts; `slots` trials can run at once."""
    if any(proposal.alone for proposal in running):
        return
    busy = [proposal.candidate for proposal in running]
    for proposal in _in_order(analysis, running, left, most, slots):
        if proposal.candidate not in busy and not (proposal.alone and running):
            yield proposal


def _in_order(
    analysis: StudyAnalysis, running: Sequence[TrialProposal], left: int, most: int, slots: int
) -> Iterator[TrialProposal]:
    spec, history, evaluator = analysis.spec, analysis.history, analysis.evaluator
    kept = starts_kept_for_repeats(most)
    if not history.of(spec.baseline):
        # The baseline calibrates the choice of the rest, unless there are starts enough for a second wave.
        yield TrialProposal(spec.baseline, "baseline", alone=slots == 1 or most <= slots + kept + 1)
    if again := retry(evaluator):
        yield again
    for candidate in spec.configs.values():
        if not history.of(candidate) and evaluator.evaluate(candidate).predicted.ok:
            yield TrialProposal(candidate, "named")
    kept += slots > 1 and not history.alone(spec.baseline)
    if left > kept or not (running or analysis.picked.picks):
        # An idle card costs no time while a trial that matters is still running.
        spare_cards = any(not proposal.spare for proposal in running)
        yield from explorations(evaluator, analysis.table, analysis.wanted, spare_cards=spare_cards)
    if running:
        return
    if repeat := confirmation(evaluator):
        yield repeat
    yield from explorations(evaluator, analysis.table, analysis.wanted, spare_cards=False)
