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


def _keep(draft: StartBuilder, name: str, value: str, hit: Hit) -> None:
    if not is_secret(name, value) and len(draft.env) < MOST_NAMES:
        draft.env[name] = quotable(value)
        draft.cite(name, hit)


def _is_late(draft: StartBuilder) -> bool:
    """A variable printed once warm-up has begun belongs to the next start, if to any."""
    return draft.stage >= Stage.WARMUP or draft.dead


@rule(
    "VLLM_",
    rf"(\w{{1,80}})(?:={INT} \(default:\x20?(\w{{1,15}})\)|:\x20{_VALUE}(?=\s)"
    rf"|={_VALUE}(?=[\x20\\]{{0,3}}\n| is higher| will be overwritten)| not set, using VLLM_)",
    telling=False,
)
def variable(draft: StartBuilder, hit: Hit) -> None:
    name, default, value = hit.anchor + hit[1], hit[2], hit[3] or hit[4]
    if _ADVICE.search(hit.prefix[-12:]) and not default:
        return
    if _is_late(draft):
        draft = draft.successor()
    if default:
        value = str(integers(hit[0].partition("=")[2])[0])
        if default.isdecimal() and len(draft.defaults) < MOST_NAMES:
            draft.defaults[name] = int(default)
        # fork-1.18 prints no defaults, so each of its values is kept.
        if value != default and name not in draft.unset and name not in draft.overwritten:
            _keep(draft, name, value, hit)
    elif not value:
        if len(draft.unset) < MOST_NAMES:
            draft.unset.add(name)
            _keep_fallback(draft, hit)
    elif value != str(draft.defaults.get(name)) or hit[3]:  # the engine also "overwrites" its own defaults
        _keep(draft, name, value, hit)
        if name in draft.env and hit.text.startswith(" will be overwritten", hit.match.end()):
            draft.overwritten[name] = None
            said = re.search(r"Using Exponential.*|Your configuration $", hit.prefix)
            draft.lines[name] = hit.quote(len(said[0]) if said else 0)


def _keep_fallback(draft: StartBuilder, hit: Hit) -> None:
    if match := re.search(rf"using (VLLM_\w+) value \(({INT})\)", hit.message()):
        _keep(draft, match[1], match[2], hit)


@rule(
    ("PT_HPU_", "QUANT_CONFIG"),
    rf"(LAZY_MODE|RECIPE_CACHE_CONFIG|ENABLE_LAZY_COLLECTIVES|SDPA_QKV_SLICE_MODE_FWD|(?<=CONFIG))"
    rf"(?:\x20=\x20|=|:\x20)(?!,){_VALUE}(?=\s)",
    telling=False,
)
def bridge_variable(draft: StartBuilder, hit: Hit) -> None:
    if not _ADVICE.search(hit.prefix[-12:]):
        _keep(draft.successor() if _is_late(draft) else draft, hit.anchor + hit[1], hit[2], hit)


@rule(
    ("Prompt bucket config", "Decode bucket config"),
    r" \(([\w,\s]{1,80})\)((?:,? ?\w{1,10}: ?\[[\d,\s]{1,100}\]){1,3})",
    Stage.MEMORY,
    advances=False,
)
def bucket_config(draft: StartBuilder, hit: Hit) -> None:
    phase = hit.anchor.split()[0].upper()
    draft.facts["strategy"] = "pad" if "pad_max" in hit[1] else "exp" if "limit" in hit[1] else "lin"
    for name, values in _RANGE.findall(hit[2]):
        if name in _DIMENSIONS and len(numbers := integers(values)) >= 3:
            dimension = f"{phase}_{_DIMENSIONS[name]}".replace("PROMPT_BLOCK", "PROMPT_CTX")
            draft.ranges[dimension] = numbers
    draft.lines[f"{phase.lower()}_config"] = hit.quote()


@rule(
    "Generated ",
    rf"({INT}) (prompt|decode|unified) buckets(?!\.)(?: \[([\w,\s]{{1,80}})\])?(?:: ?\[([\d\s(),]*)\])?",
    Stage.MEMORY,
    advances=False,
)
def generated(draft: StartBuilder, hit: Hit) -> None:
    count, fields = int(hit[1]), hit[3]
    if hit[2] == "unified":
        draft.features["unified attention"] = None
        draft.cite("feature", hit)
        return
    phase: Phase = "prompt" if hit[2] == "prompt" else "decode"
    draft.facts[f"{phase}_buckets_generated"] = count
    draft.lines[f"{phase}_list"] = hit.quote()
    if fields:
        draft.clues.add("triples" if "query" in fields else "pairs")
    rows = [integers(row) for row in _TUPLE.findall(hit[4])]
    whole = len(rows) == count and all(len(row) in (2, 3) for row in rows)
    draft.lists[phase] = tuple(sorted({triple(phase, row) for row in rows})) if whole else ()


@rule("exceeded token budget (max_num_batched_tokens=", rf"({INT})\)")
def omitted(draft: StartBuilder, hit: Hit) -> None:
    draft.stated["max_num_batched_tokens"] = int(hit[1])


@rule(
    "cannot be used with specified",
    rf" max_num_batched_tokens \(({INT})\), as the smallest bucket \(({INT})\)",
)
def budget_ignored(draft: StartBuilder, hit: Hit) -> None:
    draft.stated["max_num_batched_tokens"] = int(hit[1])
    draft.numbers["smallest_bucket_tokens"] = int(hit[2])
    said = re.search(r"The current bucketing.*", hit.prefix)
    draft.cite("budget_ignored", hit, len(said[0]) if said else 0)


@rule("buckets from custom bucketing file")
def file_buckets_omitted(draft: StartBuilder, hit: Hit) -> None:
    draft.cite("file_omitted", hit)


RULES = (variable, bridge_variable, bucket_config, generated, omitted, budget_ignored, file_buckets_omitted)
