from hypothesis import given
from hypothesis import strategies as st

from autotune.core.candidate import Candidate
from autotune.engine.settings import default_settings
from autotune.search.picks.rules import Objectives, choose

SETTINGS = default_settings("plugin-0.26", max_model_len=1024)


def config(name, throughput, warmup, *, file=True, **more):
    candidate = Candidate(settings=SETTINGS, env={"NAME": name}, bucket_list=((1, 1, 1),) if file else None)
    return Objectives(candidate, throughput, warmup, 1.0, 10, **more)


def picks_of(configs, baseline, sluggish=()):
    picks, notes = choose(configs, baseline, lambda each: 1.3 if each.env["NAME"] in sluggish else 1.0)
    return {name: pick.candidate.env["NAME"] for name, pick in picks.items()}, notes


BASELINE = config("baseline", 100, 200, file=False, incumbent=True)


def test_each_pick_follows_its_rule():
    field = [
        BASELINE,
        config("too slow", 98.9, 10),
        config("bare", 99.1, 20),
        config("sluggish", 109.5, 60),
        config("lean", 109.2, 90),
        config("dense", 110, 400),
        config("linear", 104, 150, file=False),
    ]
    picks, notes = picks_of(field, BASELINE, sluggish=["sluggish"])
    assert picks == {
        "recommended": "lean",
        "fastest-start": "bare",
        "max-throughput": "dense",
        "ranges": "linear",
    }
    assert notes == []


def test_recommended_never_starts_slower_than_the_baseline():
    field = [BASELINE, config("dense", 110, 400), config("modest", 103, 100)]
    assert picks_of(field, BASELINE)[0]["recommended"] == "modest"


def test_a_baseline_that_cannot_be_beaten_is_recommended():
    field = [BASELINE, config("a hair quicker", 100.2, 195), config("worse", 90, 20)]
    assert set(picks_of(field, BASELINE)[0].values()) == {"baseline"}


def test_a_rule_that_has_to_give_way_says_so():
    picks, notes = picks_of([config("only", 105, 300)], BASELINE)
    assert picks["recommended"] == "only"
    assert "starts as quickly as the baseline" in notes[0]


def test_stalls_are_accepted_only_where_every_config_has_them():
    few, many = config("few", 50, 10, misses=4), config("many", 110, 100, misses=70)
    assert picks_of([few, many], None)[0]["recommended"] == "many"
    assert picks_of([few, many, config("none", 80, 100)], None)[0]["recommended"] == "none"


@given(st.lists(st.tuples(st.floats(50, 150), st.floats(1, 500)), max_size=12))
def test_no_pick_falls_behind_a_safe_baseline(figures):
    field = [BASELINE, *(config(str(index), *each) for index, each in enumerate(figures))]
    picks, _ = choose(field, BASELINE, lambda _: 1.0)
    assert all(pick.throughput >= 99 for pick in picks.values())
    assert picks["recommended"].warmup_seconds <= BASELINE.warmup_seconds
    assert picks["max-throughput"].throughput >= 0.996 * max(each.throughput for each in field)
