"""One check of `doctor` or `verify`."""

from typing import Literal

from pydantic import computed_field

from autotune.core.messages.message import Fields
from autotune.core.record import Record

CheckStatus = Literal["passed", "warned", "failed", "skipped"]


class Check(Record):
    name: str
    status: CheckStatus
    detail: str
    fix: str = ""
    fields: Fields = {}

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
