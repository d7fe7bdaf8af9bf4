"""One card's memory as a bar for each config."""

from dataclasses import dataclass

from autotune.core.result import Result, Source
from autotune.report.entries import Entries, Entry

_ROUNDING_GIB = 0.05  # what rounding in a log can leave over


@dataclass(frozen=True)
class Part:
    kind: str  # a CSS class
    label: str
    gib: float | None
    source: Source


@dataclass(frozen=True)
class MemoryBar:
    entry: Entry
    parts: tuple[Part, ...]
    total: float | None
    overrun: float  # graph memory beyond its reserve

    @property
    def width(self) -> float:
        return max(self.total or 0, sum(part.gib or 0 for part in self.parts))

    @property
    def source(self) -> Source | None:
        """The source of every part, if they share one."""
        found = {part.source for part in self.parts if part.gib is not None}
        return found.pop() if len(found) == 1 else None


def memory_bars(entries: Entries) -> list[MemoryBar]:
    bars = []
    for entry in (*entries.pair, *entries.named):
        known = [r for r in entry.results if r.ok and (r.memory.weights or r.memory.kv_cache)]
        if entry.result.ok and known:
            bars.append(_bar(entry, known[0]))
    return bars


def _bar(entry: Entry, result: Result) -> MemoryBar:
    memory, source, graphs = result.memory, result.source_of("memory"), result.graph_memory_gib
    parts = [
        Part("weights", "Weights", memory.weights, source),
        Part("cache", "KV cache", memory.kv_cache, source),
        Part("graphs", "Graphs", graphs, result.source_of("graph_memory_gib")),
    ]
    overrun = 0.0
    if memory.graph_reserve is not None and graphs is None:
        parts.append(Part("reserve", "Graph reserve", memory.graph_reserve, source))
    elif memory.graph_reserve is not None and graphs is not None:
        overrun = max(graphs - memory.graph_reserve, 0)
        parts.append(Part("reserve", "Unused graph reserve", max(memory.graph_reserve - graphs, 0), source))
    # Graphs that outgrow their reserve take from the margin.
    parts.append(
        Part("margin", "Margin", None if memory.margin is None else max(memory.margin - overrun, 0), source)
    )
    rest = (memory.total or 0) - sum(part.gib or 0 for part in parts)
    if rest > _ROUNDING_GIB:
        complete = all(part.gib is not None for part in parts)
        parts.append(Part("rest", "Other engine use" if complete else "Not accounted for", rest, source))
    return MemoryBar(entry, tuple(parts), memory.total, overrun if overrun > _ROUNDING_GIB else 0.0)
