"""A log's or a server's cache size holds only for the set-up that it came from."""

from typing import Any

from autotune.core.candidate import Candidate
from autotune.core.errors import InputError
from autotune.core.model.shape import ModelShape
from autotune.engine.baseline_inputs import BaselineInputs
from autotune.engine.bucketing.plan import plan_buckets
from autotune.engine.flags import flag_value, switched_on
from autotune.engine.memory import BLOCKS_OVERRIDE, profile_shape
from autotune.engine.settings import default_settings
from autotune.engine.variables import GRAPH_RESERVE, graph_reserve_share, is_fp8
from autotune.inputs.running import is_other_model

_SETTINGS = ("device", "tensor_parallel_size", "kv_cache_dtype", "block_size", "gpu_memory_utilization")
_FLAGS = (BLOCKS_OVERRIDE, "--kv-cache-memory-bytes", "--speculative-config")
# Where a log lacks one of these, the user is asked for the server's: that is no change.
_TOLD_BY_USER = ("engine", "device", "max_model_len", "max_num_seqs", "max_num_batched_tokens")
_SAME_MODEL_TOLERANCE = 0.25  # of the cache size; calibration allows a log as much


def changes_since_log(logged: BaselineInputs, candidate: Candidate, model: ModelShape | None) -> list[str]:
    """The names of what sizes the cache and is not as in the log."""
    settings = {name: getattr(candidate.settings, name) for name in _TOLD_BY_USER} | logged.settings
    then = Candidate(
        settings=default_settings(settings.pop("engine"), **settings),
        env=logged.env,
        bucket_list=logged.bucket_list,
    )
    # No log shows QUANT_CONFIG for sure, and FP8 is on where its cache says so.
    if then.settings.kv_cache_dtype.startswith("fp8") and not is_fp8(then) and is_fp8(candidate):
        then = then.but(settings=then.settings.but(quantization="inc"))
    before, after = _cache_inputs(then), _cache_inputs(candidate)
    changes = [name for name in before if before[name] != after[name]]
    return changes or ([] if _is_logged_model(then.settings.model, candidate, model) else ["--model"])


def changes_since_report(reported: BaselineInputs, baseline: Candidate, candidate: Candidate) -> list[str]:
    """The same for a server. What it does not tell is the baseline's, since the user is asked for that."""
    told = {name: value for name, value in reported.settings.items() if name not in ("engine", "extra_args")}
    if baseline.settings.model_shape and baseline.settings.model_shape.recurrent:
        told.pop("block_size", None)
    before, after = (
        _cache_inputs(baseline.but(settings=baseline.settings.but(**told))),
        _cache_inputs(candidate),
    )
    other_model = is_other_model(told.get("model", ""), candidate.settings.model)
    return [name for name in before if before[name] != after[name]] + ["--model"] * other_model


def _cache_inputs(candidate: Candidate) -> dict[str, Any]:
    settings, args = candidate.settings, candidate.settings.extra_args
    try:
        profiled = profile_shape(plan_buckets(candidate, settings.kv_blocks or 1))
    except InputError:  # whoever plans the buckets next says why
        profiled = None
    return {
        **{f"--{name.replace('_', '-')}": getattr(settings, name) for name in _SETTINGS},
        **{name: flag_value(args, name) for name in _FLAGS},
        "--dtype": settings.dtype in ("float32", "float"),  # the others all take two bytes
        "--quantization": "inc" if is_fp8(candidate) else settings.quantization,
        "--pipeline-parallel-size": flag_value(args, "--pipeline-parallel-size") or "1",
        "--enable-lora": switched_on(args, "--enable-lora"),
        GRAPH_RESERVE: graph_reserve_share(candidate),
        "profile run, which the largest prompt bucket sets": profiled and profiled[0] * profiled[1],
    }


def _is_logged_model(named: str, candidate: Candidate, model: ModelShape | None) -> bool:
    """A log may name a container's folder, or no model at all. Then the size of its cache is the clue."""
    from autotune.predict.calibration.data import is_same_model
    from autotune.predict.predictor import Predictor
    from autotune.workload.fixed import fixed_workload

    settings = candidate.settings
    if named.rstrip("/").rpartition("/")[2] == settings.model.rstrip("/").rpartition("/")[2]:
        return True
    if model is None or settings.device == "cpu":
        return not named
    if (same := is_same_model(named, model)) is not None:
        return same
    predictor = Predictor(model, fixed_workload(1, 1, 1))
    try:
        memory = predictor.memory(candidate)
        if not named:
            return (memory.weights or 0) + (memory.kv_cache or 0) <= (memory.total or 0)
        predicted = predictor.kv_blocks(candidate.but(settings=settings.but(kv_blocks=None)))
    except InputError:
        return False
    return abs((settings.kv_blocks or 0) - predicted) <= _SAME_MODEL_TOLERANCE * predicted
