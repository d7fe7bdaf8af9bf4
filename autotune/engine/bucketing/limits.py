"""How large and how small a config may be. Sizes are counted before anything is built."""

from collections.abc import Mapping, Sequence

from autotune.core.errors import InputError
from autotune.engine.variables import range_variable

MAX_BUCKETS = 1_000_000  # at a second each, warm-up would take over ten days
MAX_VALUE = 2**31 - 1  # so that the product of two fits an int64
# Later plugin code caps decode buckets at this many caches, because larger ones ran out of memory.
CACHES_THAT_FIT = 3
# fork-1.17 warms every batch size with every length. Its default top bucket is 64 x 1024 tokens.
UNFILTERED_TOKENS_THAT_FIT = 65_536


def refuse_too_many(count: int, detail: str = "") -> None:
    if count > MAX_BUCKETS:
        shown = f"{count:,}" if count < 10**60 else "more than 10^60"
        raise InputError(
            f"This config asks for {shown} buckets{detail}; the limit is {MAX_BUCKETS:,}.",
            "Raise the steps or lower the maxima: each bucket costs about a second or more at every start.",
        )


def refuse_empty(ranges: Mapping[str, Sequence[int]], axes: Mapping[str, Sequence[int]]) -> None:
    for dimension, values in axes.items():
        if not values:
            low, step, high = ranges[dimension][:3]
            raise InputError(
                f"{range_variable(dimension, '*')} gives no value: no multiple of the step {step} lies "
                f"between {low} and {high}, so the engine would not start.",
                "Make the maximum a multiple of the step.",
            )


def refuse_too_large(value: int, where: str) -> None:
    if abs(value) > MAX_VALUE:
        raise InputError(f"{where} holds a number above the limit of {MAX_VALUE:,}.", "Lower it.")
