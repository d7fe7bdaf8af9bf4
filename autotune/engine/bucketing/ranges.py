"""Each dimension's range: the release's defaults, the user's variables, then the engine's repairs."""

from autotune.core.errors import InputError
from autotune.engine.bucketing.inputs import BucketInputs
from autotune.engine.bucketing.spacing import ceil_div, doublings
from autotune.engine.releases import Release
from autotune.engine.variables import RANGE_VARIABLE, range_variable, read_integer

# (min, step, max), then the limit under exp, or PAD_MAX and PAD_PERCENT under pad.
Range = tuple[int, ...]
Ranges = dict[str, Range]

LIN_FIELDS = ("MIN", "STEP", "MAX")
PAD_FIELDS = (*LIN_FIELDS, "PAD_MAX", "PAD_PERCENT")
_PAD_PERCENT = 25


def dimensions(release: Release) -> tuple[str, ...]:
    if release.family == "C":
        return ("PROMPT_BS", "PROMPT_QUERY", "PROMPT_CTX", "DECODE_BS", "DECODE_BLOCK")
    return (
        "PROMPT_BS",
        "PROMPT_SEQ",
        "DECODE_BS",
        "DECODE_SEQ" if release.decode_in_tokens else "DECODE_BLOCK",
    )


def resolve_ranges(inputs: BucketInputs) -> Ranges:
    if inputs.release.family != "A":
        _parse_known_variables(inputs)
    if inputs.strategy == "file":
        return {}
    if inputs.strategy == "exp":
        exp = {"A": _exp_with_limits, "B": _exp_whole_prompts, "C": _exp_chunked}[inputs.release.family]
        return dict(zip(dimensions(inputs.release), exp(inputs), strict=True))
    defaults = _pad_defaults(inputs) if inputs.strategy == "pad" else _lin_defaults(inputs)
    ranges = {
        dimension: _stated(inputs, dimension, default)
        for dimension, default in zip(dimensions(inputs.release), defaults, strict=True)
    }
    if inputs.release.family == "C":
        ranges["DECODE_BLOCK"] = _repair_blocks(inputs, *ranges["DECODE_BLOCK"])
    for dimension, values in ranges.items():
        _validate(inputs, dimension, *values)
    return ranges


def _parse_known_variables(inputs: BucketInputs) -> None:
    """A range variable that is no integer stops the start even where the strategy ignores it."""
    known = (*dimensions(inputs.release), "PROMPT_SEQ")
    fields = PAD_FIELDS if "pad" in inputs.release.strategies else LIN_FIELDS
    for name in inputs.env:
        if (match := RANGE_VARIABLE.fullmatch(name)) and match[1] in known and match[2] in fields:
            read_integer(inputs.env, name)


def source_of(inputs: BucketInputs, dimension: str, field: str) -> str:
    """The variable that sets a field. PROMPT_SEQ is the older name of PROMPT_QUERY."""
    name = range_variable(dimension, field)
    if dimension == "PROMPT_QUERY" and name not in inputs.env:
        older = range_variable("PROMPT_SEQ", field)
        return older if older in inputs.env else name
    return name


def _stated(inputs: BucketInputs, dimension: str, default: Range) -> Range:
    fields = PAD_FIELDS[: len(default)]
    stated = (read_integer(inputs.env, source_of(inputs, dimension, field)) for field in fields)
    return tuple(usual if value is None else value for usual, value in zip(default, stated, strict=True))


def _query_min(inputs: BucketInputs) -> int:
    return _stated(inputs, "PROMPT_QUERY", (inputs.block_size,))[0]


