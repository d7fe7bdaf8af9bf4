"""Versioned JSON documents, each replaced whole or not at all."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from autotune.core.errors import InputError
from autotune.core.files import write_atomically
from autotune.core.formats import StoredFormat
from autotune.core.messages.message import STORED
from autotune.core.record import Record
from autotune.study.format_1 import to_format_2

FORMAT = StoredFormat((to_format_2,))
R = TypeVar("R", bound=Record)


def write_document(path: Path, record: Record) -> None:
    write_atomically(
        path, json.dumps({"format_version": FORMAT.version, **record.model_dump(mode="json", context=STORED)})
    )


def read_document(path: Path, kind: type[R]) -> R:
    damaged = "Restore it from a copy, or start again with another --study folder."
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}.", "Check the path and its rights."
        ) from error
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON.", damaged) from error
    version = document.get("format_version") if isinstance(document, dict) else None
    try:
        return kind.model_validate(FORMAT.upgrade(document, version, path))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"{path} is damaged at {place}: {first['msg']}.", damaged) from error


def read_if_present(path: Path, kind: type[R]) -> R | None:
    return read_document(path, kind) if path.exists() else None
