"""The versions of what users store, and the steps from each to the next."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from autotune.core.errors import InputError

Document = dict[str, Any]


@dataclass(frozen=True)
class StoredFormat:
    """`migrations[0]` turns a document of format 1 into one of format 2, and so on.

    A new field whose default means "as before" needs no new format.
    """

    migrations: tuple[Callable[[Document], Document], ...] = ()

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def upgrade(self, document: Document, version: object, source: object) -> Document:
        """The document in today's format. `source` names its file in errors."""
        if type(version) is not int or version < 1:
            found = "no format version" if version is None else f"the format version {version!r:.20}"
            raise InputError(f"{source} has {found}, which autotune never wrote.", "Check the file.")
        if version > self.version:
            raise InputError(
                f"{source} has format {version}, and this autotune reads up to {self.version}.",
                "Upgrade autotune.",
            )
        try:
            for migrate in self.migrations[version - 1 :]:
                document = migrate(document)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(
                f"{source} is damaged: it is not a whole document of format {version}.",
                "Restore it from a copy.",
            ) from error
        return document
