"""From what the user stated to a baseline, a model and a workload, with every default filled in and said."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from autotune.core.candidate import Candidate
from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.model.shape import ModelShape
from autotune.core.spec import BenchmarkSettings, Spec
from autotune.core.traffic import Load, Workload
from autotune.engine.baseline_inputs import BaselineInputs, merge_baseline_inputs
from autotune.engine.bucketing.bucket_file import parse_bucket_file
from autotune.engine.features import unmodelled_features
from autotune.engine.layout import is_pooling
from autotune.engine.releases import get_release
from autotune.engine.settings import default_settings
from autotune.engine.variables import FROM_FILE
from autotune.inputs.as_started import keep_as_started
from autotune.inputs.baseline import follow_paths, from_flags, read_baseline
from autotune.inputs.logged_cache import changes_since_log
from autotune.inputs.options import Options
from autotune.inputs.served_model import require_length_allowed, served_model
from autotune.inputs.traffic import resolve_load, resolve_workload, within_model_length
from autotune.workload.fixed import fixed_workload

if TYPE_CHECKING:
    from autotune.predict.predictor import Predictor

_LENGTH_STEP = 1024  # a default --max-model-len is a multiple of it, and so of every usual block size


@dataclass
class Setup:
    candidate: Candidate
    model: ModelShape | None  # `buckets` needs none once the cache size is known
    inputs: BaselineInputs = field(repr=False)  # what was stated, and where; the rest are defaults
    logged: BaselineInputs | None = field(repr=False)

    @cached_property
    def predictor(self) -> Predictor:
        """Without traffic, until `resolve` gives it the user's."""
        from autotune.predict.predictor import Predictor

        return Predictor(_required(self.model), fixed_workload(1, 1, 1))

    @property
    def workload(self) -> Workload:
        return self.predictor.workload

    @property
    def load(self) -> Load:
        return self.predictor.load

    @property
    def kv_blocks(self) -> int:
        return self.candidate.settings.kv_blocks or self.predictor.kv_blocks(self.candidate)

    @property
    def notes(self) -> list[str]:
        return self.inputs.notes

    @property
    def bucket_text(self) -> str | None:
        return self.inputs.bucket_text

    @property
    def unmodelled(self) -> tuple[str, ...]:
        found = unmodelled_features(self.candidate, self.model)
        return tuple(dict.fromkeys((*found, *self.inputs.unmodelled)))

    def named_config(self, name: str, env: dict[str, str]) -> Candidate:
        """The baseline with a study file's variables on top."""
        inputs = merge_baseline_inputs(self.inputs, from_flags(Options(env=env)))
        inputs.settings["max_model_len"] = self.candidate.settings.max_model_len
        follow_paths(inputs)
        return _checked_cache(_candidate(inputs, self.model, None), self, f"config {name}")


def resolve(options: Options, *, measuring: bool = False, started: Spec | None = None) -> Setup:
    """`started` is the study that the same command made before."""
    from autotune.predict.calibration.calibrate import calibration_from_files
    from autotune.predict.predictor import Predictor

    inputs, logged = read_baseline(options, measuring=measuring)
    model = _required((started and keep_as_started(inputs, started)) or served_model(inputs))
    so_far = default_settings(
        inputs.settings["engine"],
        max_model_len=_LENGTH_STEP,
        model_shape=model,
        extra_args=inputs.settings.get("extra_args"),
    )
    workload = resolve_workload(options, inputs.notes, pooling=is_pooling(so_far))
    load = resolve_load(options, workload)
    setup = _setup(inputs, logged, model, workload)
    workload = within_model_length(workload, setup.candidate.settings.max_model_len, inputs.notes)
    setup.predictor = Predictor(model, workload, load, seed=options.seed or 0)
    if options.calibrate:
        calibration, learnt = calibration_from_files(options.calibrate, setup.predictor, setup.candidate)
        inputs.notes += learnt
        setup.predictor = setup.predictor.with_calibration(calibration) if calibration else setup.predictor
    return setup


def resolve_engine(options: Options) -> Setup:
    """For commands that need no traffic, and no model once the cache size is known."""
    from autotune.predict.models.load import built_in_name

    inputs, logged = read_baseline(options)
    sized = "kv_blocks" in inputs.settings
    if "model" not in inputs.settings and not sized:
        raise InputError(
            "The buckets depend on the size of the KV cache.", "Give --model NAME or --kv-blocks N."
        )
    model = None
    try:
        needed = options.model or not sized or (inputs.has_command and "max_model_len" not in inputs.settings)
        if needed or built_in_name(inputs.settings.get("model", "")):  # else spare a download
            model = served_model(inputs)
    except InputError as error:
        if not sized:
            raise InputError(error.cause, f"{error.fix} Or give --kv-blocks N.") from error
        text = f"{error.cause} So warm-up time and memory are not predicted."
        inputs.notes.append(Message("model_unknown", text))
    workload = None if "max_model_len" in inputs.settings else resolve_workload(options, [])
    return _setup(inputs, logged, model, workload)


