"""How large a config may be. Sizes are counted before anything is built."""

from autotune.core.errors import InputError

MAX_BUCKETS = 1_000_000
MAX_VALUE = 2**31 - 1


def refuse_too_many(count: int, detail: str = "") -> None:
    if count > MAX_BUCKETS:
        shown = f"{count:,}" if count < 10**60 else "more than 10^60"
        raise InputError(
            f"This config asks for {shown} buckets{detail}; the limit is {MAX_BUCKETS:,}.",
            "Raise the steps or lower the maxima: each bucket costs about a second or more at every start.",
        )


def refuse_too_large(value: int, where: str) -> None:
    if abs(value) > MAX_VALUE:
        raise InputError(f"{where} holds a number above the limit of {MAX_VALUE:,}.", "Lower it.")
