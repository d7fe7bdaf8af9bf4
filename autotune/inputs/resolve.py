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
from autotune.inputs.logged_cache import changes_since_log, changes_since_report
from autotune.inputs.model import find_model, require_length_allowed
from autotune.inputs.options import Options
from autotune.inputs.running import Running, read_running
from autotune.inputs.traffic import resolve_load, resolve_workload, within_model_length
from autotune.inputs.untold import guess_cards, guessed_settings, untold_note
from autotune.workload.fixed import fixed_workload

if TYPE_CHECKING:
    from autotune.predict.predictor import Predictor

_LENGTH_STEP = 1024  # a default --max-model-len is a multiple of it, and so of every usual block size


@dataclass
class Setup:
    candidate: Candidate
    model: ModelShape | None  # `buckets` needs none once the cache size is known
    inputs: BaselineInputs = field(repr=False)  # what was stated, and where; the rest are defaults
    observed: BaselineInputs | None = field(repr=False)  # the log or the server that gave the cache's size
    guessed: tuple[str, ...] = ()  # what a server does not tell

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


def resolve(options: Options) -> Setup:
    return resolve_beside(options, read_running(options))


def resolve_beside(
    options: Options, running: Running | None, *, measuring: bool = False, started: Spec | None = None
) -> Setup:
    """`running` is what its servers said. `started` is the study that the same command made before."""
    from autotune.predict.calibration.calibrate import calibration_from_files
    from autotune.predict.predictor import Predictor

    if started and running and running.saved and started.defaulted is None:
        running = None  # release 0.1.0 took only the traffic from a saved page
    inputs, observed = read_baseline(options, running, measuring=measuring)
    model = _required((started and keep_as_started(inputs, started)) or find_model(inputs))
    so_far = default_settings(
        inputs.settings["engine"],
        max_model_len=_LENGTH_STEP,
        model_shape=model,
        extra_args=inputs.settings.get("extra_args"),
    )
    workload = resolve_workload(options, inputs.notes, running, pooling=is_pooling(so_far))
    load = resolve_load(options, workload)
    setup = _setup(inputs, observed, model, workload, measuring=measuring)
    workload = within_model_length(
        workload, setup.candidate.settings.max_model_len, inputs.notes, options.seed or 0
    )
    setup.predictor = Predictor(model, workload, load, seed=options.seed or 0)
    if options.calibrate:
        calibration, learnt = calibration_from_files(options.calibrate, setup.predictor, setup.candidate)
        inputs.notes += learnt
        setup.predictor = setup.predictor.with_calibration(calibration) if calibration else setup.predictor
    return setup


def resolve_engine(options: Options) -> Setup:
    """For commands that need no traffic, and no model once the cache size is known."""
    from autotune.predict.models.load import built_in_name

    running = read_running(options)
    inputs, observed = read_baseline(options, running)
    sized = "kv_blocks" in inputs.settings
    if "model" not in inputs.settings and not sized:
        raise InputError(
            "The buckets depend on the size of the KV cache.", "Give --model NAME or --kv-blocks N."
        )
    model = None
    try:
        needed = options.model or not sized or (inputs.has_command and "max_model_len" not in inputs.settings)
        # A hybrid's server tells no block size, which follows from the model.
        needed = needed or (
            inputs.origin("kv_blocks").kind == "server" and "block_size" not in inputs.settings
        )
        if needed or built_in_name(inputs.settings.get("model", "")):  # else spare a download
            model = find_model(inputs)
    except InputError as error:
        if not sized:
            raise InputError(error.cause, f"{error.fix} Or give --kv-blocks N.") from error
        text = f"{error.cause} So warm-up time and memory are not predicted."
        inputs.notes.append(Message("model_unknown", text))
    workload = None if "max_model_len" in inputs.settings else resolve_workload(options, [], running)
    return _setup(inputs, observed, model, workload)


def resolve_host(options: Options) -> tuple[Candidate | None, BenchmarkSettings]:
    """For `doctor`, which reports a bad model instead of stopping at it."""
    from autotune.predict.models.load import built_in_name

    inputs = read_baseline(options, measuring=True)[0]
    settings = {"max_model_len": _LENGTH_STEP, **inputs.settings}
    with suppress(InputError):
        settings["model_shape"] = find_model(inputs) if built_in_name(settings.get("model", "")) else None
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
    inputs: BaselineInputs,
    observed: BaselineInputs | None,
    model: ModelShape | None,
    workload: Workload | None,
    *,
    measuring: bool = False,
) -> Setup:
    require_length_allowed(inputs, model)
    from_server = any(origin.kind == "server" for origin in inputs.origins.values())
    if model and model.recurrent and inputs.origin("block_size").kind == "server":
        del inputs.settings["block_size"], inputs.origins["block_size"]  # the engine worked that one out
    setup = Setup(_candidate(inputs, model, workload), model, inputs, observed)
    setup.candidate = _checked_cache(setup.candidate, setup, "baseline")
    if model and "server" in (inputs.origin("kv_blocks").kind, inputs.origin("model").kind):
        inputs.settings |= (cards := guess_cards(inputs, setup.candidate, model, measuring=measuring))
        setup.candidate = setup.candidate.but(settings=setup.candidate.settings.but(**cards))
    inputs.notes.append(_defaults_note(setup.candidate, inputs))
    if from_server and (guessed := guessed_settings(inputs, setup.candidate)):
        setup.guessed = guessed
        inputs.notes.append(untold_note(inputs, guessed))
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
    """The candidate, less a log's or a server's cache size that does not hold for it."""
    blocks, inputs = candidate.settings.kv_blocks, setup.inputs
    observed, source = setup.observed, inputs.origin("kv_blocks").kind
    if not (observed and blocks and source in ("log", "server")):
        return candidate

    def changes() -> list[str]:
        if source == "server":
            return changes_since_report(observed, setup.candidate, candidate)
        return changes_since_log(observed, candidate, setup.model)

    if not changes():
        return candidate
    pin = f"--kv-blocks {blocks}"
    try:
        setup.model = _required(setup.model or find_model(inputs))
    except InputError as error:
        cause = (
            f"The {source}'s cache size is for another set-up, and a new one needs the model. {error.cause}"
        )
        raise InputError(cause, f"{error.fix} Or give {pin}, if the server runs as you stated.") from error
    if not (changed := ", ".join(changes())):
        return candidate
    text = (
        f"The cache size of the {name} is predicted, as the {source}'s {blocks:,} blocks are for another "
        f"{changed}. If that server does run as you stated, give {pin}."
    )
    inputs.notes.append(Message("logged_cache_dropped", text, config=name, changed=changed, kv_blocks=blocks))
    return candidate.but(settings=candidate.settings.but(kv_blocks=None))


def _default_length(workload: Workload, model: ModelShape | None, notes: list[str]) -> int:
    totals = workload.prompt_tokens + workload.output_tokens
    served = totals[totals <= model.max_positions] if model else totals  # the rest are skipped at any length
    longest = int((served if len(served) else totals).max())
    length = math.ceil((longest + 1) / _LENGTH_STEP) * _LENGTH_STEP
    if model is not None and length >= model.max_positions:
        return model.max_positions
    fitting = " that the model can hold" * (len(served) < len(totals))
    instead = f", not the model's {model.max_positions:,}" if model else ""
    longest_of = f"the longest request of {workload.name}{fitting}"
    text = f"--max-model-len is {length:,}: {longest_of}, rounded up{instead}."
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
