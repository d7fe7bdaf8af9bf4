"""What each variable of a config did, or why it did nothing."""

from difflib import get_close_matches
from typing import NamedTuple

from autotune.core.candidate import Candidate
from autotune.core.messages.message import Message
from autotune.engine import variables as names
from autotune.engine.bucketing.families import family_of
from autotune.engine.bucketing.inputs import BucketInputs, Ranges
from autotune.engine.bucketing.ranges import LIN_FIELDS, PAD_FIELDS, dimensions
from autotune.engine.releases import Release, first_release

EXP_IGNORES_RANGES = Message("exp_ignores_ranges", "the exp strategy computes its own ranges")
_DIMENSIONS = {
    "PROMPT_BS": "prompt batch size",
    "PROMPT_SEQ": "prompt length",
    "PROMPT_QUERY": "prompt query length",
    "PROMPT_CTX": "prompt context, in blocks",
    "DECODE_BS": "decode batch size",
    "DECODE_SEQ": "decode length",
    "DECODE_BLOCK": "decode block count",
}
_FIELDS = {
    "MIN": "smallest",
    "STEP": "step of the",
    "MAX": "largest",
    "PAD_MAX": "most padding of the",
    "PAD_PERCENT": "most padding, in percent, of the",
    "LIMIT": "number of values of the",
}
_RENAMED = {"PROMPT_QUERY": "PROMPT_SEQ", "DECODE_SEQ": "DECODE_BLOCK", "DECODE_BLOCK": "DECODE_SEQ"}
_GRAPH_BUDGET = ("VLLM_GRAPH_PROMPT_RATIO", "VLLM_GRAPH_PROMPT_STRATEGY", "VLLM_GRAPH_DECODE_STRATEGY")
_ALWAYS_READ = {
    names.GRAPH_RESERVE: "sets the share of usable memory kept from the KV cache",
    "PT_HPU_RECIPE_CACHE_CONFIG": "keeps compiled recipes between starts",
    "PT_HPU_ENABLE_LAZY_COLLECTIVES": "lets HPU graphs hold tensor-parallel collectives",
    "QUANT_CONFIG": "switches FP8 on",
}
_SWITCHES = (names.EXPONENTIAL, names.STRATEGY, names.FROM_FILE, names.CONTIGUOUS_PA, names.SKIP_WARMUP)
_KNOWN = (
    *(names.range_variable(dimension, field) for dimension in _DIMENSIONS for field in _FIELDS),
    *_SWITCHES,
    *_GRAPH_BUDGET,
    *_ALWAYS_READ,
    names.SLICING,
    names.QUERY_TILING,
    names.COMPACT_GDN,
    names.LAZY_MODE,
    "VLLM_DEFRAG",
    "VLLM_DEFRAG_THRESHOLD",
    "VLLM_ENABLE_BUCKETING",
)
# Real variables that look like slips of those above.
_LOOKALIKES = ("VLLM_FULL_WARMUP", "PT_HPU_LAZY_ACC_PAR_MODE", "VLLM_MULTIMODAL_BUCKETS", "VLLM_DEBUG")
_SYNONYMS = {
    "_PREFILL_": "_PROMPT_",
    "_BATCH_SIZE_": "_BS_",
    "_CONTEXT_": "_CTX_",
    "DECODE_CTX_": "DECODE_BLOCK_",
    "PROMPT_BLOCK_": "PROMPT_CTX_",
}


def _gist(name: str) -> tuple[str, ...]:
    """The name without the words that people leave out or add."""
    return tuple(word for word in name.split("_") if word not in ("VLLM", "PT", "HPU", "BUCKET"))


_BY_GIST = {_gist(name): name for name in _KNOWN}


_Verdict = tuple[Message, str]  # an effect's text and fix


class Effect(NamedTuple):
    name: str
    value: str
    text: Message
    fix: str  # only a variable that is ignored has one

    @property
    def ignored(self) -> bool:
        return bool(self.fix)

    @property
    def misspelt(self) -> bool:
        return self.text.code == "misspelt"


