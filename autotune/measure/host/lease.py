"""Making an engine take the cards that it was leased, and seeing whether it did."""

from collections.abc import Sequence

from autotune.measure.failure import EngineFailure
from autotune.measure.host.cards import MODULE_ID, VISIBLE_MODULES, Card, name_modules


def lease_env(leased: Sequence[Card]) -> dict[str, str]:
    """The bridge takes a card by id only from HLS_MODULE_ID. It derives that from the visible modules for
    each of several ranks, but a lone rank without it takes any free card of the host."""
    if not leased or any(card.module_id is None for card in leased):
        return {}
    modules = ",".join(str(card.id) for card in leased)
    return {VISIBLE_MODULES: modules} | ({MODULE_ID: modules} if len(leased) == 1 else {})


def wrong_cards(leased: Sequence[Card], host: Sequence[Card]) -> EngineFailure | None:
    """`host` is what hl-smi lists while the engine holds its cache.

    A busy card may be anyone's, so only a leased one that stayed idle is evidence, and only where
    another shows that hl-smi can see memory in use at all.
    """
    ids = {card.id for card in leased}
    idle = [card for card in host if card.id in ids and card.free and card.used_mib is not None]
    busy = [card for card in host if card.id not in ids and not card.free]
    if not (lease_env(leased) and idle and busy):
        return None
    return EngineFailure(
        "not_applied",
        f"The engine took another card than it was given, perhaps another job's: it is loaded, yet "
        f"{name_modules(idle)} stayed idle (in use: {name_modules(busy)}).",
        f"A wrapper around vllm must pass on {MODULE_ID} and {VISIBLE_MODULES}. If it does, run in a "
        "container that mounts only the cards of one trial (HABANA_VISIBLE_DEVICES).",
    )
