"""Fitting factors to measured figures: least squares in logarithms, with priors, and robust.

The prior lets a group's terms move together freely and apart only reluctantly. So one figure moves
the overall level, and only figures that disagree about the level separate the terms.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from autotune.core.traffic import Floats
from autotune.predict.calibration.factors import EDITION, Factors, Fit

_FAMILY = 1.0  # a guess, as wide as the warm-up prior's level
_STEP = 1e-4  # of a logarithm, for finite differences
_ITERATIONS = 40  # a bound on the time; a fit that settles stops sooner
_LONGEST_MOVE = 1.0  # a factor of e in one iteration: the slopes hold no further
_TAIL_DEGREES = 4  # of the Student's t that the errors are taken to follow; the customary choice
_LARGEST_LOG_FACTOR = 12.0  # keeps a factor finite, whatever a file says


@dataclass(frozen=True)
class Prior:
    """Standard deviations of logarithms."""

    level: float  # shared by every term
    terms: Mapping[str, float]  # each term's own
    start_noise: float  # shared by the figures of one engine start
    families: Sequence[Sequence[str]] = ()  # terms that move together, by `_FAMILY` more

    def covariance(self) -> Floats:
        covariance: Floats = np.diag(np.square(list(self.terms.values()))) + self.level**2
        for family in self.families:
            member = np.isin(list(self.terms), family)
            covariance += _FAMILY**2 * np.outer(member, member)
        return covariance


@dataclass(frozen=True)
class Measurement:
    """A measured figure, and the model's version of it."""

    start: int
    measured: float
    predict: Callable[[Factors], float]
    noise: float  # relative
    resolution: float = 0.0  # differences far below this mean nothing

    def error(self, factors: Factors) -> float:
        return math.log((self.predict(factors) + self.resolution) / (self.measured + self.resolution))


def fit_factors(figures: Sequence[Measurement], prior: Prior, earlier: Fit | None = None) -> Fit:
    """`earlier`, a fit to other figures, takes the prior's place."""
    names = list(prior.terms)
    centre, covariance = np.zeros(len(names)), prior.covariance()
    if earlier is not None and list(earlier.factors) == names[: (known := len(earlier.factors))]:
        covariance[:known], covariance[:, :known] = 0, 0  # terms that were added since keep their prior
        centre[:known], covariance[:known, :known] = (
            np.log(list(earlier.factors.values())),
            earlier.covariance,
        )
    starts = np.array([figure.start for figure in figures])
    own_noise = np.square([figure.noise for figure in figures])
    noise = np.diag(own_noise) + prior.start_noise**2 * (starts[:, None] == starts)

    def errors(logs: Floats) -> Floats:
        factors = _factors(names, logs)
        return np.array([figure.error(factors) for figure in figures])

    logs, precision = _solve(errors, centre, covariance, noise)
    return Fit(
        factors=_factors(names, logs),
        covariance=tuple(map(tuple, np.linalg.inv(precision).tolist())),
        starts=len(set(starts.tolist())) + (earlier.starts if earlier else 0),
        scatter=float(np.sqrt(np.average(np.square(errors(logs)), weights=1 / own_noise))),
        edition=EDITION,
        table=earlier.table if earlier else None,
    )


def log_spread(fit: Fit, factors: Factors, figure: Callable[[Factors], float]) -> float:
    """The standard deviation of a figure's logarithm that the fit leaves open."""
    centre = figure(factors)
    if centre <= 0:
        return 0.0
    moved = [figure(factors.times(name, 1 + _STEP)) for name in fit.factors]
    slope = (np.array(moved) / centre - 1) / _STEP
    return math.sqrt(max(0.0, float(slope @ np.array(fit.covariance) @ slope)))


def _factors(names: Sequence[str], logs: Floats) -> Factors:
    return Factors(zip(names, np.exp(logs).tolist(), strict=True))


def _solve(
    errors: Callable[[Floats], Floats], centre: Floats, prior_covariance: Floats, noise: Floats
) -> tuple[Floats, Floats]:
    """Gauss-Newton, which trusts a figure less the further it stays from the fit.

    scipy's robust losses take no correlated noise. In a reweighting loop, `least_squares` takes twice as
    long and 0.4 s to import. The thresholds are guesses.
    """
    logs, error, prior_precision = centre, errors(centre), np.linalg.inv(prior_covariance)
    trust, full_weight = np.ones(len(error)), np.linalg.inv(noise)
    for _ in range(_ITERATIONS):
        weight = full_weight * np.sqrt(np.outer(trust, trust))
        slope = np.column_stack([(errors(logs + move) - error) / _STEP for move in _STEP * np.eye(len(logs))])
        precision = slope.T @ weight @ slope + prior_precision
        move = -np.linalg.solve(precision, slope.T @ weight @ error + prior_precision @ (logs - centre))
        move *= _LONGEST_MOVE / max(_LONGEST_MOVE, np.abs(move).max())
        before = error @ weight @ error + (logs - centre) @ prior_precision @ (logs - centre)
        for _ in range(8):
            tried = np.clip(logs + move, -_LARGEST_LOG_FACTOR, _LARGEST_LOG_FACTOR)
            left = errors(tried)
            if left @ weight @ left + (tried - centre) @ prior_precision @ (tried - centre) <= before:
                logs, error = tried, left
                break
            move /= 2
        if np.abs(move).max() < 0.05:  # far from the fit, every figure would look like an outlier
            previous = trust
            trust = np.minimum(1.0, (_TAIL_DEGREES + 1) / (_TAIL_DEGREES + error**2 / np.diag(noise)))
            if np.abs(move).max() < 2e-3 and np.allclose(trust, previous, rtol=0.05):
                break
    return logs, precision
