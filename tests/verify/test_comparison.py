import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.core.candidate import Candidate
from autotune.engine.bucketing.plan import plan_buckets
from autotune.engine.releases import RELEASES
from autotune.engine.settings import default_settings
from autotune.verify.answers import Reply, ServerAnswers
from autotune.verify.comparison import NEAR_TIE, Reference, check_answers
from autotune.verify.prompts import PromptSet, TokenizedSentences, choose_prompts, length_edges
from autotune.verify.text import flaw_of
from autotune.verify.tokens import Divergence, Output, Scores

SENTENCES = TokenizedSentences((1,), tuple(tuple(range(start, start + 9)) for start in range(10, 400, 10)))


def plan(engine="plugin-0.26", bucket_list=None, **stated):
    return plan_buckets(Candidate(settings=default_settings(engine, **stated), bucket_list=bucket_list), 4000)


@pytest.mark.parametrize(
    ("text", "flaw"),
    [
        (" walked home along the river, and slept.", None),
        (" the café in São Paulo — naïve, “déjà vu”", None),
        ("船長は港のボートを数えました。", None),
        (" a smile \ufffd\ufffd\ufffd", None),
        (" and waited.......... Then the ferry came in at last", None),
        ("", "empty"),
        ("\n\n \n", "empty"),
        ("!" * 16, "repeating"),
        (" the" + " of the" * 8, "repeating"),
        (" market щит 뷁 ズ.Forms", "garbled"),
        (" a\ufffd b\ufffd c\ufffd d", "garbled"),
        ("\ufffd" * 16, "garbled"),
    ],
)
def test_broken_text_is_told_from_prose(text, flaw):
    assert flaw_of(text) == flaw


def test_a_divergence_is_measured_at_the_first_token_that_differs():
    best = [
        {"token_id:1": -0.1, "token_id:2": -3.0},
        {"token_id:12": -1.0, "token_id:1": -1.25, "token_id:7": -4},
    ]
    scores = Scores(["token_id:1", "token_id:12"], best)
    assert scores.divergence(Output("", (1, 12, 99))) is None
    assert scores.divergence(Output("", (1,))) is None
    assert scores.divergence(Output("", (1, 1))) == Divergence(1, 0.25, listed=True)
    assert scores.divergence(Output("", (1, 123))) == Divergence(1, 3.0, listed=False)


def test_without_token_ids_the_text_is_compared_whatever_the_tokenizer_does_with_spaces():
    scores = Scores(["▁the", "boat"], [{"▁the": -0.1}, {"boat": -1.0, "ship": -1.5, "car": -6.0}])
    assert scores.divergence(Output(" the boat")) is None
    assert scores.divergence(Output(" the ship")) == Divergence(1, 0.5, listed=True)
    assert scores.divergence(Output("")).position == 0


def judge(pick_gap, own_gap):
    """The failed checks when the pick, and the baseline in a batch, take tokens this far below the best."""
    best = {"best": 0.0, "own": -own_gap, "pick": -pick_gap, "last": -9.0}
    baseline = [Reply("slots", (1,), Output("best"), 1), Reply("slots", (1,), Output("own"), 1, 2, 2)]
    reference = Reference(
        ServerAnswers(baseline, {(1,): Scores(["best"], [best])}), "the baseline's", NEAR_TIE
    )
    answers = ServerAnswers([Reply("slots", (1,), Output("pick"), 1)])
    checks = check_answers(answers, reference, PromptSet((), (), ((1,),), (2,), 0, 0, 64))
    return [check.name for check in checks if not check.passed]


def test_the_tolerance_widens_with_the_baselines_own_noise_but_not_with_its_faults():
    assert judge(pick_gap=0.5, own_gap=0.0) == []
    assert judge(pick_gap=1.2, own_gap=0.1) == ["batch_slots"]
    assert judge(pick_gap=1.2, own_gap=0.75) == []
    assert judge(pick_gap=1.2, own_gap=3.0) == ["batch_slots"]


def test_edges_are_where_the_query_the_context_or_the_decode_bucket_changes():
    buckets = [(1, query, context) for query in (256, 1024) for context in (0, 8)] + [(1, 1, 5), (8, 1, 128)]
    listed = plan(bucket_list=tuple(buckets), max_model_len=2048, max_num_batched_tokens=1024, max_num_seqs=8)
    assert length_edges(listed, 2000) == [256, 640, 1024, 1280, 2000]
    lengths = {len(prompt) for prompt in choose_prompts(listed, SENTENCES).edge_prompts}
    assert {255, 256, 257, 1279, 1280, 1281, 2032} <= lengths


@given(
    st.sampled_from(sorted(RELEASES)),
    st.sampled_from([256, 1024, 4096]),
    st.integers(1, 64),
    st.integers(1, 9),
)
def test_every_prompt_leaves_room_for_an_answer_and_the_last_batch_is_full(engine, length, seqs, edges):
    prompt_set = choose_prompts(plan(engine, max_model_len=length, max_num_seqs=seqs), SENTENCES, edges)
    prompts = [*prompt_set.edge_prompts, *prompt_set.mixed_prompts, *prompt_set.slot_prompts]
    assert all(prompt[0] == 1 and prompt_set.room(prompt) >= 16 for prompt in prompts)
    assert prompt_set.batch_sizes[-1] == seqs
    assert 1 <= prompt_set.edges <= edges


def test_a_long_context_stays_affordable_and_still_reaches_its_end():
    lengths = np.array([len(p) for p in choose_prompts(plan(max_model_len=131072), SENTENCES).edge_prompts])
    assert lengths.sum() < 1_100_000
    assert lengths.max() == 131072 - 16
    assert (lengths <= 2048).sum() > 20
