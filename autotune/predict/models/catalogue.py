"""Models that need no token and no network.

The figures are restated from each model's config.json, mostly through public copies: docs/models.md credits
them. Editions of a model share a row, and an FP8 edition is taken to quantize every decoder matrix.
"""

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


def _experts(count: int, active: int, shared_width: int = 0) -> dict[str, int]:
    return {
        "num_experts": count,
        "num_experts_per_tok": active,
        "shared_expert_intermediate_size": shared_width,
    }


def _after_dense(layers: int, width: int) -> dict[str, int]:
    """The first layers have a dense MLP in place of experts."""
    return {"first_k_dense_replace": layers, "dense_intermediate_size": width}


def _latent(query_rank: int, plain: int = 128, value: int = 128) -> dict[str, int]:
    ranks = {"q_lora_rank": query_rank, "kv_lora_rank": 512}
    return ranks | {"qk_nope_head_dim": plain, "qk_rope_head_dim": 64, "v_head_dim": value}


def _delta_net(value_heads: int, state: str = "float32") -> dict[str, Any]:
    heads = {"linear_num_key_heads": 16, "linear_num_value_heads": value_heads, "linear_conv_kernel_dim": 4}
    return heads | {"linear_key_head_dim": 128, "linear_value_head_dim": 128, "mamba_ssm_dtype": state}


def _mamba(heads: int, groups: int, chunk: int, state: str = "float32") -> dict[str, Any]:
    sizes = {"mamba_n_heads": heads, "mamba_n_groups": groups, "mamba_chunk_size": chunk}
    return sizes | {
        "mamba_d_head": 64,
        "mamba_d_state": 128,
        "mamba_d_conv": 4,
        "mamba_ssm_cache_dtype": state,
    }


def _tower(layers: int, width: int, mlp: int, patch: int, **more: Any) -> dict[str, Any]:
    sizes = {"depth": layers, "hidden_size": width, "intermediate_size": mlp, "patch_size": patch}
    return {"vision_config": sizes | more}


def _gemma4(window: int, global_kv_heads: int = 0) -> dict[str, Any]:
    heads = {"attention_k_eq_v": global_kv_heads > 0, "num_global_key_value_heads": global_kv_heads}
    return heads | {"sliding_window": window, "sliding_window_pattern": 6, "global_head_dim": 512}


