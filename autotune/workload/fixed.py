"""The one shape of vLLM's latency benchmark."""

import numpy as np

from autotune.core.errors import InputError
from autotune.core.traffic import Workload
from autotune.workload.limits import MAX_BATCH_SIZE, MAX_TOKENS


def fixed_workload(input_len: int, output_len: int, batch_size: int) -> Workload:
    """One batch of equal requests."""
    for flag, value, limit in (
        ("--input-len", input_len, MAX_TOKENS),
        ("--output-len", output_len, MAX_TOKENS),
        ("--batch-size", batch_size, MAX_BATCH_SIZE),
    ):
        if not 1 <= value <= limit:
            raise InputError(f"{flag} is {value}.", f"Give a whole number from 1 to {limit:,}.")
    return Workload(
        name=f"{input_len} in, {output_len} out, batch {batch_size}",
        prompt_tokens=np.full(batch_size, input_len, dtype=np.int64),
        output_tokens=np.full(batch_size, output_len, dtype=np.int64),
        batch_size=batch_size,
    )
