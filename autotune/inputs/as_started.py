"""A study keeps the release and the defaults that it was started with, though the product's have changed."""

from pathlib import Path

from autotune.core.model.shape import ModelShape
from autotune.core.spec import Spec
from autotune.engine.baseline_inputs import BaselineInputs
from autotune.engine.variables import is_engine_variable

_RESTART_TOLERANCE = 0.05  # each start sizes its cache by the memory that it finds free
DEFAULTED = (
    "max_model_len",
    "max_num_seqs",
    "max_num_batched_tokens",
    "block_size",
    "gpu_memory_utilization",
    "enable_prefix_caching",
    "engine",
)


def keep_as_started(inputs: BaselineInputs, started: Spec) -> ModelShape | None:
    """For the same command. Gives the study's own model, unless that is a folder, which may have changed."""
    then, defaulted = started.baseline.settings, started.defaulted
    kept = [name for name in DEFAULTED if inputs.origin(name).kind == "default"]
    if defaulted is None:
        # Release 0.1.0 read no image, took the nearest release for an unknown one, and left variables out.
        kept += ["engine"] if inputs.image or inputs.origin("engine").kind != "file" else []
        known = started.baseline.env
        inputs.env = {
            name: value for name, value in inputs.env.items() if name in known or is_engine_variable(name)
        }
    for name in kept:
        installed = name == "engine" and started.mode == "measure" and inputs.origin(name).kind == "default"
        if (defaulted is None or name in defaulted) and not installed:
            inputs.settings[name] = getattr(then, name)
    now = inputs.settings["kv_blocks"] if inputs.origin("kv_blocks").kind == "server" else None
    if now and then.kv_blocks and abs(now - then.kv_blocks) <= _RESTART_TOLERANCE * now:
        inputs.settings["kv_blocks"] = then.kv_blocks
    return (
        started.model
        if inputs.settings.get("model") == then.model and not Path(then.model).is_absolute()
        else None
    )
