"""Models that need no token and no network. The figures are those of each model's config.json."""

from typing import Any

_SIZES = (
    "num_hidden_layers",
    "hidden_size",
    "num_attention_heads",
    "num_key_value_heads",
    "head_dim",
    "intermediate_size",
    "vocab_size",
    "max_position_embeddings",
)


def _config(kind: str, *sizes: int, **more: Any) -> dict[str, Any]:
    return {"model_type": kind, **dict(zip(_SIZES, sizes, strict=True)), **more}


_FP8 = {"quantization_config": {"quant_method": "fp8"}}
_TIED = {"tie_word_embeddings": True}
_LLAMA_8B = _config("llama", 32, 4096, 32, 8, 128, 14336, 128256, 131072)
_LLAMA_70B = _config("llama", 80, 8192, 64, 8, 128, 28672, 128256, 131072)
_EIGHT_EXPERTS = {"num_local_experts": 8, "num_experts_per_tok": 2}
_QWEN3_30B = _config("qwen3_moe", 48, 2048, 32, 4, 128, 768, 151936, 40960)
_QWEN3_30B |= {"num_experts": 128, "num_experts_per_tok": 8}

# By organisation, then by the names that share a shape.
_SHAPES: dict[str, dict[str, dict[str, Any]]] = {
    "meta-llama": {
        "Llama-2-7b-hf Llama-2-7b-chat-hf": _config("llama", 32, 4096, 32, 32, 128, 11008, 32000, 4096),
        "Llama-2-70b-hf Llama-2-70b-chat-hf": _config("llama", 80, 8192, 64, 8, 128, 28672, 32000, 4096),
        "Meta-Llama-3-8B-Instruct Meta-Llama-3-8B": _LLAMA_8B | {"max_position_embeddings": 8192},
        "Meta-Llama-3-70B-Instruct Meta-Llama-3-70B": _LLAMA_70B | {"max_position_embeddings": 8192},
        "Llama-3.1-8B-Instruct Llama-3.1-8B Meta-Llama-3.1-8B-Instruct Meta-Llama-3.1-8B": _LLAMA_8B,
        "Llama-3.1-70B-Instruct Llama-3.1-70B Meta-Llama-3.1-70B-Instruct": _LLAMA_70B,
        "Llama-3.3-70B-Instruct": _LLAMA_70B,
        "Llama-3.1-405B-Instruct Llama-3.1-405B": _config(
            "llama", 126, 16384, 128, 8, 128, 53248, 128256, 131072
        ),
    },
    "RedHatAI": {"Meta-Llama-3.1-8B-Instruct-FP8-dynamic": _LLAMA_8B | _FP8},
    "codellama": {
        "CodeLlama-34b-Instruct-hf CodeLlama-34b-hf": _config(
            "llama", 48, 8192, 64, 8, 128, 22016, 32000, 16384
        )
    },
    "deepseek-ai": {
        "DeepSeek-R1-Distill-Llama-8B": _LLAMA_8B,
        "DeepSeek-R1-Distill-Llama-70B": _LLAMA_70B,
    },
    "mistralai": {
        "Mistral-7B-Instruct-v0.2 Mistral-7B-v0.1": _config(
            "mistral", 32, 4096, 32, 8, 128, 14336, 32000, 32768
        ),
        "Mistral-7B-Instruct-v0.3": _config("mistral", 32, 4096, 32, 8, 128, 14336, 32768, 32768),
        "Mixtral-8x7B-Instruct-v0.1 Mixtral-8x7B-v0.1": _config(
            "mixtral", 32, 4096, 32, 8, 128, 14336, 32000, 32768, **_EIGHT_EXPERTS
        ),
        "Mixtral-8x22B-Instruct-v0.1": _config(
            "mixtral", 56, 6144, 48, 8, 128, 16384, 32768, 65536, **_EIGHT_EXPERTS
        ),
        "Devstral-2-123B-Instruct-2512": _config(
            "mistral", 88, 12288, 96, 8, 128, 28672, 131072, 262144, **_FP8
        ),
    },
    "Qwen": {
        "Qwen2.5-7B-Instruct Qwen2-7B-Instruct": _config("qwen2", 28, 3584, 28, 4, 128, 18944, 152064, 32768),
        "Qwen2.5-14B-Instruct": _config("qwen2", 48, 5120, 40, 8, 128, 13824, 152064, 32768),
        "Qwen2.5-32B-Instruct": _config("qwen2", 64, 5120, 40, 8, 128, 27648, 152064, 32768),
        "Qwen2.5-72B-Instruct Qwen2-72B-Instruct": _config(
            "qwen2", 80, 8192, 64, 8, 128, 29568, 152064, 32768
        ),
        "Qwen3-8B": _config("qwen3", 36, 4096, 32, 8, 128, 12288, 151936, 40960),
        "Qwen3-14B": _config("qwen3", 40, 5120, 40, 8, 128, 17408, 151936, 40960),
        "Qwen3-32B": _config("qwen3", 64, 5120, 64, 8, 128, 25600, 151936, 40960),
        "Qwen3-30B-A3B": _QWEN3_30B,
        "Qwen3-30B-A3B-Instruct-2507 Qwen3-30B-A3B-Thinking-2507": _QWEN3_30B
        | {"max_position_embeddings": 262144},
    },
    "ibm-granite": {
        "granite-3.3-8b-instruct": _config("granite", 40, 4096, 32, 8, 128, 12800, 49159, 131072, **_TIED)
    },
}

CATALOGUE: dict[str, dict[str, Any]] = {
    f"{organisation}/{name}": config
    for organisation, shapes in _SHAPES.items()
    for names, config in shapes.items()
    for name in names.split()
}
