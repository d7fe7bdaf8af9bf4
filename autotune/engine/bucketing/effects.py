"""What each variable of a config did, or why it did nothing."""

from difflib import get_close_matches
from typing import NamedTuple

from autotune.core.candidate import Candidate
from autotune.engine import variables as names
from autotune.engine.bucketing.inputs import BucketInputs
from autotune.engine.bucketing.ranges import LIN_FIELDS, PAD_FIELDS, Ranges, dimensions, source_of
from autotune.engine.releases import RELEASES, Release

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


class Effect(NamedTuple):
    name: str
    value: str
    text: str
    ignored: bool = False
    fix: str = ""
    misspelt: bool = False


class _Verdict(NamedTuple):
    text: str
    ignored: bool = False
    fix: str = ""
    misspelt: bool = False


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
    close = get_close_matches(tidy, _KNOWN, n=1, cutoff=0.75 if "_BUCKET" in tidy else 0.9)
    return close[0] if close else None


def linear_switch(release: Release) -> str:
    """How to make this release obey MIN, STEP and MAX."""
    if release.strategy_variable == "obeyed":
        return f"Set {names.STRATEGY}=lin and leave {names.EXPONENTIAL} unset."
    return f"Set {names.EXPONENTIAL}=false."


def _ignored(why: str, fix: str = "Unset it.") -> _Verdict:
    return _Verdict(why, True, fix)


def _verdict(candidate: Candidate, inputs: BucketInputs, ranges: Ranges, name: str) -> _Verdict:
    if name not in _KNOWN:
        if meant := meant_variable(name):
            return _Verdict("no release has this variable", True, f"Did you mean {meant}?", True)
        return _Verdict("passed to the engine")
    if match := names.RANGE_VARIABLE.fullmatch(name):
        return _range_verdict(inputs, ranges, name, match[1], match[2])
    if name in (names.EXPONENTIAL, names.STRATEGY, names.FROM_FILE):
        return _strategy_verdict(inputs, name)
    return _mode_verdict(candidate, inputs, name)


def _range_verdict(inputs: BucketInputs, ranges: Ranges, name: str, dimension: str, field: str) -> _Verdict:
    release, strategy = inputs.release, inputs.strategy
    if dimension == "PROMPT_SEQ" and release.family == "C":
        dimension = "PROMPT_QUERY"
    if dimension not in dimensions(release):
        renamed = _RENAMED.get(dimension)
        fix = f"Use {names.range_variable(renamed, field)}, and mind its unit." if renamed else "Unset it."
        return _ignored(f"{release.id} has no {dimension} range", fix)
    if name == names.PROMPT_BATCH and release.prompt_batch == "variable":
        return _Verdict(f"lets up to {inputs.prompt_batch} prompts share a forward")
    if strategy == "file":
        return _ignored("the bucket file replaces every range")
    if strategy == "exp":
        return _exp_verdict(inputs, name, dimension, field)
    if field not in (PAD_FIELDS if strategy == "pad" else LIN_FIELDS):
        return _ignored(f"the {strategy} strategy has no {field}")
    if (winner := source_of(inputs, dimension, field)) != name:
        return _ignored(f"{winner} overrides it")
    used = ranges[dimension][PAD_FIELDS.index(field)]
    repaired = "" if used == int(inputs.env[name]) else f", which the engine changes to {used}"
    return _Verdict(f"sets the {_FIELDS[field]} {_DIMENSIONS[dimension]}{repaired}")


def _exp_verdict(inputs: BucketInputs, name: str, dimension: str, field: str) -> _Verdict:
    release = inputs.release
    if field == "LIMIT" and release.family == "A":
        return _Verdict(f"sets the {_FIELDS[field]} {_DIMENSIONS[dimension]}")
    if name == "VLLM_PROMPT_QUERY_BUCKET_MIN" and 1 in release.exp_seeds and int(inputs.env[name]) == 1:
        return _Verdict("adds a query bucket of one token")
    if name == "VLLM_PROMPT_CTX_BUCKET_MAX" and inputs.has_edge and release.edge_obeys_context_max:
        return _Verdict("limits only the longest context added for each query")
    fix = linear_switch(release) if field in LIN_FIELDS else "Unset it."
    return _ignored("the exp strategy computes its own ranges", fix)


def _strategy_verdict(inputs: BucketInputs, name: str) -> _Verdict:
    release = inputs.release
    if name == names.FROM_FILE:
        if not release.reads_bucket_file:
            first = next(row.id for row in RELEASES.values() if row.reads_bucket_file)
            return _ignored(f"{release.id} reads no bucket file", f"Use ranges, or {first} or later.")
        return _Verdict("supplies the buckets") if inputs.strategy == "file" else _ignored("it is empty")
    if inputs.strategy == "file":
        return _ignored("the bucket file replaces the strategy")
    if len(release.strategies) == 1:
        return _ignored(f"{release.id} has only linear buckets")
    if name == names.STRATEGY and release.strategy_variable != "obeyed":
        return _ignored(f"it picks no strategy in {release.id}", f"Use {names.EXPONENTIAL}=true or false.")
    if name == names.STRATEGY and names.EXPONENTIAL in inputs.env:
        return _ignored(f"{names.EXPONENTIAL} overrides it", f"Unset {names.EXPONENTIAL}.")
    return _Verdict(f"picks the {inputs.strategy} strategy")


def _mode_verdict(candidate: Candidate, inputs: BucketInputs, name: str) -> _Verdict:
    release = inputs.release
    lacking = {
        names.CONTIGUOUS_PA: release.contiguous_pa == "absent" and "contiguous PA",
        names.SLICING: not release.attention_slicing and "attention slicing",
        **dict.fromkeys(_GRAPH_BUDGET, release.graph_prompt_ratio is None and "graph budget"),
        **dict.fromkeys(("VLLM_DEFRAG", "VLLM_DEFRAG_THRESHOLD"), not release.v1 and "defragmenter"),
    }.get(name)
    if lacking:
        return _ignored(f"{release.id} has no {lacking}")
    if name == names.GRAPH_RESERVE and names.enforces_eager(candidate):
        return _ignored("--enforce-eager reserves nothing for graphs")
    if name in _GRAPH_BUDGET:
        if not names.is_lazy(candidate):
            return _ignored("graphs are captured only in lazy mode")
        return _Verdict("steers which graphs are captured within the budget")
    texts = {
        names.CONTIGUOUS_PA: f"turns contiguous PA {'on' if inputs.contiguous_pa else 'off'}",
        names.SKIP_WARMUP: "skips warm-up" if names.skips_warmup(candidate) else "leaves warm-up on",
        names.SLICING: f"{'allows' if names.truthy(inputs.env[name]) else 'turns off'} attention slicing",
        names.LAZY_MODE: "picks lazy mode" if names.is_lazy(candidate) else "picks torch.compile",
    }
    return _Verdict((_ALWAYS_READ | texts).get(name, "passed to the engine"))
