"""Speed, and the price of a compile, from the step times that a probe measured."""

import math
from functools import partial

import numpy as np

from autotune.core.step_times import StepTimes, TimedShape
from autotune.predict.calibration.factors import EDITION, Factors, Fit, Group, StepTable
from autotune.predict.calibration.fitting import Measurement, fit_factors
from autotune.predict.calibration.measured_load import PRIOR, Laws
from autotune.predict.calibration.measured_start import PRIORS
from autotune.predict.cost.forward_times import roofline_seconds
from autotune.predict.cost.served_model import ServedModel
from autotune.predict.cost.warmup import stall_seconds

_STAIRS = 0.12  # how far a shape's time lies from any smooth law; a guess
_COMPILE_NOISE = 0.35  # a compile under traffic is only so like one in warm-up; a guess


def with_step_times(served: ServedModel, fits: dict[Group, Fit], times: StepTimes) -> dict[Group, Fit]:
    """The roofline is fitted to the times first, so that it is near the truth also between and past them."""
    if times.source != "measured" or not times.shapes:
        return fits
    earlier = fits.get("speed")
    if earlier and earlier.table:
        times = earlier.table.times.updated(times)
    if earlier and (earlier.table or earlier.edition != EDITION):
        earlier = None
    laws = Laws(served)

    def predict(timed: TimedShape, factors: Factors) -> float:
        law = laws(factors)
        step = law.step if times.shared_seconds is None else times.shared_seconds
        return step + float(roofline_seconds(served, law, timed.phase, np.array([timed.shape]))[0])

    figures = [
        Measurement(0, each.seconds, partial(predict, each), math.hypot(each.noise, _STAIRS))
        for each in times.shapes
    ]
    fit = fit_factors(figures, PRIOR, earlier)
    # The table takes up all that the fit leaves.
    learnt: dict[Group, Fit] = {
        "speed": fit.but(scatter=0.0, table=StepTable(times=times, factors=fit.factors))
    }
    if times.compile_seconds and "warmup" not in fits:
        stall = Measurement(0, times.compile_seconds, partial(stall_seconds, served), _COMPILE_NOISE)
        learnt["warmup"] = fit_factors([stall], PRIORS["warmup"])
    return fits | learnt