def variable_effects(candidate: Candidate, inputs: BucketInputs, ranges: Ranges) -> tuple[Effect, ...]:
    env = dict(candidate.env)
    if candidate.bucket_list is not None:
        env.setdefault(names.FROM_FILE, "(a bucket file)")
    return tuple(Effect(name, env[name], *_verdict(candidate, inputs, ranges, name)) for name in sorted(env))


def meant_variable(name: str) -> str | None:
    """The variable that an unknown name is probably a slip for."""
    if name in _KNOWN or name in _LOOKALIKES:
        return None
    tidy = name.upper().replace("-", "_")[:80]
    for word, engines in _SYNONYMS.items():
        tidy = tidy.replace(word, engines)
    if meant := _BY_GIST.get(_gist(tidy)):
        return meant
    # Looser for a bucket variable: few real names resemble one.
    close = get_close_matches(tidy, _KNOWN, n=1, cutoff=0.75 if "_BUCKET" in tidy else 0.9)
    return close[0] if close else None


def linear_switch(release: Release) -> str:
    """How to make this release obey MIN, STEP and MAX."""
    if release.strategy_variable == "obeyed":
        return f"Set {names.STRATEGY}=lin and leave {names.EXPONENTIAL} unset."
    return f"Set {names.EXPONENTIAL}=false."


def _used(code: str, text: str) -> _Verdict:
    return Message(code, text), ""


def _ignored(code: str, why: str, fix: str = "Unset it.", **fields: str) -> _Verdict:
    return Message(code, why, **fields), fix


def _lacking(release: Release, feature: str, fix: str = "Unset it.") -> _Verdict:
    return _ignored("not_in_release", f"{release.id} has no {feature}", fix, feature=feature)


def _verdict(candidate: Candidate, inputs: BucketInputs, ranges: Ranges, name: str) -> _Verdict:
    if meant := meant_variable(name):
        return _ignored("misspelt", "no release has this variable", f"Did you mean {meant}?", meant=meant)
    if name in _KNOWN and (match := names.RANGE_VARIABLE.fullmatch(name)):
        return _range_verdict(inputs, ranges, name, match[1], match[2])
    if name in (names.EXPONENTIAL, names.STRATEGY, names.FROM_FILE):
        return _strategy_verdict(inputs, name)
    return _mode_verdict(candidate, inputs, name)


def _range_verdict(inputs: BucketInputs, ranges: Ranges, name: str, dimension: str, field: str) -> _Verdict:
    release, strategy, family = inputs.release, inputs.strategy, family_of(inputs.release)
    if dimension == "PROMPT_SEQ" and family.has_context_range:
        dimension = "PROMPT_QUERY"
    if dimension not in dimensions(release):
        renamed = _RENAMED.get(dimension)
        fix = f"Use {names.range_variable(renamed, field)}, and mind its unit." if renamed else "Unset it."
        return _lacking(release, f"{dimension} range", fix)
    if name == names.PROMPT_BATCH and release.prompt_batch == "variable":
        return _used("sets_prompt_batch", f"lets up to {inputs.prompt_batch} prompts share a forward")
    if strategy == "file":
        return _ignored("file_replaces_ranges", "the bucket file replaces every range")
    sets = f"sets the {_FIELDS[field]} {_DIMENSIONS[dimension]}"
    if strategy == "exp":
        obeyed = field == "LIMIT" and family.obeys_exp_limit
        return _used("sets_range", sets) if obeyed else _exp_verdict(inputs, name, field)
    if field not in (PAD_FIELDS if strategy == "pad" else LIN_FIELDS):
        return _ignored("not_in_strategy", f"the {strategy} strategy has no {field}", field=field)
    if (winner := inputs.source_of(dimension, field)) != name:
        return _ignored("overridden", f"{winner} overrides it", by=winner)
    if (used := ranges[dimension][PAD_FIELDS.index(field)]) != int(inputs.env[name]):
        return _used("range_repaired", f"{sets}, which the engine changes to {used}")
    return _used("sets_range", sets)


