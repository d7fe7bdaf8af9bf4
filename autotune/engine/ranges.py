"""Each dimension's range: the release's defaults, the user's variables, then the engine's repairs."""

from autotune.core.errors import InputError
from autotune.engine.inputs import Inputs
from autotune.engine.releases import Release
from autotune.engine.spacing import ceil_div, doublings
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


def resolve_ranges(given: Inputs) -> Ranges:
    if given.release.family != "A":
        _parse_known_variables(given)
    if given.strategy == "file":
        return {}
    if given.strategy == "exp":
        exp = {"A": _exp_with_limits, "B": _exp_whole_prompts, "C": _exp_chunked}[given.release.family]
        return dict(zip(dimensions(given.release), exp(given), strict=True))
    defaults = _pad_defaults(given) if given.strategy == "pad" else _lin_defaults(given)
    ranges = {
        dimension: _stated(given, dimension, default)
        for dimension, default in zip(dimensions(given.release), defaults, strict=True)
    }
    if given.release.family == "C":
        ranges["DECODE_BLOCK"] = _repair_blocks(given, *ranges["DECODE_BLOCK"])
    for dimension, values in ranges.items():
        _validate(given, dimension, *values)
    return ranges


def _parse_known_variables(given: Inputs) -> None:
    """A range variable that is no integer stops the start even where the strategy ignores it."""
    known = (*dimensions(given.release), "PROMPT_SEQ")
    fields = PAD_FIELDS if "pad" in given.release.strategies else LIN_FIELDS
    for name in given.env:
        if (match := RANGE_VARIABLE.fullmatch(name)) and match[1] in known and match[2] in fields:
            read_integer(given.env, name)


def source_of(given: Inputs, dimension: str, field: str) -> str:
    """The variable that sets a field. PROMPT_SEQ is the older name of PROMPT_QUERY."""
    name = range_variable(dimension, field)
    if dimension == "PROMPT_QUERY" and name not in given.env:
        older = range_variable("PROMPT_SEQ", field)
        return older if older in given.env else name
    return name


def _stated(given: Inputs, dimension: str, default: Range) -> Range:
    fields = PAD_FIELDS[: len(default)]
    stated = (read_integer(given.env, source_of(given, dimension, field)) for field in fields)
    return tuple(usual if value is None else value for usual, value in zip(default, stated, strict=True))


def _query_min(given: Inputs) -> int:
    return _stated(given, "PROMPT_QUERY", (given.block,))[0]


