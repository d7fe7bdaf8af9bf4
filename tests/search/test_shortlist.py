"""The table's rows stand for themselves here: a candidate is its row number."""

import numpy as np

from autotune.search.picks.rules import Objectives, SlowdownLimit
from autotune.search.picks.shortlist import Shortlist
from tests.search.support import table_of

WARMUP = [10, 20, 30, 40, 50, 60]
THROUGHPUT = [0.8, 0.995, 1.05, 1.093, 1.096, 1.1]
BASELINE = Objectives("baseline", 1.0, 100, 1.0, 1)


def replayed(exact=THROUGHPUT, refused=(), slow=(), rows=(True,) * 6):
    tried = []

    def admit(row):
        tried.append(row)
        return None if row in refused else Objectives(row, exact[row], WARMUP[row], 1.0, 1)

    slowdown = [1.05, 1.05, 1.05, 1.05, 1.0, 1.0]
    table = table_of(range(6), throughput=THROUGHPUT, warmup_seconds=WARMUP, slowdown=slowdown)
    limit = SlowdownLimit(lambda row: 1.2 if row in slow else 1.0, 1.1, "slowdown", "")
    Shortlist(table, admit, [limit]).explore(np.array(rows), BASELINE)
    return list(dict.fromkeys(tried))


def test_it_replays_only_the_answer_to_each_rule():
    assert replayed() == [5, 3, 1]


def test_a_refused_row_is_not_tried_again_and_the_next_takes_its_place():
    assert replayed(refused={3, 5}) == [5, 4, 3, 1]


def test_a_row_that_the_table_overrates_gives_way_to_the_next():
    assert replayed(exact=[0.8, 0.98, *THROUGHPUT[2:]]) == [5, 3, 1, 2]


def test_a_row_that_is_slow_at_light_load_gives_way_to_one_that_is_not():
    assert replayed(slow={3}) == [5, 3, 4, 1]


def test_a_closed_row_is_never_replayed():
    assert set(replayed(rows=[True, False] * 3)) == {2, 4}
