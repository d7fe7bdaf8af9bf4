"""Cases small enough to work out on paper."""

from dataclasses import replace

import numpy as np
import pytest

from autotune.core.errors import InputError
from autotune.core.traffic import Load
from autotune.predict.cost.law import SpeedLaw, decode_seconds, prompt_seconds
from autotune.predict.replay import setup
from autotune.predict.replay.run import replay, shapes_depend_on_buckets, write_steps
from autotune.workload.arrivals import arrival_times
from autotune.workload.fixed import fixed_workload
from tests.engine import model_shapes
from tests.replay.cases import LAW, chatty, plan_for, steps_of, workload_of
from tests.replay.reference import Reference, figures_of

FULL, ALONE, OWN_TIMES = Load(), Load(kind="concurrency", value=1), Load(kind="trace")
# Every step takes a second, and every compile a hundred.
TICK = SpeedLaw(*[0.0] * len(SpeedLaw._fields))._replace(step=1.0, compile=100.0)


def prefills(workload, plan, load=FULL):
    steps = steps_of(replay(workload, plan, LAW, load, keep_steps=True))
    return [step["prefills"] for step in steps if step["prefills"]]


def test_ttft_runs_from_sending_and_tpot_leaves_out_the_first_token():
    # The second request arrives during step 1, and its 3000 tokens take steps 2 and 3.
    workload = workload_of([(10, 5), (3000, 1)], times=[0, 0.5])
    result = replay(workload, plan_for(extra_args=("--no-async-scheduling",)), TICK, OWN_TIMES)
    assert result.point.ttft_ms.mean == (1000 + 2500) / 2
    assert result.point.tpot_ms.mean == result.point.tpot_ms.p99 == 1000
    assert (result.seconds, result.point.output_tokens_per_second) == (5, 6 / 5)


def test_async_scheduling_sees_an_arrival_and_frees_a_slot_one_step_later():
    arriving = workload_of([(10, 5), (3000, 1)], times=[0, 0.5])
    assert replay(arriving, plan_for(), TICK, OWN_TIMES).point.ttft_ms.mean == (1000 + 3500) / 2
    queued = workload_of([(10, 9), (10, 2), (10, 1)])
    for args, step in ((("--no-async-scheduling",), 2), ((), 3)):
        steps = steps_of(
            replay(queued, plan_for(max_num_seqs=2, extra_args=args), TICK, FULL, keep_steps=True)
        )
        assert [index for index, each in enumerate(steps) if each["prefills"]] == [0, step]


@pytest.mark.parametrize(("caching", "block"), [(False, 2), (True, 1)])
def test_without_prefix_caching_the_plugin_frees_blocks_to_the_back(caching, block):
    plan = plan_for(enable_prefix_caching=caching)
    steps = steps_of(replay(workload_of([(10, 2)] * 2, times=[0, 9]), plan, LAW, OWN_TIMES, keep_steps=True))
    assert steps[-1]["decode_max_block_id"] == block


def test_the_latency_benchmarks_first_prompt_runs_alone():
    assert prefills(fixed_workload(1000, 2, 3), plan_for()) == [[[1000, 0]], [[1000, 0], [1000, 0]]]


def test_a_hybrids_sequence_also_holds_a_block_for_each_group_of_states():
    plan = plan_for(model_shape=model_shapes.gated_delta_net(), kv_blocks=12)  # 11 to use, 5 a sequence
    steps = steps_of(replay(workload_of([(500, 3)] * 3), plan, LAW, FULL, keep_steps=True))
    assert (len(steps[0]["prefills"]), steps[1]["decodes"], steps[1]["decode_blocks"]) == (2, 2, 4)


def test_a_hybrid_resumes_only_where_a_state_is_cached():
    plan = plan_for(model_shape=model_shapes.gated_delta_net(), enable_prefix_caching=True)  # blocks of 384
    workload = workload_of([(1200, 2)] * 3, chunks=[[0]] * 3, chunk_tokens=800)
    assert [chunk for step in prefills(workload, plan, ALONE) for chunk in step] == [
        *([1152, 0], [48, 1152]),
        *([768, 0], [384, 768], [48, 1152]),  # it stops where the shared prefix ends, for the next
        *([384, 768], [48, 1152]),
    ]


