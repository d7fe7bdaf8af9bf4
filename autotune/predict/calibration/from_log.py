"""Warm-up, graph memory and cache size, from an engine's log."""

from operator import attrgetter
from typing import Any

from autotune.core.candidate import PHASES, Bucket, Candidate, Phase
from autotune.core.errors import InputError
from autotune.core.result import BucketLists, Result
from autotune.engine.bucketing.limits import MAX_BUCKETS
from autotune.engine.bucketing.plan import BucketPlan, plan_buckets
from autotune.engine.releases import get_release
from autotune.engine.settings import default_settings
from autotune.engine.variables import without_bucketing
from autotune.logs.parsing.passes import phase_of
from autotune.logs.reader import read_log
from autotune.logs.setup import setup_from_start
from autotune.logs.start import LoggedStart
from autotune.predict.calibration.data import CalibrationData, is_same_model
from autotune.predict.calibration.factors import GROUP_TITLES, Factors
from autotune.predict.calibration.from_benchmark import learn_from_benchmark
from autotune.predict.calibration.measured_start import PRIORS, MeasuredStart, measured_start
from autotune.predict.cost import footprint
from autotune.predict.cost.cache_size import free_gib
from autotune.predict.cost.devices import CARDS
from autotune.predict.cost.served_model import ServedModel, served_model
from autotune.predict.predictor import Predictor

_MOST_STARTS = 20  # the last ones, of a log that holds a crash loop
_WEIGHTS_TOLERANCE = 0.08  # with the slack, a guess at how far logged weights are from counted ones
_WEIGHTS_SLACK_GIB = 0.3
_CACHE_TOLERANCE = 0.25  # a guess: the worst published log is 14% off


def learn_from_log(data: CalibrationData, path: str, predictor: Predictor, candidate: Candidate) -> None:
    starts = read_log(path)
    for start in starts[-_MOST_STARTS:]:
        name = path if len(starts) == 1 else f"start {start.number} of {path}"
        try:
            _learn(data, name, start, predictor, candidate)
        except InputError as error:
            data.note_refused(name, str(error))
        data.next_start += 1


def _learn(
    data: CalibrationData, name: str, start: LoggedStart, predictor: Predictor, wanted: Candidate
) -> None:
    if start.on_cpu or wanted.settings.device == "cpu":
        raise InputError("a run on the CPU says nothing about a Gaudi, nor the other way round.")
    if start.other_platform:
        raise InputError(f"it ran on {start.other_platform}, which says nothing about a Gaudi.")
    logged = _logged_candidate(start, wanted)
    ours, theirs = served_model(wanted, predictor.model), served_model(logged, predictor.model)
    if differences := _other_hardware(start, ours, theirs):
        raise InputError(f"it is for {'; '.join(differences)}.", "Give the same set-up, or use --from-log.")
    plan = None
    if start.kv_blocks or start.free_gib or start.warmup_seconds:
        plan = _learn_startup(data, name, start, predictor, logged, ours)
    elif not start.benchmarks:
        raise InputError("it has no finished warm-up, cache size or benchmark result.")
    if _warms_alike(ours, theirs):
        for benchmark in start.benchmarks:
            learn_from_benchmark(data, name, benchmark.figures, predictor, wanted, plan)


def _logged_candidate(start: LoggedStart, wanted: Candidate) -> Candidate:
    """What the log states, and for the rest what the user stated."""
    setup = setup_from_start(start)
    stated: dict[str, Any] = dict(wanted.settings) | setup.settings | {"kv_blocks": None}
    engine = stated.pop("engine")
    same_family = get_release(engine).bucketing == get_release(wanted.settings.engine).bucketing
    if not same_family and "max_num_batched_tokens" not in setup.settings:
        del stated["max_num_batched_tokens"]
    settings = default_settings(engine, **stated)
    if same_family and not (start.ranges or start.strategy):
        return wanted.but(settings=settings, env=wanted.env | setup.env)
    env = without_bucketing(wanted.env) | setup.env
    return Candidate(settings=settings, env=env, bucket_list=setup.bucket_list)


