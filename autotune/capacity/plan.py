"""A capacity plan for a study's baseline and picks."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from autotune.capacity.comparisons import PRECISIONS, comparisons
from autotune.capacity.planner import Planner
from autotune.capacity.spares import spares_notes
from autotune.core.capacity import CapacityPlan, ReplicaCapacity, Targets
from autotune.core.errors import InputError
from autotune.core.messages.impacts import why_not_picked
from autotune.core.messages.message import Message
from autotune.core.outcome import ConfigSummary
from autotune.core.traffic import Workload
from autotune.core.units import format_seconds
from autotune.inputs.targets import require_positive
from autotune.predict.calibration.calibrate import Calibration, calibration_from_files
from autotune.predict.predictor import Predictor
from autotune.search.rate.rate_search import round_up
from autotune.search.rate.sustained import SustainedRates
from autotune.study.store import load_study_workload, read_calibration
from autotune.study.study import Study

DEVICES = ("gaudi2", "gaudi3")
MAX_RATE = 1e7  # requests/s: beyond any fleet, so a larger one is a slip
MAX_COMPARISONS = 16  # each costs a search of its own
DEFAULT_RATE = 10.0  # for a workload without times; the report's reader can change it
DEFAULT_TARGETS = Targets(ttft_p99_ms=2000, tpot_p99_ms=100)  # a chat that keeps up with its reader
_MOST_THREADS = 4  # each holds a replay in memory, and a study has at most five configs
_HEADROOM = 2  # a default target is at least this many times an idle replica's latency
_QUICK_EFFORT = 10e6  # tokens in one replay: about 4,000 chat requests


def plan_capacity(
    study: Study,
    request_rate: float,
    targets: Targets | None = None,
    *,
    pick: str | None = None,
    devices: Sequence[str] = (),
    tensor_parallel_sizes: Sequence[int] = (),
    precisions: Sequence[str] = (),
    card_price: float | Mapping[str, float] | None = None,
    calibrate: Sequence[str | Path] = (),
) -> CapacityPlan:
    """`pick` (default: recommended) is also planned on every given device, size and precision.

    `card_price` is per card and hour, for all devices or by device. The files in `calibrate` refine
    the study's own calibration. With no `targets`, the study's hold.
    """
    targets = targets if targets and targets != Targets() else study.spec.targets
    prices = card_price if isinstance(card_price, Mapping) else dict.fromkeys(DEVICES, card_price)
    _validate(request_rate, targets, devices, tensor_parallel_sizes, prices)
    for precision in set(precisions) - set(PRECISIONS):
        raise InputError(f"{precision!r} is not a precision to plan for.", f"Use {' or '.join(PRECISIONS)}.")
    headline = pick or _default_pick(study)
    variants = list(
        comparisons(
            headline,
            study.config(headline).candidate,
            study.spec.model,
            devices,
            tensor_parallel_sizes,
            precisions,
        )
    )
    workload = load_study_workload(study.path)
    calibration, learnt = _calibration(study, workload, calibrate)
    planner = Planner(SustainedRates(study.spec, workload, calibration))
    plan = _plan(study, planner, headline, request_rate, targets)
    compared = [
        planner.capacity(name, candidate, None, request_rate, targets).but(compared=True)
        for name, candidate in variants
    ]
    rows = tuple(row.but(card_price=prices.get(row.device)) for row in (*plan.configs, *compared))
    text = f"The comparisons keep the buckets of {headline}. A sweep on that set-up may find better ones."
    note = Message("comparisons_keep_buckets", text, pick=headline)
    notes = [note] if compared else []
    if len({row.precision for row in rows}) > 1:
        text = "FP8 needs scales calibrated on that device, and can change the answers: check their quality."
        notes.append(Message("fp8_needs_scales", text))
    return plan.but(configs=rows, notes=(*learnt, *plan.notes, *notes))


def default_capacity(
    study: Study,
    workload: Workload | None = None,
    predictor: Predictor | None = None,
    rates: SustainedRates | None = None,
) -> CapacityPlan:
    """A plan for the workload's own rate, and for the study's targets, whose searches `rates` holds.

    A study without targets gets a quick plan, for some that its recommended pick can meet.
    """
    headline, spec = _default_pick(study), study.spec
    workload = workload or load_study_workload(study.path)
    calibration = predictor.calibration if predictor else _calibration(study, workload)[0]
    stated = spec.load.value if spec.load.kind in ("rate", "trace") else None
    rate = stated or round_up(spec.workload.requests_per_second or DEFAULT_RATE, digits=2)
    quick = SustainedRates(spec, workload, calibration, _QUICK_EFFORT)
    if spec.has_targets:
        planner = Planner(rates or SustainedRates(spec, workload, calibration), quick)
        return _plan(study, planner, headline, min(rate, MAX_RATE), spec.targets)
    planner = Planner(quick)
    search = planner.rates.search(study.config(headline).candidate)
    loosened = {
        name: max(usual, round_up(_HEADROOM * idle, digits=1)) if idle else usual
        for (name, usual), idle in zip(DEFAULT_TARGETS, search.unloaded() if search else (0, 0), strict=True)
    }
    plan = _plan(study, planner, headline, min(rate, MAX_RATE), Targets(**loosened))
    note = "The latency targets are defaults. `autotune plan --save` stores a plan for your own."
    return plan.but(notes=(Message("default_targets", note), *plan.notes))


def _plan(
    study: Study, planner: Planner, headline: str, request_rate: float, targets: Targets
) -> CapacityPlan:
    configs = _configs(study)

    def row(name: str) -> ReplicaCapacity:
        return planner.capacity(name, configs[name].candidate, configs[name].result, request_rate, targets)

    # Replays release the GIL. Picks that are one candidate then find theirs done.
    distinct = {config.candidate.id: name for name, config in configs.items()}.values()
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as threads:
        done = dict(zip(distinct, threads.map(row, distinct), strict=True))
    rows = tuple(done.get(name) or row(name) for name in configs)
    return CapacityPlan(
        calibrated=planner.is_calibrated(configs[headline].candidate),
        request_rate=request_rate,
        targets=targets,
        headline=headline,
        configs=rows,
        requests_replayed=len(planner.rates.replayed[0]),
        notes=(
            *_notes(targets, rows, configs, planner.workload),
            *spares_notes(rows, request_rate),
            *planner.rates.notes,
        ),
    )


def _notes(
    targets: Targets,
    rows: Sequence[ReplicaCapacity],
    configs: Mapping[str, ConfigSummary],
    workload: Workload,
) -> Iterator[Message]:
    if targets == Targets():
        text = "With no --ttft-p99 or --tpot-p99, replicas run flat out and queues grow long."
        yield Message("no_targets", text)
    if any(row.requests_per_second and row.burst_factor is None for row in rows):
        text = "Spares are unknown, and not in the nodes or the cost: bursts show only in a trace with times."
        yield Message("spares_unknown", text)
    if rates := workload.rates:
        text = (
            f"Prometheus saw {rates.mean:,.3g} requests/s, and {rates.peak:,.3g} in the busiest minute. "
            "A fleet that does not scale needs the peak as --request-rate."
        )
        yield Message("peak_rate", text, mean=rates.mean, peak=rates.peak)
    if skipped := sum(workload.skipped.values()):
        text = f"Not planned for: {skipped:,} requests that were skipped ({', '.join(workload.skipped)})."
        yield Message("skipped_requests", text, requests=skipped)
    for row in rows:
        if row.stall_seconds:
            text = (
                f"{row.name} skips warm-up, so a new replica stalls for {format_seconds(row.stall_seconds)} "
                "to compile, and misses latency targets meanwhile (predicted). Its rate is that once the "
                "stalls are over, and its time to ready includes them."
            )
            yield Message("stalls_after_start", text, config=row.name, seconds=row.stall_seconds)
        elif unwarmed := row.at_capacity and row.at_capacity.unwarmed_shapes:
            text = f"{row.name} stalls to compile unwarmed shapes ({unwarmed}); its rate allows for that."
            yield Message("stalls_to_compile", text, config=row.name, shapes=unwarmed)
        for reason in configs[row.name].unsafe[:1]:
            text = why_not_picked(row.name, configs[row.name].unsafe)
            yield Message("unsafe_config", text, config=row.name, finding=reason.code)


def _configs(study: Study) -> dict[str, ConfigSummary]:
    return {"baseline": study.config("baseline"), **(study.outcome.picks if study.outcome else {})}


def _default_pick(study: Study) -> str:
    return "recommended" if "recommended" in _configs(study) else "baseline"


def _calibration(
    study: Study, workload: Workload, files: Sequence[str | Path] = ()
) -> tuple[Calibration | None, list[Message]]:
    """With notes on what `files` taught."""
    predictor, baseline = Predictor(study.spec.model, workload), study.spec.baseline
    if read_calibration(study.path) is not None:
        predictor = predictor.with_calibration(calibration_from_files([study.path], predictor, baseline)[0])
    return calibration_from_files(files, predictor, baseline)


def _validate(
    request_rate: float,
    targets: Targets,
    devices: Sequence[str],
    sizes: Sequence[int],
    prices: Mapping[str, float | None],
) -> None:
    if not 1 / MAX_RATE <= request_rate <= MAX_RATE:
        raise InputError(
            f"--request-rate is {request_rate:g}.", f"Give a rate above 0, up to {MAX_RATE:,.0f}."
        )
    require_positive(targets)
    for device in (*devices, *prices):
        if device not in DEVICES:
            raise InputError(f"{device!r} is not a device to plan for.", f"Use {' or '.join(DEVICES)}.")
    for size in sizes:
        if not 1 <= size <= 1024:
            raise InputError(f"--tensor-parallel-size is {size}.", "Give cards per replica, such as 1,2,4,8.")
    if len(set(sizes)) > MAX_COMPARISONS:
        raise InputError(
            f"{len(set(sizes))} sizes are too many to compare.", f"Give at most {MAX_COMPARISONS}."
        )
    for price in prices.values():
        if price is not None and not 0 <= price < 1e12:
            raise InputError(f"--card-price is {price:g}.", "Give what one card costs for an hour.")