def _lin_defaults(given: Inputs) -> tuple[Range, ...]:
    seqs, block, length = given.seqs, given.block, given.length
    kind = given.release.lin_defaults
    if kind == "tokens":
        return (1, 32, min(seqs, 64)), (block, block, 1024), (1, 128, seqs), (block, block, 2048)
    if kind == "aligned":
        step, blocks = min(seqs, 32), max(128, 2048 * seqs // block)
        return (1, step, min(seqs, 64)), (block, block, 1024), (step, step, seqs), (128, 128, blocks)
    blocks = max(block, seqs * (2048 if kind == "fixed" else length) // block)
    if kind == "chunked":
        return (
            (1, 1, given.prompt_batch),
            (block, block, given.budget),
            (0, 1, (length - _query_min(given)) // block),
            (1, 32, seqs),
            (1, block, given.cache if given.contiguous else blocks),
        )
    return (
        (1, 32, given.prompt_batch),
        (block, block, 1024 if kind == "fixed" else length),
        (1, 32, seqs),
        (block, block, given.cache if kind == "cache" else blocks),
    )


def _pad_defaults(given: Inputs) -> tuple[Range, ...]:
    seqs, block, budget = given.seqs, given.block, given.budget
    blocks = given.cache if given.contiguous else max(ceil_div(given.length * seqs, block), block)
    ranges = (
        (1, 1, given.prompt_batch, ceil_div(given.prompt_batch, 4)),
        (block, block, budget, ceil_div(budget, 4)),
        (0, 2, ceil_div(given.length - _query_min(given), block), ceil_div(budget, block)),
        (1, 2, seqs, ceil_div(seqs, 4)),
        (block, block, blocks, ceil_div(blocks, 4)),
    )
    return tuple((*values, _PAD_PERCENT) for values in ranges)


def _repair_blocks(given: Inputs, low: int, step: int, high: int, *padding: int) -> Range:
    cache = given.cache
    if given.release.lin_blocks_capped:
        if high > cache:
            low, high = (max(1, cache - step) if low > cache else low), cache
        return low, step, high
    high = min(high, cache) if given.contiguous else high
    ceiling = cache if given.strategy == "pad" else high
    return (max(1, ceiling - step) if low > ceiling else low), step, high, *padding


def _validate(given: Inputs, dimension: str, low: int, step: int, high: int, *padding: int) -> None:
    def refuse(field: str, value: int, problem: str, fix: str) -> InputError:
        name = source_of(given, dimension, field)
        origin = "" if name in given.env else " by default"
        return InputError(f"{name} is {value}{origin}, {problem}, so the engine would not start.", fix)

    least = 0 if given.release.family == "C" else 1
    if low > high:
        top = source_of(given, dimension, "MAX")
        raise refuse("MIN", low, f"above the maximum of {high}", f"Lower it, or raise {top}.")
    if low < least:
        raise refuse("MIN", low, "from which the range never ends", f"Set it to {least} or more.")
    if step < 1:
        raise refuse("STEP", step, "which is not positive", "Set it to 1 or more.")
    if padding and not 0 <= padding[1] <= 50:
        raise refuse("PAD_PERCENT", padding[1], "outside 0 to 50", "Set it within that range.")


def _exp(low: int, step: int, high: int) -> Range:
    return low, step, high, doublings(high) + 1


def _exp_with_limits(given: Inputs) -> list[Range]:
    block = given.block
    most_blocks = max(block, given.seqs * given.length // block)
    defaults = (
        _exp(1, 1, _positive_batch(given)),
        _exp(block, block, given.length),
        _exp(1, 1, given.seqs),
        (block, block, given.cache, doublings(most_blocks) + 1),
    )
    ranges = []
    for dimension, default in zip(dimensions(given.release), defaults, strict=True):
        name = range_variable(dimension, "LIMIT")
        limit = read_integer(given.env, name)
        if limit is not None and limit < 1:
            raise InputError(f"{name} is {limit}, so the engine would not start.", "Set it to 1 or more.")
        ranges.append((*default[:3], limit or default[3]))
    return ranges


def _exp_whole_prompts(given: Inputs) -> list[Range]:
    block = given.block
    return [
        _exp(1, 2, _positive_batch(given)),
        _exp(block, block, given.length),
        _exp(1, 2, given.seqs),
        _exp(block, block, given.cache),
    ]


def _exp_chunked(given: Inputs) -> list[Range]:
    block, budget = given.block, given.budget
    from_one = read_integer(given.env, range_variable("PROMPT_QUERY", "MIN")) == 1
    query_min = 1 if from_one and 1 in given.release.exp_seeds else block
    context = max(1, (given.length - (budget if given.has_edge else query_min)) // block)
    return [
        _exp(1, 2, _positive_batch(given)),
        (query_min, block, budget, max(1, doublings(budget))),
        (0, 1, context, max(2, doublings(context) + 1)),
        _exp(1, 2, given.seqs),
        (1, given.seqs, *_exp_blocks(given)),
    ]


def _exp_blocks(given: Inputs) -> tuple[int, int]:
    """The largest decode block count, and how many values lead up to it."""
    rule, cache, seqs = given.release.exp_blocks, given.cache, given.seqs
    whole, every = given.length // given.block * seqs, given.blocks_per_seq * seqs
    if given.contiguous:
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
    denser = rule == "all_denser" and not given.contiguous and high > 3 * cache
    return high, doublings(high) + 1 + (doublings(high / (3 * cache)) + 1 if denser else 0)


def _positive_batch(given: Inputs) -> int:
    if not 1 <= given.prompt_batch < 2**31:
        name = range_variable("PROMPT_BS", "MAX") if given.release.v1 else "--max-num-prefill-seqs"
        raise InputError(
            f"{name} is {given.prompt_batch}, so the engine would not start.",
            f"Set it between 1 and {given.seqs}.",
        )
    return given.prompt_batch
