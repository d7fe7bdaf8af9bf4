"""What one file given to --calibrate has to teach."""

from dataclasses import dataclass, field

from autotune.core.messages.message import Message
from autotune.core.model.shape import ModelShape
from autotune.predict.calibration.factors import Calibration
from autotune.predict.calibration.measured_load import MeasuredLoad
from autotune.predict.calibration.measured_start import MeasuredStart
from autotune.predict.models.catalogue import CATALOGUE
from autotune.predict.models.model_config import shape_from_config


@dataclass
class CalibrationData:
    next_start: int  # engine starts are numbered across files, because each has its own noise
    notes: list[Message] = field(default_factory=list)
    saved: Calibration | None = None
    starts: list[MeasuredStart] = field(default_factory=list)
    loads: list[MeasuredLoad] = field(default_factory=list)

    def note_used(self, source: str, learnt: str, *remarks: str) -> None:
        text = " ".join([f"Calibrated from {source}: {learnt}.", *remarks])
        self.notes.append(Message("calibrated", text, source=source, learnt=learnt))

    def note_refused(self, source: str, reason: str) -> None:
        text = f"Not calibrated from {source}: {reason}"
        self.notes.append(Message("not_calibrated", text, source=source, reason=reason))


def is_same_model(named: object, model: ModelShape) -> bool | None:
    """None when the name does not tell, as with a folder or a served alias."""
    short = _short(str(named or ""))
    if short == _short(model.name):
        return True
    for name, config in CATALOGUE.items():
        if _short(name) == short:
            return shape_from_config(name, config).parameters == model.parameters
    return None


def _short(name: str) -> str:
    return name.rstrip("/").rpartition("/")[2].lower()
