"""Variables, the ranges that came of them, and the bucket lists."""

import re

from autotune.core.candidate import Bucket, Phase
from autotune.core.secrets import is_secret
from autotune.logs.parsing.builder import MOST_NAMES, Stage, StartBuilder
from autotune.logs.parsing.scan import Hit, quotable
from autotune.logs.rules.rule import INT, integers, rule

_ADVICE = re.compile(
    r"(?:\b(?:[Ss]et|[Ss]etting|[Uu]se|[Uu]sing|[Tt]ry|with|(?<!due )to|or|Detected|\w*Error:) |[\w`'\"(])$"
)
_VALUE = r"""["']?([^\s"'\\]{1,300})["']?"""
_RANGE = re.compile(r"(\w+):\s*\[([^\]]*)\]")
_TUPLE = re.compile(r"\(([^()]*)\)")
_DIMENSIONS = {"bs": "BS", "seq": "SEQ", "query": "QUERY", "block": "BLOCK", "blocks": "BLOCK", "ctx": "CTX"}


def triple(phase: Phase, numbers: tuple[int, ...]) -> Bucket:
    """A logged pair or triple as a bucket."""
    if phase == "decode":
        return numbers[0], 1, numbers[-1] or numbers[1]
    return numbers[0], numbers[1], numbers[2] if len(numbers) > 2 else 0


def _keep(builder: StartBuilder, name: str, value: str, hit: Hit) -> None:
    if len(builder.env) + len(builder.secret_env) >= MOST_NAMES:
        return
    if is_secret(name, value):
        builder.secret_env[name] = value
    else:
        builder.env[name] = quotable(value)
        builder.cite(name, hit)


def _is_late(builder: StartBuilder) -> bool:
    """A variable printed once warm-up has begun belongs to the next start, if to any."""
    return builder.stage >= Stage.WARMUP or builder.dead


@rule(
    "VLLM_",
    rf"(\w{{1,80}})(?:={INT} \(default:\x20?(\w{{1,15}})\)|:\x20{_VALUE}(?=\s)"
    rf"|={_VALUE}(?=[\x20\\]{{0,3}}\n| is higher| will be overwritten)| not set, using VLLM_)",
    telling=False,
)
def variable(builder: StartBuilder, hit: Hit) -> None:
    name, default, value = hit.anchor + hit[1], hit[2], hit[3] or hit[4]
    chosen_by_engine = "layers detected" in hit.prefix  # and a later release may have to choose otherwise
    if (_ADVICE.search(hit.prefix[-12:]) and not default) or chosen_by_engine:
        return
    if _is_late(builder):
        builder = builder.successor()
    if default:
        value = str(integers(hit[0].partition("=")[2])[0])
        if default.isdecimal() and len(builder.defaults) < MOST_NAMES:
            builder.defaults[name] = int(default)
        # fork-1.18 prints no defaults, so each of its values is kept.
        if value != default and name not in builder.unset and name not in builder.overwritten:
            _keep(builder, name, value, hit)
    elif not value:
        if len(builder.unset) < MOST_NAMES:
            builder.unset.add(name)
            _keep_fallback(builder, hit)
    elif value != str(builder.defaults.get(name)) or hit[3]:  # the engine also "overwrites" its own defaults
        _keep(builder, name, value, hit)
        if name in builder.env and hit.text.startswith(" will be overwritten", hit.match.end()):
            builder.overwritten[name] = None
            said = re.search(r"Using Exponential.*|Your configuration $", hit.prefix)
            builder.lines[name] = hit.quote(len(said[0]) if said else 0)


def _keep_fallback(builder: StartBuilder, hit: Hit) -> None:
    if match := re.search(rf"using (VLLM_\w+) value \(({INT})\)", hit.message()):
        _keep(builder, match[1], match[2], hit)


@rule(
    ("PT_HPU_", "QUANT_CONFIG"),
    rf"(LAZY_MODE|RECIPE_CACHE_CONFIG|ENABLE_LAZY_COLLECTIVES|SDPA_QKV_SLICE_MODE_FWD|(?<=CONFIG))"
    rf"(?:\x20=\x20|=|:\x20)(?!,){_VALUE}(?=\s)",
    telling=False,
)
def bridge_variable(builder: StartBuilder, hit: Hit) -> None:
    if not _ADVICE.search(hit.prefix[-12:]):
        _keep(builder.successor() if _is_late(builder) else builder, hit.anchor + hit[1], hit[2], hit)


@rule(
    ("Prompt bucket config", "Decode bucket config"),
    r" \(([\w,\s]{1,80})\)((?:,? ?\w{1,10}: ?\[[\d,\s]{1,100}\]){1,3})",
    Stage.MEMORY,
    advances=False,
)
def bucket_config(builder: StartBuilder, hit: Hit) -> None:
    phase = hit.anchor.split()[0].upper()
    builder.facts["strategy"] = "pad" if "pad_max" in hit[1] else "exp" if "limit" in hit[1] else "lin"
    for name, values in _RANGE.findall(hit[2]):
        if name in _DIMENSIONS and len(numbers := integers(values)) >= 3:
            dimension = f"{phase}_{_DIMENSIONS[name]}".replace("PROMPT_BLOCK", "PROMPT_CTX")
            builder.ranges[dimension] = numbers
    builder.lines[f"{phase.lower()}_config"] = hit.quote()


@rule(
    "Generated ",
    rf"({INT}) (prompt|decode|unified) buckets(?!\.)(?: \[([\w,\s]{{1,80}})\])?(?:: ?\[([\d\s(),]*)\])?",
    Stage.MEMORY,
    advances=False,
)
def generated(builder: StartBuilder, hit: Hit) -> None:
    count, fields = int(hit[1]), hit[3]
    if hit[2] == "unified":
        builder.features["unified attention"] = None
        builder.cite("feature", hit)
        return
    phase: Phase = "prompt" if hit[2] == "prompt" else "decode"
    builder.facts[f"{phase}_buckets_generated"] = count
    builder.lines[f"{phase}_list"] = hit.quote()
    if fields:
        builder.clues.add("triples" if "query" in fields else "pairs")
    rows = [integers(row) for row in _TUPLE.findall(hit[4])]
    whole = len(rows) == count and all(len(row) in (2, 3) for row in rows)
    builder.lists[phase] = tuple(sorted({triple(phase, row) for row in rows})) if whole else ()


@rule("exceeded token budget (max_num_batched_tokens=", rf"({INT})\)")
def omitted(builder: StartBuilder, hit: Hit) -> None:
    builder.stated["max_num_batched_tokens"] = int(hit[1])


@rule(
    "cannot be used with specified",
    rf" max_num_batched_tokens \(({INT})\), as the smallest bucket \(({INT})\)",
)
def budget_ignored(builder: StartBuilder, hit: Hit) -> None:
    builder.stated["max_num_batched_tokens"] = int(hit[1])
    builder.numbers["smallest_bucket_tokens"] = int(hit[2])
    said = re.search(r"The current bucketing.*", hit.prefix)
    builder.cite("budget_ignored", hit, len(said[0]) if said else 0)


@rule("buckets from custom bucketing file")
def file_buckets_omitted(builder: StartBuilder, hit: Hit) -> None:
    builder.cite("file_omitted", hit)
