"""Each dimension's range: the release's defaults, the user's variables, then the engine's repairs."""

from autotune.core.errors import InputError
from autotune.engine.bucketing.families import family_of
from autotune.engine.bucketing.inputs import BucketInputs, Range, Ranges
from autotune.engine.releases import Release
from autotune.engine.variables import RANGE_VARIABLE, read_integer

LIN_FIELDS = ("MIN", "STEP", "MAX")
PAD_FIELDS = (*LIN_FIELDS, "PAD_MAX", "PAD_PERCENT")


def dimensions(release: Release) -> tuple[str, ...]:
    return family_of(release).dimensions(release)


def resolve_ranges(inputs: BucketInputs) -> Ranges:
    family, names = family_of(inputs.release), dimensions(inputs.release)
    if inputs.release.typed_variables:
        _parse_known_variables(inputs)
    if inputs.strategy == "file":
        return {}
    if inputs.strategy == "exp":
        return dict(zip(names, family.exp_ranges(inputs), strict=True))
    defaults = zip(names, family.default_ranges(inputs), strict=True)
    ranges = family.repaired(inputs, {name: _stated(inputs, name, default) for name, default in defaults})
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


def _stated(inputs: BucketInputs, dimension: str, default: Range) -> Range:
    fields = PAD_FIELDS[: len(default)]
    stated = (read_integer(inputs.env, inputs.source_of(dimension, field)) for field in fields)
    return tuple(usual if value is None else value for usual, value in zip(default, stated, strict=True))


def _validate(inputs: BucketInputs, dimension: str, low: int, step: int, high: int, *padding: int) -> None:
    def refuse(field: str, value: int, problem: str, fix: str) -> InputError:
        name = inputs.source_of(dimension, field)
        origin = "" if name in inputs.env else " by default"
        return InputError(f"{name} is {value}{origin}, {problem}, so the engine would not start.", fix)

    least = family_of(inputs.release).least_minimum
    if low > high:
        top = inputs.source_of(dimension, "MAX")
        raise refuse("MIN", low, f"above the maximum of {high}", f"Lower it, or raise {top}.")
    if low < least:
        raise refuse("MIN", low, "from which the range never ends", f"Set it to {least} or more.")
    if step < 1:
        raise refuse("STEP", step, "which is not positive", "Set it to 1 or more.")
    if padding and not 0 <= padding[1] <= 50:
        raise refuse("PAD_PERCENT", padding[1], "outside 0 to 50", "Set it within that range.")
