"""Where a prediction is outside its evidence."""

from collections.abc import Collection, Iterator

from autotune.core.candidate import Candidate
from autotune.core.messages.message import Message
from autotune.engine.features import unmodelled_features
from autotune.predict.calibration.factors import Calibration, Group
from autotune.predict.cost.startup import WarmupWork

_FITTED_PARAMETERS = 6e9  # the published vLLM figures are for 8B and larger
_FITTED_LENGTH = 16384  # twice their longest prompt
_KNOWN_QUANTIZATION = ("inc", "fp8", "fp8_inc")
_TEXTS = {
    "calibration_not_applied": "The calibration was not applied: it is for {differences}.",
    "not_modelled": "Not modelled: {features}. The real buckets and steps may differ from these.",
    "priced_as_gaudi": "These figures are for a Gaudi 3, not for the CPU that the engine runs on.",
    "priced_as_bf16": "Quantization {quantization} is priced as BF16: pin the cache size with --kv-blocks.",
    "speed_gaudi2": "Speed on Gaudi 2 is outside the evidence: "
    "too few vLLM figures are published to validate it.",
    "speed_experts": "Speed of a mixture-of-experts model is outside the evidence: "
    "it rests on one model's figures.",
    "speed_eager": "Speed under --enforce-eager is outside the evidence: no published figure covers it.",
    "speed_small_model": "Speed of a model this small is outside the evidence, "
    "which starts at 8B parameters.",
    "speed_long_context": "Speed at long context is outside the evidence, "
    "which ends at prompts of 8192 tokens.",
    "warmup_uncalibrated": "Warm-up is uncalibrated, and varies more than tenfold between set-ups. "
    "One server log is enough to learn it: --calibrate LOG.",
    "warmup_is_cold": "The warm-up is that of a cold start, before the recipe cache is filled.",
    "graph_memory_uncalibrated": "Graph memory is uncalibrated, and rests on a few published logs.",
    "decode_graphs_dropped": "Some decode graphs do not fit the reserve. "
    "Their steps will be slower than predicted.",
}


def caveats_for(
    candidate: Candidate, work: WarmupWork, calibration: Calibration | None, longest_request: int
) -> Iterator[Message]:
    served = work.served
    calibrated: Collection[Group] = ()
    if calibration and (differences := calibration.differences(served.scope)):
        yield _caveat("calibration_not_applied", differences="; ".join(differences))
    elif calibration:
        calibrated = calibration.fits
    if features := unmodelled_features(candidate, served.model):
        yield _caveat("not_modelled", features=", ".join(features))
    if served.device == "cpu":
        yield _caveat("priced_as_gaudi")
    quantization = candidate.settings.quantization
    if quantization and quantization.lower() not in _KNOWN_QUANTIZATION and not served.fp8:
        yield _caveat("priced_as_bf16", quantization=quantization)
    if "speed" not in calibrated:
        outside = {
            "speed_gaudi2": served.device == "gaudi2",
            "speed_experts": served.model.experts > 0,
            "speed_eager": served.mode == "eager",
            "speed_small_model": served.model.parameters < _FITTED_PARAMETERS,
            "speed_long_context": longest_request > _FITTED_LENGTH,
        }
        yield from (_caveat(code) for code, applies in outside.items() if applies)
    if "warmup" not in calibrated:
        yield _caveat("warmup_uncalibrated")
        if candidate.env.get("PT_HPU_RECIPE_CACHE_CONFIG"):
            yield _caveat("warmup_is_cold")
    if "graphs" not in calibrated:
        yield _caveat("graph_memory_uncalibrated")
    if served.mode == "lazy" and len(work.graphs["decode"]) < len(work.buckets["decode"]):
        yield _caveat("decode_graphs_dropped")


def _caveat(code: str, **fields: str) -> Message:
    return Message(code, _TEXTS[code].format(**fields), **fields)
