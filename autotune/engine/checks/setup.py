"""Findings about the variables and arguments around the buckets."""

from collections.abc import Iterator, Sequence

from autotune.core.candidate import PHASES
from autotune.core.errors import InputError
from autotune.core.messages.finding import Finding, finding
from autotune.engine import variables as names
from autotune.engine.bucketing.bucket_file import skipped_lines
from autotune.engine.bucketing.families import family_of
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.bucketing.spacing import round_up
from autotune.engine.checks.slicing import slicing_findings
from autotune.engine.faults.traits import least_token_budget
from autotune.engine.features import unmodelled_features
from autotune.engine.layout import is_encoder
from autotune.engine.memory import capture_order
from autotune.engine.releases import first_release

_LAZY_COLLECTIVES = "PT_HPU_ENABLE_LAZY_COLLECTIVES"
LARGE_RESERVE = 0.3  # three times the default of most releases


def setup_findings(plan: BucketPlan) -> Iterator[Finding]:
    for check in (_refused, _unreadable, _modes, _ignored, _off_grid):
        yield from check(plan)
    yield from unmodelled_findings(unmodelled_features(plan.candidate))


def _refused(plan: BucketPlan) -> Iterator[Finding]:
    """Settings that vLLM itself stops on, whatever the buckets."""
    inputs = plan.inputs
    least, cause = least_token_budget(plan.candidate)
    if inputs.max_num_batched_tokens < least:
        yield finding(
            "token_budget_too_small",
            f"vLLM refuses a token budget ({inputs.max_num_batched_tokens:,}) below {cause} ({least:,}).",
            f"Pass --max-num-batched-tokens {round_up(least, plan.layout.query_alignment)} or more.",
        )
    held = plan.layout.blocks_held(inputs.max_model_len)
    if inputs.kv_blocks < held and not is_encoder(plan.candidate.settings):
        longest = max(1, inputs.kv_blocks - plan.layout.state_groups) * plan.layout.scheduler_block_size
        yield finding(
            "kv_cache_too_small",
            f"One request of {inputs.max_model_len:,} tokens needs {held:,} blocks and "
            f"the KV cache has {inputs.kv_blocks:,}, so vLLM refuses to start.",
            f"Pass --max-model-len {longest} or less, lower {names.GRAPH_RESERVE}, or use more cards.",
        )


def _unreadable(plan: BucketPlan) -> Iterator[Finding]:
    """Values that leave the lists as they are, but stop the start later."""
    try:
        names.graph_reserve_share(plan.candidate)
        if plan.release.graph_prompt_ratio is not None and names.is_lazy(plan.candidate):
            names.read_share(plan.candidate.env, "VLLM_GRAPH_PROMPT_RATIO", plan.release.graph_prompt_ratio)
            for phase in PHASES:
                capture_order(plan, phase)
        yield from slicing_findings(plan)
        yield from _reserve(plan)
    except InputError as error:
        yield finding("bad_value", error.cause, error.fix)


def _reserve(plan: BucketPlan) -> Iterator[Finding]:
    share = names.graph_reserve_share(plan.candidate)
    if share >= LARGE_RESERVE:
        yield finding(
            "large_graph_reserve",
            f"{share:.0%} of usable memory is kept from the KV cache for graphs. Most starts use far less.",
            f"Run `autotune explain` on a start's log to see its use, then lower {names.GRAPH_RESERVE}. "
            "Leave room for the compile peak, which no log shows.",
        )


def _modes(plan: BucketPlan) -> Iterator[Finding]:
    candidate, release = plan.candidate, plan.release
    parallel_graphs = candidate.settings.tensor_parallel_size > 1 and names.is_lazy(candidate)
    if (
        release.needs_lazy_collectives
        and parallel_graphs
        and not names.truthy(candidate.env.get(_LAZY_COLLECTIVES))
    ):
        yield finding(
            "lazy_collectives_off",
            f"With tensor parallelism and HPU graphs, {release.id} needs {_LAZY_COLLECTIVES} "
            "and does not set it.",
            f"Set {_LAZY_COLLECTIVES}=true.",
        )
    if candidate.settings.enable_prefix_caching and not plan.prefix_caching:
        yield finding(
            "prefix_caching_disabled",
            f"{names.CONTIGUOUS_PA} turns prefix caching off.",
            "Unset it if requests share prefixes.",
        )
    if plan.prefix_caching and not plan.family.has_contexts:
        yield finding(
            "cached_prefixes_unwarmed",
            f"{release.id} has no context buckets, so a prompt that hits the prefix cache "
            "runs a shape that was not warmed.",
            f"Turn prefix caching off, or use {first_release(lambda r: family_of(r).has_contexts)} or later.",
        )
    if "PT_HPU_RECIPE_CACHE_CONFIG" in candidate.env:
        yield finding(
            "recipe_cache",
            "A recipe cache reused across bucket settings has crashed engines.",
            "Give each config its own folder, on a local disk.",
        )
    if candidate.env.get("QUANT_CONFIG"):
        yield finding(
            "fp8_by_quant_config",
            "QUANT_CONFIG switches FP8 on. Its scales hold for one device type and tensor-parallel size.",
            "Check that the file's mode is QUANTIZE: in MEASURE mode the engine calibrates instead.",
        )


def _ignored(plan: BucketPlan) -> Iterator[Finding]:
    by_reason: dict[tuple[str, str, bool], list[str]] = {}
    for effect in plan.effects:
        if effect.ignored:
            by_reason.setdefault((effect.text, effect.fix, effect.misspelt), []).append(effect.name)
    for (reason, fix, misspelt), ignored in by_reason.items():
        yield finding(
            "variable_misspelt" if misspelt else "variables_ignored",
            f"{', '.join(ignored)} {'has' if len(ignored) == 1 else 'have'} no effect: {reason}.",
            fix,
        ).but(about=tuple(ignored))


def _off_grid(plan: BucketPlan) -> Iterator[Finding]:
    for dimension, (_, step, high, *_) in plan.ranges.items() if plan.strategy == "lin" else ():
        name = names.range_variable(dimension, "MAX")
        as_stated = plan.candidate.env.get(name, "").strip() == str(high)
        if as_stated and high > step and high % step and not (plan.contiguous_pa and high == plan.kv_blocks):
            yield finding(
                "maximum_off_grid",
                f"{name}={high} is no multiple of the step {step}, "
                f"so the range ends at {high // step * step}.",
                f"Set it to {(high // step + 1) * step}.",
            ).but(about=(name,))


def unmodelled_findings(features: Sequence[str]) -> Iterator[Finding]:
    if features:
        message = f"Not modelled: {', '.join(features)}. The engine's real buckets may differ from these."
        fix = "Trust the lists in the engine's log: `autotune explain LOG`."
        yield finding("unmodelled_features", message, fix)


def skipped_line_findings(plan: BucketPlan, bucket_text: str | None) -> Iterator[Finding]:
    if plan.strategy == "file" and bucket_text and (lines := skipped_lines(bucket_text, plan.release)):
        shown = ", ".join(map(str, lines[:10])) + (" and more" if len(lines) > 10 else "")
        yield finding(
            "bucket_lines_skipped",
            f"{plan.release.id} skips line {shown} of the bucket file. Later releases stop on such lines.",
            "Write each line as a tuple of three fields, like (1, [128, 256], 0).",
        )
