"""How a checkpoint stores its weights."""

from autotune.core.record import Record


class Quantization(Record):
    """Each figure is the bits of one parameter, with its share of the scales. 16 is not quantized."""

    method: str  # the config's `quant_method`: fp8, awq, gptq, mxfp4, modelopt, compressed-tensors
    attention_bits: float = 16
    mlp_bits: float = 16
    expert_bits: float = 16
    integer: bool = False

    @property
    def is_fp8(self) -> bool:
        """Whether the bulk of it is in eight bits."""
        return min(self.attention_bits, self.mlp_bits, self.expert_bits) == 8 and not self.integer
