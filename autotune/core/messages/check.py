"""One check of `doctor` or `verify`."""

from typing import Any, Literal

from pydantic import computed_field, model_validator

from autotune.core.messages.message import Fields
from autotune.core.record import Record

CheckStatus = Literal["passed", "warned", "failed", "skipped"]


class Check(Record):
    name: str
    status: CheckStatus
    detail: str
    fix: str = ""
    fields: Fields = {}

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, data: Any) -> Any:
        return {"status": "passed" if data.get("passed") else "failed", **data}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def code(self) -> str:
        """The name is a released identifier, so it never changes with the wording."""
        return self.name.lower().replace(" ", "_")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        """The released key: true unless it failed. Count by `status`."""
        return self.status != "failed"
