import pytest

from autotune.predict.models.model_config import shape_from_config

SIZES = {"num_hidden_layers": 2, "hidden_size": 256, "num_attention_heads": 4, "vocab_size": 1000}
POOLING = ["Qwen3Model", "Qwen3ForSequenceClassification", "Qwen2ForRewardModel", "LlamaForRewardModeling"]
GENERATING = ["Qwen3ForCausalLM", "GPT2LMHeadModel", "ChatGLMModel", "InternVLChatModel", "UltravoxModel"]


@pytest.mark.parametrize("architecture", POOLING + GENERATING)
def test_the_architecture_tells_pooling_as_in_vllm(architecture):
    shape = shape_from_config("a", SIZES | {"model_type": "qwen3", "architectures": [architecture]})
    assert shape.pooling == (architecture in POOLING)
