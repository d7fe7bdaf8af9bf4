"""The values of `autotune plan`'s options, as people write them."""

from autotune.core.errors import InputError


def parse_names(values: list[str] | None) -> list[str]:
    return [item.lower() for item in _items(values)]


def parse_sizes(values: list[str] | None) -> list[int]:
    try:
        return [int(item) for item in _items(values)]
    except ValueError as error:
        raise InputError(
            f"--tensor-parallel-size {','.join(_items(values))!r} is not a list of whole numbers.",
            "Write it like 1,2,4.",
        ) from error


def parse_prices(values: list[str] | None) -> float | dict[str, float] | None:
    items = _items(values)
    try:
        if len(items) == 1 and "=" not in items[0]:
            return float(items[0])
        return {
            name.strip().lower(): float(price) for name, price in (item.split("=") for item in items)
        } or None
    except ValueError as error:
        raise InputError(
            f"--card-price {','.join(items)!r} is not a price.",
            "Write one number with a decimal point and no currency, like 1.5, or gaudi2=1,gaudi3=1.5.",
        ) from error


def _items(values: list[str] | None) -> list[str]:
    return [item.strip() for value in values or [] for item in value.split(",") if item.strip()]