def test_a_window_that_no_dummy_step_had_compiles_although_the_bucket_is_warmed():
    listed = ((1, 2048, 0), (4, 1, 8), (4, 1, 32))
    result = replay(
        workload_of([(2000, 3)]), plan_for(model_shape=model_shapes.window(), bucket_list=listed), LAW, FULL
    )
    assert result.unwarmed_list == [(4, 1, 32, 8)]
    assert result.traffic.windows.shapes.tolist() == [[1, 1, 16, 8]]
    assert result.traffic.decode.shapes.tolist() == [[1, 1, 16]]


@pytest.mark.parametrize(("engine", "unwarmed"), [("plugin-0.26", 2), ("plugin-0.33", 0)])
def test_pooling_gives_each_input_one_forward(engine, unwarmed):
    stated = {"model_shape": model_shapes.ENCODER, "max_model_len": 512, "kv_blocks": 1}
    plan = plan_for(engine, bucket_list=((1, 128, 0), (1, 512, 0)), **stated)
    result = replay(workload_of([(100, 7), (512, 0), (90, 1)]), plan, LAW, FULL, keep_steps=True)
    assert [step["forwards"] for step in steps_of(result)] == [[[1, 128, 0], [1, 512, 0], [1, 128, 0]]]
    assert result.unwarmed == unwarmed


def test_requests_of_one_token_have_no_tpot():
    assert replay(workload_of([(10, 1)] * 3), plan_for(), TICK, FULL).point.tpot_ms is None


def test_waiting_for_a_free_client_is_not_part_of_ttft():
    result = replay(workload_of([(10, 4)] * 3), plan_for(), TICK, ALONE)
    assert (result.seconds, result.point.ttft_ms.p99) == (12, 1000)


def test_idle_time_counts_as_wall_time_but_not_as_busy_time():
    result = replay(workload_of([(10, 2)] * 2, times=[0, 50]), plan_for(), TICK, OWN_TIMES)
    assert (result.seconds, result.busy_seconds) == (52, 4)


def test_a_rate_is_kept_exactly_and_rescaling_a_trace_keeps_its_bursts():
    workload = workload_of([(10, 2)] * 4, times=[0, 1, 1, 8])
    assert arrival_times(workload, Load(kind="trace", value=2)).tolist() == [0, 0.25, 0.25, 2]
    first, again, other = (arrival_times(workload, Load(kind="rate", value=2), seed) for seed in (1, 1, 2))
    assert first[-1] == pytest.approx(2)
    assert first.tolist() == again.tolist() != other.tolist()


def test_output_stops_at_the_model_length():
    assert replay(workload_of([(1000, 500)]), plan_for(max_model_len=1024), LAW, FULL).output_tokens == 24


def test_a_shared_prefix_is_computed_once_and_only_in_whole_blocks():
    workload = workload_of([(700, 2), (900, 2), (600, 2)], chunks=[[0, 1], [0, 1], [0, 2]], chunk_tokens=300)
    assert prefills(workload, plan_for(), ALONE) == [[[700, 0]], [[388, 512]], [[344, 256]]]
    uncached = plan_for(enable_prefix_caching=False)
    assert prefills(workload, uncached, ALONE) == [[[700, 0]], [[900, 0]], [[600, 0]]]


def test_a_prompt_that_is_cached_whole_still_computes_its_last_block():
    workload = workload_of([(256, 2)] * 2, chunks=[[0, 1]] * 2)
    assert prefills(workload, plan_for(), ALONE)[1] == [[128, 128]]


