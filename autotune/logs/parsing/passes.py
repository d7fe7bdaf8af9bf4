"""Following one process through the passes of its warm-up."""

from dataclasses import dataclass, field

from autotune.core.candidate import Bucket, Phase
from autotune.core.result import WarmupMark
from autotune.logs.parsing.prefix import seconds_between
from autotune.logs.start import WarmupProgress

_MOST_MARKS = 4096  # bounds a start's memory, far above any usual bucket count


def phase_of(label: str) -> Phase | None:
    name = label.rpartition("/")[2].lower()
    if name in ("prompt", "prefill"):
        return "prompt"
    return "decode" if name == "decode" else None


@dataclass
class _Pass:
    label: str
    total: int
    first: int  # the first and the last bucket seen, from 1
    last: int
    began: float | None
    latest: float | None
    bucket: Bucket | None = None


@dataclass
class Passes:
    current: _Pass | None = None
    earlier_seconds: float = 0.0
    tower_seconds: float = 0.0
    marks: list[WarmupMark] = field(default_factory=list)
    _seconds: dict[Phase, float] = field(default_factory=dict)
    _partly_seen: set[Phase | None] = field(default_factory=set)
    _closed: bool = False

    def enter(
        self,
        label: str,
        index: int,
        total: int,
        time: float | None,
        bucket: Bucket | None,
        free_gib: float | None = None,
    ) -> None:
        """The process begins bucket `index` of a pass."""
        redrawn = self.marks and self.marks[-1][:2] == (label, index)
        if not redrawn and len(self.marks) < _MOST_MARKS:
            self.marks.append(WarmupMark(label, index, total, time, bucket, free_gib))
        now = self.current
        if now is None or now.label != label or self._closed:
            if now is not None:
                self.close(time, reliable=index == 1 or now.last >= now.total)
            if index > 1 and phase_of(label) not in self._seconds:
                self._partly_seen.add(phase_of(label))
            now = self.current = _Pass(label, total, index, index, time, time)
            self._closed = False
        now.last, now.latest, now.bucket = index, time, bucket

    def close(self, time: float | None, *, reliable: bool = True) -> None:
        if self.current is None or self._closed:
            return
        self._closed = True
        phase, seconds = phase_of(self.current.label), seconds_between(self.current.began, time)
        self.earlier_seconds += max(seconds or 0, 0)
        if "multimodal" in self.current.label.lower():
            self.tower_seconds += max(seconds or 0, 0)
        if seconds is None or seconds < 0 or not reliable:
            self._partly_seen.add(phase)
        elif phase:
            self._seconds[phase] = self._seconds.get(phase, 0) + seconds

    def seconds(self, phase: Phase) -> float | None:
        """The phase's time, if the log shows all of it."""
        running = self.current is not None and not self._closed and phase_of(self.current.label) == phase
        return None if running or phase in self._partly_seen else self._seconds.get(phase)

    def progress(self) -> WarmupProgress | None:
        now = self.current
        if now is None:
            return None
        seconds = seconds_between(now.began, now.latest)
        if seconds is not None and seconds < 0:
            seconds = None
        running = 0 if self._closed else seconds
        return WarmupProgress(
            label=now.label,
            phase=phase_of(now.label),
            done=now.total if self._closed else min(now.last - 1, now.total),
            total=now.total,
            seconds_per_bucket=seconds / (now.last - now.first) if seconds and now.last > now.first else None,
            elapsed_seconds=None if running is None else self.earlier_seconds + running,
            bucket=None if self._closed else now.bucket,
            before_log=min(self.marks[0].number, self.marks[0].total) - 1 if self.marks[0].total else 0,
            first_phase=phase_of(self.marks[0].label),
        )
