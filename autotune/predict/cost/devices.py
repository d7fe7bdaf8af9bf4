"""The cards. Peaks are from stas00/ml-engineering; usable memory is what the engine logs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DeviceSpec:
    name: str
    title: str
    memory_gib: float
    bytes_per_second: float
    bf16_flops: float
    fp8_flops: float


CARDS = {
    "gaudi2": DeviceSpec("gaudi2", "Gaudi 2", 94.62, 2.46e12, 432e12, 865e12),
    "gaudi3": DeviceSpec("gaudi3", "Gaudi 3", 126.5, 3.7e12, 1677e12, 1677e12),
}


def card_for(device: str) -> DeviceSpec:
    """A rehearsal on the CPU is priced as Gaudi 3."""
    return CARDS["gaudi3" if device == "cpu" else device]