def test_a_prefix_is_lost_once_its_blocks_are_reused():
    workload = workload_of([(300, 2), (1000, 2), (300, 2)], chunks=[[0, 1], [], [0, 1]])
    assert prefills(workload, plan_for(max_model_len=1024, kv_blocks=9), ALONE)[2] == [[300, 0]]
    assert prefills(workload, plan_for(max_model_len=1024, kv_blocks=11), ALONE)[2] == [[44, 256]]


def test_the_fork_runs_whole_prompts_first_and_never_beside_decodes():
    plan = plan_for("fork-1.18", max_model_len=2048)
    steps = steps_of(replay(workload_of([(1500, 3), (500, 2), (100, 2)]), plan, LAW, FULL, keep_steps=True))
    assert [(step["prefills"], step["decodes"]) for step in steps] == [
        ([[1500, 0], [500, 0]], 0),
        ([[100, 0]], 0),
        ([], 3),
        ([], 1),
    ]


def test_padding_aware_scheduling_counts_the_padded_batch():
    workload = workload_of([(1500, 3), (500, 2), (100, 2)])
    assert prefills(workload, plan_for("fork-1.20", max_model_len=2048)) == [
        [[1500, 0]],
        [[500, 0], [100, 0]],
    ]


def test_the_plugin_batches_prompts_only_up_to_its_limit():
    plan = plan_for(env={"VLLM_PROMPT_BS_BUCKET_MAX": "2"})
    seen = replay(workload_of([(100, 1), (120, 1), (90, 1)]), plan, LAW, FULL).traffic.prompt
    assert seen.shapes.tolist() == [[1, 90, 0], [2, 120, 0]]


def test_a_fallback_compiles_once_and_later_shapes_land_on_it():
    plan = plan_for(bucket_list=((1, 128, 0), (1, 1, 64)))
    # 1000 tokens fall back to 1280. On a fresh list, 200 would have needed 384.
    result = replay(workload_of([(1000, 1), (200, 1), (1100, 1)]), plan, TICK, ALONE)
    assert (result.unwarmed, result.stall_seconds, result.seconds) == (1, 100, 103)


def test_decode_blocks_above_the_top_bucket_compile_at_every_new_count():
    plan = plan_for(bucket_list=((1, 128, 0), (1, 1, 2)))
    assert plan.lookup("decode", (1, 1, 5)).warmed
    assert replay(workload_of([(100, 500)]), plan, TICK, FULL).unwarmed == 3  # 3, 4 and 5 blocks


def test_a_listed_bucket_that_warm_up_misses_compiles_under_traffic():
    listed = ((1, 2048, 0), (1, 2048, 16), (1, 2048, 32), (1, 2048, 48), (1, 2048, 64), (1, 1, 64))
    workload = workload_of([(49 * 128, 1), (8000, 1)], chunks=[range(49)] * 2)
    assert replay(workload, plan_for(bucket_list=listed), TICK, ALONE).unwarmed == 1


def test_the_latency_benchmark_reports_its_stalls_but_does_not_time_them():
    plan, batch = plan_for(env={"VLLM_SKIP_WARMUP": "true"}), fixed_workload(100, 4, 8)
    result = replay(batch, plan, TICK, FULL)
    assert (result.seconds, result.unwarmed, result.stall_seconds) == (5, 3, 300)
    assert replay(replace(batch, batch_size=None), plan, TICK, FULL).seconds == 204


def test_holes_widen_a_contiguous_decode_until_the_defragmenter_closes_them():
    workload = workload_of([(8000, 1), (100, 20)])  # the second starts in block 64

    def widths(defragments):
        env = {"VLLM_CONTIGUOUS_PA": "true", "VLLM_DEFRAG": defragments}
        plan = plan_for(env=env, extra_args=("--no-async-scheduling",))
        return replay(workload, plan, LAW, FULL).traffic.decode.shapes[:, 2].tolist()

    assert (widths("false"), widths("true")) == ([65], [2])


