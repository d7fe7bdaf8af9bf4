"""What a calibration holds: multipliers on the cost model's terms, and where they apply."""

from collections.abc import Mapping
from copy import copy
from typing import Literal

from pydantic import field_validator

from autotune.core.formats import StoredFormat
from autotune.core.record import Record
from autotune.core.step_times import StepTimes
from autotune.engine.releases import get_release

Mode = Literal["lazy", "compiled", "eager"]
Group = Literal["speed", "warmup", "launch", "cache", "graphs"]
GROUP_TITLES: dict[Group, str] = {
    "speed": "speed",
    "warmup": "warm-up",
    "launch": "launch time",
    "cache": "KV cache size",
    "graphs": "graph memory",
}
# Format 2 adds editions and tables, which a reader of format 1 would pass over and so misread the factors.
FORMAT = StoredFormat((lambda document: document,))
EDITION = 2  # of the cost model. Factors mean nothing without the constants that they multiply


class StepTable(Record):
    """Measured step times, and the factors of the roofline that they are laid over."""

    times: StepTimes
    factors: dict[str, float]

    def __hash__(self) -> int:
        return hash(tuple(self.factors.values()))


class Factors(dict[str, float]):
    """Multipliers by term. A term that was never calibrated has 1."""

    speed_edition = EDITION
    table: StepTable | None = None

    def __missing__(self, term: str) -> float:
        return 1.0

    def total(self, terms: Mapping[str, float]) -> float:
        return sum(value * self[term] for term, value in terms.items())

    @classmethod
    def of(cls, fits: Mapping[Group, "Fit"]) -> "Factors":
        factors = cls({term: value for fit in fits.values() for term, value in fit.factors.items()})
        factors.speed_edition = fits["speed"].edition if "speed" in fits else EDITION
        factors.table = fits["speed"].table if "speed" in fits else None
        return factors

    def times(self, term: str, ratio: float) -> "Factors":
        changed = copy(self)
        changed[term] *= ratio
        return changed


class Scope(Record):
    """The set-up that a calibration was measured on."""

    device: str
    engine: str
    model: str
    parameters: int
    tensor_parallel_size: int
    mode: Mode
    precision: str

    def differences(self, other: "Scope") -> list[str]:
        """Models are compared by size, because a folder and a Hub id can hold the same one."""
        found = [
            f"{name.replace('_', ' ')} {getattr(self, name)}, not {getattr(other, name)}"
            for name in ("device", "engine", "tensor_parallel_size", "mode", "precision")
            if getattr(self, name) != getattr(other, name)
        ]
        if self.parameters != other.parameters:
            found.append(f"model {self.model}, not {other.model}")
        return found


class Fit(Record):
    """One group of factors. `covariance` is that of their logarithms, in the order of `factors`."""

    factors: dict[str, float]
    covariance: tuple[tuple[float, ...], ...]
    starts: int
    scatter: float  # the root mean square of the log errors that the fit left, by weight
    edition: int = 1
    table: StepTable | None = None  # of the speed, if a probe measured it


class Calibration(Record):
    version: int = FORMAT.version
    scope: Scope | None = None  # None until something has been measured
    fits: dict[Group, Fit] = {}
    cpu_times: StepTimes | None = None  # kept for the reader: they calibrate nothing

    @field_validator("version")
    @classmethod
    def _upgraded(cls, version: int) -> int:
        """A study compares the calibration that it stored with the same one read today."""
        return max(version, FORMAT.version)

    @property
    def step_times(self) -> StepTimes | None:
        table = Factors.of(self.fits).table
        return table.times if table else None

    @property
    def usable_fits(self) -> dict[Group, Fit]:
        """The first edition priced a start in the plugin's lazy mode as the fork's, so those fits are out."""
        lazy_plugin = self.scope and self.scope.mode == "lazy" and get_release(self.scope.engine).v1
        outdated = ("warmup", "graphs") if lazy_plugin else ()
        return {group: fit for group, fit in self.fits.items() if fit.edition > 1 or group not in outdated}

    def differences(self, scope: Scope) -> list[str]:
        """Why it does not apply to that set-up, if it does not."""
        return self.scope.differences(scope) if self.scope else []
