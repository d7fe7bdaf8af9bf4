from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from autotune.core.candidate import Candidate
from autotune.engine.settings import default_settings
from autotune.search.picks.rules import Objectives, SlowdownLimit, choose

SETTINGS = default_settings("plugin-0.26", max_model_len=1024)


def config(name, throughput, warmup, *, file=True, **more):
    candidate = Candidate(settings=SETTINGS, env={"NAME": name}, bucket_list=((1, 1, 1),) if file else None)
    return Objectives(candidate, throughput, warmup, 1.0, 10, **more)


def limit(column, slow):
    return SlowdownLimit(lambda each: 1.3 if each.env["NAME"] in slow else 1.0, 1.1, column, "fast", column)


def picks_of(configs, baseline, sluggish=(), harmful=None):
    bound = [] if harmful is None else [limit("worst_ratio", harmful)]
    picks, notes = choose(configs, baseline, [*bound, limit("slowdown", sluggish)])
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


def test_the_bound_holds_recommended_and_ranges_but_not_the_other_picks():
    field = [config("cliff", 110, 50), config("guarded", 109.5, 150), config("steps", 104, 60, file=False)]
    picks, notes = picks_of([BASELINE, *field], BASELINE, harmful=["cliff", "steps"])
    assert list(picks.values()) == ["guarded", "cliff", "cliff", "baseline"]
    assert notes == []


def test_what_the_bound_costs_counts_against_the_one_percent():
    field = [config("cliff", 110, 50), config("thrifty", 108.2, 100), config("full", 109, 190)]
    assert picks_of(field, BASELINE, harmful=["cliff"])[0]["recommended"] == "full"


def test_the_warmup_rule_gives_way_before_the_bound_and_by_no_more_than_it_must():
    field = [config("cliff", 110, 50), config("guarded", 103, 250), config("lavish", 110, 900)]
    picks, notes = picks_of(field, BASELINE, harmful=["cliff"])
    assert (picks["recommended"], [note.code for note in notes]) == ("guarded", ["warmup_rule_dropped"])


def test_where_nothing_keeps_the_bound_the_workloads_own_light_loads_still_count():
    field = [config("sluggish", 110, 50), config("lean", 108, 60)]
    picks, notes = picks_of(field, BASELINE, sluggish=["sluggish"], harmful=["sluggish", "lean"])
    assert (picks["recommended"], [note.code for note in notes]) == ("lean", ["worst_ratio"])


def test_where_no_limit_can_be_kept_throughput_comes_before_the_start():
    names = ["quick", "fast"]
    field = [config("quick", 91, 100), config("fast", 98, 400)]
    assert picks_of(field, BASELINE, sluggish=names, harmful=names)[0]["recommended"] == "fast"


def test_stalls_are_accepted_only_where_every_config_has_them():
    few, many = config("few", 50, 10, misses=4), config("many", 110, 100, misses=70)
    assert picks_of([few, many], None)[0]["recommended"] == "many"
    assert picks_of([few, many, config("none", 80, 100)], None)[0]["recommended"] == "none"


@given(st.lists(st.tuples(st.floats(50, 150), st.floats(1, 500)), max_size=12))
def test_no_pick_falls_behind_a_safe_baseline(figures):
    field = [BASELINE, *(config(str(index), *each) for index, each in enumerate(figures))]
    picks, _ = choose(field, BASELINE, [limit("worst_ratio", ())])
    assert all(pick.throughput >= 99 for pick in picks.values())
    assert picks["recommended"].warmup_seconds <= BASELINE.warmup_seconds
    assert picks["max-throughput"].throughput >= 0.996 * max(each.throughput for each in field)


def test_a_baseline_that_fails_still_says_how_many_buckets_are_few():
    lean, huge = config("lean", 110, 100), replace(config("huge", 113, 900), buckets=1000)
    bound = [limit("worst_ratio", ())]
    assert choose([lean, huge], None, bound)[0]["recommended"] is huge
    assert choose([lean, huge], None, bound, BASELINE)[0]["recommended"] is lean


def test_a_looser_bound_is_kept_only_where_it_leaves_half_of_the_gain():
    last = replace(limit("worst_ratio", ["fast"]), least_throughput=99)
    for throughput, expected in ((104.5, "guarded"), (103, "fast")):
        field = [config("fast", 110, 50), config("guarded", throughput, 90)]
        picks, _ = choose(field, BASELINE, [last, limit("slowdown", ())])
        assert picks["recommended"].candidate.env["NAME"] == expected
