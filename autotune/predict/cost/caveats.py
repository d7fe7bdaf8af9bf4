"""Where a prediction is outside its evidence."""

from collections.abc import Iterator

from autotune.core.candidate import Candidate
from autotune.core.messages.message import Message
from autotune.core.units import GIB
from autotune.engine.features import unmodelled_features
from autotune.predict.calibration.factors import Calibration, Factors, Fit, Group
from autotune.predict.cost.cache_size import is_too_large
from autotune.predict.cost.startup import WarmupWork
from autotune.predict.cost.uncertainty import SMALLEST_FITTED

_FITTED_LENGTH = 40_000  # published runs agree up to here
_KNOWN_QUANTIZATION = ("inc", "fp8", "fp8_inc")


def caveats_for(
    candidate: Candidate, work: WarmupWork, calibration: Calibration | None, longest_request: int
) -> Iterator[Message]:
    served = work.served
    calibrated: dict[Group, Fit] = {}
    if calibration and (differences := "; ".join(calibration.differences(served.scope))):
        text = f"The calibration was not applied: it is for {differences}."
        yield Message("calibration_not_applied", text, differences=differences)
    elif calibration:
        calibrated = calibration.usable_fits
    if features := ", ".join(unmodelled_features(candidate, served.model)):
        text = f"Not modelled: {features}. The real buckets and steps may differ from these."
        yield Message("not_modelled", text, features=features)
    if served.device == "cpu":
        text = "These figures are for a Gaudi 3, not for the CPU that the engine runs on."
        yield Message("priced_as_gaudi", text)
    if is_too_large(served, Factors.of(calibrated)):
        text = (
            f"The weights should not fit a card, at {served.weights.total / GIB:.0f} GiB each. "
            "This is predicted only because the cache size is pinned: check --tensor-parallel-size."
        )
        yield Message("pinned_though_too_large", text)
    quantization = candidate.settings.quantization
    if (
        quantization
        and quantization.lower() not in _KNOWN_QUANTIZATION
        and not served.model.quantization
        and not served.fp8
    ):
        text = f"Quantization {quantization} is priced as BF16: pin the cache size with --kv-blocks."
        yield Message("priced_as_bf16", text, quantization=quantization)
    if "speed" not in calibrated:
        yield from _speed_caveats(work, longest_request)
    if "warmup" not in calibrated:
        yield Message(
            "warmup_uncalibrated",
            "Warm-up is uncalibrated, and varies more than tenfold between set-ups. "
            "One server log is enough to learn it: --calibrate LOG.",
        )
        if candidate.env.get("PT_HPU_RECIPE_CACHE_CONFIG"):
            text = "The warm-up is that of a cold start, before the recipe cache is filled."
            yield Message("warmup_is_cold", text)
    if "graphs" not in calibrated:
        text = "Graph memory is uncalibrated, and rests on a few published logs."
        yield Message("graph_memory_uncalibrated", text)
    if served.mode == "lazy" and len(work.graphs["decode"]) < len(work.buckets["decode"]):
        text = "Some decode graphs do not fit the reserve. Their steps will be slower than predicted."
        yield Message("decode_graphs_dropped", text)


def _speed_caveats(work: WarmupWork, longest_request: int) -> Iterator[Message]:
    def outside(code: str, case: str, reason: str) -> Message:
        return Message(code, f"Speed {case} is outside the evidence{reason}.")

    def thin(code: str, case: str, evidence: str) -> Message:
        return Message(code, f"Speed {case} rests on thin evidence: {evidence}.")

    served, model = work.served, work.served.model
    if served.device == "gaudi2":
        yield thin("speed_gaudi2", "on Gaudi 2", "the runs of two operators, one with a patched plugin")
    if model.experts:
        yield thin("speed_experts", "of a mixture-of-experts model", "seven models, which scatter twofold")
    if model.recurrent:
        yield thin("speed_hybrid", "of a hybrid model", "two Gated DeltaNet models on Gaudi 2, and no Mamba2")
    if served.mode == "eager":
        yield outside("speed_eager", "under --enforce-eager", ": no published figure covers it")
    if served.layout.pooling:
        yield outside("speed_pooling", "of a pooling model", ": none is in the fit")
    if served.weights.bits < 8:
        yield outside("speed_four_bit", "with 4-bit weights", ": the time to unpack them is not priced")
    if model.parameters < SMALLEST_FITTED:
        yield outside("speed_small_model", "of a model this small", ": the host, not the card, may limit it")
    if longest_request > _FITTED_LENGTH:
        yield outside(
            "speed_long_context",
            "at long context",
            ": runs at 100,000 tokens were up to 2.6 times slower",
        )
