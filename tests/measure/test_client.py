"""The load client against a small server in this process, and the prompts that it sends."""

import asyncio
import json

import numpy as np
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from hypothesis import given
from hypothesis import strategies as st

from autotune.core.traffic import Load, Prefixes, Workload
from autotune.measure.benchmarks.client import Answer, Client, RequestFailed, streaming_request
from autotune.measure.benchmarks.prompts import prompts_for
from autotune.measure.benchmarks.timings import load_point, stall_seconds

TOKEN = {"choices": [{"text": "a", "finish_reason": None}]}
LAST = {"choices": [{"text": "b", "finish_reason": "length"}]}
REQUEST = streaming_request("model", [1, 2], output_tokens=3)


def usage(tokens):
    return {"choices": [], "usage": {"completion_tokens": tokens}}


def talk(events, send):
    """The client's answers, and the most requests that the server had at once."""
    in_flight = [0]

    async def complete(request):
        response = web.StreamResponse()
        await response.prepare(request)
        in_flight.append(in_flight[-1] + 1)
        await asyncio.sleep(0.05)
        in_flight.append(in_flight[-1] - 1)
        for event in events:
            await response.write(f"data: {json.dumps(event)}\n\n".encode())
        return response

    async def main():
        app = web.Application()
        app.router.add_post("/v1/completions", complete)
        async with TestServer(app, host="127.0.0.1") as server:
            client = Client(f"http://127.0.0.1:{server.port}", {}, lambda now: None)
            await send(client)
            return client.answers

    return asyncio.run(main()), max(in_flight)


def test_a_fixed_concurrency_is_kept_and_tokens_are_counted_by_usage():
    answers, most = talk([TOKEN, LAST, usage(3)], lambda client: client.in_turn([REQUEST] * 7, 3))
    assert most == 3 and [answer.output_tokens for answer in answers] == [3] * 7
    assert all(answer.first_token - answer.sent >= 0.05 for answer in answers)


def test_requests_are_sent_at_their_times_without_waiting_for_answers():
    answers, most = talk([LAST], lambda client: client.on_schedule([REQUEST] * 3, [0, 0, 0.3]))
    sent = sorted(answer.sent for answer in answers)
    assert most >= 2 and sent[2] - sent[0] > 0.2


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([TOKEN, LAST, usage(2)], "2 of its 3"),
        ([TOKEN], "1 of its 3"),
        ([usage(3)], "0 of its 3"),
        ([TOKEN, {"error": {"message": "engine dead"}}], "engine dead"),
        ([{"object": "error", "message": "too long"}], "too long"),
        ([{"choices": "none"}], "none"),
    ],
)
def test_a_short_or_failed_stream_is_never_averaged_away(events, message):
    with pytest.raises(RequestFailed, match=message):
        talk(events, lambda client: client.in_turn([REQUEST] * 2, 2))


def test_figures_follow_the_definitions_of_vllm_bench_serve():
    point = load_point(Load(), "measured", [Answer(10, 11, 15, 5), Answer(12, 15, 15, 1)])
    assert (point.output_tokens_per_second, point.requests_per_second) == (6 / 5, 2 / 5)
    assert (point.ttft_ms.mean, point.tpot_ms.mean) == (2000, 1000)


def test_a_stall_is_the_longest_silence_with_a_request_waiting():
    answers = [Answer(0, 0.1, 3.2, 3), Answer(60, 62, 62.1, 2)]
    times = [0.1, 3.1, 3.2, 62, 62.1]
    assert [stall_seconds(answers, times, compiles) for compiles in range(3)] == pytest.approx([0, 3, 5])


@given(st.lists(st.integers(1, 300), min_size=1, max_size=8), st.integers(2, 200_000), st.integers(-5, 5))
def test_prompts_have_exact_lengths_within_the_vocabulary_and_repeat(lengths, vocab, seed):
    workload = Workload("w", np.array(lengths), np.ones(len(lengths), np.int64))
    prompts = list(prompts_for(workload, vocab, seed))
    assert [len(prompt) for prompt in prompts] == lengths
    assert all(0 <= token < vocab for prompt in prompts for token in prompt)
    assert prompts == list(prompts_for(workload, vocab, seed))


def test_prefixes_are_shared_within_a_probe_and_never_between_probes():
    prefixes = Prefixes(offsets=np.array([0, 2, 4, 6]), ids=np.array([0, 1, 0, 2, 0, 1]), chunk_tokens=16)
    workload = Workload("w", np.array([40, 40, 20]), np.ones(3, np.int64), prefixes=prefixes)
    first, branch, short = prompts_for(workload, 50000, 0, salt=1)
    assert first[:16] == branch[:16] and first[16] != branch[16] and first[:20] == short
    assert not {prompt[0] for prompt in prompts_for(workload, 50000, 0, salt=2)} & {first[0]}
