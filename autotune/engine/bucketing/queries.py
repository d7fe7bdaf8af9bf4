"""A user's question about one shape, such as prompt:1,300,0."""

import re
from typing import Any, NamedTuple

import numpy as np

from autotune.core.candidate import Bucket, Phase
from autotune.core.errors import InputError
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.wording import as_printed

_QUERY = re.compile(r"(prompt|decode)\s*[:=]\s*[(\[]?\s*(\d{1,9}(?:\s*[,x ]\s*\d{1,9}){1,2})\s*[)\]]?")


class Query(NamedTuple):
    phase: Phase
    shape: Bucket


def parse_query(text: str) -> Query:
    """Two numbers are (batch size, tokens) for a prompt and (batch size, blocks) for a decode."""
    match = _QUERY.fullmatch(text.strip().lower())
    numbers = [int(number) for number in re.findall(r"\d+", match[2])] if match else []
    phase: Phase = "prompt" if match and match[1] == "prompt" else "decode"
    if len(numbers) == 2:
        numbers.insert(*((2, 0) if phase == "prompt" else (1, 1)))
    if not numbers or 0 in numbers[:2] or (phase == "decode" and numbers[1] != 1):
        raise InputError(
            f"--lookup {text!r} is not a shape.",
            "Write prompt:BATCH,TOKENS,CONTEXT_BLOCKS or decode:BATCH,1,BLOCKS, such as prompt:1,300,0.",
        )
    return Query(phase, (numbers[0], numbers[1], numbers[2]))


def answer(plan: BucketPlan, query: Query) -> dict[str, Any]:
    """The engine's own answer, then what really happens to such a step."""
    phase, shape = query
    bucket, listed = plan.lookup(phase, shape)
    runs, warmed = plan.pad(phase, np.array([shape], dtype=np.int64))
    return {
        "phase": phase,
        "shape": as_printed(plan.release, phase, shape),
        "bucket": as_printed(plan.release, phase, bucket),
        "warmed": listed,
        "runs_as": as_printed(plan.release, phase, runs[0]),
        "compiles_under_traffic": not warmed[0],
    }