_FP8 = {"quantization_config": {"quant_method": "fp8"}}
_TIED = {"tie_word_embeddings": True}
_LLAMA_8B = _config("llama", 32, 4096, 32, 8, 128, 14336, 128256, 131072)
_LLAMA_70B = _config("llama", 80, 8192, 64, 8, 128, 28672, 128256, 131072)
_CODE_LLAMA = _config("llama", 48, 8192, 64, 8, 128, 22016, 32000, 16384)
_QWEN_VIDEO = {"spatial_merge_size": 2, "temporal_patch_size": 2}
_QWEN3_5_TOWER = _tower(27, 1152, 4304, 16, num_position_embeddings=2304, **_QWEN_VIDEO)
_QWEN3_TOWER = {"vision_config": _QWEN3_5_TOWER["vision_config"] | {"deepstack_visual_indexes": [8, 16, 24]}}
_QWEN2_5_VL = _config("qwen2_5_vl", 28, 3584, 28, 4, 128, 18944, 152064, 128000) | _tower(
    32, 1280, 3420, 14, model_type="qwen2_5_vl", **_QWEN_VIDEO
)
_QWEN3_8B = _config("qwen3", 36, 4096, 32, 8, 128, 12288, 151936, 40960)
_QWEN3_30B = _config("qwen3_moe", 48, 2048, 32, 4, 128, 768, 151936, 40960) | _experts(128, 8)
_QWEN3_235B = _config("qwen3_moe", 94, 4096, 64, 4, 128, 1536, 151936, 40960) | _experts(128, 8)
_256K = {"max_position_embeddings": 262144}
_GEMMA4_TOWER = _tower(27, 1152, 4304, 16, model_type="gemma4_vision", position_embedding_size=10240)
_LLAMA4 = _config("llama4", 48, 5120, 40, 8, 128, 8192, 202048, 1048576, attention_chunk_size=8192)
_GPT_OSS_20B = _config("gpt_oss", 24, 2880, 64, 8, 64, 2880, 201088, 131072, sliding_window=128) | _experts(
    32, 4
)
_GPT_OSS_120B = _GPT_OSS_20B | {"num_hidden_layers": 36} | _experts(128, 4)
_MXFP4 = {"quantization_config": {"quant_method": "mxfp4", "ignore": ["self_attn"]}}
_INT4 = {
    "quantization_config": {
        "quant_method": "compressed-tensors",
        "config_groups": {
            "experts": {"targets": ["experts"], "weights": {"type": "int", "num_bits": 4, "group_size": 32}}
        },
    }
}
_DEEPSEEK = _config("deepseek_v3", 61, 7168, 128, 128, 0, 2048, 129280, 163840) | _latent(1536)
_DEEPSEEK |= _experts(256, 8, 2048) | _after_dense(3, 18432) | _FP8
_MINIMAX_M2 = _config("minimax_m2", 62, 3072, 48, 8, 128, 1536, 200064, 196608) | _experts(256, 8) | _FP8
_GRANITE_H = _config("granitemoehybrid", 40, 4096, 32, 8, 128, 768, 100352, 131072) | _experts(72, 10, 1536)
_GRANITE_H |= _mamba(128, 1, 256, "bfloat16") | _TIED | {"hybrid_override_pattern": "MMMMM*MMMM"}
_XLM_ROBERTA = _config("xlm-roberta", 24, 1024, 16, 16, 64, 4096, 250002, 514)