def _lin_defaults(inputs: BucketInputs) -> tuple[Range, ...]:
    seqs, block, length = inputs.max_num_seqs, inputs.block_size, inputs.max_model_len
    kind = inputs.release.lin_defaults
    if kind == "tokens":
        return (1, 32, min(seqs, 64)), (block, block, 1024), (1, 128, seqs), (block, block, 2048)
    if kind == "aligned":
        step, blocks = min(seqs, 32), max(128, 2048 * seqs // block)
        return (1, step, min(seqs, 64)), (block, block, 1024), (step, step, seqs), (128, 128, blocks)
    blocks = max(block, seqs * (2048 if kind == "fixed" else length) // block)
    if kind == "chunked":
        return (
            (1, 1, inputs.prompt_batch),
            (block, block, inputs.max_num_batched_tokens),
            (0, 1, (length - _query_min(inputs)) // block),
            (1, 32, seqs),
            (1, block, inputs.kv_blocks if inputs.contiguous_pa else blocks),
        )
    return (
        (1, 32, inputs.prompt_batch),
        (block, block, 1024 if kind == "fixed" else length),
        (1, 32, seqs),
        (block, block, inputs.kv_blocks if kind == "cache" else blocks),
    )


def _pad_defaults(inputs: BucketInputs) -> tuple[Range, ...]:
    seqs, block, budget = inputs.max_num_seqs, inputs.block_size, inputs.max_num_batched_tokens
    blocks = (
        inputs.kv_blocks if inputs.contiguous_pa else max(ceil_div(inputs.max_model_len * seqs, block), block)
    )
    ranges = (
        (1, 1, inputs.prompt_batch, ceil_div(inputs.prompt_batch, 4)),
        (block, block, budget, ceil_div(budget, 4)),
        (0, 2, ceil_div(inputs.max_model_len - _query_min(inputs), block), ceil_div(budget, block)),
        (1, 2, seqs, ceil_div(seqs, 4)),
        (block, block, blocks, ceil_div(blocks, 4)),
    )
    return tuple((*values, _PAD_PERCENT) for values in ranges)


def _repair_blocks(inputs: BucketInputs, low: int, step: int, high: int, *padding: int) -> Range:
    cache = inputs.kv_blocks
    if inputs.release.lin_blocks_capped:
        if high > cache:
            low, high = (max(1, cache - step) if low > cache else low), cache
        return low, step, high
    high = min(high, cache) if inputs.contiguous_pa else high
    ceiling = cache if inputs.strategy == "pad" else high
    return (max(1, ceiling - step) if low > ceiling else low), step, high, *padding


def _validate(inputs: BucketInputs, dimension: str, low: int, step: int, high: int, *padding: int) -> None:
    def refuse(field: str, value: int, problem: str, fix: str) -> InputError:
        name = source_of(inputs, dimension, field)
        origin = "" if name in inputs.env else " by default"
        return InputError(f"{name} is {value}{origin}, {problem}, so the engine would not start.", fix)

    least = 0 if inputs.release.family == "C" else 1
    if low > high:
        top = source_of(inputs, dimension, "MAX")
        raise refuse("MIN", low, f"above the maximum of {high}", f"Lower it, or raise {top}.")
    if low < least:
        raise refuse("MIN", low, "from which the range never ends", f"Set it to {least} or more.")
    if step < 1:
        raise refuse("STEP", step, "which is not positive", "Set it to 1 or more.")
    if padding and not 0 <= padding[1] <= 50:
        raise refuse("PAD_PERCENT", padding[1], "outside 0 to 50", "Set it within that range.")


def _exp(low: int, step: int, high: int) -> Range:
    return low, step, high, doublings(high) + 1


def _exp_with_limits(inputs: BucketInputs) -> list[Range]:
    block = inputs.block_size
    most_blocks = max(block, inputs.max_num_seqs * inputs.max_model_len // block)
    defaults = (
        _exp(1, 1, _positive_batch(inputs)),
        _exp(block, block, inputs.max_model_len),
        _exp(1, 1, inputs.max_num_seqs),
        (block, block, inputs.kv_blocks, doublings(most_blocks) + 1),
    )
    ranges = []
    for dimension, default in zip(dimensions(inputs.release), defaults, strict=True):
        name = range_variable(dimension, "LIMIT")
        limit = read_integer(inputs.env, name)
        if limit is not None and limit < 1:
            raise InputError(f"{name} is {limit}, so the engine would not start.", "Set it to 1 or more.")
        ranges.append((*default[:3], limit or default[3]))
    return ranges


def _exp_whole_prompts(inputs: BucketInputs) -> list[Range]:
    block = inputs.block_size
    return [
        _exp(1, 2, _positive_batch(inputs)),
        _exp(block, block, inputs.max_model_len),
        _exp(1, 2, inputs.max_num_seqs),
        _exp(block, block, inputs.kv_blocks),
    ]


def _exp_chunked(inputs: BucketInputs) -> list[Range]:
    block, budget = inputs.block_size, inputs.max_num_batched_tokens
    from_one = read_integer(inputs.env, range_variable("PROMPT_QUERY", "MIN")) == 1
    query_min = 1 if from_one and 1 in inputs.release.exp_seeds else block
    context = max(1, (inputs.max_model_len - (budget if inputs.has_edge else query_min)) // block)
    return [
        _exp(1, 2, _positive_batch(inputs)),
        (query_min, block, budget, max(1, doublings(budget))),
        (0, 1, context, max(2, doublings(context) + 1)),
        _exp(1, 2, inputs.max_num_seqs),
        (1, inputs.max_num_seqs, *_exp_blocks(inputs)),
    ]


def _exp_blocks(inputs: BucketInputs) -> tuple[int, int]:
    """The largest decode block count, and how many values lead up to it."""
    rule, cache, seqs = inputs.release.exp_blocks, inputs.kv_blocks, inputs.max_num_seqs
    whole, every = inputs.max_model_len // inputs.block_size * seqs, inputs.blocks_per_seq * seqs
    if inputs.contiguous_pa:
        high = min(cache, every) if rule in ("all", "all_denser") else cache
    else:
        high = {
            "cache": min(whole, cache),
            "quarter": min(whole, cache * seqs // 4),
            "triple": 3 * cache,
            "third_or_triple": max(min(every, cache * seqs // 3), 3 * cache),
        }.get(rule, every)
    if rule in ("cache", "quarter"):
        return high, doublings(cache) + 1
    denser = rule == "all_denser" and not inputs.contiguous_pa and high > 3 * cache
    return high, doublings(high) + 1 + (doublings(high / (3 * cache)) + 1 if denser else 0)


def _positive_batch(inputs: BucketInputs) -> int:
    if not 1 <= inputs.prompt_batch < 2**31:
        name = range_variable("PROMPT_BS", "MAX") if inputs.release.v1 else "--max-num-prefill-seqs"
        raise InputError(
            f"{name} is {inputs.prompt_batch}, so the engine would not start.",
            f"Set it between 1 and {inputs.max_num_seqs}.",
        )
    return inputs.prompt_batch
