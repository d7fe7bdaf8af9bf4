"""Errors whose text gives their cause away."""

import re
from typing import NamedTuple

from autotune.engine.checks.faults import advice
from autotune.engine.faults.table import FAULTS
from autotune.engine.variables import GRAPH_RESERVE
from autotune.logs.start import LoggedStart

BRIDGE_LOGS = "The Gaudi software's own logs, in the folder that HABANA_LOGS names, hold the first error."


class KnownError(NamedTuple):
    words: str  # a pattern for the error's line, followed by what `rules.errors.error_sign` kept
    cause: str
    fix: str


def _of_fault(code: str, words: str) -> KnownError:
    return KnownError(words, FAULTS[code].happens, advice(FAULTS[code]))


# The first that matches counts, so the narrower ones come first.
_KNOWN = (
    _of_fault("async_preemption_crash", r"discard_latest_async_tokens"),
    _of_fault("sync_chunks_crash", r"^(?=.*tensor_data is empty).*allgather_out"),
    _of_fault("lazy_hybrid_crash", r"Neither storage attached to input tensor"),
    _of_fault("lazy_seeded_sampling_crash", r"^(?=.*Segmentation fault).*exponential_"),
    _of_fault("engine_ready_timeout", r"Timed out waiting for engine core"),
    _of_fault("hybrid_prefix_caching_crash", r"^AssertionError.*% self\.mamba_chunk_size"),
    _of_fault("hybrid_prompt_batch_crash", r"^AssertionError.*(?:req_ids\)|padded_batch) == 1"),
    KnownError(
        r"tensor_data is empty",
        "The likely cause is an earlier device allocation that failed, as in a long prompt's workspace.",
        f"{BRIDGE_LOGS} Lower --max-num-batched-tokens, or raise {GRAPH_RESERVE}.",
    ),
    KnownError(
        r"must be divisible by mamba_chunk_size|Mamba cache align mode",
        "The token budget does not suit this hybrid model's chunks or blocks.",
        "Make --max-num-batched-tokens a multiple of the size in this line.",
    ),
    KnownError(
        r"must be >= chunk_size",
        "A prompt bucket is shorter than this hybrid model's chunk.",
        "Raise the shortest prompt bucket to the chunk size in this line.",
    ),
    KnownError(
        r"^AssertionError.*hpu_input_batch\.py.{1,20} in add_request",
        "A bucket's batch size is above --max-num-seqs.",
        "Lower VLLM_PROMPT_BS_BUCKET_MAX and VLLM_DECODE_BS_BUCKET_MAX to it.",
    ),
    KnownError(
        r"Modality .{1,2}video.{1,2} not found",
        "The tower's warm-up needs a modality that --limit-mm-per-prompt turns off.",
        "Allow one video.",
    ),
    KnownError(
        r"is_act_and_mul=False is supported only|quantization is currently not supported",
        "This release cannot run this model, or its quantization, on Gaudi.",
        "Use a newer release or another checkpoint.",
    ),
    KnownError(
        r"gated repo|GatedRepo|40[13] Client Error|Invalid (?:user token|credentials)",
        "The hub refused access to the model.",
        "Set HF_TOKEN where the engine runs, from an account that has accepted the model's licence.",
    ),
    KnownError(
        r"404 Client Error|RepositoryNotFound|valid model identifier|Repo id must|Invalid repository ID",
        "The model is neither a folder here nor a name on the hub.",
        "Check the name, or mount the folder. A private model needs HF_TOKEN.",
    ),
    KnownError(
        r"couldn't connect to|LocalEntryNotFound|OfflineModeIsEnabled|HTTPSConnectionPool",
        "The model could not be downloaded.",
        "Check HTTPS_PROXY and HF_HUB_OFFLINE, or mount a downloaded copy.",
    ),
    KnownError(
        r"trust.remote.code|contains custom code",
        "The model comes with code of its own.",
        "If you trust its authors, pass --trust-remote-code.",
    ),
    KnownError(
        r"architectures? .* not supported|does not recognize this architecture",
        "This vLLM, or its transformers, does not know the model's architecture.",
        "Use a newer release.",
    ),
    KnownError(
        r"greater than the derived max_model_len",
        "--max-model-len is above the model's own length.",
        "Lower it to the length in this line.",
    ),
    KnownError(
        r"divisible by tensor parallel size",
        "The model's heads cannot be split over this many cards.",
        "Choose a --tensor-parallel-size that divides their number.",
    ),
    KnownError(
        r"Address already in use",
        "Another process holds the port.",
        "Stop it, or pass another --port.",
    ),
    KnownError(
        r"No space left on device|Disk quota exceeded",
        "A disk is full.",
        "Free the model cache (HF_HOME), the recipe cache or /dev/shm. A container needs --ipc=host.",
    ),
    KnownError(
        r"undefined symbol|cannot import name|No module named",
        "The installed packages do not fit together.",
        "Install vLLM, its Gaudi plugin and the Gaudi software as a matching set, or use Intel's image.",
    ),
    KnownError(
        r"FATAL ERROR|synStatus|[Hh][Cc][Cc][Ll]",
        "The error comes from the Gaudi software, whose later errors often hide the first.",
        BRIDGE_LOGS,
    ),
)


def known_error(start: LoggedStart, line: str) -> KnownError | None:
    text = " ".join((line, *start.evidence("error_sign")))
    return next((known for known in _KNOWN if re.search(known.words, text)), None)
