"""What buckets cannot do for pooling and multimodal models."""

from collections.abc import Iterator

from autotune.core.messages.finding import Finding, finding
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.checks.media import allows, media_limits
from autotune.engine.faults.traits import Traits
from autotune.engine.releases import first_release


def untuned_findings(plan: BucketPlan) -> Iterator[Finding]:
    traits, model = Traits(plan.candidate), plan.candidate.settings.model_shape
    if traits.pooling and plan.release.v1:
        yield from _pooling(plan)
    if model and model.tower and allows(args := traits.settings.extra_args, "image"):
        warmed = "image" in media_limits(args)
        yield finding(
            "tower_not_tuned",
            "Only the text buckets are checked and tuned, with images counted as prompt tokens. The vision "
            "tower's own shapes, time and activations are not"
            + (
                "."
                if warmed
                else ", and warm-up skips the tower, so each new image size compiles under traffic."
            ),
            "Name image in --limit-mm-per-prompt, with your sizes in VLLM_MULTIMODAL_RESOLUTIONS. For text "
            "alone, pass --language-model-only.",
        )


def _pooling(plan: BucketPlan) -> Iterator[Finding]:
    if not plan.release.warms_pooling:
        yield finding(
            "pooling_unwarmed",
            f"{plan.release.id} warms nothing for a pooling model: each of the {len(plan.prompt):,} buckets "
            "compiles on its first request.",
            "Send one input of each bucket's length before taking traffic, or use "
            f"{first_release(lambda release: release.warms_pooling)} or later.",
        )
