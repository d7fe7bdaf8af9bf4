"""The Gaudi cards that this job may use, as `hl-smi` lists them."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from autotune.measure.host.programs import ask

VISIBLE_MODULES = "HABANA_VISIBLE_MODULES"
MODULE_ID = "HLS_MODULE_ID"
Gaudi = Literal["gaudi2", "gaudi3"]

# hl-smi refuses a whole query for one field that it does not know, so ask for less each time.
_QUERIES = (
    "index,module_id,name,bus_id,memory.total,memory.used,driver_version",
    "index,module_id,name,memory.total,memory.used",
    "index,module_id,memory.used",
    "index,module_id",
)
_IDLE_MIB = 2048  # the driver itself holds about 768 MiB
_BY_NAME: dict[str, Gaudi] = {r"HL-?2[28]\d|gaudi.?2": "gaudi2", r"HL-?3\d\d|gaudi.?3": "gaudi3"}
_BY_GIB: dict[int, Gaudi] = {96: "gaudi2", 128: "gaudi3"}


@dataclass(frozen=True)
class Card:
    index: int
    module_id: int | None = None  # some virtual machines report none
    name: str = ""
    bus_id: str = ""
    total_mib: float | None = None
    used_mib: float | None = None
    driver: str = ""

    @property
    def id(self) -> int:
        return self.index if self.module_id is None else self.module_id

    @property
    def free(self) -> bool:
        return self.used_mib is None or self.used_mib <= _IDLE_MIB

    @property
    def device(self) -> Gaudi | None:
        for pattern, device in _BY_NAME.items():
            if re.search(pattern, self.name, re.IGNORECASE):
                return device
        return _BY_GIB.get(round((self.total_mib or 0) / 1024))


def list_cards(env: Mapping[str, str] | None = None) -> list[Card]:
    """This job's cards, by id. `env` can narrow what the inherited variables name, never widen it."""
    return [card for card in host_cards() if _is_visible(card, os.environ) and _is_visible(card, env or {})]


def host_cards() -> list[Card]:
    """Every card that hl-smi lists, also those of other jobs."""
    for query in _QUERIES:
        if (ran := ask("hl-smi", "-Q", query, "-f", "csv")) is None:
            return []
        if ran.returncode == 0 and (cards := parse_cards(ran.stdout, query.split(","))):
            return cards
    return []


def name_modules(cards: Sequence[Card]) -> str:
    return f"module{'s' if len(cards) > 1 else ''} {', '.join(str(card.id) for card in cards)}"


def detect_device() -> Gaudi | None:
    return next((card.device for card in list_cards() if card.device), None)


def parse_cards(text: str, fields: list[str]) -> list[Card]:
    """Columns are those of the header, or `fields` where there is none."""
    cards = {}
    for line in text.splitlines():
        cells = [cell.strip() for cell in line.split(",")]
        names = [cell.split("[")[0].strip().lower() for cell in cells]
        if "index" in names or "module_id" in names:
            fields = names
            continue
        row = dict(zip(fields, cells, strict=False))
        index, module = row.get("index", row.get("module_id", "")), row.get("module_id", "")
        if index.isdecimal():
            cards[int(index)] = Card(
                index=int(index),
                module_id=int(module) if module.isdecimal() else None,
                name=row.get("name", ""),
                bus_id=row.get("bus_id", ""),
                total_mib=_mib(row.get("memory.total", "")),
                used_mib=_mib(row.get("memory.used", "")),
                driver=row.get("driver_version", ""),
            )
    return sorted(cards.values(), key=lambda card: card.id)


def _mib(cell: str) -> float | None:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:Mi?B)?", cell)
    return float(match[1]) if match else None


def _is_visible(card: Card, env: Mapping[str, str]) -> bool:
    lists = (env.get(VISIBLE_MODULES, "all").strip().lower(), env.get(MODULE_ID, "").strip() or "all")
    return all(given == "all" or card.id in map(int, re.findall(r"(?<![-\d])\d+", given)) for given in lists)
