"""Configs whose buckets can be listed, but on which the engine stops before or at its first request."""

from collections.abc import Iterator

from autotune.core.messages.finding import Finding, finding
from autotune.engine import variables as names
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.checks.media import allows, media_limits
from autotune.engine.faults.table import CHECKS_CHUNK_GRID, UNSUPPORTED_MODELS, WARMS_VIDEO
from autotune.engine.faults.traits import Traits
from autotune.engine.flags import flag_value

_RESOLUTIONS = "VLLM_MULTIMODAL_RESOLUTIONS"
# Towers that take video, by whether the plugin guesses sizes for their warm-up.
_VIDEO_GUESSED = ("qwen2_vl", "qwen2_5_vl", "qwen3_vl", "ernie4_5_moe_vl", "ovis2_5")
_VIDEO_AS_STATED = ("qwen3_5", "gemma4")


def start_findings(plan: BucketPlan) -> Iterator[Finding]:
    traits = Traits(plan.candidate)
    if traits.on_card:
        for check in (_unsupported, _quantization, _dummy_batch, _chunk_grid, _video_limit):
            yield from check(plan, traits)


def _unsupported(plan: BucketPlan, traits: Traits) -> Iterator[Finding]:
    release, lacking = plan.release, UNSUPPORTED_MODELS.get(traits.model_type)
    if lacking and release in lacking:
        yield finding(
            "model_unsupported",
            f"{release.id} cannot build a {traits.model_type} model, as it lacks that kind of expert, so it "
            "will not start.",
            f"Use {lacking.fixed_in} or later.",
        )
    if release.v1 and flag_value(traits.settings.extra_args, "--pipeline-parallel-size") not in (None, "1"):
        yield finding(
            "pipeline_parallel_unsupported",
            f"{release.id} has no pipeline parallelism: it passes no tensors between stages, and dies at the "
            "first request.",
            "Remove --pipeline-parallel-size, and give those cards to --tensor-parallel-size.",
        )


def _quantization(plan: BucketPlan, traits: Traits) -> Iterator[Finding]:
    settings, model = traits.settings, traits.settings.model_shape
    stated = (settings.quantization or "").lower()
    method = model.quantization.method if model and model.quantization else stated
    named = stated == f"{method}_hpu" and settings.dtype not in ("float16", "half")
    if plan.release.v1 and method in ("awq", "gptq") and not named:
        yield finding(
            "quantization_unsupported",
            f"The plugin refuses {method.upper()} weights unless its own method and BF16 are named, so it "
            "will not start.",
            f"Pass --quantization {method}_hpu --dtype bfloat16.",
        )
    if model and (stored := model.quantization) and method == "modelopt" and not stored.is_fp8:
        message = "The plugin reads ModelOpt checkpoints in FP8 only, so it will not start on this 4-bit one."
        yield finding("quantization_unsupported", message, "Use the model's BF16 or FP8 checkpoint.")
    if traits.env.get("QUANT_CONFIG"):
        return
    fix = "Set QUANT_CONFIG to the JSON file from calibrating this model on this kind of card."
    if stated == "inc":
        message = (
            "--quantization inc needs the FP8 scales that QUANT_CONFIG names, and will not start without."
        )
        yield finding("quant_config_missing", message, fix)
    elif traits.fp8_cache and not (model and model.fp8_checkpoint):
        message = "--kv-cache-dtype fp8_inc needs the FP8 scales that QUANT_CONFIG names, and it is not set."
        yield finding("quant_config_missing", message, fix, severity="warning")


def _dummy_batch(plan: BucketPlan, traits: Traits) -> Iterator[Finding]:
    """Warm-up makes room for the largest decode batch, and on a hybrid for no more than --max-num-seqs."""
    if plan.release.prompt_batch != "variable" or traits.pooling or names.skips_warmup(plan.candidate):
        return
    most = plan.inputs.max_num_seqs
    prompt, decode = (buckets[-1][0] if buckets else 0 for buckets in (plan.prompt, plan.decode))
    room = most if traits.hybrid else max(most, decode)
    if max(prompt, decode) > room:
        phase, batch = ("prompt", prompt) if prompt > room else ("decode", decode)
        where = (
            "the bucket file's batch sizes"
            if plan.strategy == "file"
            else f"VLLM_{phase.upper()}_BS_BUCKET_MAX"
        )
        yield finding(
            "batch_above_max_num_seqs",
            f"A {phase} bucket has batch size {batch}, but with --max-num-seqs {most} warm-up has room for "
            f"{room} requests, so the engine will not start.",
            f"Keep {where} within {most}.",
        )


def _chunk_grid(plan: BucketPlan, traits: Traits) -> Iterator[Finding]:
    if not (plan.layout.hybrid and plan.release in CHECKS_CHUNK_GRID):
        return
    chunk, budget = plan.layout.chunk_size, traits.budget
    if budget % chunk:
        yield finding(
            "budget_off_chunk_grid",
            f"The token budget (--max-num-batched-tokens {budget}) is no multiple of this hybrid model's "
            f"Mamba chunk size, {chunk}, so the engine will not start.",
            f"Pass --max-num-batched-tokens {budget + -budget % chunk}.",
        )
    if short := sorted({query for _, query, _ in plan.prompt if query < chunk}):
        when = "dies on the first short prompt" if names.skips_warmup(plan.candidate) else "will not start"
        yield finding(
            "query_below_chunk",
            f"A prompt bucket's query of {short[0]} tokens is below this hybrid model's chunk size, {chunk}, "
            f"so the engine {when}.",
            f"Keep every query a multiple of {chunk}.",
        )


def _video_limit(plan: BucketPlan, traits: Traits) -> Iterator[Finding]:
    """Warm-up takes any stated video limit as a wish for video, and asks for a dummy that cannot be made."""
    args = traits.settings.extra_args
    limits = media_limits(args)
    if limits.get("video", {}).get("count") != 0 or not allows(args, "image"):
        return
    # A range of counts is cut to the limit, and so to nothing.
    sizes = any(size.strip() and "-" not in size for size in traits.env.get(_RESOLUTIONS, "").split(","))
    sizes |= any("width" in options and "height" in options for options in limits.values())
    warms = traits.model_type.startswith(_VIDEO_GUESSED + (_VIDEO_AS_STATED if sizes else ()))
    if warms and plan.release in WARMS_VIDEO and not names.skips_warmup(plan.candidate):
        yield finding(
            "video_limit_zero",
            "--limit-mm-per-prompt limits video to 0 while images are allowed. Warm-up still asks for a "
            "dummy video, so the engine will not start.",
            "Leave video out of --limit-mm-per-prompt.",
        )
