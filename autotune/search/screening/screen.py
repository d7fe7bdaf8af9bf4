"""Screening: every engine variant and strategy that the study allows, searched on predictions alone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from autotune.core.candidate import Candidate, Strategy
from autotune.core.errors import InputError
from autotune.core.spec import Budgets, Spec
from autotune.engine.coverage.configure import with_bucket_list
from autotune.engine.coverage.guards import guard_buckets
from autotune.engine.memory import blocks_override, states_cache_size
from autotune.engine.releases import get_release
from autotune.engine.variables import graph_reserve_share
from autotune.predict.predictor import Predictor
from autotune.search.joint.optimize import TRIALS, JointFinds, JointSearch, Params, joint_sampler
from autotune.search.joint.settings import SettingSpace
from autotune.search.screening.fronts import PhaseFronts, placed_fronts, searched_fronts
from autotune.search.screening.settings import LARGEST_RESERVE, RESERVE, with_settings
from autotune.search.screening.variants import EngineVariant, bases
from autotune.workload.select import sample

_PEAK_MARGIN, _PEAK_MARGIN_GIB = 1.25, 0.5  # no log shows the compile peak, so it gets room
_JOINT_REQUESTS = 4000  # each setting that Optuna tries replays these; the finalists replay them all
_FEWEST_JOINT_TRIALS = 60
_BESIDE_PAD = 0.5  # of the effort for other ranges: where pad covers, it mostly wins
_AFTER_OUT_OF_MEMORY = 0.1  # the least raise: the default reserve of recent releases
SMALLEST_RESERVE_CUT = 0.02  # less frees too little cache to pay for a stress run
_FULL_CACHE = 0.9  # a replay that peaks above this share would be preempted by slightly longer requests
# By whether the cache size has been seen: room for a restart's jitter, or for the memory model's error.
_CACHE_HEADROOM = {True: 1.01, False: 1.08}


@dataclass(frozen=True)
class TrialFacts:
    """What trials have shown, as far as it changes which configs are worth listing."""

    cache_seen: bool = False
    speed_seen: bool = False  # read by no rule: it makes the first calibration screen again
    can_stress: bool = False  # a trial can prove a lower graph reserve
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
    facts: TrialFacts,
    effort: float = 1.0,
    announce: Callable[[str], object] = str,
) -> list[PhaseFronts]:
    listed = bases(spec.baseline, spec.space)
    efforts = {base.id: (base, effort / math.sqrt(len(listed))) for base in listed}  # grows more slowly
    joint = _joint_finds(predictor, spec, facts, effort, announce) if spec.space.tune_settings else None
    finalists = joint.finalists if joint else ()
    for point in finalists:
        efforts.setdefault(point.base.id, (point.base, effort / 2))
    all_fronts = []
    for base, share in efforts.values():
        finds = [point.params for point in finalists if point.base == base]
        found = _fronts(EngineVariant(predictor, spec, base), facts, share, announce, finds)
        if found and (reserve := _better_reserve(found, facts)):
            resized = EngineVariant(predictor, spec, with_settings(base, {RESERVE: reserve}))
            found += _fronts(resized, facts, share / 2, announce, finds)
        all_fronts += found
    return [replace(fronts, joint=joint) for fronts in all_fronts]


def joint_search(predictor: Predictor, spec: Spec, facts: TrialFacts) -> JointSearch:
    """Where only a bucket file is wanted, linear ranges stand in for it while settings are compared."""
    sampled = replace(predictor, workload=sample(predictor.workload, _JOINT_REQUESTS, spec.seed))
    strategies: list[Strategy] = [each for each in strategies_of(spec) if each != "file"]
    headroom = _CACHE_HEADROOM[_knows_cache(spec.baseline, facts)]
    return JointSearch(SettingSpace(sampled, spec), strategies or ["lin"], headroom)


def _joint_finds(
    predictor: Predictor, spec: Spec, facts: TrialFacts, effort: float, announce: Callable[[str], object]
) -> JointFinds | None:
    search = joint_search(predictor, spec, facts)
    if not _can_start(search.settings.own):
        return None
    announce("searching settings and ranges together")
    trials = max(round(effort * TRIALS), _FEWEST_JOINT_TRIALS)
    return JointFinds(search, search.finalists(search.run(joint_sampler(spec.seed), trials, spec.seed)))


def _can_start(variant: EngineVariant) -> bool:
    try:
        return variant.whole.busy_seconds > 0
    except InputError:
        return False


def _fronts(
    variant: EngineVariant,
    facts: TrialFacts,
    effort: float,
    announce: Callable[[str], object],
    finds: Sequence[Params],
) -> list[PhaseFronts]:
    if not _can_start(variant):
        return []
    known = _knows_cache(variant.base, facts)
    headroom = _CACHE_HEADROOM[known]
    strategies, found = strategies_of(variant.spec), dict[Strategy, PhaseFronts]()
    # Without files, or under a budget that pad's long lists break, lin can decide the picks.
    secondary = "file" in strategies and variant.spec.budgets == Budgets()
    for strategy in sorted(strategies, key=lambda each: each != "pad"):
        fronts = None
        if strategy != "file":
            announce(f"searching {strategy} ranges")
            share = _BESIDE_PAD if "pad" in found and secondary else 1
            fronts = searched_fronts(variant, strategy, headroom, effort * share, finds)
        elif known or not variant.plan.contiguous_pa or _can_fix_predicted_cache(variant):
            announce("placing buckets")
            fronts = placed_fronts(variant, headroom)
        if fronts and fronts.prompt and fronts.decode:
            found[strategy] = fronts
    return [found[strategy] for strategy in strategies if strategy in found]


def _knows_cache(candidate: Candidate, facts: TrialFacts) -> bool:
    return facts.cache_seen or states_cache_size(candidate.settings)


def _can_fix_predicted_cache(variant: EngineVariant) -> bool:
    """Only if the prediction's error would come out of memory that the engine and warm-up leave unused.

    A measured sweep waits for its first trial instead.
    """
    if variant.spec.mode != "predict":
        return False
    predictor, plan = variant.predictor, variant.plan
    result = predictor.evaluate(variant.base)
    doubt_gib = (1 - result.intervals["kv_blocks"].low / plan.kv_blocks) * (result.memory.kv_cache or 0)
    guards = predictor.plan(with_bucket_list(variant.base, guard_buckets(plan)))
    spare_gib = predictor.cache(variant.base).room_gib - predictor.startup(guards).peak_memory_gib
    return doubt_gib <= min(result.memory.margin or 0, spare_gib)


def _better_reserve(all_fronts: list[PhaseFronts], facts: TrialFacts) -> float | None:
    """A larger reserve where warm-up would not fit, or a smaller one where the cache limits throughput."""
    fronts = min(all_fronts, key=lambda each: each.decode[0].graph_memory_gib)
    variant = fronts.variant
    typical = fronts.candidate(len(fronts.prompt) // 2, len(fronts.decode) // 2)
    present, needed = graph_reserve_share(typical), needed_reserve(variant.predictor, typical)
    if not present or blocks_override(variant.base.settings):  # a fixed cache does not follow the reserve
        return None
    all_fit = all(each.prompt[0].fits and each.decode[0].fits for each in all_fronts)
    if facts.ran_out_of_memory or not all_fit:
        raised = min(max(needed, present + _AFTER_OUT_OF_MEMORY), LARGEST_RESERVE)
        return raised if raised > present else None
    replay = variant.whole
    cache_is_full = replay.preemptions or replay.peak_decode_blocks > _FULL_CACHE * variant.plan.kv_blocks
    resizable = facts.can_stress and facts.cache_seen and variant.base.settings.kv_blocks is None
    return needed if resizable and cache_is_full and needed < present - SMALLEST_RESERVE_CUT else None


def needed_reserve(predictor: Predictor, candidate: Candidate) -> float:
    """The share that holds the graphs and the compile peak, with a margin, rounded up to a percent."""
    memory, peak = predictor.memory(candidate), predictor.startup(predictor.plan(candidate)).peak_memory_gib
    usable = (memory.kv_cache or 0) + (memory.graph_reserve or 0)
    return math.ceil(100 * (_PEAK_MARGIN * peak + _PEAK_MARGIN_GIB) / usable) / 100
