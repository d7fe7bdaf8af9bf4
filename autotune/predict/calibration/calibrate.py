"""Learning the cost model's factors from measured engine starts."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path

from autotune.core.candidate import Candidate
from autotune.core.messages.message import Message
from autotune.core.step_times import StepTimes
from autotune.core.trial_job import Observation
from autotune.predict.calibration.data import CalibrationData
from autotune.predict.calibration.factors import EDITION, Calibration, Factors, Fit, Group
from autotune.predict.calibration.files import read_calibration_data
from autotune.predict.calibration.fitting import fit_factors
from autotune.predict.calibration.from_probe import with_step_times
from autotune.predict.calibration.measured_load import PRIOR, Laws, MeasuredLoad
from autotune.predict.calibration.measured_start import PRIORS, MeasuredStart, measured_start
from autotune.predict.cost.served_model import ServedModel, served_model
from autotune.predict.predictor import Predictor

__all__ = ["Calibration", "calibrate", "calibration_from_files"]

_MOST_ROUNDS = 3  # of fitting again where the fit changes its own inputs; a guess, which bounds the time


def calibrate(predictor: Predictor, observations: Sequence[Observation]) -> Calibration:
    """Refit on top of `predictor.calibration`, which must not already hold these observations.

    The first observation sets the scope. Failed starts, starts on a CPU and starts outside the scope
    teach nothing.
    """
    if not observations:
        return predictor.calibration or Calibration()
    served = served_model(observations[0].candidate, predictor.model)
    starts, loads = [], []
    probes: list[StepTimes] = []
    for number, observation in enumerate(observations):
        result, own = observation.result, served_model(observation.candidate, predictor.model)
        if result.ok and result.source == "measured" and own.device != "cpu" and own.scope == served.scope:
            start, plan = measured_start(number, predictor, observation.candidate, result)
            starts.append(start)
            probes += [result.step_times] if result.step_times else []
            loads += [
                MeasuredLoad(number, plan, trial_load, point)
                for trial_load, point in zip(observation.trial_loads, result.loads, strict=False)
                if point.source == "measured" and point.output_tokens_per_second > 0
            ]
    if not starts and predictor.calibration:
        return predictor.calibration
    return _refit(predictor, served, starts, loads, probes)


def calibration_from_files(
    paths: Sequence[str | Path], predictor: Predictor, candidate: Candidate
) -> tuple[Calibration | None, list[Message]]:
    """The calibration for this candidate's set-up, and notes on what was learnt or refused.

    A saved calibration is the starting point, and logs and benchmark results refine it.
    """
    files: list[CalibrationData] = []
    for path in dict.fromkeys(paths):
        files.append(read_calibration_data(path, predictor, candidate, files[-1].next_start if files else 0))
    notes = [note for data in files for note in data.notes]
    saved = [data.saved for data in files if data.saved]
    if saved:
        fits = {group: fit for calibration in saved for group, fit in calibration.usable_fits.items()}
        probes = [times for each in saved if (times := each.step_times)]
        if probes and len(saved) > 1:  # no file's speed replaces a table: the tables add up
            times = reduce(StepTimes.updated, probes)
            fits = with_step_times(served_model(candidate, predictor.model), fits, times)
        predictor = predictor.with_calibration(saved[-1].but(fits=fits))
    starts = [start for data in files for start in data.starts]
    loads = [load for data in files for load in data.loads]
    if not starts and not loads:
        return predictor.calibration, notes
    return _refit(predictor, served_model(candidate, predictor.model), starts, loads), notes


def _refit(
    predictor: Predictor,
    served: ServedModel,
    starts: Sequence[MeasuredStart],
    loads: Sequence[MeasuredLoad],
    probes: Sequence[StepTimes] = (),
) -> Calibration:
    earlier = predictor.fits_for(served)
    fits = dict(earlier)
    for _ in range(_MOST_ROUNDS):
        for group, prior in PRIORS.items():
            if figures := [figure for start in starts for figure in start.figures(group)]:
                fits[group] = fit_factors(figures, prior, earlier.get(group))
        before, starts = _graph_counts(starts), [start.under(Factors.of(fits)) for start in starts]
        if _graph_counts(starts) == before:
            break
    for times in probes:
        fits = with_step_times(served, fits, times)
    return Calibration(scope=served.scope, fits=fits | _fit_speed(predictor, served, loads, fits))


def _graph_counts(starts: Sequence[MeasuredStart]) -> list[int]:
    return [len(graphs) for start in starts for graphs in start.work.graphs.values()]


def _fit_speed(
    predictor: Predictor, served: ServedModel, loads: Sequence[MeasuredLoad], fits: dict[Group, Fit]
) -> dict[Group, Fit]:
    """Paced loads are replayed again under the fitted law, because their batches follow the speed."""
    learnt: dict[Group, Fit] = {}
    factors = Factors.of(fits)
    laws = Laws(served, factors.table)
    earlier = fits.get("speed") if factors.speed_edition == EDITION else None
    steady = [
        figure for load in loads if not load.paced for figure in load.figures(laws, factors, predictor.seed)
    ]
    paced = [load for load in loads if load.paced]
    for _ in range(_MOST_ROUNDS if paced else 1):
        figures = steady + [
            figure for load in paced for figure in load.figures(laws, factors, predictor.seed)
        ]
        if figures:
            learnt["speed"] = fit_factors(figures, PRIOR, earlier)
            factors = Factors.of(fits | learnt)
    return learnt
