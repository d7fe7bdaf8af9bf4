"""The flags that each release's commands accept. Any other flag is refused, as the real ones refuse it."""

import argparse

_SCRIPT_VALUES = (
    "--tokenizer --download-dir --load-format --distributed-executor-backend --quantization-param-path"
)
_ENGINE_VALUES = "--seed --revision --tokenizer-mode --max-logprobs --max-seq-len-to-capture"
_SERVER_SWITCHES = "--disable-log-stats --disable-uvicorn-access-log --return-tokens-as-token-ids"


def _add_engine_flags(parser, options, fixed_list=False):
    """`fixed_list` is the latency script of 1.17 and 1.18, which takes only some of the engine's flags."""
    add, old = parser.add_argument, not options.is_plugin
    add("--model", default="facebook/opt-125m" if old else "Qwen/Qwen3-0.6B")
    add("--tensor-parallel-size", "-tp", type=int)
    add("--quantization", "-q")
    add("--dtype")
    add("--kv-cache-dtype")
    add("--max-model-len", type=int)
    add("--gpu-memory-utilization", type=float)
    add("--block-size", type=int, default=16 if fixed_list else None)
    add("--enforce-eager", action="store_true")
    add("--trust-remote-code", action="store_true")
    negatable = options.is_plugin or options.minor >= 20
    switch = argparse.BooleanOptionalAction if negatable else "store_true"
    add("--enable-prefix-caching", action=switch, default=None)
    add("--enable-chunked-prefill", action=switch, default=None)
    values = _SCRIPT_VALUES.split() + (["--device"] if old else [])
    if not fixed_list:
        add("--enable-lora", action="store_true")
        add("--max-num-seqs", type=int)
        add("--max-num-batched-tokens", type=int)
        add("--served-model-name", nargs="+")
        values += _ENGINE_VALUES.split()
        values += ["--swap-space", "--max-num-prefill-seqs"] if old else ["--hf-token", "--generation-config"]
    if options.is_plugin:
        add("--compilation-config", "-cc")
        add("--async-scheduling", action=switch)
        add("--enable-expert-parallel", action="store_true")
        add("--language-model-only", action="store_true")
        values += ["--runner", "--convert", "--limit-mm-per-prompt"]
    for flag in values:
        add(flag)


def add_serve_flags(parser, options):
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--api-key")
    parser.add_argument("--uvicorn-log-level")
    requests = "--no-enable-log-requests" if options.is_plugin else "--disable-log-requests"
    for flag in [*_SERVER_SWITCHES.split(), requests]:
        parser.add_argument(flag, action="store_true")
    _add_engine_flags(parser, options)


def add_latency_flags(parser, options):
    numbers = {
        "input-len": 32,
        "output-len": 128,
        "batch-size": 8,
        "n": 1,
        "num-iters-warmup": 10,
        "num-iters": 30,
    }
    for name, default in numbers.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--output-json")
    if options.is_plugin or options.minor >= 22:
        parser.add_argument("--disable-detokenize", action="store_true")
    _add_engine_flags(parser, options, fixed_list=not options.is_plugin and options.minor <= 18)


def parse(parser, argv):
    """vLLM takes underscores for dashes in a flag's name, and `--help=all`."""
    words = []
    for word in argv:
        flag, equals, value = word.partition("=")
        if flag == "--help":
            words.append(flag)
        else:
            words.append(flag.replace("_", "-") + equals + value if word.startswith("--") else word)
    return parser.parse_args(words)
