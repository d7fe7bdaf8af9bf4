"""The launch: version, arguments, device and features."""

import re
from typing import Any

from autotune.logs.arguments import command_line, given_among_all, printed_values
from autotune.logs.parsing.builder import Stage, StartBuilder
from autotune.logs.parsing.prefix import seconds_between
from autotune.logs.parsing.scan import Hit, quotable
from autotune.logs.rules.rule import INT, rule

_SETTINGS: dict[str, type] = {
    "model": str,
    "tensor_parallel_size": int,
    "dtype": str,
    "quantization": str,
    "kv_cache_dtype": str,
    "max_model_len": int,
    "max_num_seqs": int,
    "max_num_batched_tokens": int,
    "block_size": int,
    "gpu_memory_utilization": float,
    "enable_prefix_caching": bool,
}
_ARGUMENTS: dict[str, type] = {
    "enforce_eager": bool,
    "pipeline_parallel_size": int,
    "data_parallel_size": int,
    "enable_lora": bool,
    "max_num_prefill_seqs": int,
    "device_config": str,
    "input_len": int,
    "output_len": int,
    "batch_size": int,
}
_NAMES = "|".join([*_SETTINGS, *_ARGUMENTS, "max_seq_len"])
_PAIR = re.compile(rf"\b({_NAMES})(?:=|': )('[^'\n]{{0,400}}'|[\w.]{{1,40}})(?=[,)}}])")
_SPECULATIVE = re.compile(r"speculative_(?:config|model)(?:=|': )(?:Spec|[{'])")
_KIND_ARGUMENTS = {
    "multimodal": re.compile(r"limit_mm_per_prompt(?:=|': )\{'"),
    "pooling": re.compile(r"pooler_config=Pooler"),
}
_FEATURE_FLAGS = {"merged_prefill": "merged prefill", "unified_attn": "unified attention"}
_LONGEST_ARGUMENTS = 16384  # characters: a whole Namespace(...) has a few thousand
_IMPORT_SECONDS = 180  # launch lines further apart than this belong to different programs
_OTHER_PLATFORM = re.compile(r"(?:cuda|rocm|xpu|tpu|neuron|npu|openvino)\b")
_VERSION = r"\d[\w.+-]{1,80}"


def _value(text: str, kind: type) -> Any:
    text = text.strip("'").removeprefix("torch.")
    if kind is bool:
        return {"True": True, "False": False}.get(text)
    if kind is str:
        return None if text in ("None", "") else quotable(text)
    return kind(text) if re.fullmatch(INT if kind is int else r"\d(\.\d+)?", text) else None


def _read_pairs(builder: StartBuilder, hit: Hit) -> None:
    message = hit.message(limit=_LONGEST_ARGUMENTS)
    # Backwards, so that a top-level name wins over the same name in a nested config after it.
    for name, text in reversed(_PAIR.findall(message)):
        name = name.replace("max_seq_len", "max_model_len")
        known, kinds = (builder.stated, _SETTINGS) if name in _SETTINGS else (builder.arguments, _ARGUMENTS)
        if (value := _value(text, kinds[name])) is not None and (name, value) != ("dtype", "auto"):
            known[name] = value
    builder.model_kinds.update({name: None for name, sign in _KIND_ARGUMENTS.items() if sign.search(message)})
    if _SPECULATIVE.search(message):
        builder.features["speculative decoding"] = None


def _read_command_line(builder: StartBuilder, hit: Hit) -> None:
    text = hit.message(limit=_LONGEST_ARGUMENTS)[hit.match.end() - hit.at :]
    values = printed_values(text)
    given = values if hit.anchor.startswith("non-default") else given_among_all(values)
    builder.facts["command_line"], builder.facts["unread_flags"] = command_line(given)


def _read_banner_flags(builder: StartBuilder, hit: Hit) -> None:
    """For a log without its arguments. The banner prints names bare, so it is no Python literal."""
    message = hit.message(limit=_LONGEST_ARGUMENTS)
    values: dict[str, Any] = {}
    if served := re.search(r"\bserved_model_name=([^\s,]+),", message):
        values = {"model": builder.stated.get("model"), "served_model_name": served[1]}
    values["trust_remote_code"] = "trust_remote_code=True" in message
    builder.facts["command_line"] = command_line(given_among_all(values))[0]


@rule(("Automatically detected platform ", "Platform plugin "), telling=False)
def platform(builder: StartBuilder, hit: Hit) -> None:
    """Workers and benchmark clients print this too, so it never begins a start."""
    if builder.stage >= Stage.LOAD or builder.fault:
        builder = builder.successor()
    gap = seconds_between(builder.times.get("imported"), hit.time)
    if builder.stage == Stage.NONE and (gap is None or abs(gap) > _IMPORT_SECONDS):
        builder.mark("launch", hit)
    builder.mark("imported", hit)
    if hit.text.startswith("cpu.", hit.match.end()):
        builder.lines["cpu_platform"] = hit.quote()
    elif other := _OTHER_PLATFORM.match(hit.text, hit.match.end()):
        builder.facts["platform"] = other[0]
        builder.cite("platform", hit)


def _launched(builder: StartBuilder, hit: Hit) -> None:
    waited = seconds_between(builder.times.get("launch"), hit.time)
    if waited is None or waited < 0 or (builder.stage <= Stage.LAUNCH and waited > 4 * _IMPORT_SECONDS):
        builder.mark("launch", hit)


@rule(("vLLM API server version ", "▀▄▀ █  version "), rf"({_VERSION})\s", Stage.LAUNCH)
def server_version(builder: StartBuilder, hit: Hit) -> None:
    builder.facts["version"] = hit[1]
    _launched(builder, hit)