def _other_hardware(start: LoggedStart, ours: ServedModel, theirs: ServedModel) -> list[str]:
    """How the log's model and cards differ from ours."""
    device = theirs.device
    if total := start.device_total_gib:
        device = min(CARDS.values(), key=lambda card: abs(card.memory_gib - total)).name
    found = theirs.scope.but(device=device, engine=ours.engine, mode=ours.mode).differences(ours.scope)
    same = is_same_model(start.stated.get("model"), ours.model)
    if same is False:
        found.append(f"model {start.stated['model']}, not {ours.model.name}")
    weights = footprint.weights_gib(ours, Factors())
    slack = _WEIGHTS_TOLERANCE * weights + _WEIGHTS_SLACK_GIB
    if same:  # a vision tower or FP8 scales add weight, but half or double is another precision or card count
        slack = 0.35 * weights
    if not found and start.weights_gib and abs(start.weights_gib - weights) > slack:
        found.append(
            f"{start.weights_gib:.1f} GiB of weights a card, and {ours.model.name} has {weights:.1f}"
        )
    return found


def _warms_alike(ours: ServedModel, theirs: ServedModel) -> bool:
    traits = attrgetter("mode", "release.bucketing", "release.graphs_keep_activations")
    return bool(traits(ours) == traits(theirs))


def _learn_startup(
    data: CalibrationData,
    name: str,
    start: LoggedStart,
    predictor: Predictor,
    logged: Candidate,
    ours: ServedModel,
) -> BucketPlan:
    theirs = served_model(logged, predictor.model)
    computed = plan_buckets(logged, start.kv_blocks or predictor.kv_blocks(logged))
    result = Result(source="measured", kv_blocks=start.kv_blocks, memory=start.memory)
    remarks = []
    if not _warms_alike(ours, theirs):
        remarks.append(
            f"Its warm-up ({theirs.engine}, {theirs.mode}) does not carry over to {ours.engine}, {ours.mode}."
        )
    elif start.warmup_seconds and not start.warmup_skipped:
        result = result.but(
            warmup_seconds=start.warmup_seconds,
            prompt_warmup_seconds=start.prompt_warmup_seconds,
            decode_warmup_seconds=start.decode_warmup_seconds,
            startup_seconds=start.startup_seconds if start.version else None,  # an excerpt has no banner
            graph_memory_gib=start.warmup_memory_gib,
            warmup_marks=start.warmup_marks,
            bucket_lists=BucketLists(**{phase: _warmed(start, computed, phase) for phase in PHASES}),
        )
        if not start.ranges and (unseen := [phase for phase in PHASES if not _count(start, phase)]):
            which = f"{unseen[0]} buckets" if len(unseen) == 1 else "buckets"
            remarks.append(f"It does not show its {which}, so they are taken to be those of this config.")
        if theirs.engine != ours.engine:
            remarks.append(f"It looks like {theirs.engine}, and is applied to {ours.engine}.")
    measured, plan = measured_start(data.next_start, predictor, logged, result, start.free_gib)
    if not start.weights_gib and not is_same_model(start.stated.get("model"), ours.model):
        _check_cache(measured, ours)
    learnt = [GROUP_TITLES[group] for group in PRIORS if measured.figures(group)]
    if not learnt:
        raise InputError("it has no figure that carries over.", " ".join(remarks))
    data.starts.append(measured)
    data.note_used(name, ", ".join(learnt), *remarks)
    return plan


def _check_cache(measured: MeasuredStart, ours: ServedModel) -> None:
    """For a log that names neither its model nor its weights, the cache is the only clue."""
    expected = free_gib(ours, Factors(), measured.work.profiled_tokens)
    if measured.free_gib and abs(measured.free_gib - expected) > _CACHE_TOLERANCE * expected:
        raise InputError(
            f"it names no model, and its KV cache does not suit {ours.model.name} with these settings.",
            "Give the log from its first line.",
        )


def _count(start: LoggedStart, phase: Phase) -> int | None:
    """How many buckets were warmed, if the log says."""
    generated: int | None = getattr(start, f"{phase}_buckets_generated")
    captured: int | None = getattr(start, f"{phase}_graphs_captured")
    share = start.captured_share.get(phase, 1.0)
    totals = [mark.total for mark in start.warmup_marks if phase_of(mark.label) == phase]
    return generated or max(totals, default=0) or (round(captured / share) if captured and share else None)


def _warmed(start: LoggedStart, computed: BucketPlan, phase: Phase) -> tuple[Bucket, ...]:
    """The logged list. Failing that, as many buckets as the log counts, sized like the computed ones."""
    logged: tuple[Bucket, ...] = getattr(start.bucket_lists, phase, ())
    listed: tuple[Bucket, ...] = getattr(computed, phase)
    count = min(_count(start, phase) or len(listed), MAX_BUCKETS)
    return logged or tuple(listed[len(listed) - 1 - index * len(listed) // count] for index in range(count))
