"""Every text that follows the rate and the price, by its slot. templates/capacity.js mirrors this file."""

from collections.abc import Callable, Sequence

from autotune.core.capacity import Count, ReplicaCapacity
from autotune.core.messages.wording import number, plural

HOURS_A_MONTH = 730


def money(amount: float) -> str:
    return f"{amount:,.0f}" if abs(amount) >= 999.995 or not amount else f"{amount:,.2f}"


def _whole(count: float) -> str:
    return f"{count:,.0f}"


def _between(low: float | None, high: float | None, write: Callable[[float], str] = _whole) -> str:
    if low is None or low == high:
        return ""
    return f"{write(low)} or more" if high is None else f"{write(low)} to {write(high)}"


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))


def _speeds(config: ReplicaCapacity) -> tuple[float | None, ...]:
    return config.requests_per_second, config.requests_per_second_high, config.requests_per_second_low


def _cards(count: Count | None) -> int | None:
    return count.cards_with_spares if count else None


def units_of(config: ReplicaCapacity, pooling: bool) -> float:
    """What a request counts for in the cost of a million: its output tokens, or itself."""
    return 1.0 if pooling else config.output_tokens_per_request


def row_texts(config: ReplicaCapacity, rate: float, pooling: bool) -> dict[str, str]:
    expected, low, high = (config.count(rate, speed) for speed in _speeds(config))
    if expected is None:
        return {}

    def ends(field: str, write: Callable[[float], str] = _whole) -> str:
        return _between(getattr(low, field, None), getattr(high, field, None), write)

    price, cards = config.card_price, expected.cards_with_spares
    each, unit = (1, "card-hours") if price is None else (price, "")
    write = _whole if price is None else money
    per_million = 1e6 / (rate * units_of(config, pooling) * 3600)
    nodes, likely = ends("nodes") or _whole(expected.nodes), ends("cards_with_spares")
    monthly = ends("cards_with_spares", lambda count: write(count * each * HOURS_A_MONTH))
    return {
        "replicas": _whole(expected.replicas),
        "replicas-more": ends("replicas"),
        "spares": _whole(expected.spares or 0),
        "cards": _whole(cards),
        "cards-more": _lines(likely, f"{nodes} node{'' if nodes == '1' else 's'}"),
        "month": write(cards * each * HOURS_A_MONTH),
        "month-more": _lines(unit, monthly),
        "million": number(cards * per_million * each),
        "million-more": _lines(unit, ends("cards_with_spares", lambda n: number(n * per_million * each))),
        "card-count": plural(cards, "card"),
        "card-range": f"Likely {likely}." if likely else "",
        "month-range": f"Likely {monthly}." if monthly else "",
        "month-unit": f"{unit} a month".strip(),
    }


def saving_texts(
    pick: ReplicaCapacity, baseline: ReplicaCapacity, rate: float, gain_ends: Sequence[float]
) -> dict[str, str]:
    """A card that is faster than predicted is so for both. `gain_ends` scale the pick's speed alone."""
    saved = []
    for factor in (1, *gain_ends):
        for own, other in zip(_speeds(pick), _speeds(baseline), strict=True):
            after, before = _cards(pick.count(rate, (own or 0) * factor)), _cards(baseline.count(rate, other))
            saved += [before - after] if after and before else []
    price = pick.card_price

    def amount(cards: float) -> str:
        text = _whole(abs(cards)) if price is None else money(abs(cards) * price * HOURS_A_MONTH)
        return "\N{MINUS SIGN}" * (cards < 0) + text

    likely = _between(min(saved), max(saved), amount)
    cards = f"{plural(abs(saved[0]), 'card')} {'fewer' if saved[0] > 0 else 'more'}."
    return {
        "saving": amount(saved[0]),
        "saving-unit": "a month" if price is not None else "card" if abs(saved[0]) == 1 else "cards",
        "saving-range": f"Likely {likely}." if likely else "",
        "saving-more": "Both need as many cards at this rate."
        if not saved[0]
        else "Type a price to see the money."
        if price is None
        else cards,
    }
