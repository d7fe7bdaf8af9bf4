import numpy as np
import pytest

from autotune.search.screening.knobs import direction, knobs
from autotune.search.screening.settings import SLOTS
from tests.search.test_joint import tuned


@pytest.mark.parametrize(
    ("figure", "moves", "expected"),
    [
        ([1, 3, 2.9], True, "up"),
        ([3, 2, 1], True, "down"),
        ([1, 3, 1.5], True, "mixed"),
        ([1, 2], False, "none"),
    ],
)
def test_a_direction_forgives_a_ripple_but_not_a_turn(figure, moves, expected):
    assert direction(np.array(figure), moves) == expected


def test_a_knob_has_the_baselines_value_and_the_picks():
    analysis = tuned()
    picks = {name: pick.candidate for name, pick in analysis.picked.picks.items()}
    found = {knob.name: knob for knob in knobs(analysis.table, analysis.variant.plan, picks)}
    slots = found[SLOTS]
    assert (slots.baseline_value, slots.best_value) == (2, picks["recommended"].settings.max_num_seqs)
    assert slots.directions[0] == "up"
    variables = {name: value for name, value in picks["ranges"].env.items() if "_BUCKET_" in name}
    assert variables
    assert {name: str(found[name].best_value) for name in variables} == variables
    assert {found[name].baseline_value for name in variables} == {None}  # its strategy is exp
