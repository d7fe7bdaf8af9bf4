"""GiB on one card: weights, the workspace of a forward, and what each graph keeps."""

import numpy as np

from autotune.core.candidate import Phase
from autotune.core.model.head_attention import HeadAttention
from autotune.core.model.latent_attention import LatentAttention
from autotune.core.traffic import Floats, Ints
from autotune.core.units import GIB
from autotune.predict.calibration.factors import Factors
from autotune.predict.cost.served_model import ServedModel

_KIB, _MIB = 2**10 / GIB, 2**20 / GIB
_BUFFERS_GIB = 0.1  # the least that is logged with the weights
_SMALL_BUFFERS_GIB = 0.04
_LAZY_TOWER_GIB = 0.65  # Qwen3.8-27B logs that much less free memory in lazy mode than compiled
_COMPILED_WORKSPACE = 3.0  # against a lazy forward's; judged from the one compiled log
_GATHERED_SHARE = 0.4  # of one layer's KV blocks, which a decode copies; a guess
_LAZY_GATHERED_SHARE = 0.04  # the plugin's lazy logs show next to none of it in warm-up
_BYPASSED_SHARE = 0.05  # of a graph, for a prompt that gets none in 0.26: not 0, so that a log can correct it
_RECIPE_GIB = 0.1 * _MIB  # a guess: without graphs, a bucket keeps next to nothing
_KEPT_ACTIVATIONS = 1.047  # 1.44 MiB a token for Llama 8B, in four published figures
_COMPILE_PEAK = 0.5  # assumed: what compiling takes for a moment, against the bucket's workspace


def weights_gib(served: ServedModel, factors: Factors) -> float:
    """With what the engine logs as part of them."""
    return (served.weights.total / GIB + _buffers_gib(served) + loading_workspace_gib(served)) * factors[
        "weights"
    ]


def _buffers_gib(served: ServedModel) -> float:
    """Chiefly a rotary table for each head size, as long as the model's own limit."""
    groups = served.model.layer_groups
    widths = {group.head_dim for group in groups if isinstance(group, HeadAttention)}
    widths |= {group.qk_rope_head_dim for group in groups if isinstance(group, LatentAttention)}
    tables = served.model.max_positions * sum(widths) * 2 / GIB
    return max(_BUFFERS_GIB, tables + _SMALL_BUFFERS_GIB)


def loading_workspace_gib(served: ServedModel) -> float:
    """What loading leaves allocated. Later forwards reuse it."""
    return _LAZY_TOWER_GIB if served.lazy_plugin and served.loads_tower else 0.0


def total_gib(served: ServedModel, factors: Factors) -> float:
    return served.card.memory_gib * factors["device_memory"]


def profile_gib(served: ServedModel, factors: Factors, tokens: int) -> float:
    """What the fork's profile run leaves allocated. Later forwards reuse it."""
    return tokens * _activation_gib(served) * factors["profile"]


def workspace_terms(served: ServedModel, phase: Phase, buckets: Ints) -> dict[str, Floats]:
    """What one forward works in, by the factor that scales it. Only the largest stays allocated."""
    layer_token = served.layer_token_bytes / GIB
    if phase == "decode":
        tokens = served.decode_tokens(buckets).astype(np.float64)
        if served.lazy_plugin:
            return {"lazy_decode_workspace": _LAZY_GATHERED_SHARE * layer_token * tokens}
        return {"decode_workspace": _GATHERED_SHARE * layer_token * tokens}
    batch, query = buckets[:, 0].astype(np.float64), buckets[:, 1]
    per_token = _activation_gib(served) * (_COMPILED_WORKSPACE if served.mode == "compiled" else 1)
    context = batch * buckets[:, 2] * served.block_size
    return {
        "prompt_workspace": per_token * batch * query,
        "context_workspace": context * (layer_token + query * 2 / GIB),  # gathered KV, and the mask
    }


def graph_terms(served: ServedModel, phase: Phase, buckets: Ints) -> dict[str, Floats]:
    """What each captured bucket keeps for itself, by the factor that scales it."""
    model, count = served.model, len(buckets)
    if served.mode != "lazy":
        return {f"{phase}_graph": np.full(count, _RECIPE_GIB)}
    tokens = buckets[:, 0].astype(np.float64) * buckets[:, 1]
    if served.release.graphs_keep_activations:
        width = 2 * model.hidden + _active_width(served)
        return {f"{phase}_graph_size": _KEPT_ACTIVATIONS * model.layers * width * 2 / GIB * tokens}
    if served.lazy_plugin:
        return _plugin_graph_terms(served, phase, buckets)
    # Judged from a few published logs of Llama 8B (32 layers of 4096); other models can be far off.
    if phase == "prompt":
        return {
            "prompt_graph": np.full(count, 2 * _MIB * model.layers / 32),
            "prompt_graph_size": 0.6 * _KIB * model.hidden / 4096 * tokens,
        }
    return {
        "decode_graph": np.full(count, 16 * _KIB),
        "decode_graph_size": 4 * model.hidden / GIB * tokens,
        "decode_graph_blocks": 1.0 * _KIB * buckets[:, 2],
    }


def _plugin_graph_terms(served: ServedModel, phase: Phase, buckets: Ints) -> dict[str, Floats]:
    """A graph keeps its output and, with fp32 softmax, two copies of each layer's decode scores."""
    model, tokens = served.model, buckets[:, 0].astype(np.float64) * buckets[:, 1]
    fixed, output = np.full(len(buckets), 16 * _KIB), 2 * model.hidden / GIB * tokens
    if phase == "prompt":
        captured = tokens + buckets[:, 2] * served.block_size <= (served.graph_token_limit or np.inf)
        bypassed = _BYPASSED_SHARE * output * ~captured
        return {"prompt_graph": fixed, "prompt_graph_size": output * captured, "prompt_bypassed": bypassed}
    scores = 2 * 4 * model.cached_layers * model.heads / served.cards / GIB if served.fp32_softmax else 0.0
    blocks = _KIB * buckets[:, 2] + scores * served.decode_tokens(buckets)
    return {"decode_graph": fixed, "decode_graph_size": output, "decode_graph_blocks": blocks}


def serving_gib(served: ServedModel, decodes: Ints) -> float:
    """The workspace of the largest live decode, whether or not warm-up took it."""
    return (
        _GATHERED_SHARE * served.layer_token_bytes / GIB * float(served.decode_tokens(decodes).max(initial=0))
    )


def peak_multiple(factors: Factors) -> float:
    return 1 + _COMPILE_PEAK * factors["compile_peak"]


def scaled(terms: dict[str, Floats], factors: Factors) -> Floats:
    first, *others = (values * factors[name] for name, values in terms.items())
    return sum(others, first)


def _active_width(served: ServedModel) -> float:
    model = served.model
    return model.intermediate * max(1, model.active_experts) / served.cards


def _activation_gib(served: ServedModel) -> float:
    """One token's widest moment: the MLP's gate, its input and their product, in BF16."""
    return 3 * 2 * max(_active_width(served), served.model.hidden) / GIB
