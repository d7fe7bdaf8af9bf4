from autotune.search.picks.selection import Selection
from autotune.search.trials.proposals import confirmation, explorations, retry
from tests.search.support import baseline, evaluator_of, lean, leaner, table_of, trial


def test_a_crash_is_retried_once_and_running_out_of_memory_never():
    assert retry(evaluator_of(trial(lean(), "crash"))).candidate == lean()
    assert retry(evaluator_of(trial(lean(), "crash"), trial(lean(), "crash"))) is None
    assert retry(evaluator_of(trial(lean(), "out_of_memory"))) is None


def test_a_fault_that_lasted_once_gets_no_more_retries():
    twice = [trial(lean(), "hang")] * 2
    assert retry(evaluator_of(*twice, trial(leaner(), "hang"))) is None
    assert retry(evaluator_of(*twice, trial(leaner(), "crash"))).candidate == leaner()


def test_untried_picks_are_proposed_and_a_lower_reserve_with_a_stress_run():
    evaluator, tight = evaluator_of(trial(baseline())), lean(reserve=0.08)
    picks = {"ranges": baseline(), "fastest-start": leaner(), "recommended": tight}
    wanted = Selection({name: evaluator.evaluate(each).objectives for name, each in picks.items()}, [])
    proposals = explorations(evaluator, table_of([lean()]), wanted, spare_cards=False)
    assert {each.candidate.id: each.stress for each in proposals} == {tight.id: True, leaner().id: False}


def test_an_idle_card_gets_no_unsafe_config():
    def proposed(candidate):
        proposals = explorations(evaluator_of(), table_of([candidate]), Selection({}, []), spare_cards=True)
        return {each.candidate.id for each in proposals}

    assert proposed(lean()) == {lean().id}
    assert proposed(lean().but(bucket_list=((1, 128, 0), (1, 1, 1)))) == set()


def test_a_finalist_and_the_baseline_are_repeated_alone_until_nothing_is_open():
    trials = [trial(baseline()), trial(lean(), speed=1.3, warmup_seconds=1)]
    for _ in range(10):
        if not (proposal := confirmation(evaluator_of(*trials))):
            break
        assert proposal.alone
        trials.append(trials[proposal.candidate == lean()])
    assert [each.candidate for each in trials[2:]] == [lean(), baseline(), lean()]
