"""Where a prediction is outside its evidence."""

from collections.abc import Collection, Iterator

from autotune.core.candidate import Candidate
from autotune.engine.features import unmodelled_features
from autotune.predict.calibration.factors import Calibration, Group
from autotune.predict.cost.startup import WarmupWork

_FITTED_PARAMETERS = 6e9  # the published vLLM figures are for 8B and larger
_FITTED_LENGTH = 16384
_KNOWN_QUANTIZATION = ("inc", "fp8", "fp8_inc")


def caveats_for(
    candidate: Candidate, work: WarmupWork, calibration: Calibration | None, longest_request: int
) -> tuple[str, ...]:
    deployment, found = work.deployment, []
    calibrated: Collection[Group] = ()
    if calibration and (differences := calibration.differences(deployment.scope)):
        found.append(f"The calibration was not applied: it is for {'; '.join(differences)}.")
    elif calibration:
        calibrated = calibration.fits
    if features := unmodelled_features(candidate, deployment.model):
        found.append(
            f"Not modelled: {', '.join(features)}. The real buckets and steps may differ from these."
        )
    if deployment.device == "cpu":
        found.append("These figures are for a Gaudi 3, not for the CPU that the engine runs on.")
    quantization = candidate.settings.quantization
    if quantization and quantization.lower() not in _KNOWN_QUANTIZATION and not deployment.fp8:
        found.append(f"Quantization {quantization} is priced as BF16: pin the cache size with --kv-blocks.")
    if "speed" not in calibrated:
        found += _speed_caveats(work, longest_request)
    if "warmup" not in calibrated:
        found.append(
            "Warm-up is uncalibrated, and varies more than tenfold between set-ups. "
            "One server log is enough to learn it: --calibrate LOG."
        )
        if candidate.env.get("PT_HPU_RECIPE_CACHE_CONFIG"):
            found.append("The warm-up is that of a cold start, before the recipe cache is filled.")
    if "graphs" not in calibrated:
        found.append("Graph memory is uncalibrated, and rests on a few published logs.")
    if deployment.mode == "lazy" and len(work.graphs["decode"]) < len(work.buckets["decode"]):
        found.append("Some decode graphs do not fit the reserve. Their steps will be slower than predicted.")
    return tuple(found)


def _speed_caveats(work: WarmupWork, longest_request: int) -> Iterator[str]:
    deployment = work.deployment
    if deployment.device == "gaudi2":
        yield "Speed on Gaudi 2 is outside the evidence: too few vLLM figures are published to validate it."
    if deployment.model.experts:
        yield "Speed of a mixture-of-experts model is outside the evidence: it rests on one model's figures."
    if deployment.mode == "eager":
        yield "Speed under --enforce-eager is outside the evidence: no published figure covers it."
    if deployment.model.parameters < _FITTED_PARAMETERS:
        yield "Speed of a model this small is outside the evidence, which starts at 8B parameters."
    if longest_request > _FITTED_LENGTH:
        yield "Speed at long context is outside the evidence, which ends at prompts of 8192 tokens."