# By organisation, then by the names that share a shape. A name with a + also has an edition NAME-FP8.
_SHAPES: dict[str, dict[str, dict[str, Any]]] = {
    "meta-llama": {
        "Llama-2-7b-hf Llama-2-7b-chat-hf": _config("llama", 32, 4096, 32, 32, 128, 11008, 32000, 4096),
        "Llama-2-70b-hf Llama-2-70b-chat-hf": _config("llama", 80, 8192, 64, 8, 128, 28672, 32000, 4096),
        "Meta-Llama-3-8B-Instruct Meta-Llama-3-8B": _LLAMA_8B | {"max_position_embeddings": 8192},
        "Meta-Llama-3-70B-Instruct Meta-Llama-3-70B": _LLAMA_70B | {"max_position_embeddings": 8192},
        "Llama-3.1-8B-Instruct Llama-3.1-8B Meta-Llama-3.1-8B-Instruct Meta-Llama-3.1-8B": _LLAMA_8B,
        "Llama-3.1-70B-Instruct Llama-3.1-70B Meta-Llama-3.1-70B-Instruct Meta-Llama-3.1-70B": _LLAMA_70B,
        "Llama-3.3-70B-Instruct Meta-Llama-3.3-70B-Instruct": _LLAMA_70B,
        "Llama-3.1-405B-Instruct Llama-3.1-405B Meta-Llama-3.1-405B-Instruct Meta-Llama-3.1-405B": _config(
            "llama", 126, 16384, 128, 8, 128, 53248, 128256, 131072
        ),
        "Llama-3.2-1B-Instruct": _config("llama", 16, 2048, 32, 8, 64, 8192, 128256, 131072) | _TIED,
        "Llama-3.2-3B-Instruct": _config("llama", 28, 3072, 24, 8, 128, 8192, 128256, 131072) | _TIED,
        "CodeLlama-34b-Instruct-hf": _CODE_LLAMA,
        "Llama-4-Scout-17B-16E-Instruct": _LLAMA4 | _experts(16, 1) | {"max_position_embeddings": 10485760},
        "Llama-4-Maverick-17B-128E-Instruct+": _LLAMA4
        | _experts(128, 1)
        | {"interleave_moe_layer_step": 2, "intermediate_size_mlp": 16384},
    },
    "RedHatAI": {
        "Meta-Llama-3.1-8B-Instruct-FP8-dynamic": _LLAMA_8B | _FP8,
        "granite-4.0-h-small-FP8-block": _GRANITE_H | _FP8,
    },
    "codellama": {"CodeLlama-34b-Instruct-hf CodeLlama-34b-hf": _CODE_LLAMA},
    "deepseek-ai": {
        "DeepSeek-R1-Distill-Llama-8B": _LLAMA_8B,
        "DeepSeek-R1-Distill-Llama-70B": _LLAMA_70B,
        "DeepSeek-R1 DeepSeek-R1-0528 DeepSeek-V3": _DEEPSEEK,
        "DeepSeek-V3.2": _DEEPSEEK | {"model_type": "deepseek_v32", "index_topk": 2048},
        "DeepSeek-V2-Lite DeepSeek-V2-Lite-Chat": _config(
            "deepseek_v2", 27, 2048, 16, 16, 0, 1408, 102400, 163840
        )
        | _latent(0)
        | _experts(64, 6, 2816)
        | _after_dense(1, 10944),
    },
    "mistralai": {
        "Mistral-7B-v0.1": _config("mistral", 32, 4096, 32, 8, 128, 14336, 32000, 32768, sliding_window=4096),
        "Mistral-7B-Instruct-v0.2": _config("mistral", 32, 4096, 32, 8, 128, 14336, 32000, 32768),
        "Mistral-7B-Instruct-v0.3": _config("mistral", 32, 4096, 32, 8, 128, 14336, 32768, 32768),
        "Mixtral-8x7B-Instruct-v0.1 Mixtral-8x7B-v0.1": _config(
            "mixtral", 32, 4096, 32, 8, 128, 14336, 32000, 32768
        )
        | _experts(8, 2),
        "Mixtral-8x22B-Instruct-v0.1": _config("mixtral", 56, 6144, 48, 8, 128, 16384, 32768, 65536)
        | _experts(8, 2),
        "Mixtral-8x22B-v0.1": _config("mixtral", 56, 6144, 48, 8, 128, 16384, 32000, 65536) | _experts(8, 2),
        "Mistral-Large-Instruct-2407": _config("mistral", 88, 12288, 96, 8, 128, 28672, 32768, 131072),
        "Devstral-2-123B-Instruct-2512": _config("mistral", 88, 12288, 96, 8, 128, 28672, 131072, 262144)
        | _FP8,
        "Mistral-Small-3.1-24B-Instruct-2503": _config(
            "mistral3", 40, 5120, 32, 8, 128, 32768, 131072, 131072
        )
        | _tower(24, 1024, 4096, 14, model_type="pixtral"),
        "Mistral-Large-3-675B-Instruct-2512": _config("", 61, 7168, 128, 128, 0, 4096, 131072, 294912)
        | _latent(1536)
        | _experts(128, 4, 4096)
        | _after_dense(3, 16384)
        | _FP8,
    },
    "Qwen": {
        "Qwen2.5-0.5B-Instruct": _config("qwen2", 24, 896, 14, 2, 64, 4864, 151936, 32768) | _TIED,
        "Qwen2.5-7B-Instruct Qwen2-7B-Instruct": _config("qwen2", 28, 3584, 28, 4, 128, 18944, 152064, 32768),
        "Qwen2.5-14B-Instruct": _config("qwen2", 48, 5120, 40, 8, 128, 13824, 152064, 32768),
        "Qwen2.5-32B-Instruct": _config("qwen2", 64, 5120, 40, 8, 128, 27648, 152064, 32768),
        "Qwen2.5-72B-Instruct Qwen2-72B-Instruct": _config(
            "qwen2", 80, 8192, 64, 8, 128, 29568, 152064, 32768
        ),
        "Qwen2.5-VL-7B-Instruct": _QWEN2_5_VL,
        "Qwen3-0.6B": _config("qwen3", 28, 1024, 16, 8, 128, 3072, 151936, 40960) | _TIED,
        "Qwen3-4B": _config("qwen3", 36, 2560, 32, 8, 128, 9728, 151936, 40960) | _TIED,
        "Qwen3-8B+": _QWEN3_8B,
        "Qwen3-Embedding-8B": _QWEN3_8B | {"vocab_size": 151665, "pooling": True},
        "Qwen3-14B+": _config("qwen3", 40, 5120, 40, 8, 128, 17408, 151936, 40960),
        "Qwen3-32B+": _config("qwen3", 64, 5120, 64, 8, 128, 25600, 151936, 40960),
        "Qwen3-30B-A3B+": _QWEN3_30B,
        "Qwen3-30B-A3B-Instruct-2507+ Qwen3-30B-A3B-Thinking-2507+": _QWEN3_30B | _256K,
        "Qwen3-235B-A22B+": _QWEN3_235B,
        "Qwen3-235B-A22B-Instruct-2507+ Qwen3-235B-A22B-Thinking-2507+": _QWEN3_235B | _256K,
        "Qwen3-Coder-480B-A35B-Instruct+": _config("qwen3_moe", 62, 6144, 96, 8, 128, 2560, 151936, 262144)
        | _experts(160, 8),
        "Qwen3-VL-32B-Instruct+ Qwen3-VL-32B-Thinking+": _config(
            "qwen3_vl", 64, 5120, 64, 8, 128, 25600, 151936, 262144
        )
        | _QWEN3_TOWER,
        "Qwen3-VL-235B-A22B-Instruct+ Qwen3-VL-235B-A22B-Thinking+": _QWEN3_235B
        | _256K
        | _QWEN3_TOWER
        | {"model_type": "qwen3_vl_moe"},
        "Qwen3-Next-80B-A3B-Instruct+ Qwen3-Next-80B-A3B-Thinking+ Qwen3-Coder-Next+": _config(
            "qwen3_next", 48, 2048, 16, 2, 256, 512, 151936, 262144
        )
        | _experts(512, 10, 512)
        | _delta_net(32, "bfloat16"),
        "Qwen3.5-27B+ Qwen3.6-27B+ Qwen3.8-27B+": _config(
            "qwen3_5", 64, 5120, 24, 4, 256, 17408, 248320, 262144
        )
        | _delta_net(48)
        | _QWEN3_5_TOWER,
        "Qwen3.5-35B-A3B+ Qwen3.6-35B-A3B+": _config("qwen3_5_moe", 40, 2048, 16, 2, 256, 512, 248320, 262144)
        | _experts(256, 8, 512)
        | _delta_net(32)
        | _QWEN3_5_TOWER,
        "Qwen3.5-122B-A10B+": _config("qwen3_5_moe", 48, 3072, 32, 2, 256, 1024, 248320, 262144)
        | _experts(256, 8, 1024)
        | _delta_net(64)
        | _QWEN3_5_TOWER,
        "Qwen3.5-397B-A17B+": _config("qwen3_5_moe", 60, 4096, 32, 2, 256, 1024, 248320, 262144)
        | _experts(512, 10, 1024)
        | _delta_net(64)
        | _QWEN3_5_TOWER,
    },
    "allenai": {"olmOCR-2-7B-1025": _QWEN2_5_VL},
    "google": {
        "gemma-3-27b-it": _config("gemma3", 62, 5376, 32, 16, 128, 21504, 262208, 131072, sliding_window=1024)
        | _tower(27, 1152, 4304, 14),
        "gemma-4-E4B-it": _config(
            "gemma4", 42, 2560, 8, 2, 256, 10240, 262144, 131072, num_kv_shared_layers=18
        )
        | {"hidden_size_per_layer_input": 256, "vocab_size_per_layer_input": 262144}
        | _gemma4(512)
        | _tower(16, 768, 3072, 16, model_type="gemma4_vision"),
        "gemma-4-26B-A4B-it gemma-4-26B-A4B": _config("gemma4", 30, 2816, 16, 8, 256, 2112, 262144, 262144)
        | {"enable_moe_block": True, "moe_intermediate_size": 704}
        | _experts(128, 8)
        | _gemma4(1024, 2)
        | _GEMMA4_TOWER,
        "gemma-4-31B-it": _config("gemma4", 60, 5376, 32, 16, 256, 21504, 262144, 262144)
        | _gemma4(1024, 4)
        | _GEMMA4_TOWER,
    },
    "openai": {"gpt-oss-20b": _GPT_OSS_20B | _MXFP4, "gpt-oss-120b": _GPT_OSS_120B | _MXFP4},
    "lmsys": {"gpt-oss-20b-bf16": _GPT_OSS_20B, "gpt-oss-120b-bf16": _GPT_OSS_120B},
    "ibm-granite": {
        "granite-3.3-8b-instruct granite-3.1-8b-instruct granite-guardian-3.3-8b": _config(
            "granite", 40, 4096, 32, 8, 128, 12800, 49159, 131072
        )
        | _TIED,
        "granite-20b-code-instruct-8k": _config("gpt_bigcode", 52, 6144, 48, 1, 128, 24576, 49152, 8192),
        "granite-4.0-h-small": _GRANITE_H,
    },
    "speakleash": {"Bielik-4.5B-v3.0-Instruct": _config("llama", 60, 2048, 16, 2, 128, 11008, 32000, 32768)},
    "microsoft": {"phi-4": _config("phi3", 40, 5120, 40, 10, 128, 17920, 100352, 16384)},
    "MiniMaxAI": {
        "MiniMax-M2 MiniMax-M2.5": _MINIMAX_M2,
        "MiniMax-M2.7": _MINIMAX_M2 | {"max_position_embeddings": 204800},
        "MiniMax-M3": _config("minimax_m3", 60, 6144, 64, 4, 128, 3072, 200064, 1048576)
        | _experts(128, 4, 3072)
        | _after_dense(3, 12288),
    },
    "moonshotai": {
        "Kimi-K2.5 Kimi-K2.6": _config("kimi_k25", 61, 7168, 64, 64, 0, 2048, 163840, 262144)
        | _latent(1536)
        | _experts(384, 8, 2048)
        | _after_dense(1, 18432)
        | _tower(27, 1152, 4304, 14)
        | _INT4
    },
    "zai-org": {
        "GLM-5.2+": _config("glm_moe_dsa", 78, 6144, 64, 64, 0, 2048, 154880, 1048576, index_topk=2048)
        | _latent(2048, 192, 256)
        | _experts(256, 8, 2048)
        | _after_dense(3, 12288)
    },
    "nvidia": {
        "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": _config(
            "nemotron_h", 52, 2688, 32, 2, 128, 1856, 131072, 262144
        )
        | _experts(128, 6, 3712)
        | _mamba(64, 8, 128)
        | {"hybrid_override_pattern": "M" * 23 + "E" * 23 + "*" * 6},
        "NVIDIA-Nemotron-3-Ultra-550B-A55B-BF16": _config(
            "nemotron_h", 108, 8192, 64, 2, 128, 5120, 131072, 262144
        )
        | _experts(512, 22, 10240)
        | _mamba(256, 8, 128)
        | {"hybrid_override_pattern": "MMMMEEEE*", "moe_latent_size": 2048},
    },
    "BAAI": {"bge-reranker-v2-m3": _XLM_ROBERTA | {"max_position_embeddings": 8194}},
    "intfloat": {"multilingual-e5-large": _XLM_ROBERTA},
}


def _editions(name: str, config: dict[str, Any]) -> dict[str, dict[str, Any]]:
    plain = name.removesuffix("+")
    return {plain: config} | ({f"{plain}-FP8": config | _FP8} if plain != name else {})


CATALOGUE: dict[str, dict[str, Any]] = {
    f"{organisation}/{edition}": edited
    for organisation, shapes in _SHAPES.items()
    for names, config in shapes.items()
    for name in names.split()
    for edition, edited in _editions(name, config).items()
}
