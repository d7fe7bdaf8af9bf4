"""Log lines made up from the engine's templates."""

from autotune.logs.parsing.text import CHUNK_BYTES
from autotune.logs.reader import LogParser

HOST = "and 1 GiB of host memory (8 GiB/1007 GiB used)"
OOM = "RuntimeError: [Rank:0] FATAL ERROR :: MODULE:PT_DEVMEM Allocation failed for size::2147483648 (2048)MB"


def at(seconds, message, level="INFO", source="hpu_model_runner.py:100"):
    clock = f"{10 + seconds // 3600:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}"
    return f"{level} 03-14 {clock} [{source}] {message}\n"


def banner(seconds=0, version="0.26.0", length=4096, cards=1, extra="device_config=hpu"):
    return at(
        seconds,
        f"Initializing a V1 LLM engine (v{version}) with config: "
        "model='some/model', speculative_config=None, "
        f"dtype=torch.bfloat16, max_seq_len={length}, tensor_parallel_size={cards}, {extra}, seed=0",
    )


def memory(seconds=20, weights=15.0, total=94.62, utilization=0.9, reserve=0.1, blocks=4000):
    free = total - weights
    usable = free * utilization
    cache = usable * (1 - reserve)
    return (
        at(seconds, f"Loading model weights took {weights:.4f} GB")
        + at(
            seconds,
            "Free device memory: "
            f"{free:.4g} GiB, {usable:.4g} GiB usable (gpu_memory_utilization={utilization}), "
            f"{usable * reserve:.4g} GiB reserved for HPUGraphs (VLLM_GRAPH_RESERVED_MEM={reserve}), 16 MiB "
            f"reserved for KV cache dummy block {cache:.4g} GiB reserved for usable KV cache",
        )
        + at(seconds, f"Usable num_blocks: {blocks}, actual allocated num_blocks: {(blocks + 1) * 128}")
        + at(
            seconds + 1,
            f"Initializing cache engine took {cache:.4g} GiB of device memory "
            f"({weights + cache:.4g} GiB/{total} GiB used) {HOST}",
        )
    )


def generated(phase, buckets, seconds=21):
    return at(seconds, f"Generated {len(buckets)} {phase} buckets [bs, query, num_blocks]: {list(buckets)}")


def bar(phase, done, total, seconds):
    clock = f"{seconds // 60:02d}:{seconds % 60:02d}"
    return (
        f"\r{phase} warmup processing: "
        f"{100 * done // total:3d}%|██  | {done}/{total} [{clock}<00:00, 1s/item]"
    )


def finished(seconds=100, warmup=79, used=5.0):
    return (
        "\n"
        + at(seconds, f"Warmup finished in {warmup} secs, allocated {used} GiB of device memory")
        + at(seconds, "init engine (profile, create kv cache, warmup model) took 80.00 seconds")
    )


def serving(seconds=103):
    return (
        at(seconds, "Starting vLLM server on http://0.0.0.0:8000")
        + "INFO:     Application startup complete.\n"
    )


def healthy(offset=0, version="0.26.0"):
    return (
        banner(offset, version)
        + memory(offset + 20)
        + bar("Prompt", 0, 10, 0)
        + bar("Prompt", 10, 10, 40)
        + "\n"
        + at(offset + 65, "Graph/Prompt captured:10 used_mem:5 GiB")
        + bar("Decode", 0, 20, 0)
        + bar("Decode", 20, 20, 35)
        + "\n"
        + at(offset + 100, "Graph/Decode captured:20 used_mem:0 B")
        + finished(offset + 100)
        + serving(offset + 103)
    )


def prefixed(prefix, text):
    return "".join(f"{prefix}{line}\n" for line in text.split("\n"))


def interleaved(*texts):
    return "".join(
        f"{line}\n" for row in zip(*(text.split("\n") for text in texts), strict=True) for line in row
    )


def parse_log(text):
    parser = LogParser()
    parser.feed_all(text[at : at + CHUNK_BYTES] for at in range(0, len(text), CHUNK_BYTES))
    return parser.starts()


def only_start(text):
    [start] = parse_log(text)
    return start
