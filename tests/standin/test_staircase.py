import numpy as np

from tests.measure.support import candidate, requests
from tests.standin.models import model_shape
from tests.standin.staircase import StaircaseLaw
from tests.standin.truth import Truth
from tests.support import LLAMA_8B


def test_step_time_stays_level_and_then_jumps():
    law = StaircaseLaw(model_shape(LLAMA_8B), candidate(), seed=1)
    rises = np.diff(law.forward_seconds("decode", 8, 1, np.arange(1, 2049)))
    assert 4 <= np.count_nonzero(rises) <= 32


def test_each_seed_is_another_card_and_the_same_one_every_time():
    smooth, first, again, second = (
        Truth(model_shape(LLAMA_8B), requests(), staircase=seed).throughput(candidate())
        for seed in (None, 1, 1, 2)
    )
    assert first == again != second and max(first, second) < 0.8 * smooth
