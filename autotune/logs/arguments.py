"""A server's command line, from the Python values that its log prints."""

import ast
import json
import re
from collections.abc import Iterator
from typing import Any

from autotune.core.candidate import EngineSettings
from autotune.core.secrets import REDACTED

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\[\](){},]""")
_ENTRY = re.compile(r"\s*'?(\w+)(?:': |=)(.*)", re.DOTALL)
_NOT_CARRIED = {*EngineSettings.model_fields, "model_tag", "config", "input_len", "output_len", "batch_size"}
# A line that prints every argument does not tell which were given. These are off or empty by default.
_EMPTY_BY_DEFAULT = {
    *("served_model_name", "host", "port", "root_path", "api_key", "hf_token", "trust_remote_code"),
    *("tool_call_parser", "tool_parser_plugin", "enable_auto_tool_choice", "reasoning_parser"),
    *("chat_template", "revision", "tokenizer", "download_dir", "otlp_traces_endpoint", "lora_modules"),
    *("ssl_keyfile", "ssl_certfile", "ssl_ca_certs", "middleware", "hf_overrides", "rope_scaling"),
    *("disable_log_requests", "disable_log_stats", "enable_expert_parallel", "kv_transfer_config"),
}
_JSON_LISTS = ("allowed_origins", "allowed_methods", "allowed_headers")
_MADE_AT_START = ("engine_id",)
UNREAD = object()


def printed_values(text: str) -> dict[str, Any]:
    """The entries after the opening of `{'a': 1}` or `Namespace(a=1)`. One that is cut off is `UNREAD`."""
    values = {}
    for entry, whole in _entries(text):
        if named := _ENTRY.match(entry):
            try:
                values[named[1]] = _value(ast.parse(named[2].strip(), mode="eval").body) if whole else UNREAD
            except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
                values[named[1]] = UNREAD
    return values


def _entries(text: str) -> Iterator[tuple[str, bool]]:
    depth = start = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "[({") - (token[0] in "])}")
        if depth < 0 or (depth == 0 and token[0] == ","):
            yield text[start : token.start()], True
            start = token.end()
            if depth < 0:
                return
    yield text[start:], False


def _value(node: ast.expr) -> Any:
    """A config object becomes the JSON that its flag takes."""
    if isinstance(node, ast.Call) and not node.args:
        fields = {each.arg or "_": _value(each.value) for each in node.keywords}
        return {
            name: value
            for name, value in fields.items()
            if value is not None and not name.startswith("_") and name not in _MADE_AT_START
        }
    if isinstance(node, ast.List | ast.Tuple):
        return list(map(_value, node.elts))
    if isinstance(node, ast.Dict):
        return {_value(key): _value(value) for key, value in zip(node.keys, node.values, strict=True) if key}
    json.dumps(value := ast.literal_eval(node))  # refuses bytes and sets, which no flag takes
    return value


def given_among_all(values: dict[str, Any]) -> dict[str, Any]:
    unchanged = (values.get("model"), [values.get("model")], 8000)
    return {
        name: value
        for name, value in values.items()
        if name in _EMPTY_BY_DEFAULT and value and value not in unchanged
    }


def command_line(values: dict[str, Any]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The arguments beyond `EngineSettings`, and the flags whose value could not be read."""
    words, unread = [], []
    for name, value in values.items():
        flag = "--" + name.replace("_", "-")
        if name in _NOT_CARRIED or value is None or value == []:
            continue
        if value is UNREAD and name != "api_key":
            unread.append(flag)
        else:
            masked = f"${{SECRET_{name.upper()}}}"
            words += [word.replace(REDACTED, masked) for word in _words(name, flag, value)]
    return tuple(words), tuple(unread)


def _words(name: str, flag: str, value: Any) -> list[str]:
    if value is UNREAD:  # that the server had a key still counts
        return [flag, REDACTED]
    if isinstance(value, bool):
        return [flag if value else f"--no-{flag[2:]}"]
    items = value if isinstance(value, list) and name not in _JSON_LISTS else [value]
    texts = [item if isinstance(item, str) else json.dumps(item) for item in items]
    return [word for text in texts for word in (flag, text)] if name == "middleware" else [flag, *texts]
