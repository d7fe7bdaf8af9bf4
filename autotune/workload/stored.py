"""The copy of its workload that a study keeps: arrays and a JSON header in one .npz, no pickle."""

import io
import json
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from autotune.core.errors import InputError
from autotune.core.formats import Document, StoredFormat
from autotune.core.messages.message import STORED, Message
from autotune.core.record import Record
from autotune.core.traffic import Prefixes, RateHistory, Workload, WorkloadPart
from autotune.workload.select import too_long


class _Header(Record):
    name: str
    batch_size: int | None
    coarse: bool
    skipped: tuple[tuple[Message, int], ...]
    credit: str
    notes: tuple[Message, ...]
    chunk_tokens: int | None
    counted: int | None = None
    parts: tuple[WorkloadPart, ...] = ()
    rate_step_seconds: float | None = None


def _code_reasons(header: Document) -> Document:
    """Format 1 kept only the words. Of those, only a request's being too long is ever acted on."""

    def coded(text: str) -> str:
        length = re.fullmatch(r"longer than (\d+) tokens", text)
        return too_long(int(length[1])) if length else text

    return header | {"skipped": [(coded(reason), count) for reason, count in header["skipped"].items()]}


FORMAT = StoredFormat((_code_reasons,))


def workload_bytes(workload: Workload) -> bytes:
    """Equal workloads give equal bytes."""
    chunk_tokens = workload.prefixes and workload.prefixes.chunk_tokens
    fields = vars(workload) | {"skipped": tuple(workload.skipped.items()), "chunk_tokens": chunk_tokens}
    fields["rate_step_seconds"] = workload.rates and workload.rates.step_seconds
    header = {"version": FORMAT.version} | _Header.model_validate(fields).model_dump(context=STORED)
    arrays: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header).encode(), dtype=np.uint8),
        "prompt_tokens": workload.prompt_tokens.astype(np.int32),
        "output_tokens": workload.output_tokens.astype(np.int32),
    }
    if workload.arrival_seconds is not None:
        arrays["arrival_seconds"] = workload.arrival_seconds
    if workload.prefixes:
        arrays |= {"prefix_offsets": workload.prefixes.offsets, "prefix_ids": workload.prefixes.ids}
    if workload.rows is not None:
        arrays["rows"] = workload.rows
    if workload.rates:
        arrays["rate_requests"] = workload.rates.requests
    buffer = io.BytesIO()
    # numpy's own writer compresses several times more slowly, for a file a tenth smaller.
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def read_stored_workload(path: str | Path) -> Workload:
    try:
        with Path(path).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return _from_arrays(arrays, path)
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"The stored workload {path} is missing or damaged.",
            "Copy the whole study folder again, or start a new study.",
        ) from error


def _from_arrays(arrays: Any, path: str | Path) -> Workload:
    document = json.loads(arrays["header"].tobytes())
    header = dict(_Header.model_validate(FORMAT.upgrade(document, document["version"], path)))
    chunk_tokens, skipped = header.pop("chunk_tokens"), header.pop("skipped")
    step_seconds = header.pop("rate_step_seconds")
    return Workload(
        rates=step_seconds and RateHistory(step_seconds, arrays["rate_requests"]),
        prompt_tokens=arrays["prompt_tokens"].astype(np.int64),
        output_tokens=arrays["output_tokens"].astype(np.int64),
        arrival_seconds=arrays.get("arrival_seconds"),
        prefixes=chunk_tokens and Prefixes(arrays["prefix_offsets"], arrays["prefix_ids"], chunk_tokens),
        rows=arrays.get("rows"),
        skipped=dict(skipped),
        **header,
    )
