"""From what the user stated to a baseline, a model and a workload, with every default filled in and said."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from autotune.core.candidate import Candidate, ModelShape
from autotune.core.errors import InputError
from autotune.core.spec import BenchmarkSettings
from autotune.core.traffic import Load, Workload
from autotune.engine.bucketing.bucket_file import parse_bucket_file
from autotune.engine.features import unmodelled_features
from autotune.engine.releases import get_release
from autotune.engine.settings import default_settings
from autotune.inputs.baseline import Stated, gather
from autotune.inputs.options import Options
from autotune.inputs.traffic import resolve_load, resolve_workload, within_model_length

if TYPE_CHECKING:
    from autotune.predict.predictor import Predictor

_LENGTH_STEP = 1024


@dataclass
class EngineSetup:
    candidate: Candidate
    model: ModelShape | None
    launcher: BenchmarkSettings
    secrets: dict[str, str] = field(repr=False)
    unmodelled: tuple[str, ...]
    notes: list[str]
    bucket_text: str | None = None

    @cached_property
    def kv_blocks(self) -> int:
        if self.candidate.settings.kv_blocks is not None:
            return self.candidate.settings.kv_blocks
        from autotune.predict.predictor import Predictor
        from autotune.workload.fixed import fixed_workload

        return Predictor(_required(self.model), fixed_workload(1, 1, 1)).kv_blocks(self.candidate)


@dataclass
class Setup:
    candidate: Candidate
    model: ModelShape
    workload: Workload
    load: Load
    launcher: BenchmarkSettings
    secrets: dict[str, str] = field(repr=False)
    unmodelled: tuple[str, ...]
    notes: list[str]
    predictor: Predictor


def resolve(options: Options, *, measuring: bool = False) -> Setup:
    from autotune.predict.calibration.calibrate import calibration_from_files
    from autotune.predict.predictor import Predictor

    stated = gather(options, measuring=measuring)
    model = _required(_model(stated))
    workload = resolve_workload(options, stated.notes)
    load = resolve_load(options, workload)
    engine = _engine_setup(options, stated, model, workload)
    workload = within_model_length(workload, engine.candidate.settings.max_model_len, engine.notes)
    predictor = Predictor(model, workload, load, seed=options.seed or 0)
    if options.calibrate:
        calibration, learnt = calibration_from_files(options.calibrate, predictor, engine.candidate)
        engine.notes += learnt
        predictor = predictor.with_calibration(calibration) if calibration else predictor
    return Setup(
        engine.candidate,
        model,
        workload,
        load,
        engine.launcher,
        engine.secrets,
        engine.unmodelled,
        engine.notes,
        predictor,
    )


def resolve_engine(options: Options) -> EngineSetup:
    """For commands that need no traffic, and no model once the cache size is known."""
    stated = gather(options)
    if "model" not in stated.settings and "kv_blocks" not in stated.settings:
        raise InputError(
            "The buckets depend on the size of the KV cache.", "Give --model NAME or --kv-blocks N."
        )
    model = None
    try:
        model = _model(stated) if options.model or "kv_blocks" not in stated.settings else None
    except InputError as error:
        if "kv_blocks" not in stated.settings:
            raise InputError(error.cause, f"{error.fix} Or give --kv-blocks N.") from error
        stated.notes.append(f"{error.cause} So warm-up time and memory are not predicted.")
    workload = None if "max_model_len" in stated.settings else resolve_workload(options, [])
    return _engine_setup(options, stated, model, workload)


def resolve_host(options: Options) -> tuple[Candidate | None, BenchmarkSettings]:
    """For `doctor`, which reports a bad model instead of stopping at it."""
    stated = gather(options, measuring=True)
    settings = {"max_model_len": _LENGTH_STEP, **stated.settings}
    candidate = Candidate(settings=default_settings(stated.engine, **settings), env=stated.env)
    return candidate, _launcher(options)


def _required(model: ModelShape | None) -> ModelShape:
    if model is None:
        raise InputError(
            "No model was named.", "Give --model, such as --model meta-llama/Llama-3.1-8B-Instruct."
        )
    return model


def _model(stated: Stated) -> ModelShape | None:
    from autotune.predict.models.load import load_model

    name = stated.settings.get("model")
    return load_model(name, stated.secrets.get("HF_TOKEN")) if name else None


def _launcher(options: Options) -> BenchmarkSettings:
    return BenchmarkSettings(engine_python=options.engine_python, benchmark_script=options.benchmark_script)


def _engine_setup(
    options: Options, stated: Stated, model: ModelShape | None, workload: Workload | None
) -> EngineSetup:
    settings = dict(stated.settings)
    if workload is not None and "max_model_len" not in settings:
        settings["max_model_len"] = _default_length(workload, model, stated.notes)
    release = get_release(stated.engine)
    from_file = stated.bucket_text is not None and "file" in release.strategies
    candidate = Candidate(
        settings=default_settings(release.id, **settings),
        env={
            name: value
            for name, value in stated.env.items()
            if not (from_file and name == "VLLM_BUCKETING_FROM_FILE")
        },
        bucket_list=parse_bucket_file(stated.bucket_text or "", release) if from_file else None,
    )
    unmodelled = tuple(dict.fromkeys((*unmodelled_features(candidate, model), *stated.unmodelled)))
    notes = [*stated.notes, _describe(candidate, stated)]
    launcher = _launcher(options)
    return EngineSetup(candidate, model, launcher, stated.secrets, unmodelled, notes, stated.bucket_text)


def _default_length(workload: Workload, model: ModelShape | None, notes: list[str]) -> int:
    longest = int((workload.prompt_tokens + workload.output_tokens).max())
    length = math.ceil((longest + 1) / _LENGTH_STEP) * _LENGTH_STEP
    if model is not None and length >= model.max_positions:
        return model.max_positions
    instead = f", not the model's {model.max_positions:,}" if model else ""
    notes.append(
        f"--max-model-len is {length:,}: the longest request of {workload.name}, rounded up{instead}."
    )
    return length


def _describe(candidate: Candidate, stated: Stated) -> str:
    values = candidate.settings.model_dump(
        exclude={"engine", "device", "model", "extra_args"}, exclude_none=True
    )
    defaults = [
        f"{name.replace('_', '-')} {value}" for name, value in values.items() if name not in stated.settings
    ]
    where = f"Engine {candidate.settings.engine} on {candidate.settings.device}."
    return f"{where} Defaults: {', '.join(defaults)}." if defaults else where
