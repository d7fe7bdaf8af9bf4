"""What saved /metrics pages of vLLM say about requests, and about the server."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from autotune.workload.readers.source import Source

_SAMPLE = re.compile(r"\b(vllm[:_]\w+|process_start_time_seconds)(?:\{(.*)\})?[ \t]+(\S+)")
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
_PAGE = re.compile(r"^# (?:HELP|TYPE) [\w:]+ |\bvllm[:_]\w+\{\w+=\"|^vllm:\w+ \d", re.MULTILINE)
_HISTOGRAMS = {"request_prompt_tokens": "prompt", "request_generation_tokens": "output"}
_COUNTERS = {
    "request_prompt_tokens_sum": "prompt_sum",
    "request_generation_tokens_sum": "output_sum",
    "prefix_cache_hits": "hits",
    "prefix_cache_queries": "queries",
    "prefix_cache_hit_rate": "hit_rate",  # the V0 engine has this gauge instead of the counters
    "request_success": "finished",
    "prompt_tokens": "prompt_tokens",
    "num_requests_running": "in_flight",
    "num_requests_waiting": "in_flight",
}
BIRTHS = ("request_prompt_tokens_created", "process_start_time_seconds")
CACHE_CONFIG = "cache_config_info"
_FAILURES = ("abort", "error")

Labels = tuple[tuple[str, str], ...]


@dataclass
class Scrape:
    """One page. Histograms are kept apart by their labels, since each model has its own bins."""

    cumulative: dict[tuple[str, Labels], dict[float, float]] = field(default_factory=dict)
    totals: dict[str, float] = field(default_factory=dict)
    births: set[tuple[Labels, float]] = field(default_factory=set)
    models: set[str] = field(default_factory=set)
    cache_configs: list[dict[str, str]] = field(default_factory=list)  # one for each engine of the server
    place: str = ""

    @property
    def max_model_len(self) -> int | None:
        """Newer releases give the cache both in tokens, rounded down, and in requests of that length."""
        try:
            config = self.cache_configs[0]
            length = int(config["kv_cache_size_tokens"]) / float(config["kv_cache_max_concurrency"])
            return math.ceil(length - 1e-6) if length > 1 else None
        except (LookupError, ValueError, ArithmeticError):
            return None

    def bins(self, side: str) -> Counter[tuple[int, float]]:
        """Requests by (lower edge, upper edge]."""
        bins: Counter[tuple[int, float]] = Counter()
        for (histogram, _), counts in self.cumulative.items():
            edge, below = 0.0, 0.0
            for upper in sorted(counts) if histogram == side else ():
                bins[int(edge), upper] += max(0, round(counts[upper] - below))
                edge, below = upper, max(below, counts[upper])
        return +bins

    @property
    def complete(self) -> bool:
        sides = {side for side, _ in self.cumulative}
        return len(sides) == 2 and all(math.inf in counts for counts in self.cumulative.values())


def looks_like_scrape(head: str) -> bool:
    return bool(_PAGE.search(head)) and not head.lstrip().startswith("{")


def read_scrapes(source: Source) -> list[Scrape]:
    return scrapes_in(source.lines(), source.name)


def scrapes_in(lines: Iterable[str], place: str) -> list[Scrape]:
    """A series that comes again starts the next pod's page."""
    scrapes = [Scrape(place=place)]
    seen: set[tuple[str, Labels]] = set()
    for name, labels, value in samples_in(lines):
        if (name, labels) in seen:
            scrapes.append(Scrape(place=f"{place}, page {len(scrapes) + 1}"))
            seen = set()
        seen.add((name, labels))
        note_sample(scrapes[-1], name, dict(labels), value)
    return scrapes


def short_name(metric: str) -> str:
    """The same in every release, and whether or not a collector replaced the colon."""
    return re.sub(r"^vllm[:_](?:gpu_)?|_total$", "", metric)


def samples_in(lines: Iterable[str]) -> Iterator[tuple[str, Labels, float]]:
    for line in lines:
        sample = None if line.startswith("#") else _SAMPLE.search(line[:4096])
        if not sample:
            continue
        try:
            value = float(sample[3])
        except ValueError:
            continue
        if math.isfinite(value) and value >= 0:
            yield short_name(sample[1]), tuple(sorted(_LABEL.findall(sample[2] or ""))), value


def note_sample(scrape: Scrape, name: str, labels: dict[str, str], value: float) -> None:
    edge = labels.pop("le", "")
    side = _HISTOGRAMS.get(name.removesuffix("_bucket"))
    if side and re.fullmatch(r"\+?Inf|\d+(?:\.\d*)?(?:e\+?\d+)?", edge):
        scrape.cumulative.setdefault((side, tuple(labels.items())), {})[float(edge)] = value
        scrape.models.add(labels.get("model_name", ""))
    elif name == CACHE_CONFIG:
        scrape.cache_configs.append(labels)
    elif name in BIRTHS:
        scrape.births.add((tuple(labels.items()), value))
    elif name in _COUNTERS:
        total = "failed" if labels.get("finished_reason") in _FAILURES else _COUNTERS[name]
        scrape.totals[total] = scrape.totals.get(total, 0.0) + value
