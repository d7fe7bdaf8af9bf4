"""Settings that did not do what they seem to, and where this model of the engine stops."""

from collections.abc import Iterator
from contextlib import suppress

from autotune.core.errors import InputError
from autotune.core.messages.finding import Finding, finding
from autotune.engine.bucketing.effects import EXP_IGNORES_RANGES, linear_switch
from autotune.engine.checks.slicing import slicing_findings
from autotune.engine.variables import PROMPT_BATCH, range_variable
from autotune.logs.findings.context import USUAL_BLOCK, CheckContext
from autotune.logs.setup import unmodelled_in


def ignored_variables(context: CheckContext) -> Iterator[Finding]:
    start, plan, release = context.start, context.identity.plan, context.release
    by_reason: dict[tuple[str, str], list[str]] = {}
    # A guessed release, or a strategy that the log does not show, must not accuse a variable.
    if (
        plan
        and (start.strategy or plan.strategy == "file")
        and (context.identity.claimed or context.identity.exact)
    ):
        for effect in plan.effects:
            # The engine derives some of what it logs, and harmless switches are not worth a word.
            if effect.ignored and effect.name in start.lines and ("BUCKET" in effect.name or effect.misspelt):
                by_reason.setdefault((effect.text, effect.fix), []).append(effect.name)
    explained = {name for names in by_reason.values() for name in names}
    for name in start.overwritten:
        obeyed_anyway = name == PROMPT_BATCH and release is not None and release.prompt_batch == "variable"
        if name not in explained and not obeyed_anyway and "Exponential" in start.lines.get(name, ""):
            fix = linear_switch(release) if release else "Set VLLM_EXPONENTIAL_BUCKETING=false."
            by_reason.setdefault((EXP_IGNORES_RANGES, fix), []).append(name)
    for (reason, fix), names in by_reason.items():
        message = f"{', '.join(names)} had no effect: {reason}."
        yield finding("ignored_variables", message, fix, start.evidence(*names[:3]))


def token_budget_ignored(context: CheckContext) -> Iterator[Finding]:
    start = context.start
    if tokens := int(start.numbers.get("smallest_bucket_tokens", 0)):
        yield finding(
            "token_budget_ignored",
            f"The smallest bucket, {tokens:,} tokens, is above the token budget of "
            f"{start.stated['max_num_batched_tokens']:,}. "
            "The engine carries on and warms every bucket, at the risk of running out of memory.",
            "Lower the VLLM_*_BUCKET_MIN of the ranges in that line, or pass --max-num-batched-tokens "
            f"{tokens} or more.",
            start.evidence("budget_ignored"),
            severity="warning",
        )


def buckets_never_used(context: CheckContext) -> Iterator[Finding]:
    start = context.start
    longest, block = start.ranges.get("PROMPT_SEQ", (0, 0, 0))[2], start.stated.get("block_size", USUAL_BLOCK)
    if 0 < longest < block:
        silent = (
            " This release logs nothing when that happens."
            if context.release and not context.release.logs_misses
            else ""
        )
        yield finding(
            "prompt_buckets_unusable",
            f"The longest prompt bucket is {longest}, but a prompt runs at {block} tokens or more. "
            f"So no prompt is warmed, and every new batch size and length compiles under traffic.{silent}",
            f"Set {range_variable('PROMPT_SEQ', 'MIN')} and {range_variable('PROMPT_SEQ', 'STEP')} "
            f"to {block}, and {range_variable('PROMPT_SEQ', 'MAX')} to the longest prompt.",
            start.evidence("prompt_config"),
        )
    if "file_omitted" in start.lines:
        yield finding(
            "file_buckets_dropped",
            "The engine dropped some buckets of the bucket file.",
            "`autotune buckets --env-file FILE` shows which are left.",
            start.evidence("file_omitted"),
        )


def corrupting_slices(context: CheckContext) -> Iterator[Finding]:
    """The engine says nothing of this, and the start looks healthy."""
    plan = context.identity.plan
    if (
        plan
        and context.identity.exact
        and context.identity.settings_known
        and context.start.arguments.get("attention_slicing")
    ):
        with suppress(InputError):  # a slicing variable that is no number
            for found in slicing_findings(plan):
                if found.kind.impact == "corrupts_output":
                    evidence = (*context.start.evidence("prompt_config"), *found.evidence)
                    yield found.but(evidence=evidence)


def release(context: CheckContext) -> Iterator[Finding]:
    start, identity = context.start, context.identity
    if context.release is None:
        return
    if identity.overrules_banner:
        fix = (
            f"Pass --engine {context.release.id} to the other commands. "
            "vLLM and its Gaudi code may be from different commits."
        )
        yield finding(
            "release_mismatch",
            identity.note or "",
            fix,
            start.evidence("banner", "prompt_config", "prompt_list"),
        )
    differing = [phase for phase, same in identity.regenerated.items() if not same]
    if differing and identity.settings_known:
        stated = start.stated.get("max_num_batched_tokens")
        used = start.defaults.get(range_variable("PROMPT_QUERY", "MAX"))
        why = ""
        if stated and used and stated != used:
            why = f" The engine built them for a token budget of {used:,}, not the stated {stated:,}."
        yield finding(
            "buckets_differ",
            f"No known release makes the logged {' and '.join(differing)} buckets from the logged settings."
            + why,
            "Trust the log's lists. Predictions for this build are approximate.",
            start.evidence(*(f"{phase}_list" for phase in differing)),
            severity="note",
        )


def unmodelled(context: CheckContext) -> Iterator[Finding]:
    if features := unmodelled_in(context.start, context.identity):
        yield finding(
            "unmodelled_features",
            "This start uses what autotune does not model, and what can change buckets: "
            f"{', '.join(features)}.",
            f"The figures read from the log hold. To tune it, run {context.sweep} with --mode measure.",
            context.start.evidence("feature"),
            severity="note",
        )


CHECKS = (ignored_variables, token_budget_ignored, buckets_never_used, corrupting_slices, release, unmodelled)