# A benchmark's client also prints a Namespace, but only an engine's has a block size.
@rule(("non-default args: ", "Namespace("), r"(?:(?<=args:\x20)\{|(?=.{0,4000}?\bblock_size=))", Stage.LAUNCH)
def arguments(builder: StartBuilder, hit: Hit) -> None:
    _read_pairs(builder, hit)
    _read_command_line(builder, hit)
    _launched(builder, hit)


@rule("Initializing a", rf"(?:n| V([01])) LLM engine \(v({_VERSION})\)", Stage.BANNER)
def banner(builder: StartBuilder, hit: Hit) -> None:
    builder.facts["version"] = hit[2]
    builder.clues.add("v1" if hit[1] == "1" else "v0")
    builder.lines["banner"] = quotable(hit.anchor + hit[0])
    _read_pairs(builder, hit)
    _launched(builder, hit)
    builder.mark("banner", hit)
    if "command_line" not in builder.facts:
        _read_banner_flags(builder, hit)
    if (device := builder.arguments.pop("device_config", None)) is not None:
        builder.lines.pop("cpu_platform", None)
        builder.facts["other_platform"] = device if _OTHER_PLATFORM.match(device) else None
        builder.lines["platform"] = f"{builder.lines['banner']} with config: ... device_config={device}"
    if device == "cpu":
        builder.facts["on_cpu"] = True
        builder.lines["cpu"] = f"{builder.lines['banner']} with config: ... device_config=cpu"


@rule("is enabled with max_num_batched_tokens=", rf"({INT})\.", telling=False)
def token_budget(builder: StartBuilder, hit: Hit) -> None:
    # Recent vLLM also prints this for a throw-away default config, so stated arguments win.
    if builder.stage < Stage.BANNER:
        builder.numbers["token_budget"] = int(hit[1])


@rule(("Detected flags: [", "Detected capabilities: [", " hw: "), r"([-+\w\x20]{1,400}\]|\w{1,8}(?=\s))")
def hardware(builder: StartBuilder, hit: Hit) -> None:
    names = {name.lstrip("+") for name in hit[1].rstrip("]").split()}
    for device in names & {"gaudi2", "gaudi3"}:
        builder.stated["device"] = device
    if "gaudi" in names:
        builder.cite("first_generation", hit)
    if "cpu" in names:
        builder.saw_cpu(hit)


@rule(
    (
        " use_contiguous_pa: ",
        " use_bucketing: ",
        " merged_prefill: ",
        " unified_attn: ",
        " enable_fsdpa_slicing: ",
        " enable_fsdpa_q_tiling: ",
        "  prefix_caching: ",
        "  enable_prefix_caching: ",
    ),
    r"(True|False)",
)
def feature_flag(builder: StartBuilder, hit: Hit) -> None:
    name, on = hit.anchor.strip(" :"), hit[1] == "True"
    if name == "prefix_caching":
        builder.stated.setdefault("enable_prefix_caching", on)
    elif name == "enable_prefix_caching":  # from 0.30; the line above may say True when it is off
        builder.stated[name] = on
    elif name == "enable_fsdpa_q_tiling" and on:
        builder.env.setdefault("VLLM_HPU_FSDPA_Q_TILE_ENABLE", "true")
    elif name == "use_contiguous_pa":
        builder.arguments["contiguous_pa"] = on
    elif name == "enable_fsdpa_slicing":
        builder.arguments["attention_slicing"] = on
    elif name == "use_bucketing" and not on:
        builder.env["VLLM_ENABLE_BUCKETING"] = "false"
    elif name in _FEATURE_FLAGS and on:
        builder.features[_FEATURE_FLAGS[name]] = None


@rule(" bridge_mode: lazy", telling=False)
def lazy_mode(builder: StartBuilder, hit: Hit) -> None:
    builder.env.setdefault("PT_HPU_LAZY_MODE", "1")


_KIND_SIGNS = {
    "Multimodal bucket": "multimodal",
    "No multimodal warmup resolutions": "multimodal",
    "Encoder cache will be initialized": "multimodal",
    "mamba page size": "hybrid",
    "mamba_page_size": "hybrid",
    "mamba_cache_mode from": "hybrid",
    "GDN layers detected": "hybrid",
    "Pooler warmup": "pooling",
}
_SIGNS = {"Loading drafter model": "speculative decoding", "Bucketing is OFF": "bucketing switched off"}


@rule(tuple(_KIND_SIGNS), r"(?!s? ?: ?\[\])", telling=False)
def kind_sign(builder: StartBuilder, hit: Hit) -> None:
    builder.model_kinds[_KIND_SIGNS[hit.anchor]] = None


@rule(tuple(_SIGNS), telling=False)
def feature_sign(builder: StartBuilder, hit: Hit) -> None:
    builder.features[_SIGNS[hit.anchor]] = None
    builder.cite("feature", hit)


@rule(("Using Contiguous PA", "Preparing model with INC"), telling=False)
def mode(builder: StartBuilder, hit: Hit) -> None:
    builder.arguments["contiguous_pa" if "PA" in hit.anchor else "inc"] = True


@rule(("cpu_model_runner.py:", "cpu_worker.py:"), r"\d+\]", telling=False)
def cpu_worker(builder: StartBuilder, hit: Hit) -> None:
    if not builder.fault:
        builder.saw_cpu(hit)


@rule(("gpu_model_runner.py:", "gpu_worker.py:"), r"\d+\]", telling=False)
def gpu_worker(builder: StartBuilder, hit: Hit) -> None:
    builder.facts.setdefault("platform", "a GPU")
    builder.cite("platform", hit)


@rule("vllm_gaudi/", telling=False)
def plugin_path(builder: StartBuilder, hit: Hit) -> None:
    builder.clues.add("plugin")
