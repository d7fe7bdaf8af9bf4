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


class DamagedDocumentError(InputError):
    """As against one that cannot be opened, or that is of a later format or of another study."""


def write_document(path: Path, record: Record, study_id: str = "") -> None:
    marks: dict[str, object] = {"format_version": FORMAT.version}
    marks |= {"of_study": study_id} if study_id else {}
    write_atomically(path, json.dumps(marks | record.model_dump(mode="json", context=STORED)))


def of_another_study(path: Path) -> InputError:
    return InputError(
        f"{path} belongs to another study.",
        "Move it away. `autotune sweep --study` with this folder then makes what is missing.",
    )


def read_document(path: Path, kind: type[R], study_id: str | None = None) -> R:
    damaged = "Restore it from a copy, or start again with another --study folder."
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}.", "Check the path and its rights."
        ) from error
    except (ValueError, RecursionError) as error:
        raise DamagedDocumentError(f"{path} is not valid JSON.", damaged) from error
    version = document.get("format_version") if isinstance(document, dict) else None
    try:
        record = kind.model_validate(FORMAT.upgrade(document, version, path))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise DamagedDocumentError(f"{path} is damaged at {place}: {first['msg']}.", damaged) from error
    except InputError as error:
        if type(version) is int and version > FORMAT.version:
            raise
        raise DamagedDocumentError(error.cause, error.fix) from error
    if study_id is not None and document.get("of_study", study_id) != study_id:
        raise of_another_study(path)
    return record
