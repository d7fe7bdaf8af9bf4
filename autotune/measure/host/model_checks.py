"""Whether the engine will find the model's weights and its FP8 scales.

Only what is sure to fail does: behind a wrapper, the engine may see other files than autotune.
"""

import json
import os
import re
from pathlib import Path

from autotune.core.candidate import Candidate
from autotune.core.errors import InputError
from autotune.core.files import read_text
from autotune.core.messages.check import Check
from autotune.engine.flags import flag_value
from autotune.measure.checks import failed, passed, warned

_HUB_ID = re.compile(r"\w[\w.-]*(?:/[\w.-]+)?")
_WEIGHTS = (".safetensors", ".bin", ".pt", ".pth", ".gguf")
_NO_MEASUREMENTS = ("unit_scale", "hw_aligned_single_scale")  # scale methods; dynamic ones need none either
_FP8 = "FP8 scales"
_RANK_FILE = re.compile(r"_(\d+)_(\d+)\.npz$")  # ..._<rank>_<world size>.npz


def check_model(candidate: Candidate) -> Check:
    name, args = candidate.settings.model, candidate.settings.extra_args
    if os.path.isdir(name):  # noqa: PTH112 (never raises)
        if _has_weights(Path(name)) or flag_value(args, "--load-format") == "dummy":
            return passed("model", f"The folder {name}.")
        fix = "Download them, or pass `-- --load-format dummy`, which times the same."
        return warned("model", f"The folder {name} holds no weights.", fix)
    if not _HUB_ID.fullmatch(name) and not os.path.exists(name):  # noqa: PTH110
        detail = f"{name} is neither a folder nor a Hugging Face id."
        return failed("model", detail, "Check --model.")
    if _is_downloaded(name, flag_value(args, "--download-dir")):
        return passed("model", f"{name} is in the Hugging Face cache.")
    detail = f"{name} is not in the Hugging Face cache, so the first start includes its download."
    return warned("model", detail, "Download it beforehand (`hf download`). A gated model needs HF_TOKEN.")


def _has_weights(folder: Path) -> bool:
    return any(path.suffix in _WEIGHTS for path in folder.glob("*"))


def _is_downloaded(name: str, download_dir: str | None) -> bool:
    from huggingface_hub import constants

    snapshots = (
        Path(download_dir or constants.HF_HUB_CACHE) / f"models--{name.replace('/', '--')}" / "snapshots"
    )
    try:
        return any(map(_has_weights, snapshots.iterdir()))
    except OSError:
        return False


def check_fp8(candidate: Candidate) -> list[Check]:
    if path := candidate.env.get("QUANT_CONFIG"):
        return [_check_quant_config(path, candidate)]
    if candidate.settings.quantization == "inc":
        return [failed(_FP8, "--quantization inc needs QUANT_CONFIG.", "Pass --env QUANT_CONFIG=FILE.")]
    return []


def _check_quant_config(path: str, candidate: Candidate) -> Check:
    try:
        config = json.loads(read_text(path, "QUANT_CONFIG file"))
        mode = str(config.get("mode", "QUANTIZE")).upper()
    except InputError as error:
        return failed(_FP8, error.cause, "Give a path that exists both here and for the engine.")
    except (ValueError, AttributeError):
        return failed(_FP8, f"{path} is not a JSON object.", "Point QUANT_CONFIG at the quantization config.")
    if mode in ("MEASURE", "SHAPE"):
        detail = f"{path} is in {mode} mode, which calibrates instead of serving FP8."
        return failed(_FP8, detail, "Point QUANT_CONFIG at the QUANTIZE config that calibration wrote.")
    dynamic = str(config.get("dynamic_quantization")).lower() == "true"
    unmeasured = dynamic or str(config.get("scale_method")).lower() in _NO_MEASUREMENTS
    if unmeasured or not config.get("dump_stats_path"):
        return passed(_FP8, f"{path} names no measurements to look for.")
    return _check_measurements(Path(str(config["dump_stats_path"])), candidate)


def _check_measurements(prefix: Path, candidate: Candidate) -> Check:
    size, device = candidate.settings.tensor_parallel_size, candidate.settings.device
    fix = f"Calibrate the model on {device} with tensor parallelism {size}, or correct dump_stats_path."
    names = [path.name for path in prefix.parent.glob("*.npz") if path.name.startswith(prefix.name)]
    if not names:
        return warned(_FP8, f"No measurements are seen at {prefix}*.npz.", fix)
    sizes = sorted({int(match[2]) if (match := _RANK_FILE.search(name)) else 1 for name in names})
    if size not in sizes:
        detail = f"The measurements at {prefix} are for tensor parallelism {sizes[0]}, not {size}."
        return failed(_FP8, detail, fix)
    other = {"gaudi2": "g3", "gaudi3": "g2"}.get(device)
    if other == prefix.parent.name:  # the folder that vllm-gaudi's calibration names after the device
        return failed(_FP8, f"The measurements at {prefix} were taken on Gaudi {other[1]}.", fix)
    return passed(_FP8, f"{prefix}, for tensor parallelism {size}.")