def _exp_verdict(inputs: BucketInputs, name: str, field: str) -> _Verdict:
    release = inputs.release
    if name == "VLLM_PROMPT_QUERY_BUCKET_MIN" and 1 in release.exp_seeds and int(inputs.env[name]) == 1:
        return _used("adds_query_of_one", "adds a query bucket of one token")
    if name == "VLLM_PROMPT_CTX_BUCKET_MAX" and inputs.has_edge and release.edge_obeys_context_max:
        return _used("limits_edge", "limits only the longest context added for each query")
    fix = linear_switch(release) if field in LIN_FIELDS else "Unset it."
    return EXP_IGNORES_RANGES, fix


def _strategy_verdict(inputs: BucketInputs, name: str) -> _Verdict:
    release, switch = inputs.release, names.EXPONENTIAL
    if name == names.FROM_FILE:
        if not release.reads_bucket_file:
            fix = f"Use ranges, or {first_release(lambda row: row.reads_bucket_file)} or later."
            return _ignored("file_not_read", f"{release.id} reads no bucket file", fix)
        if inputs.strategy != "file":
            return _ignored("empty", "it is empty")
        return _used("supplies_buckets", "supplies the buckets")
    if inputs.strategy == "file":
        return _ignored("file_replaces_strategy", "the bucket file replaces the strategy")
    if len(release.strategies) == 1:
        return _ignored("only_linear", f"{release.id} has only linear buckets")
    if name == names.STRATEGY and release.strategy_variable != "obeyed":
        return _ignored("not_obeyed", f"it picks no strategy in {release.id}", f"Use {switch}=true or false.")
    if name == names.STRATEGY and switch in inputs.env:
        return _ignored("overridden", f"{switch} overrides it", f"Unset {switch}.", by=switch)
    return _used("picks_strategy", f"picks the {inputs.strategy} strategy")


def _mode_verdict(candidate: Candidate, inputs: BucketInputs, name: str) -> _Verdict:
    release = inputs.release
    lacking = {
        names.CONTIGUOUS_PA: release.contiguous_pa == "absent" and "contiguous PA",
        names.SLICING: not release.attention_slicing and "attention slicing",
        names.QUERY_TILING: not release.query_tiling and "query tiling",
        **dict.fromkeys(_GRAPH_BUDGET, release.graph_prompt_ratio is None and "graph budget"),
        **dict.fromkeys(("VLLM_DEFRAG", "VLLM_DEFRAG_THRESHOLD"), not release.is_plugin and "defragmenter"),
    }.get(name)
    if lacking:
        return _lacking(release, lacking)
    if name == names.GRAPH_RESERVE and names.enforces_eager(candidate):
        return _ignored("eager", "--enforce-eager reserves nothing for graphs")
    if name in _GRAPH_BUDGET:
        if not names.is_lazy(candidate):
            return _ignored("not_lazy", "graphs are captured only in lazy mode")
        return _used("steers_capture", "steers which graphs are captured within the budget")
    texts = _ALWAYS_READ | {
        names.CONTIGUOUS_PA: f"turns contiguous PA {'on' if inputs.contiguous_pa else 'off'}",
        names.SKIP_WARMUP: "skips warm-up" if names.skips_warmup(candidate) else "leaves warm-up on",
        names.SLICING: f"{'allows' if names.truthy(inputs.env[name]) else 'turns off'} attention slicing",
        names.QUERY_TILING: f"turns query tiling {'on' if names.tiles_queries(candidate) else 'off'}",
        names.LAZY_MODE: "picks lazy mode" if names.is_lazy(candidate) else "picks torch.compile",
    }
    return _used("sets_mode", texts[name]) if name in texts else _used("passed_on", "passed to the engine")
