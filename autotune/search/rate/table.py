"""The screened table, with the rate that keeps the targets as its objective."""

import dataclasses

import numpy as np

from autotune.core.traffic import Floats
from autotune.predict.predictor import Predictor
from autotune.search.rate.rough import rough_rate
from autotune.search.rate.sustained import SustainedRates
from autotune.search.screening.table import ScreenedTable
from autotune.search.screening.variants import EngineVariant


def by_rate(
    table: ScreenedTable, predictor: Predictor, baseline: EngineVariant, rates: SustainedRates
) -> ScreenedTable:
    """At a given rate a replica is never idle for long, so busy time compares only equal settings.

    Each variant gets a rate search of its own, and its rows differ from it by their step times.
    """
    variants = [fronts.variant for fronts in table.all_fronts]
    rough = {each: rough_rate(predictor, rates.spec, each.base) for each in {baseline, *variants}}
    own = np.array([rough[each] / rough[baseline] for each in variants])[table.origin[:, 0]]
    seconds = np.array([_seconds(predictor, each) for each in variants])[table.origin[:, 0]]
    speed: Floats = table.throughput * seconds / _seconds(predictor, baseline)
    return dataclasses.replace(table, throughput=own * speed**rates.leverage)


def full_queue_speeds(table: ScreenedTable, predictor: Predictor, baseline: EngineVariant) -> Floats:
    """Roughly, and over the baseline's, from the table before `by_rate`."""

    def scale(variant: EngineVariant) -> float:
        return _seconds(predictor, variant) / variant.whole.busy_seconds

    scales = np.array([scale(fronts.variant) / scale(baseline) for fronts in table.all_fronts])
    return np.asarray(table.throughput * scales[table.origin[:, 0]])


def _seconds(predictor: Predictor, variant: EngineVariant) -> float:
    return float(variant.held_out.seconds(variant.plan, predictor.prices(variant.base))[0])
