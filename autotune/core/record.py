"""The base of everything that is stored or printed as JSON."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict

R = TypeVar("R", bound="Record")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=(), defer_build=True)

    def but(self: R, **changes: Any) -> R:
        """A copy with some fields changed."""
        return self.model_copy(update=changes)
