"""What a calibration holds: multipliers on the cost model's terms, and where they apply."""

from collections.abc import Mapping
from typing import Literal

from autotune.core.formats import StoredFormat
from autotune.core.record import Record

Mode = Literal["lazy", "compiled", "eager"]
Group = Literal["speed", "warmup", "launch", "cache", "graphs"]
GROUP_TITLES: dict[Group, str] = {
    "speed": "speed",
    "warmup": "warm-up",
    "launch": "launch time",
    "cache": "KV cache size",
    "graphs": "graph memory",
}
FORMAT = StoredFormat()


class Factors(dict[str, float]):
    """Multipliers by term. A term that was never calibrated has 1."""

    def __missing__(self, term: str) -> float:
        return 1.0

    def total(self, terms: Mapping[str, float]) -> float:
        return sum(value * self[term] for term, value in terms.items())

    @classmethod
    def of(cls, fits: Mapping[Group, "Fit"]) -> "Factors":
        return cls({term: value for fit in fits.values() for term, value in fit.factors.items()})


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


class Calibration(Record):
    version: int = FORMAT.version
    scope: Scope | None = None  # None until something has been measured
    fits: dict[Group, Fit] = {}

    def differences(self, scope: Scope) -> list[str]:
        """Why it does not apply to that set-up, if it does not."""
        return self.scope.differences(scope) if self.scope else []
