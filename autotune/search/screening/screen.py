"""Screening: every setting and strategy that the study allows, searched on predictions alone."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from autotune.core.candidate import Candidate, Strategy
from autotune.core.errors import InputError
from autotune.core.spec import Spec
from autotune.engine.releases import get_release
from autotune.engine.variables import GRAPH_RESERVE, graph_reserve_share
from autotune.predict.predictor import Predictor
from autotune.search.screening.fronts import PhaseFronts, placed_family, searched_family
from autotune.search.screening.histogram import light_concurrencies
from autotune.search.screening.variants import EngineVariant, bases

_PEAK_MARGIN, _PEAK_MARGIN_GIB = 1.25, 0.5  # no log shows the compile peak, so it gets room
_LARGEST_RESERVE = 0.7
_AFTER_OUT_OF_MEMORY = 0.1
_CACHE_DOUBT = {True: 1.01, False: 1.08}  # by whether the cache size has been seen


@dataclass(frozen=True)
class Knowledge:
    """What real starts have shown, as far as it changes which configs are worth listing."""

    cache_seen: bool = False
    speed_seen: bool = False
    can_stress: bool = False  # a start can prove a lower graph reserve
    ran_out_of_memory: bool = False


def strategies_of(spec: Spec) -> list[Strategy]:
    known = get_release(spec.baseline.settings.engine).strategies
    # A list placed for the wrong bucket rules would be neither safe nor fast.
    return [
        each for each in spec.space.strategies if each in known and not (each == "file" and spec.unmodelled)
    ]


def screen(
    predictor: Predictor,
    spec: Spec,
    knowledge: Knowledge,
    effort: float = 1.0,
    say: Callable[[str], object] = str,
) -> list[PhaseFronts]:
    concurrencies = light_concurrencies(predictor.workload, spec.baseline.settings.max_num_seqs)
    settings = [
        EngineVariant(predictor, base, concurrencies, spec.seed) for base in bases(spec.baseline, spec.space)
    ]
    effort /= math.sqrt(len(settings))
    families = []
    for setting in filter(_can_start, settings):
        found = _families(setting, spec, knowledge, effort, say)
        if found and (share := _better_reserve(found, knowledge)):
            base = setting.base.but(env=setting.base.env | {GRAPH_RESERVE: f"{share:.2f}"})
            if _can_start(resized := EngineVariant(predictor, base, concurrencies, spec.seed)):
                found += _families(resized, spec, knowledge, effort / 2, say)
        families += found
    return families


def _can_start(setting: EngineVariant) -> bool:
    try:
        return setting.whole.busy_seconds > 0
    except InputError:
        return False


def _families(
    setting: EngineVariant, spec: Spec, knowledge: Knowledge, effort: float, say: Callable[[str], object]
) -> list[PhaseFronts]:
    pinned = setting.base.settings.kv_blocks is not None
    headroom = _CACHE_DOUBT[knowledge.cache_seen or pinned]
    found = []
    for strategy in strategies_of(spec):
        if strategy != "file":
            say(f"searching {strategy} ranges")
            found.append(searched_family(setting, spec, strategy, headroom, effort))
        elif pinned or knowledge.cache_seen or not setting.plan.contiguous_pa:
            # Under contiguous PA a file's top bucket must equal the cache size, so a guess will not do.
            say("placing buckets")
            found.append(placed_family(setting, spec, headroom))
    return [family for family in found if family]


def _better_reserve(families: list[PhaseFronts], knowledge: Knowledge) -> float | None:
    """A larger reserve where warm-up would not fit, or a smaller one where the cache limits throughput."""
    family = min(families, key=lambda each: each.decode[0].graph_memory_gib)
    setting = family.setting
    typical = family.candidate(len(family.prompt) // 2, len(family.decode) // 2)
    present, needed = graph_reserve_share(typical), needed_reserve(setting.predictor, typical)
    if not present:
        return None
    if knowledge.ran_out_of_memory or not all(
        each.prompt[0].fits and each.decode[0].fits for each in families
    ):
        raised = min(max(needed, present + _AFTER_OUT_OF_MEMORY), _LARGEST_RESERVE)
        return raised if raised > present else None
    cache_is_full = (
        setting.whole.preemptions or setting.whole.peak_decode_blocks > 0.9 * setting.plan.kv_blocks
    )
    resizable = knowledge.can_stress and knowledge.cache_seen and setting.base.settings.kv_blocks is None
    return needed if resizable and cache_is_full and needed < present - 0.02 else None


def needed_reserve(predictor: Predictor, candidate: Candidate) -> float:
    """The share that holds the graphs and the compile peak, with a margin, rounded up to a percent."""
    memory, peak = predictor.memory(candidate), predictor.startup(predictor.plan(candidate)).peak_memory_gib
    usable = (memory.kv_cache or 0) + (memory.graph_reserve or 0)
    return math.ceil(100 * (_PEAK_MARGIN * peak + _PEAK_MARGIN_GIB) / usable) / 100
