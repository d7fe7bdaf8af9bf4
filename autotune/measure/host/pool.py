"""Handing out groups of free cards, each to one trial at a time."""

import hashlib
import shutil
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from autotune.core.candidate import Candidate
from autotune.core.errors import InputError
from autotune.core.spec import BenchmarkSettings
from autotune.core.units import format_seconds
from autotune.engine.flags import flag_value, parse_count
from autotune.measure.failure import EngineFailure, Stopped
from autotune.measure.host.cards import MODULE_ID, VISIBLE_MODULES, Card, list_cards
from autotune.measure.host.claims import claim

Cards = tuple[Card, ...]
_POLL_SECONDS = 0.25  # each poll runs hl-smi
_RELEASE_SECONDS = (30.0, 180.0)  # the stall timeout, kept within these


def cards_needed(candidate: Candidate) -> int:
    """Every data-parallel replica on this host has a tensor-parallel group of its own."""
    settings = candidate.settings
    for flag in ("--data-parallel-size-local", "--data-parallel-size"):
        if replicas := flag_value(settings.extra_args, flag):
            return settings.tensor_parallel_size * max(1, parse_count(replicas, flag))
    return settings.tensor_parallel_size


def card_groups(cards: Sequence[Card], size: int) -> list[Cards]:
    """Disjoint groups. Intel wires 0-1, 2-3... and 0-3, 4-7 together, so those are used where they exist."""
    blocks: dict[int, list[Card]] = {}
    for card in cards:
        blocks.setdefault(card.id // size, []).append(card)
    aligned = [tuple(block) for block in blocks.values() if len(block) == size]
    groups = aligned or [
        tuple(cards[first : first + size]) for first in range(0, len(cards) - size + 1, size)
    ]
    # Without module ids the engine picks its own cards, so only one can run at a time.
    return groups if all(card.module_id is not None for card in cards) else groups[:1]


class CardPool:
    """`cards` is empty for the CPU, where a lease holds nothing."""

    def __init__(self, cards: Sequence[Card], env: Mapping[str, str], release_seconds: float) -> None:
        self._cards = cards
        self._env = env
        self._release_seconds = release_seconds
        self._held: set[int] = set()
        self._lock = threading.Lock()
        # Cards are told apart by the hl-smi that lists them, and by their bus.
        self._source = hashlib.sha256(str(shutil.which("hl-smi")).encode()).hexdigest()[:12]

    def slots(self, size: int) -> int:
        return max(1, sum(all(card.free for card in group) for group in card_groups(self._cards, size)))

    @contextmanager
    def lease(self, size: int, stop: threading.Event | None = None) -> Iterator[Cards]:
        """A free group. Waits for other trials without limit, and for other jobs only briefly."""
        if not self._cards:
            yield ()
            return
        groups = card_groups(self._cards, size)
        if not groups:
            raise EngineFailure("device_unavailable", *too_few_cards(len(self._cards), size))
        with ExitStack() as claims:
            deadline = time.monotonic() + self._release_seconds
            while not (group := self._take(groups, claims)):
                if self._held:
                    deadline = time.monotonic() + self._release_seconds
                self._pause(deadline, stop)
            yield group

    def wait_for_release(self, cards: Cards, stop: threading.Event | None = None) -> None:
        """The driver frees a card some time after its process has ended."""
        deadline = time.monotonic() + self._release_seconds
        while cards and not {card.id for card in cards} <= self._free_ids():
            self._pause(deadline, stop)

    def _take(self, groups: list[Cards], claims: ExitStack) -> Cards:
        # Asked before hl-smi is, so that a card given back meanwhile is not judged by a stale answer.
        unheld = [group for group in groups if not any(card.id in self._held for card in group)]
        free = self._free_ids() if unheld else set()
        for group in unheld:
            ids = {card.id for card in group}
            with self._lock, ExitStack() as attempt:
                if ids <= free and not ids & self._held and all(self._claim(card, attempt) for card in group):
                    self._held |= ids
                    attempt.callback(self._held.difference_update, ids)
                    claims.enter_context(attempt.pop_all())
                    return group
        return ()

    def _claim(self, card: Card, claims: ExitStack) -> bool:
        holder = claim(f"card-{self._source}-{card.bus_id[:32]}-{card.id}")
        return bool(holder and claims.enter_context(holder))

    def _free_ids(self) -> set[int]:
        return {card.id for card in list_cards(self._env) if card.free}

    def _pause(self, deadline: float, stop: threading.Event | None) -> None:
        if time.monotonic() > deadline:
            raise EngineFailure(
                "device_unavailable",
                f"No card became free within {format_seconds(self._release_seconds)}.",
                f"See with hl-smi what holds them, or name this job's cards in {VISIBLE_MODULES}.",
            )
        if (stop or threading.Event()).wait(_POLL_SECONDS):
            raise Stopped


def open_pool(candidate: Candidate, bench: BenchmarkSettings) -> CardPool:
    shortest, longest = _RELEASE_SECONDS
    release_seconds = min(max(bench.stall_timeout_seconds, shortest), longest)
    if candidate.settings.device == "cpu":
        return CardPool((), {}, release_seconds)
    cards = list_cards(candidate.env)
    if len(cards) < (size := cards_needed(candidate)):
        raise InputError(*too_few_cards(len(cards), size))
    return CardPool(cards, candidate.env, release_seconds)


def too_few_cards(found: int, size: int) -> tuple[str, str]:
    if not found:
        return (
            "Measuring needs a Gaudi card, and hl-smi lists none for this job.",
            f"Run on a Gaudi host and check {VISIBLE_MODULES}, or use --mode predict or --device cpu.",
        )
    return (
        f"One engine needs {size} cards, and this job has {found}.",
        f"Lower --tensor-parallel-size, or give the job more cards ({VISIBLE_MODULES}, and no {MODULE_ID}).",
    )
