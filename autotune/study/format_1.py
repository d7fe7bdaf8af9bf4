"""From a study's documents of format 1, which held only sentences, to format 2, where each has a code.

The patterns are the wording of release 0.1.0. They stay as they are when today's messages change.
"""

import re
from typing import Any

from autotune.core.formats import Document

_CAVEATS = {
    "calibration_not_applied": "The calibration was not applied",
    "not_modelled": r"Not modelled: (?P<features>.+?)\. ",
    "priced_as_gaudi": "These figures are for a Gaudi 3",
    "priced_as_bf16": r"Quantization (?P<quantization>.+) is priced as BF16",
    "speed_gaudi2": "Speed on Gaudi 2",
    "speed_experts": "Speed of a mixture-of-experts",
    "speed_eager": "Speed under --enforce-eager",
    "speed_small_model": "Speed of a model this small",
    "speed_long_context": "Speed at long context",
    "warmup_uncalibrated": "Warm-up is uncalibrated",
    "warmup_is_cold": "The warm-up is that of a cold start",
    "graph_memory_uncalibrated": "Graph memory is uncalibrated",
    "decode_graphs_dropped": "Some decode graphs do not fit",
    "predicted_error": "(?P<config>.+?): ",
}
_REMARKS = {
    "failed_once": r"One of its \d+ starts ended as (?P<status>\w+)",
    "idle_graphs": r"Its (?P<phase>\w+) graphs buy no throughput",
    "idle_buckets": "At this load the workload uses",
    "slower_at_light_load": "At .+ longer than under the baseline",
    "exact_cache_size": "Under contiguous PA this list",
    "decode_block_limit": "Decode is warmed up to",
    "unwarmable_shapes": r"This release cannot warm \d",
    "spare_graph_reserve": "VLLM_GRAPH_RESERVED_MEM is",
}
_NOTES = {
    "baseline_no_reference": "The baseline .+ relative to it were dropped",
    "no_ranges_pick": "There is no ranges pick",
    "timed_one_batch": "Each start timed one batch",
    "workload_sampled": "Predictions replay a sample|The rates come from a sample",
    "no_bucket_file": "No bucket file was placed",
    "time_limit": "The time limit ended the study",
    "trials_used": "Every engine start is used",
    "throughput_rule_dropped": "No safe config keeps the baseline's throughput",
    "warmup_rule_dropped": r"No safe config for (?P<pick>\S+) starts as quickly",
    "light_load_rule_dropped": r"No safe config for (?P<pick>\S+) is within",
    "comparisons_keep_buckets": "The comparisons keep the buckets",
    "default_targets": "The latency targets are defaults",
    "no_targets": "With no --ttft-p99",
    "spares_unknown": "Spares are unknown",
    "skipped_requests": "Not planned for",
    "stalls_to_compile": r"(?P<config>\S+) stalls to compile",
    "unsafe_config": r"(?P<config>\S+) is unsafe to deploy",
    "workload_repeated": "The workload is too short for a queue",
}
_PATTERNS = {
    "caveats": _CAVEATS,
    "remarks": _REMARKS,
    "notes": _NOTES,
    "checked": {"unchecked": "$", "not_started": ".*It has not run on a card", "started": ".*It ran"},
    "verdict": {
        "no_pick": "No pick",
        "keep_baseline": ".*: keep the baseline",
        "baseline_fails": ".*: the baseline fails",
        "compared": ".*: against the baseline",
    },
    "problem": {"does_not_run": "It does not run", "targets_impossible": "The targets are impossible"},
}
_UNVARIED_KNOBS = {"Shifts nothing:": "ignored", "Held at": "held", "Nothing to tune": "fixed_by_cover"}


def to_format_2(document: Document) -> Document:
    return {key: _upgraded(key, value, document) for key, value in document.items()}


def _upgraded(key: str, value: Any, parent: Document) -> Any:
    if isinstance(value, list):
        return [_upgraded(key, item, parent) for item in value]
    if isinstance(value, str):
        return _message(key, value, parent) if key in _PATTERNS else value
    if not isinstance(value, dict) or key in ("spec", "env"):  # their keys are the user's own names
        return value
    upgrade = {"checks": _check, "knobs": _knob, "findings": _finding, "unsafe": _finding}
    return upgrade.get(key, to_format_2)(value)


def _message(key: str, text: str, parent: Document) -> Document:
    for code, pattern in _PATTERNS[key].items():
        if match := re.match(pattern, text):
            return {"code": code, "text": text, "fields": match.groupdict()}
    for finding in (parent.get("predicted") or parent.get("result") or {}).get("findings", ()):
        if text.startswith(finding["message"]):
            return {"code": "uncoverable", "text": text, "fields": {"finding": finding["code"]}}
    return {"code": "text", "text": text, "fields": {}}


def _check(check: Document) -> Document:
    skipped = check["detail"].startswith("Not checked:")
    status = "skipped" if skipped else "warned" if check["fix"] else "passed"
    return check | {"status": status if check["passed"] else "failed"}


def _knob(knob: Document) -> Document:
    span = knob["summary"].partition(", it shifts ")[0]
    varied = "setting" if span.startswith("Among") else "range" if " under " in span else "placed_buckets"
    code = next((code for start, code in _UNVARIED_KNOBS.items() if span.startswith(start)), varied)
    return knob | {"code": code, "span": span}


def _finding(finding: Document) -> Document:
    examples = (line.partition(": ")[2] for line in finding["evidence"] if " runs unwarmed as " in line)
    return finding | {"trigger": next(examples, "")}
