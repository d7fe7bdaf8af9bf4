"""Newer releases, other model families, and the arguments that a log gives back."""

import json

import pytest

from autotune.logs.release import identify
from autotune.logs.setup import setup_from_start
from tests.logs.lines import at, banner, finished, generated, memory, only_start
from tests.logs.test_findings import findings
from tests.logs.test_known_causes import bucket_lines

HYBRID = at(
    2, "Setting attention block size to 896 tokens to ensure that attention page size is >= mamba page size."
)


@pytest.mark.parametrize("minor", [30, 33, 34])
def test_a_newer_release_keeps_its_name_whatever_its_buckets(minor):
    cache = at(
        20, "HPU KV cache size: 512,000 tokens, Maximum concurrency for 4,096 tokens per request: 125.00x"
    )
    flags = at(3, "    prefix_caching: True") + at(3, "    enable_prefix_caching: False")
    start = only_start(banner(version=f"0.{minor}.0") + flags + cache + generated("decode", [(1, 1, 7)]))
    settings = setup_from_start(start).settings
    assert (settings["engine"], settings["kv_blocks"]) == (f"plugin-0.{minor}", 4000)
    assert settings["enable_prefix_caching"] is False and not identify(start).overrules_banner


def test_a_hybrids_cache_is_counted_in_its_own_blocks_and_never_from_its_tokens():
    text = banner() + HYBRID + at(20, "GPU KV cache size: 120,490 tokens")
    assert "kv_blocks" not in setup_from_start(only_start(text)).settings
    start = only_start(text + memory(blocks=353))
    assert (start.kv_blocks, start.kv_block_tokens, start.model_kinds) == (353, 896, ("hybrid",))
    assert "unmodelled_features" not in findings(text)


def test_the_towers_warmup_is_itemised():
    tower = bucket_lines("Graph/Multimodal(image)", [1, 2], 2, begin=30)
    start = only_start(
        banner() + memory() + tower + bucket_lines("Decode", [1], 1, begin=60) + finished(100, 70)
    )
    assert (start.timeline["tower warm-up"], start.model_kinds, start.features) == (30, ("multimodal",), ())


def test_every_argument_of_the_log_is_kept_or_named():
    printed = (
        "{'model_tag': 'a/b', 'port': 8080, 'api_key': ['Zq7planted9'], 'served_model_name': ['x', 'y, z'], "
        "'enable_auto_tool_choice': True, 'tool_call_parser': 'hermes', 'trust_remote_code': True, "
        "'async_scheduling': False, 'max_num_seqs': 4, 'enforce_eager': True, 'hf_token': '***', "
        "'compilation_config': {'mode': <Mode.NONE: 0>}, "
        "'kv_transfer_config': KVTransferConfig(kv_connector='N', engine_id='f00', kv_rank=None)}"
    )
    start = only_start(at(0, f"non-default args: {printed}") + banner())
    inputs = setup_from_start(start)
    assert inputs.settings["extra_args"] == (
        *("--enforce-eager", "--port", "8080", "--served-model-name", "x", "y, z"),
        *("--enable-auto-tool-choice", "--tool-call-parser", "hermes", "--trust-remote-code"),
        *("--no-async-scheduling", "--kv-transfer-config", json.dumps({"kv_connector": "N"})),
    )
    assert inputs.secrets == {"VLLM_API_KEY": "Zq7planted9"}
    assert "Zq7planted9" not in repr(start) + start.model_dump_json()
    assert any(
        note.code == "log_arguments_left_out" and "--compilation-config" in note for note in inputs.notes
    )


def test_a_line_of_all_arguments_gives_only_those_that_were_set():
    printed = "host=None, port=80, tool_call_parser='pythonic', swap_space=4, block_size=128"
    inputs = setup_from_start(only_start(at(0, f"args: Namespace({printed})")))
    assert inputs.settings["extra_args"] == ("--port", "80", "--tool-call-parser", "pythonic")