@pytest.mark.parametrize("engine", ["plugin-0.26", "fork-1.20"])
def test_the_traffic_priced_at_its_buckets_is_the_busy_time(engine):
    plan = plan_for(engine, max_num_seqs=32)
    result = replay(chatty(200), plan, LAW, FULL)
    traffic = result.traffic

    def price(prompts, decodes):
        seconds = [prompt_seconds(LAW, b, q, c * 128) for b, q, c in prompts]
        seconds += [decode_seconds(LAW, b, c * 128) for b, _, c in decodes]
        return np.concatenate([traffic.prompt.counts, traffic.decode.counts]) @ seconds

    padded = price(plan.pad("prompt", traffic.prompt.shapes)[0], plan.pad("decode", traffic.decode.shapes)[0])
    unpadded = price(traffic.prompt.shapes, traffic.decode.shapes)
    assert padded + traffic.fixed_seconds == pytest.approx(result.seconds - result.stall_seconds)
    assert result.padding_share == pytest.approx((padded - unpadded) / result.busy_seconds, rel=1e-4)


@pytest.mark.parametrize("load", [FULL, Load(kind="concurrency", value=8), Load(kind="rate", value=20)])
@pytest.mark.parametrize("engine", ["plugin-0.26", "fork-1.18", "fork-1.20"])
def test_shapes_are_said_to_depend_on_buckets_whenever_they_do(engine, load):
    def steps(step):
        env = {"VLLM_EXPONENTIAL_BUCKETING": "false"}
        env |= {f"VLLM_PROMPT_SEQ_BUCKET_{field}": step for field in ("MIN", "STEP")}
        plan = plan_for(engine, env=env, max_model_len=4096)
        steps = steps_of(replay(chatty(60), plan, LAW, load, keep_steps=True))
        return plan, [step | {"forwards": None} for step in steps]

    (plan, fine), (_, coarse) = steps("128"), steps("1024")
    assert shapes_depend_on_buckets(plan, load) == (load.kind == "rate" or engine == "fork-1.20")
    assert shapes_depend_on_buckets(plan, load) or fine == coarse


def test_small_journals_and_growing_lists_change_nothing(monkeypatch):
    plan = plan_for(bucket_list=((1, 128, 0), (1, 1, 2)), max_num_seqs=4)
    workload, load = chatty(150), Load(kind="rate", value=3)
    roomy = replay(workload, plan, LAW, load).traffic
    monkeypatch.setattr(setup, "JOURNAL_ROWS", 1)
    result = replay(workload, plan, LAW, load, keep_steps=True)
    reference = Reference(workload, plan, LAW, load).run(keep_steps=True)
    assert (steps_of(result), figures_of(result)) == (reference.steps, reference.figures())
    assert result.traffic.decode.counts.tolist() == roomy.decode.counts.tolist()
    assert result.traffic.prompt.shapes.tolist() == roomy.prompt.shapes.tolist()


@pytest.mark.parametrize(
    ("request_", "stated", "load", "message"),
    [
        ((8192, 1), {}, FULL, "no room for output"),
        ((8100, 50), {"kv_blocks": 64}, FULL, "needs 64 KV blocks"),
        ((8000, 50), {"kv_blocks": 64, "engine": "fork-1.20"}, FULL, "needs 63 KV blocks"),
        ((10, 1), {}, OWN_TIMES, "no arrival times"),
        ((10, 1), {}, Load(kind="rate", value=0), "--request-rate"),
        ((10, 1), {}, Load(kind="rate", value=1e-12), "100 years"),
        ((10, 1), {"env": {"VLLM_CONTIGUOUS_PA": "1", "VLLM_DEFRAG_THRESHOLD": "x"}}, FULL, "THRESHOLD"),
    ],
)
def test_what_could_never_finish_is_refused(request_, stated, load, message):
    with pytest.raises(InputError, match=message):
        replay(workload_of([request_]), plan_for(**stated), LAW, load)


def test_a_steps_file_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(InputError, match="Cannot write the steps"):
        write_steps(replay(chatty(2), plan_for(), LAW, FULL, keep_steps=True), tmp_path)
