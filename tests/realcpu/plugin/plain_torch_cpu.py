"""Plain torch in place of the CPU kernels that vLLM's CUDA wheel lacks. Enough for GPT-2, and slow."""

import gc
import os


def platform():
    # By default vLLM reports its usage to a server, and finds its own address by a route to a public one.
    os.environ.update(VLLM_NO_USAGE_STATS="1", VLLM_HOST_IP="127.0.0.1", GLOO_SOCKET_IFNAME="lo")
    gc.set_threshold(200_000)  # the imports make millions of objects, and little garbage
    return "vllm.platforms.cpu.CpuPlatform"


def replace_kernels():
    import torch
    from vllm import _custom_ops
    from vllm.utils import system_utils

    # A spawned engine core imports everything again, which doubles a start. Without OpenMP it can be forked.
    if os.environ.get("OMP_NUM_THREADS") == "1":
        system_utils._maybe_force_spawn = lambda: os.environ.update(VLLM_WORKER_MULTIPROC_METHOD="fork")

    _custom_ops.cpu_attn_get_scheduler_metadata = _nothing
    _custom_ops.cpu_attn_reshape_and_cache = _store
    _custom_ops.cpu_attention_with_kv_cache = _attend
    torch.ops._C.compute_slot_mapping_kernel_impl = _map_slots
    torch.ops._C.init_cpu_memory_env = _nothing
    torch.ops._C.gelu_new = None  # looked up but never called, since custom ops are turned off


def _nothing(*args, **kwargs):
    return None


def _map_slots(query_start_loc, positions, block_table, slot_mapping, block_size):
    starts = query_start_loc.tolist()
    for row in range(len(starts) - 1):
        span = slice(starts[row], starts[row + 1])
        at = positions[span]
        slot_mapping[span] = block_table[row, at // block_size].long() * block_size + at % block_size


def _store(key, value, key_cache, value_cache, slot_mapping, *args, **kwargs):
    """A cache is [block, head, token, head size]."""
    slots = slot_mapping[: len(key)]
    real = slots >= 0
    blocks, offsets = slots[real] // key_cache.shape[2], slots[real] % key_cache.shape[2]
    key_cache[blocks, :, offsets] = key[: len(slots)][real]
    value_cache[blocks, :, offsets] = value[: len(slots)][real]


def _attend(query, key_cache, value_cache, output, query_start_loc, seq_lens, scale, block_table, **kwargs):
    import torch

    starts = query_start_loc.tolist()
    for row, length in enumerate(seq_lens.tolist()):
        span = slice(starts[row], starts[row + 1])
        blocks = block_table[row, : -(-length // key_cache.shape[2])].long()
        keys, values = (
            cache[blocks].transpose(0, 1).flatten(1, 2)[:, :length].float()
            for cache in (key_cache, value_cache)
        )
        queries = query[span].transpose(0, 1).float()
        visible = torch.ones(queries.shape[1], length, dtype=torch.bool).tril(length - queries.shape[1])
        attended = torch.nn.functional.scaled_dot_product_attention(
            queries, keys, values, visible, scale=scale
        )
        output[span] = attended.transpose(0, 1).reshape(output[span].shape)
