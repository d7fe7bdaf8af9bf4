"""Reading vLLM's command line as its own parser does: unique prefixes, `_` for `-`, dotted JSON keys."""

import functools
import json
import re
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

from autotune.core.errors import InputError

_SHORT = {
    "-tp": "--tensor-parallel-size",
    "-pp": "--pipeline-parallel-size",
    "-dp": "--data-parallel-size",
    "-ep": "--enable-expert-parallel",
    "-q": "--quantization",
    "-sc": "--speculative-config",
    "-cc": "--compilation-config",
}
_SHAPING = """
    model config hf-overrides dtype quantization kv-cache-dtype kv-cache-memory-bytes block-size max-model-len
    max-num-seqs max-num-batched-tokens max-num-prefill-seqs gpu-memory-utilization num-gpu-blocks-override
    tensor-parallel-size pipeline-parallel-size data-parallel-size num-scheduler-steps speculative-config
    enable-prefix-caching no-enable-prefix-caching enable-chunked-prefill no-enable-chunked-prefill
    enforce-eager no-enforce-eager use-padding-aware-scheduling enable-lora runner task convert
    limit-mm-per-prompt long-prefill-token-threshold
"""
_ALSO_READ = """
    api-key hf-token host port tokenizer tokenizer-mode chat-template download-dir served-model-name revision
    trust-remote-code ssl-certfile ssl-keyfile async-scheduling no-async-scheduling enable-expert-parallel
    kv-transfer-config compilation-config mm-processor-kwargs rope-scaling num-speculative-tokens
    speculative-model disable-sliding-window disable-hybrid-kv-cache-manager language-model-only
    mamba-cache-mode mamba-block-size mamba-cache-dtype mamba-ssm-cache-dtype max-loras max-lora-rank
"""
# A prefix that also fits a flag which is not listed stops vLLM, so no running server has one.
_READ = tuple(f"--{name}" for name in (_SHAPING + _ALSO_READ).split())
_SWITCH = re.compile(
    r"--(?:(?:no|enable|disable|enforce|trust|use|skip)-(?!access-log-for).*|async-scheduling|headless"
    r"|calculate-kv-scales|language-model-only|fully-sharded-loras|allow-credentials)"
)
_LISTS = re.compile(
    r"--(?:served-model-name|api-key|allowed-.*|.*-(?:modules|sizes|patterns|processors|layers))"
)
_MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "K": 2**10, "M": 2**20, "G": 2**30}


class Flag(NamedTuple):
    name: str  # in its long form, with dashes; empty for a positional argument
    value: str | None  # JSON for `--name.key value`
    words: tuple[str, ...]  # as they were written


def flags(args: Sequence[str]) -> Iterator[Flag]:
    position = 0
    while position < len(args):
        word, following = args[position], args[position + 1 : position + 2]
        name, equals, value = word.partition("=")
        name, *keys = name.split(".")
        name = long_name(name)
        takes = following and not _is_flag(following[0])
        if takes and is_switch(name):  # what follows may be the model
            takes = following[0].lower() in ("true", "false", "0", "1")
        if not _is_flag(word):
            flag = Flag("", word, (word,))
        elif equals or not takes:
            flag = Flag(name, value if equals else None, (word,))
        else:
            flag = Flag(name, following[0], (word, following[0]))
        position += len(flag.words)
        yield flag._replace(value=_nested(keys, flag.value)) if flag.name and keys and flag.value else flag


def without_flags(args: Sequence[str], names: Container[str]) -> list[str]:
    return [word for flag in flags(args) if flag.name not in names for word in flag.words]


def _is_flag(word: str) -> bool:
    return re.match(r"--?[A-Za-z]", word) is not None


@functools.lru_cache(maxsize=1024)
def long_name(written: str) -> str:
    name = _SHORT.get(written, written.replace("_", "-"))
    fitting = meanings(name)
    return fitting[0] if len(fitting) == 1 else str(name)


def meanings(name: str) -> list[str]:
    """The flags that a name may stand for, among those that are read."""
    return [name] if name in _READ else [each for each in _READ if name[2:] and each.startswith(name)]


def is_read_flag(written: str) -> bool:
    return written.replace("_", "-") in _READ


def shapes_buckets(name: str) -> bool:
    return name.startswith("--") and name[2:] in _SHAPING.split()


def is_switch(name: str) -> bool:
    return _SWITCH.fullmatch(name) is not None


def takes_a_list(name: str) -> bool:
    return _LISTS.fullmatch(name) is not None


def _nested(keys: Sequence[str], text: str) -> str:
    if keys[-1].endswith("+"):
        text = json.dumps(text.split(","))
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        text = json.dumps(text)
    return "".join(f"{{{json.dumps(key.removesuffix('+'))}: " for key in keys) + text + "}" * len(keys)


def _merged(before: Any, after: Any) -> Any:
    if isinstance(before, dict) and isinstance(after, dict):
        return before | {key: _merged(before.get(key), value) for key, value in after.items()}
    return before + after if isinstance(before, list) and isinstance(after, list) else after


def flag_value(args: Sequence[str], name: str) -> str | None:
    """The flag's last value: empty if it has none, None if it is absent. Dotted keys add up, and win."""
    stated = [flag for flag in flags(args) if flag.name == name]
    try:
        dotted = [
            json.loads(each.value) for each in stated if each.value and "." in each.words[0].split("=")[0]
        ]
        if dotted:
            return json.dumps(functools.reduce(_merged, dotted))
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply.", "Write it out plainly.") from error
    return stated[-1].value or "" if stated else None


def switched_on(args: Sequence[str], name: str, default: bool = False) -> bool:
    """The state of a switch, which may be written --x, --no-x or --x false."""
    state = default
    for flag in flags(args):
        if flag.name == name:
            state = (flag.value or "").lower() not in ("false", "0")
        elif flag.name == f"--no-{name[2:]}":
            state = False
    return state


def parse_count(text: str, name: str) -> int:
    """A whole number as vLLM reads it: 8k is 8000 and 8K is 8192."""
    match = re.fullmatch(r"(\d{1,15}(?:\.\d{1,6}(?=[kmg]))?)([kmgKMG]?)", text.strip())
    if not match:
        raise InputError(f"{name} {text!r} is not a whole number.", f"Write it like {name} 256.")
    return round(float(match[1]) * _MULTIPLIERS[match[2]])
