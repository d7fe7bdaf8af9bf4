"""The copy of its workload that a study keeps: arrays and a JSON header in one .npz, no pickle."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from autotune.core.errors import InputError
from autotune.core.traffic import Prefixes, Workload

VERSION = 1


def workload_bytes(workload: Workload) -> bytes:
    """Equal workloads give equal bytes."""
    header = {
        "version": VERSION,
        "name": workload.name,
        "batch_size": workload.batch_size,
        "coarse": workload.coarse,
        "skipped": workload.skipped,
        "credit": workload.credit,
        "notes": workload.notes,
        "chunk_tokens": workload.prefixes and workload.prefixes.chunk_tokens,
    }
    arrays: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header).encode(), dtype=np.uint8),
        "prompt_tokens": workload.prompt_tokens.astype(np.int32),
        "output_tokens": workload.output_tokens.astype(np.int32),
    }
    if workload.arrival_seconds is not None:
        arrays["arrival_seconds"] = workload.arrival_seconds
    if workload.prefixes:
        arrays |= {"prefix_offsets": workload.prefixes.offsets, "prefix_ids": workload.prefixes.ids}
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
    header = json.loads(arrays["header"].tobytes())
    if header["version"] > VERSION:
        raise InputError(f"{path} was written by a newer autotune.", "Upgrade autotune to read it.")
    prefixes = None
    if header["chunk_tokens"]:
        prefixes = Prefixes(arrays["prefix_offsets"], arrays["prefix_ids"], header["chunk_tokens"])
    return Workload(
        name=header["name"],
        prompt_tokens=arrays["prompt_tokens"].astype(np.int64),
        output_tokens=arrays["output_tokens"].astype(np.int64),
        arrival_seconds=arrays.get("arrival_seconds"),
        prefixes=prefixes,
        batch_size=header["batch_size"],
        coarse=header["coarse"],
        skipped=header["skipped"],
        credit=header["credit"],
        notes=tuple(header["notes"]),
    )