def resolve_host(options: Options) -> tuple[Candidate | None, BenchmarkSettings]:
    """For `doctor`, which reports a bad model instead of stopping at it."""
    from autotune.predict.models.load import built_in_name

    inputs = read_baseline(options, measuring=True)[0]
    settings = {"max_model_len": _LENGTH_STEP, **inputs.settings}
    with suppress(InputError):
        settings["model_shape"] = served_model(inputs) if built_in_name(settings.get("model", "")) else None
    candidate = Candidate(settings=default_settings(settings.pop("engine"), **settings), env=inputs.env)
    return candidate, benchmark_settings(options)


def benchmark_settings(options: Options) -> BenchmarkSettings:
    return BenchmarkSettings(engine_python=options.engine_python, benchmark_script=options.benchmark_script)


def _required(model: ModelShape | None) -> ModelShape:
    if model is None:
        raise InputError(
            "No model was named.", "Give --model, such as --model meta-llama/Llama-3.1-8B-Instruct."
        )
    return model


def _setup(
    inputs: BaselineInputs, logged: BaselineInputs | None, model: ModelShape | None, workload: Workload | None
) -> Setup:
    require_length_allowed(inputs, model)
    setup = Setup(_candidate(inputs, model, workload), model, inputs, logged)
    setup.candidate = _checked_cache(setup.candidate, setup, "baseline")
    inputs.notes.append(_defaults_note(setup.candidate, inputs))
    return setup


def _candidate(inputs: BaselineInputs, model: ModelShape | None, workload: Workload | None) -> Candidate:
    settings, env = dict(inputs.settings), dict(inputs.env)
    release = get_release(settings.pop("engine"))
    if model and inputs.has_command and "max_model_len" not in settings:
        settings["max_model_len"] = model.max_positions  # as vLLM does
    elif workload is not None and "max_model_len" not in settings:
        settings["max_model_len"] = _default_length(workload, model, inputs.notes)
    listed = tuple(sorted(set(inputs.bucket_list))) if inputs.bucket_list else None
    if "file" not in release.strategies:
        listed = None
    elif inputs.bucket_text is not None:
        listed = parse_bucket_file(inputs.bucket_text, release)
    if listed is not None:
        env.pop(FROM_FILE, None)
    return Candidate(
        settings=default_settings(release.id, model_shape=model, **settings), env=env, bucket_list=listed
    )


def _checked_cache(candidate: Candidate, setup: Setup, name: str) -> Candidate:
    """The candidate, less a logged cache size that does not hold for it."""
    blocks, inputs = candidate.settings.kv_blocks, setup.inputs
    if not (setup.logged and blocks and inputs.origin("kv_blocks").kind == "log"):
        return candidate
    if not changes_since_log(setup.logged, candidate, setup.model):
        return candidate
    pin = f"--kv-blocks {blocks}"
    try:
        setup.model = _required(setup.model or served_model(inputs))
    except InputError as error:
        cause = f"The log's cache size is for another set-up, and a new one needs the model. {error.cause}"
        raise InputError(cause, f"{error.fix} Or give {pin}, if the server runs as you stated.") from error
    if not (changed := ", ".join(changes_since_log(setup.logged, candidate, setup.model))):
        return candidate
    text = (
        f"The cache size of the {name} is predicted, as the log's {blocks:,} blocks are for another "
        f"{changed}. If the logged server does run as you stated, give {pin}."
    )
    inputs.notes.append(Message("logged_cache_dropped", text, config=name, changed=changed, kv_blocks=blocks))
    return candidate.but(settings=candidate.settings.but(kv_blocks=None))


def _default_length(workload: Workload, model: ModelShape | None, notes: list[str]) -> int:
    longest = int((workload.prompt_tokens + workload.output_tokens).max())
    length = math.ceil((longest + 1) / _LENGTH_STEP) * _LENGTH_STEP
    if model is not None and length >= model.max_positions:
        return model.max_positions
    instead = f", not the model's {model.max_positions:,}" if model else ""
    text = f"--max-model-len is {length:,}: the longest request of {workload.name}, rounded up{instead}."
    notes.append(Message("default_max_model_len", text, max_model_len=length))
    return length


def _defaults_note(candidate: Candidate, inputs: BaselineInputs) -> Message:
    settings = candidate.settings
    values = settings.model_dump(
        exclude={"model", "model_shape", "extra_args", *inputs.settings}, exclude_none=True
    )
    defaults = ", ".join(f"{name.replace('_', '-')} {value}" for name, value in values.items())
    where = f"Engine {settings.engine} on {settings.device}."
    return Message("defaults", f"{where} Defaults: {defaults}." if defaults else where, **values)
